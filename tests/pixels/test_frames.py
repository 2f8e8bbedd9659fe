import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from featurebank.data.pixels import frame_numbers, kind_of
from featurebank.data.pixels.stack import evenly_spaced
from featurebank.data.sample import Source
from featurebank.errors import UnreadableError
from featurebank.spec import Reading


def test_kinds(dicom, picture, tmp_path):
    named = {"a.PNG": "picture", "a.svs": "picture", "a.b.NII.GZ": "volume", "a.Mp4": "video"}
    named |= {"a.npy": "array", "a.npz": "archive", "a.DCM": "dicom", "a.gz": None}
    assert {name: kind_of(tmp_path / name) for name in named} == named
    assert kind_of(dicom("1.2.840.113", picture)) == kind_of(dicom("IM1", picture)) == "dicom"
    (tmp_path / "README").write_text("Not a scan. " * 20)
    assert kind_of(tmp_path / "README") is None


def test_format_libraries_are_imported_late():
    code = "import sys, featurebank.data.pixels; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydicom", "nibabel", "av", "tifffile", "imagecodecs"} & set(loaded)


@given(st.integers(1, 3000), st.integers(1, 300))
def test_chosen_frames_are_distinct_and_even(count, wanted):
    numbers = evenly_spaced(count, wanted)
    assert len(set(numbers)) == min(count, wanted) and set(numbers) <= set(range(count))
    assert len(numbers) == 1 or np.ptp(np.diff(numbers)) <= 1


def test_a_long_volume_is_thinned(read, tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.broadcast_to(np.arange(512)[:, None, None] // 2, (512, 5, 5)).astype("u1"))
    assert frame_numbers(Source((path,)), Reading()) == list(range(1, 512, 2))
    assert read(path)[:, 0, 0].tolist() == list(range(256))
    assert len(read(path, frames=1000)) == 512
    with pytest.raises(UnreadableError, match="no frame 512"):
        read(path, only=[512])


@pytest.mark.parametrize("damage", ["empty", "cut", "text", "gone"])
def test_damage_has_a_reason_without_a_path(
    read, dicom, nifti, clip, picture, volume, tmp_path, capfd, recwarn, damage
):
    for name in "a.png", "a.jpg", "a.tif":
        Image.fromarray(picture).save(tmp_path / name)
    dicom("a.dcm", picture), nifti("a.nii", volume), nifti("a.nii.gz", volume)
    clip("a.mp4", np.zeros((3, 16, 16, 3), np.uint8))
    np.save(tmp_path / "a.npy", volume)
    np.savez(tmp_path / "a.npz", train_images=volume)
    for path in list(tmp_path.iterdir()):
        half = path.read_bytes()[: path.stat().st_size // 2]
        path.write_bytes({"cut": half, "text": b"<html>" * 99}.get(damage, b""))
        if damage == "gone":
            path.unlink()
        reason = {"empty": "is empty", "gone": "cannot be opened"}.get(damage, "damaged")
        with pytest.raises(UnreadableError, match=reason) as failure:
            read(path, part="train/0" if path.suffix == ".npz" else "")
        assert tmp_path.name not in str(failure.value)
    assert not capfd.readouterr().err
    assert not [warning for warning in recwarn if warning.category is not ResourceWarning]


@pytest.mark.parametrize("side", [10_000, 60_000])
def test_huge_frames_are_refused_from_the_header(read, dicom, picture, tmp_path, side):
    Image.fromarray(picture).save(tmp_path / "a.png")
    png = bytearray((tmp_path / "a.png").read_bytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    tifffile.imwrite(tmp_path / "a.tif", picture, metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        for tag in "ImageWidth", "ImageLength":
            tiff.pages.first.tags[tag].overwrite(side)
    dicom("a.dcm", picture, Rows=side, Columns=side)
    (tmp_path / "a.svs").write_bytes(b"II*\0")
    for path in tmp_path.iterdir():
        with pytest.raises(UnreadableError, match="--tile-microns"):
            read(path)


def test_too_many_frames_are_refused_from_the_header(read, dicom, picture):
    with pytest.raises(UnreadableError, match="limit of 100,000 frames"):
        read(dicom("a.dcm", picture, NumberOfFrames=2_000_000_000))
