import os
import time
from collections import Counter

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

from featurebank import extract_features
from featurebank.compute.processes import Pool
from featurebank.data import Choices, dicom_samples, find_samples
from featurebank.data.sample import Sample, Source
from featurebank.extract import dispatch, worker
from featurebank.extract.decode import Exam
from featurebank.extract.encoders import encoder_for
from featurebank.extract.encoders.texture import TextureEncoder
from featurebank.extract.pipeline import compute_rows
from featurebank.options import RuntimeOptions
from featurebank.spec import Reading
from tests import exams
from tests.helpers import assert_same_bank, class_folders


def test_a_file_that_crashes_or_hangs_its_decoder_costs_only_itself(tmp_path, monkeypatch):
    def decoder(exams):
        ids = [exam.samples[0].id for exam in exams]
        if "7" in ids:
            os.abort()
        if "21" in ids:
            time.sleep(600)
        return ids

    monkeypatch.setattr(dispatch, "PATIENCE_SECONDS", 5)
    exams = [
        Exam((Sample(str(n), {"": Source((tmp_path / f"{n}.png",))}),), (0,), {}) for n in range(80)
    ]
    outcomes = list(dispatch.in_processes(decoder, exams, jobs=2))
    assert [o for o in outcomes if isinstance(o, str)] == [
        str(n) for n in range(80) if n not in (7, 21)
    ]
    assert "crashed" in outcomes[7].reason and "hung" in outcomes[21].reason


def test_a_few_files_after_a_few_others_start_no_new_worker(tmp_path):
    exams = [Exam((Sample(n, {"": Source((tmp_path / "a.png",))}),), (0,), {}) for n in "abc"]
    first, second = (
        list(dispatch.in_processes(lambda chunk: [os.getpid()], exams, jobs=2)) for _ in "12"
    )
    assert first == second != [os.getpid()]


def test_a_slide_that_has_crashed_its_decoder_alone_is_not_tried_again(tmp_path):
    def decoder(exams):
        if exams[0].samples[0].id == "bad":
            (tmp_path / f"{os.getpid()}.tried").touch()
            os.abort()
        return ["read"]

    source = Source((tmp_path / "a.svs",), is_slide=True)
    runs = [Exam((Sample(id, {"": source}),), (0,), {}) for id in ["bad"] * 6 + ["good"]]
    *failed, last = dispatch.streamed(decoder, runs, jobs=1)
    assert ["crashed" in each.reason for each in failed] == [True] * 6 and last == "read"
    assert len(list(tmp_path.glob("*.tried"))) == 2  # with the others, and then alone


def test_ctrl_c_while_workers_start_leaves_none_of_them(monkeypatch):
    pools, submit = [], Pool.submit

    def interrupted(pool, *call):
        submit(pool, *call)
        pools.append([psutil.Process(pid) for pid in pool._loky._processes])
        raise KeyboardInterrupt

    monkeypatch.setattr(Pool, "submit", interrupted)
    with pytest.raises(KeyboardInterrupt) as _held:  # so that the pool is not merely collected
        list(dispatch.streamed(len, [], jobs=2))
    assert [worker.is_running() for worker in pools[0]] == [False, False]


def test_a_cluster_skips_a_file_that_hangs_and_keeps_its_worker(tmp_path):
    data = class_folders(tmp_path / "data", count=20)
    local = extract_features(data, tmp_path / "local.h5", texture="glcm")
    jobs = [(Sample(id, {"": Source((data / id,))}), 0, ("glcm",)) for id in local.ids]
    # In the processes that the worker starts, opening one file takes for ever.
    (tmp_path / "sitecustomize.py").write_text(
        "import sys, time; sys.addaudithook(lambda event, given: event == 'open' and "
        f"str(given[0]) == {str(data / local.ids[3])!r} and time.sleep(600))"
    )

    def impatient():
        from featurebank.extract import dispatch
        from featurebank.extract.encoders import base as extractor

        os.environ["PYTHONPATH"] = str(tmp_path)
        dispatch.PATIENCE_SECONDS = 3
        probe_frame = extractor.probe_frame
        # As a network that takes longer to load than a file may take to decode.
        extractor.probe_frame = lambda: time.sleep(4) or probe_frame()

    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 2}
    with (
        LocalCluster(n_workers=1, local_directory=tmp_path, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        client.run(impatient)
        workers = client.run(os.getpid)
        options = RuntimeOptions(cluster=cluster.scheduler_address)
        encoders = {"glcm": encoder_for(local.sets["glcm"].spec, options, None)}
        failed = {}
        outcomes = {each.id: each for each in compute_rows(jobs, encoders, options, failed)}
        assert failed == {local.ids[3]: "it hung the decoder"}
        rows = [outcomes[id].features["glcm"][0] for id in np.delete(local.ids, 3)]
        np.testing.assert_array_equal(np.float32(rows), np.delete(local.features("glcm"), 3, 0))
        [again] = compute_rows(jobs[:1], encoders, options, failed)
        assert again.features and client.run(os.getpid) == workers
        process = cluster.workers[0].process.process
    assert process.exitcode == 0  # it did not have to be killed


def test_a_workers_threads_decode_together_and_fill_one_batch(tmp_path, monkeypatch):
    """The first batch is held up until all four threads have decoded, as on a busy card."""
    batches, start = [], TextureEncoder.start

    def slow(encoder, inputs):
        deadline = time.monotonic() + 60
        while not batches and len(inputs) + 16 * len(worker._waiting) < 64:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        batches.append(len(inputs))
        return start(encoder, inputs)

    data = class_folders(tmp_path / "data", count=32)
    expected = extract_features(data, tmp_path / "a.h5", texture="glcm")
    monkeypatch.setattr(TextureEncoder, "start", slow)
    settings = {"n_workers": 1, "threads_per_worker": 4, "dashboard_address": None}
    with LocalCluster(processes=False, host="127.0.0.1", protocol="tcp", **settings) as cluster:
        options = {"texture": "glcm", "cluster": cluster.scheduler_address}
        assert_same_bank(extract_features(data, tmp_path / "b.h5", **options), expected)
    assert sum(batches) == 64 and len(batches) <= 2


def test_headers_read_by_workers_give_the_same_samples(tmp_path, monkeypatch, caplog):
    exams.dicom_tree(tmp_path, patients=4, slices=3)
    folders = Counter(file.parent for file in tmp_path.rglob("*") if file.is_file())
    (max(folders, key=folders.get) / "cut.dcm").write_bytes(b"cut")
    alone, told = find_samples(tmp_path, Choices(), Reading(), jobs=1), list(caplog.messages)
    caplog.clear()
    monkeypatch.setattr(dicom_samples, "FILES_PER_WORKER", 1)
    assert find_samples(tmp_path, Choices(), Reading(), jobs=2) == alone
    assert caplog.messages == told and "may lack slices" in caplog.text
