"""A display setting is never the signal, and a real difference in brightness is never hidden."""

import shutil

import nibabel
import numpy as np
import pytest
import tifffile

from featurebank import extract_features, merge_banks, predict, sweep
from featurebank.data.pixels import read_frames
from featurebank.data.sample import Source
from featurebank.errors import FeaturebankError
from tests.exams import stack, write_dicom
from tests.helpers import assert_same_bank, grainy, save

GLCM = {"texture": "glcm", "ungrouped": True}


def extracted(data, **options):
    return extract_features(data, data.with_suffix(".h5"), **GLCM | options)


def score(bank):
    results = sweep(bank, bank.path.with_suffix(".out"), no_report=True, overwrite=True)
    return results.summary["estimate"]["value"]


def window(bank):
    return bank.sets["glcm"].spec.reading.window


def hashes(bank):
    return dict(zip(bank.ids, bank.facts("glcm", "pixel_hash"), strict=True))


def stained(root, count=20, start=0, gains=(("dim", 1), ("bright", 3))):
    for name, gain in gains:
        for number in range(start, start + count):
            signal = grainy("medium", [gain, number]).astype(np.uint16) * 3
            save(14000 + gain * signal, root / name / f"{name}{number}.png")
    return root


def save_nifti(volume, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(volume.T, np.diag([-1.0, -1, 3, 1])).to_filename(path)


@pytest.mark.parametrize("modality", ["CT", "MR"])
def test_header_windows_are_no_clue(tmp_path, modality):
    for name, (centre, width) in {"a": (40, 400), "b": (50, 350)}.items():
        for number in range(40):
            write_dicom(
                tmp_path / "data" / name / f"{name}{number}.dcm",
                grainy("medium", [centre, number]).astype(np.uint16) * 2 + 810,
                Modality=modality,
                RescaleSlope=1,
                RescaleIntercept=-1024,
                WindowCenter=centre,
                WindowWidth=width,
            )
    assert score(extracted(tmp_path / "data")) < 0.65
    (tmp_path / "data.h5").unlink()
    assert score(extracted(tmp_path / "data", window="version-1")) > 0.85


def test_brightness_above_a_high_background_is_seen_and_predicted(tmp_path):
    bank = extracted(stained(tmp_path / "data"))
    assert score(bank) > 0.95
    # One class alone has another range of its own, so only the stored scale gets it right.
    for gains in ([("dim", 1)], [("bright", 3)]):
        new = stained(tmp_path / gains[0][0], 4, start=50, gains=gains)
        assert set(predict(tmp_path / "data.out", new)["predicted"]) == {gains[0][0]}


def test_the_scale_is_kept_for_later_files_and_is_the_same_in_shards(tmp_path, caplog):
    data = stained(tmp_path / "data", 4)
    shards = [
        extract_features(data, tmp_path / f"{n}.h5", shard=f"{n}/3", **GLCM) for n in range(3)
    ]
    first = extracted(data)
    assert_same_bank(merge_banks(shards, tmp_path / "merged.h5"), first)
    before = hashes(first)
    grown = extracted(stained(data, 4, gains=[("glaring", 30)]))
    assert window(grown) == window(first)
    assert before.items() <= hashes(grown).items()
    assert "In 4 samples: Some files lie far outside the scale" in caplog.text


def test_the_scale_owes_nothing_to_labels(tmp_path, monkeypatch):
    monkeypatch.setattr("featurebank.extract.survey.SURVEYED", 2)
    files = sorted(
        stained(tmp_path / "all", 1, gains=[(f"g{n}", n) for n in range(1, 13)]).glob("*/*")
    )
    windows = set()
    for seed in range(3):
        for file, label in zip(files, np.random.default_rng(seed).permutation(12) % 2, strict=True):
            (folder := tmp_path / f"data{seed}" / "ab"[label]).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder)
        windows.add(window(extracted(tmp_path / f"data{seed}")))
    assert len(windows) == 1
    assert windows.pop().startswith("shared:")


def test_a_second_site_is_told_the_first_one_s_scale(tmp_path):
    north = extracted(stained(tmp_path / "north", 2))
    south = stained(tmp_path / "south", 2, gains=[("dim", 2), ("bright", 5)])
    with pytest.raises(FeaturebankError, match="--window=shared:") as refusal:
        merge_banks([north, extracted(south)], tmp_path / "both.h5", prefix=True)
    told = str(refusal.value).rpartition("--window=")[2]
    again = extract_features(south, tmp_path / "again.h5", window=told, **GLCM)
    assert len(merge_banks([north, again], tmp_path / "both.h5", prefix=True).ids) == 8


def test_a_bank_of_8_bit_pictures_takes_a_scale_when_deep_ones_come(tmp_path):
    data = tmp_path / "data"
    save(grainy("fine", 0), data / "dim" / "plain.png")
    assert window(extracted(data)) == "auto"
    grown = extracted(stained(data, 3))
    assert window(grown).startswith("shared:")
    assert_same_bank(grown, extract_features(data, tmp_path / "fresh.h5", **GLCM))


def test_ct_has_one_scale_in_every_layout(tmp_path):
    data = tmp_path / "data"
    tissue = grainy("medium", 0).astype(np.int16) - 90
    whole = tissue.copy()
    whole[:12] = -1000
    for name, units in {"whole": whole, "cropped": tissue}.items():
        header = {"Modality": "CT", "WindowCenter": 40, "WindowWidth": 80}
        write_dicom(data / f"{name}.dcm", units, **header)
        write_dicom(data / f"{name}-raw.dcm", units + 1024 * (name == "whole"), **header)
        save_nifti(units[None], data / f"{name}.nii")
        tifffile.imwrite(data / f"{name}.tif", units.astype(np.float32))
        np.save(data / f"{name}.npy", units)
    found = hashes(extracted(data))
    for name in ("whole", "cropped"):
        assert len({value for id, value in found.items() if id.startswith(name)}) == 1


@pytest.mark.parametrize("filling", [None, -3024])
def test_pieces_of_ct_without_any_air_keep_their_density(tmp_path, filling):
    for name, density in {"cyst": 10, "solid": 70}.items():
        for number in range(12):
            volume = stack("medium", [density, number], 3).astype(np.int16) // 3 - 43 + density
            if filling:
                volume[:, :30] = filling
            save_nifti(volume, tmp_path / "data" / name / f"{name}{number}.nii")
    assert score(extracted(tmp_path / "data")) > 0.95


@pytest.mark.parametrize("background", [0, 12], ids=["filled", "dark around"])
def test_the_gain_of_an_mr_scanner_is_no_clue(tmp_path, background):
    volume = stack("medium", [0], 3).astype(np.int16) * 2
    volume[:, :background] = 0
    for gain in (1, 4):
        save_nifti(volume * gain, tmp_path / "data" / f"{gain}.nii")
    assert len(set(hashes(extracted(tmp_path / "data")).values())) == 1


def test_slices_saved_as_16_bit_pictures_share_a_scale_if_ct_and_not_if_mr(tmp_path):
    for kind, bodies in {"mr": [(0, 3), (0, 6)], "ct": [(920, 1), (960, 1)]}.items():
        for base, gain in bodies:
            body = base + gain * grainy("medium", 0).astype(np.uint16)
            save(np.pad(body, 12), tmp_path / kind / f"{base}-{gain}.png")
    assert len(set(hashes(extracted(tmp_path / "mr")).values())) == 1
    assert window(extracted(tmp_path / "ct")).startswith("shared:")


@pytest.mark.parametrize("scales", [(1, 257), (1, 16, 257), (4095 / 255, 16383 / 255)])
def test_the_depth_of_an_export_is_no_clue(tmp_path, scales):
    picture = grainy("medium", 0)
    picture[0, :2] = 0, 255
    for scale in scales:
        deep = np.rint(picture * float(scale)).astype(np.uint16)
        save(picture if scale == 1 else deep, tmp_path / "data" / f"{scale:.0f}.png")
    reading = extracted(tmp_path / "data").sets["glcm"].spec.reading
    for file in (tmp_path / "data").iterdir():
        [frame] = read_frames(Source((file,)), reading)
        assert np.abs(frame.pixels - picture.astype(int)).max() <= 1


def test_radiographs_that_do_not_fill_their_depths_get_their_own_windows(tmp_path):
    for number in range(4):
        exposure = (
            0.2 + (grainy("medium", number) + np.random.default_rng(0).random((48, 48))) / 800
        )
        save(np.uint16(exposure * (4095, 16383)[number % 2]), tmp_path / "data" / f"{number}.png")
    assert window(extracted(tmp_path / "data")) == "per-file"


def test_mr_beside_microscopy_keeps_its_own_window(tmp_path):
    volume = stack("medium", [0], 3).astype(np.int16) * 2
    volume[:, :12] = 0
    for gain in (1, 4):
        save_nifti(volume * gain, stained(tmp_path / "data", 2) / "dim" / f"{gain}.nii")
    bank = extracted(tmp_path / "data")
    assert window(bank).startswith("shared:")
    assert hashes(bank)["dim/1.nii"] == hashes(bank)["dim/4.nii"]


def test_a_few_bright_spots_are_not_clipped(tmp_path):
    rng = np.random.default_rng(0)
    for peak in (1000, 3000):
        field = rng.integers(100, 120, (256, 256), np.uint16)
        field[100:105, 100:105] = peak
        field[0, 0] = 65535  # a hot pixel
        save(field, tmp_path / "data" / f"{peak}.png")
    centre, width = map(float, window(extracted(tmp_path / "data")).partition(":")[2].split(","))
    assert centre + width / 2 == pytest.approx(3000, abs=100)
