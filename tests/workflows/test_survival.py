import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
from distributed import Client

from benchmarks.kills import survive
from featurebank import extract_features, open_bank, sweep, tune_head
from tests.helpers import CLI, assert_same_bank, blobs, class_folders, cli, wait_for_worker


def test_kills_at_any_moment_leave_a_whole_bank(tmp_path):
    counts = survive(tmp_path, kills=6, pictures=100)
    assert counts["kills"] >= 6 and counts["os.rename"] and counts["os.remove"]


def test_a_full_disk_leaves_the_old_bank_and_the_finished_work(tmp_path):
    resource = pytest.importorskip("resource")
    data = class_folders(tmp_path / "data", count=40)
    before = extract_features(data, tmp_path / "bank.h5", texture="glcm").path.read_bytes()
    class_folders(data, count=2, kinds=["medium"], seed=1)

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2,) * 2)

    assert (
        "disk is full"
        in cli("extract", "--texture", "glcm", cwd=tmp_path, preexec_fn=no_room, status=1).stderr
    )
    assert (tmp_path / "bank.h5").read_bytes() == before
    assert "0 samples to compute" in cli("extract", "--texture", "glcm", cwd=tmp_path).stderr
    assert_same_bank(
        open_bank(tmp_path / "bank.h5"), extract_features(data, tmp_path / "b.h5", texture="glcm")
    )


def test_a_killed_merge_leaves_the_old_bank(tmp_path):
    banks = [blobs(tmp_path / f"{name}.h5") for name in ("one", "two")]
    before = shutil.copy(banks[0], tmp_path / "all.h5").read_bytes()
    dying = (
        "import os, sys; from featurebank.commands import main; "
        "sys.addaudithook(lambda e, a: e == 'os.rename' and '.h5' in str(a) and os._exit(9)); "
        "main()"
    )
    arguments = ["merge", *banks, "-o", tmp_path / "all.h5"]
    assert subprocess.run([sys.executable, "-c", dying, *arguments]).returncode == 9
    assert (tmp_path / "all.h5").read_bytes() == before
    cli(*arguments)
    assert len(open_bank(tmp_path / "all.h5").ids) == 160


def test_workers_end_with_a_killed_parent(tmp_path):
    class_folders(tmp_path / "data", count=100)
    parent = psutil.Popen([*CLI, "extract", "--texture", "glcm", "--augment", "20"], cwd=tmp_path)
    wait_for_worker(parent)
    children = parent.children()
    parent.kill()
    for child in psutil.wait_procs(children, timeout=10)[1]:
        with suppress(psutil.NoSuchProcess):
            assert child.status() == psutil.STATUS_ZOMBIE


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler on loopback. Yields its address, and a way to start a doomed worker."""
    file, processes = tmp_path / "scheduler.json", []

    def start(*arguments):
        command = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        processes.append(
            subprocess.Popen([*command, "--scheduler-file", file], stderr=subprocess.DEVNULL)
        )
        return processes[-1]

    def worker(name):
        return start(
            "worker", "--nthreads", "1", "--no-nanny", "--name", name, "--local-directory", tmp_path
        )

    start("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
    worker("steady")
    with Client(scheduler_file=file, set_as_default=False) as client:

        def doom(name):
            """A second worker, killed once some tasks are finished and it has others in hand."""
            process = worker(name)
            client.wait_for_workers(2)

            def finished(dask_scheduler):
                return sum(step.finish == "memory" for step in dask_scheduler.transition_log)

            already = client.run_on_scheduler(finished)

            def midway(dask_scheduler):
                own = next(w for w in dask_scheduler.workers.values() if w.name == name)
                return bool(own.processing) and finished(dask_scheduler) >= already + 3

            def kill():
                while not client.run_on_scheduler(midway):
                    time.sleep(0.01)
                process.kill()

            threading.Thread(target=kill, daemon=True).start()
            return process

        yield client.scheduler.address, doom
    for process in processes:
        process.kill()
        process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_local_result(cluster, tmp_path, monkeypatch):
    address, doom = cluster
    monkeypatch.chdir(tmp_path)  # the first worker has started in another folder
    data = class_folders(Path("data"), count=70, kinds=["fine", "medium"])
    local = extract_features(data, tmp_path / "local.h5", texture="glcm", augment=1)
    victim = doom("first")
    remote = extract_features(
        data, tmp_path / "remote.h5", texture="glcm", augment=1, cluster=address
    )
    assert victim.poll() == -signal.SIGKILL
    assert_same_bank(local, remote)

    bank = blobs(tmp_path / "blobs.h5", gap=1)
    victim = doom("second")
    for run, options in (
        (sweep, {"select": "none,pca", "repeats": 2}),
        (tune_head, {"head": "svm", "budget": 3}),
    ):
        here, there = (
            run(bank, output=tmp_path / "out", overwrite=True, no_report=True, **where, **options)
            for where in ({"jobs": 2}, {"cluster": address})
        )
        boards = [results.leaderboard.filter(regex="^(?!.*_seconds)") for results in (here, there)]
        pd.testing.assert_frame_equal(*boards)
    assert victim.poll() == -signal.SIGKILL
