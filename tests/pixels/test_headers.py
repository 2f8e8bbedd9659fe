"""What is decided from a header alone."""

import gzip
import io
import subprocess
import sys
import zipfile

import nibabel
import numpy as np
import pytest
import tifffile
from imagecodecs import png_encode

from featurebank.data.pixels import may_be_deep

# The cap is on top of what the imports have mapped, which depends on the number of cores.
CAPPED = """
import resource, sys
from pathlib import Path
import psutil, SimpleITK
from featurebank.data.pixels import archive_items, read_frames
from featurebank.data.sample import Source
from featurebank.errors import UnreadableError
from featurebank.spec import Reading

cap = psutil.Process().memory_info().vms + 2**29
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sorted(Path(sys.argv[1]).iterdir()):
    try:
        if path.suffix == ".npz":
            archive_items(path)
        else:
            next(read_frames(Source((path,)), Reading()))
    except UnreadableError as error:
        print(path.name, error, sep=": ")
"""


def npy_header(shape):
    header = {"descr": "|u1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    return buffer.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_headers_that_state_too_much_are_refused_under_a_cap_on_memory(tmp_path):
    for name, members in {
        "many.npz": {"train_images": (50_000_000, 28, 28)},
        "large.npz": {"train_images": (900_000, 224, 224)},
        "labels.npz": {"train_images": (0, 8, 8), "train_labels": (50_000_000, 1000)},
        "empty.npz": {"train_images": (50_000_000, 0, 0)},
    }.items():
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            for member, shape in members.items():
                archive.writestr(f"{member}.npy", npy_header(shape))
    (tmp_path / "a.npy").write_bytes(npy_header((900, 1000, 1000)))
    header = nibabel.Nifti1Header()
    header.set_data_shape((1000, 1000, 900))
    header.set_data_offset(352)
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(99))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(99)))
    for name, sizes in {"a": "1000 1000 900", "long": "2 2 2 900000000"}.items():
        count = len(sizes.split())
        text = f"NRRD0004\ntype: float\ndimension: {count}\nsizes: {sizes}\nencoding: gzip\n"
        text += "endian: little\n\n"
        (tmp_path / f"{name}.nrrd").write_bytes(text.encode() + gzip.compress(bytes(99)))
        text = f"NDims = {count}\nDimSize = {sizes}\nElementType = MET_FLOAT\n"
        text += "ElementDataFile = LOCAL\n"
        (tmp_path / f"{name}.mha").write_bytes(text.encode() + bytes(99))
    text = "DimSize = 2 2 2\nElementType = MET_FLOAT\nElementDataFile = %d.raw 1 900000000 1\n"
    (tmp_path / "files.mhd").write_text(text)
    text = "ImageJ=1.54\nimages=90000\nslices=90000\n"
    tifffile.imwrite(
        tmp_path / "a.tif", np.zeros((200, 200), "f4"), description=text, metadata=None
    )
    tifffile.imwrite(tmp_path / "wide.tif", np.zeros((8, 8)), metadata=None)
    with tifffile.TiffFile(tmp_path / "wide.tif", mode="r+") as tiff:
        for tag in "ImageWidth", "ImageLength", "RowsPerStrip":
            tiff.pages.first.tags[tag].overwrite(8900)

    done = subprocess.run([sys.executable, "-c", CAPPED, tmp_path], capture_output=True, text=True)
    reasons = dict(line.split(": ", 1) for line in done.stdout.splitlines())
    assert not done.stderr and set(reasons) == {path.name for path in tmp_path.iterdir()}
    assert not [reason for reason in reasons.values() if "memory" in reason]


def test_which_pictures_may_be_deep(picture, tmp_path):
    for name, pixels in {"8": picture, "16": picture.astype(np.uint16)}.items():
        (tmp_path / f"{name}.png").write_bytes(png_encode(pixels))
        (tmp_path / f"{name}-rgb.png").write_bytes(png_encode(np.dstack([pixels] * 3)))
        tifffile.imwrite(tmp_path / f"{name}.tif", pixels)
        tifffile.imwrite(tmp_path / f"{name}-tiff.png", pixels)
    for extension in "png", "tif":
        (tmp_path / f"damaged.{extension}").write_text("not an image")
    for path in tmp_path.iterdir():
        assert may_be_deep(path) == path.name.startswith("16"), path.name
    assert not may_be_deep(tmp_path / "absent.png")
