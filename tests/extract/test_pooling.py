import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from featurebank import extract_features, run_recipe
from featurebank.errors import UsageError
from featurebank.extract.pooling import pooled
from tests.exams import mrnet, stack
from tests.extract.test_scales import extracted, save_nifti, score


def volumes(root, lengths, lesion=None, count=30):
    rng = np.random.default_rng(0)
    for name, (least, most) in lengths.items():
        (root / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            volume = stack("medium", [ord(name), number], rng.integers(least, most + 1), 32)
            if name == lesion:
                first = rng.integers(len(volume) - 1)
                volume[first : first + 2, 10:18, 10:18] = 250
            np.save(root / name / f"{name}{number}.npy", volume)
    return root


def test_the_number_of_frames_is_no_clue(tmp_path):
    data = volumes(tmp_path / "data", {"a": (5, 8), "b": (24, 30)})
    assert score(extracted(data)) < 0.65
    assert score(extract_features(data, tmp_path / "max.h5", texture="glcm", pool="max")) > 0.8


@pytest.mark.parametrize("least", [30, 5])
def test_a_lesion_in_two_slices_of_thirty_is_noticed(tmp_path, least):
    data = volumes(tmp_path / "data", {"a": (least, 30), "b": (least, 30)}, lesion="b", count=15)
    assert score(extracted(data)) > 0.9


def test_a_few_short_samples_do_not_thin_the_rest(tmp_path):
    data = volumes(tmp_path / "data", {"a": (9, 9), "b": (2, 2)}, count=2)
    assert extracted(volumes(data, {"a": (9, 9)}, count=22)).sets["glcm"].spec.pool == "even:9"


def test_a_lesion_stands_out_from_anatomy_that_changes_more():
    rng = np.random.default_rng(0)
    anatomy = np.sin(np.linspace(0, 1.5, 30))[:, None] * rng.normal(0, 30, 40)
    features = (anatomy + rng.normal(size=(30, 40)))[:, None]
    features[11:13, 0, :8] += 100
    assert np.array_equal(pooled(features, "even:3")[0, :8], features.max(axis=0)[0, :8])


def test_later_samples_that_are_too_short_are_pointed_out(tmp_path, caplog):
    data = volumes(tmp_path / "data", {"a": (9, 9)}, count=2)
    extracted(data)
    assert "fewer frames" not in caplog.text
    grown = extracted(volumes(data, {"b": (5, 5)}, count=2))
    assert grown.sets["glcm"].spec.pool == "even:9"
    assert "2 samples have fewer frames than their set pools" in caplog.text


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(12, 60), st.integers(1, 60), st.integers(0, 2**16))
def test_a_frame_that_stands_out_always_counts(count, wanted, seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(count, 2, 40))
    features[rng.integers(1, count - 1), :, :20] = 50
    row = pooled(features, f"even:{wanted}")
    assert (row[:, :20] == 50).all()
    if wanted >= count:
        assert np.array_equal(row, features.max(axis=0))


@pytest.mark.filterwarnings("error")
def test_identical_frames():
    assert np.array_equal(pooled(np.ones((9, 1, 3)), "even:2"), np.ones((1, 3)))


def test_every_volume_of_a_4_d_file_counts(tmp_path):
    for kind in ("coarse", "fine"):
        for number in range(10):
            kinds = ("medium", kind, kind, kind)
            times = [stack(k, [len(kind), number, t], 2, 32) for t, k in enumerate(kinds)]
            save_nifti(np.int16(times) * 4, tmp_path / "data" / kind / f"{kind}{number}.nii.gz")
    bank = extracted(tmp_path / "data")
    assert set(bank.facts("glcm", "shape")[:, 3]) == {8}
    assert score(bank) > 0.95


def test_a_lone_folder_names_the_plane(tmp_path):
    data, alone = mrnet(tmp_path / "all"), mrnet(tmp_path / "alone")
    for file in [*alone.glob("*/axial/*"), *alone.glob("*/coronal/*")]:
        file.unlink()
    results = [
        run_recipe(
            folder,
            folder.with_suffix(".out"),
            "acl",
            labels=sorted(folder.glob("*.csv")),
            backbone="none",
            texture="glcm",
            heads="ridge",
            no_report=True,
        )
        for folder in (data, alone)
    ]
    assert results[0].model.inputs[0].made.spec == results[1].model.inputs[0].made.spec
    assert results[0].summary["estimate"] == results[1].summary["estimate"]


@pytest.mark.parametrize(
    ("pool", "advice"), [("maxi", "Did you mean 'max'"), ("even:0", "even:16")]
)
def test_bad_options(tmp_path, pool, advice):
    with pytest.raises(UsageError, match=advice):
        extract_features(tmp_path, tmp_path / "bank.h5", pool=pool)
