import io
import json
import os
import zipfile

import numpy as np
import pytest

from featurebank import FeaturebankError, load_model, open_bank, sweep
from featurebank.classify.heads import HEADS
from tests.helpers import blobs


@pytest.mark.parametrize("head", [name for name in HEADS if HEADS[name].takes == "rows"])
def test_every_head_is_saved_as_it_was_scored(head, tmp_path):
    bank = open_bank(blobs(tmp_path / "b.h5", (30, 30, 20), width=4, splits=["", "test"] * 40))
    results = sweep(bank, tmp_path, heads=head, folds=2, no_report=True, jobs=2)
    codes, probabilities = load_model(tmp_path / "model.fbm").answer(bank.features("made")[1::2])
    tested = results.predictions.query("fold == 'test'")
    assert np.array(list("abc"))[codes].tolist() == tested["predicted"].tolist()
    np.testing.assert_allclose(probabilities, tested.filter(like="p_"), atol=1e-6)
    assert results.estimate.value > 0.6
    with zipfile.ZipFile(tmp_path / "model.fbm") as archive:
        content = b"".join(archive.read(name) for name in archive.namelist())
    assert bank.ids[0].encode() not in content and str(tmp_path).encode() not in content


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    sweep(blobs(folder / "b.h5"), folder, heads="ridge", select="pca", no_report=True, jobs=2)
    return (folder / "model.fbm").read_bytes()


def with_member(saved, name, change):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(saved)) as old, zipfile.ZipFile(buffer, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return buffer.getvalue()


def npy(array):
    np.save(buffer := io.BytesIO(), array, allow_pickle=True)
    return buffer.getvalue()


def test_a_bad_model_is_told_for_what_it_is(saved, tmp_path):
    class RunsCode:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    weights = "head/weights.npy"
    cases = {
        "is truncated": saved[:-200],
        "is corrupted": saved[:150] + bytes([saved[150] ^ 1]) + saved[151:],
        "not a featurebank model": blobs(tmp_path / "b.h5").read_bytes(),
        "newer featurebank": with_member(
            saved, "model.json", lambda t: json.dumps(json.loads(t) | {"format_version": 3})
        ),
        "no longer gives its stored answers": with_member(
            saved, weights, lambda b: npy(1.05 * np.load(io.BytesIO(b)))
        ),
        "corrupted.*Object arrays": with_member(
            saved, weights, lambda _: npy(np.array([RunsCode()]))
        ),
    }
    for message, content in cases.items():
        (tmp_path / "model.fbm").write_bytes(content)
        with pytest.raises(FeaturebankError, match=message):
            load_model(tmp_path / "model.fbm")
    assert not (tmp_path / "ran").exists()
