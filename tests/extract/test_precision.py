"""8-bit arithmetic, and the rule that no set mixes precisions which a head could tell apart."""

import json

import h5py
import numpy as np
import pytest
from PIL import Image
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import featurebank
from featurebank import FeaturebankError, UsageError, extract_features
from featurebank.bank.layout import FeatureSet
from featurebank.extract import keeping, pipeline, precision
from featurebank.extract.decode import Skipped
from featurebank.extract.runtimes import compiled, quantised
from featurebank.options import RuntimeOptions
from tests.helpers import class_folders, grainy, save

SMALL = {"backbone": "resnet18", "size": 64, "patches": False}
op = quantised.op


def precision_of(bank):
    [held] = bank.sets.values()
    return held.spec.network.precision, {runtime[-4:] for runtime in held.runtimes}


@pytest.mark.parametrize("folder", ["knee/val", "blood-cells/test"])
def test_the_default_is_8_bits_with_little_noise_on_real_images(folder, shared, tmp_path):
    files = sorted((shared / folder).glob("*/*.jpg"))[::40][:12]
    rounded = extract_features(files, tmp_path / "a.h5", device="cpu")
    exact = extract_features(files, tmp_path / "b.h5", device="cpu", precision="fp32")
    assert (precision_of(rounded), precision_of(exact)) == (("int8", {"int8"}), ("full", {"fp32"}))
    rounded, exact = rounded.features("dinov2_s"), exact.features("dinov2_s")
    errors = np.sqrt(np.square(rounded - exact).mean(axis=0))
    assert 0.01 < np.median(errors / exact.std(axis=0)) < 0.2


def test_no_sum_overflows_and_no_input_is_clipped():
    """The worst case for a CPU without VNNI: neighbours that are all as large as can be."""
    weights = np.ones((64, 64), np.float32) * np.linspace(-1, 1, 64, dtype=np.float32)[:, None]
    images = op.parameter([1, 16, 16, 3], np.uint8)
    tokens = op.reshape(op.convert(images, np.float32), [1, 12, 64], False)
    rows = op.reshape(op.matmul(op.multiply(tokens, tokens), weights, False, True), [1, -1], False)
    model = quantised.quantised(quantised.Model([rows], [images]))
    image = np.full((1, 16, 16, 3), 255, np.uint8)
    image.reshape(12, 64)[:, 0] = 0
    found = compiled.CompiledRuntime(model, "int8", 1).start(image)().rows
    expected = np.square(image.reshape(12, 64).astype(float)) @ weights.T
    np.testing.assert_allclose(found[0], expected.ravel(), rtol=0.01)


def test_the_8_bit_form_is_the_one_that_stored_sets_were_made_with():
    """Another form would round otherwise, and so mark the rows that are added to such a set."""
    rng = np.random.RandomState(0)
    weights = (rng.normal(size=(64, 64)) / 255).astype(np.float32)
    images = op.parameter([1, 16, 16, 3], np.uint8)
    tokens = op.reshape(op.convert(images, np.float32), [1, 12, 64], False)
    rows = op.reshape(op.matmul(tokens, weights, False, True), [1, -1], False)
    model = quantised.quantised(quantised.Model([rows], [images]))
    image = rng.randint(0, 256, (1, 16, 16, 3)).astype(np.uint8)
    [found] = compiled.CompiledRuntime(model, "int8", 1).start(image)().rows
    errors = found - (image.reshape(12, 64) @ weights.T).ravel()
    stored = [0.04647, -0.00842, -0.00693, 0.00528, 0.01753, -0.02443]
    np.testing.assert_allclose(errors[::128], stored, atol=1e-4)


def test_auto_stays_exact_where_8_bits_harm_or_gain_nothing(tmp_path, monkeypatch, caplog):
    images = [grainy("fine", 0)]
    thin = extract_features(
        images, tmp_path / "a.h5", backbone="efficientnet_b0", size=32, precision="int8"
    )
    assert precision_of(thin) == ("full", {"fp32"}) and "gains nothing" in caplog.text
    monkeypatch.setattr(precision, "MOST_NOISE", 0.001)
    assert precision_of(extract_features(images, tmp_path / "b.h5", **SMALL)) == ("full", {"fp32"})
    with pytest.raises(UsageError, match="int8 is for a CPU"):
        precision.for_new_set(
            thin.sets["efficientnet_b0"].spec,
            RuntimeOptions(precision="int8", device="cuda"),
            False,
        )


@pytest.mark.parametrize(
    ("first", "later", "ends_in"),
    [
        ("int8", "auto", "int8"),
        ("fp32", "auto", "fp32"),
        ("int8", "fp32", "fp32"),
        ("fp32", "int8", "int8"),
    ],
)
def test_a_class_added_later_gains_nothing(first, later, ends_in, tmp_path):
    """Both classes are near copies of one picture, so any other difference would show."""
    data, base = tmp_path / "data", grainy("medium", 0, (64, 64)).astype(int)
    for number, (name, asked) in enumerate({"early": first, "late": later}.items()):
        for n, noise in enumerate(np.random.default_rng(number).integers(-3, 4, (40, 64, 64))):
            save((base + noise).clip(0, 255).astype(np.uint8), data / name / f"{name}{n}.png")
        bank = extract_features(data, tmp_path / "b.h5", precision=asked, ungrouped=True, **SMALL)
    at_once = extract_features(data, tmp_path / "c.h5", precision=ends_in, ungrouped=True, **SMALL)
    np.testing.assert_array_equal(bank.features("resnet18"), at_once.features("resnet18"))
    assert precision_of(bank)[1] == {ends_in}

    def score(rows):
        head = make_pipeline(StandardScaler(), RidgeClassifier(100))
        return cross_val_score(head, rows, bank.labels, cv=4).mean()

    assert score(bank.features("resnet18")) < 0.7
    if first != ends_in:  # what the rule prevents
        other = extract_features(data, tmp_path / "d.h5", precision=first, ungrouped=True, **SMALL)
        assert (
            score(np.vstack([other.features("resnet18")[:40], bank.features("resnet18")[40:]]))
            > 0.95
        )


def test_shards_are_exact_by_default_and_other_precisions_do_not_merge(tmp_path):
    data = class_folders(tmp_path / "data")
    shards = [extract_features(data, tmp_path / f"{n}.h5", shard=f"{n}/2", **SMALL) for n in (0, 1)]
    assert precision_of(featurebank.merge_banks(shards, tmp_path / "m.h5")) == ("full", {"fp32"})
    other = extract_features(data, tmp_path / "1.h5", shard="1/2", precision="int8", **SMALL)
    with pytest.raises(
        FeaturebankError, match=r"(?s)precision: full against int8.*--precision=fp32"
    ):
        featurebank.merge_banks([shards[0], other], tmp_path / "n.h5")


@pytest.mark.parametrize(("runtimes", "was"), [(["bf16"], "bf16"), (["bf16", "fp32"], "mixed")])
def test_bf16_rows_of_version_1_are_recomputed_where_they_cannot_be_matched(
    runtimes, was, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(compiled, "has_bf16", lambda: was == "mixed")
    data = class_folders(tmp_path / "data")
    extract_features(data, tmp_path / "b.h5", precision="fp32", **SMALL)
    with h5py.File(tmp_path / "b.h5", "r+") as file:
        held = file["features/resnet18"].attrs
        spec = json.loads(held["spec"])
        del spec["network"]["precision"]
        held.update(spec=json.dumps(spec), runtimes="\n".join(f"cpu, {each}" for each in runtimes))
    assert precision_of(extract_features(data, tmp_path / "b.h5", **SMALL))[0] == was
    save(grainy("fine", 99), data / "fine" / "p9x9_9.png")
    assert precision_of(extract_features(data, tmp_path / "b.h5", **SMALL)) == ("full", {"fp32"})
    assert "all its rows are computed again" in caplog.text


def test_predict_uses_the_models_precision_or_else_fp32(tmp_path, monkeypatch):
    data = class_folders(tmp_path / "data")
    featurebank.run_recipe(data, tmp_path / "out", heads="ridge", no_report=True, **SMALL)
    model, bank = featurebank.load_model(tmp_path / "out"), featurebank.open_bank(tmp_path / "out")
    expected = model.answer(bank.features("resnet18"))[1]
    np.testing.assert_allclose(model.predict_proba(data), expected, atol=1e-6)
    [alone] = model.predict_proba(Image.open(data / bank.ids[0]))
    np.testing.assert_allclose(alone, expected[0], atol=0.02)
    monkeypatch.setattr(precision, "_harm", lambda *_: None)
    model = featurebank.load_model(tmp_path / "out")
    np.testing.assert_allclose(model.predict_proba(data), expected, atol=0.05)
    assert [each.runtime.description[-4:] for each in model.loaded.values()] == ["fp32"]


@pytest.mark.parametrize(
    ("kind", "passes", "fails"), [("fp16", 0.005, 0.02), ("bf16", 0.03, 0.1), ("int8", 0.04, 0.1)]
)
def test_the_probes_tolerance_follows_the_precision(kind, passes, fails):
    stored = FeatureSet(None, probe=np.ones(9), runtimes=("cpu, fp32",))
    assert stored.reproduced_by(np.ones(9) + passes, [f"card, {kind}"])
    assert not stored.reproduced_by(np.ones(9) + fails, [f"card, {kind}"])


@pytest.mark.parametrize("patches", [True, False])
def test_another_precision_loses_no_parts_and_no_rows(patches, tmp_path, monkeypatch):
    data, options = class_folders(tmp_path / "data"), {"backbone": "resnet18", "size": 64}
    extract_features(data, tmp_path / "b.h5", patches=patches, **options)
    monkeypatch.setattr(keeping, "MOST_BYTES", 0 if patches else 10**9)
    bank = extract_features(data, tmp_path / "b.h5", precision="fp32", **options)
    assert bank.has_parts("resnet18") == patches

    def failing(work, exams, jobs):
        return [Skipped(exams[0].samples[0].id, "it hung the decoder"), *work(exams[1:])]

    monkeypatch.setattr(pipeline, "in_processes", failing)
    with pytest.raises(FeaturebankError, match=r"would lose the rows of coarse/.*--prune"):
        extract_features(data, tmp_path / "b.h5", precision="int8", **options)
    assert precision_of(featurebank.open_bank(tmp_path / "b.h5"))[0] == "full"
