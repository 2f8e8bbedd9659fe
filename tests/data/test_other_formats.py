"""Headers with data files, the names of 3D Slicer's masks, and formats that are not read."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from featurebank.data import Choices, find_samples
from featurebank.errors import FeaturebankError, keeping_warnings
from featurebank.spec import Reading


def write(tree, *ids):
    for id_ in ids:
        (tree.root / id_).parent.mkdir(exist_ok=True)
        sitk.WriteImage(sitk.GetImageFromArray(np.ones((5, 8, 8), np.uint8)), tree.root / id_)
    return tree


def names(found, field):
    return {s.id: [path.name for path in getattr(s.views[""], field)] for s in found.samples}


def test_a_header_and_its_data_are_one_sample(tree):
    write(tree, "a.mhd", "a_mask.nhdr", "b.hdr", "b_mask.hdr", "c.img.gz", "d.nrrd")
    found = tree.find()
    assert names(found, "files") == {
        "a.mhd": ["a.mhd", "a.raw"],
        "b.hdr": ["b.hdr", "b.img"],
        "c.hdr.gz": ["c.hdr.gz", "c.img.gz"],
        "d.nrrd": ["d.nrrd"],
    }
    assert names(found, "masks")["a.mhd"] == ["a_mask.nhdr", "a_mask.raw"]
    assert list(found.left_out) == ["masks"] and not found.skipped
    assert list(names(tree.find(include=("*.img",)), "files")) == ["b.hdr"]
    alone = find_samples(tree.root / "b.img", Choices(), Reading(masks=True))
    assert names(alone, "masks") == {"b.hdr": ["b_mask.hdr", "b_mask.img"]}


def test_a_table_may_name_either_half_or_neither(tree):
    write(tree, "c1.hdr", "c2.mhd", "c3.nrrd", "c4.mha")
    table = tree.table("file,label\nc1.img,x\nc2.mhd,y\nc3,x\nc4.mha,y\n")
    assert list(tree.get("label", table=table).values()) == ["x", "y", "x", "y"]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("case1.nrrd", "case1-label.nrrd"),
        ("case1.nrrd", "case1-label_1.nrrd"),
        ("case1.mha", "case1.seg.nrrd"),
        ("case1.nrrd", "case1 Segmentation.seg.nrrd"),
        ("brain1_image.nrrd", "brain1_label.nrrd"),
        ("p1/3 T2 AX.nrrd", "p1/Segmentation.seg.nrrd"),
        ("p1/ct.nrrd", "p1/Segmentation_1.seg.nrrd"),
        ("p1/ct.nrrd", "p1/Segmentation-Segment_1-label.nrrd"),
        ("p1/ct.nrrd", "p1/tumour.seg.nrrd"),
    ],
)
def test_masks_as_slicer_and_pyradiomics_name_them(tree, image, mask):
    found = tree.add(image, mask, "other.nrrd").find()
    assert names(found, "masks") == {image: [Path(mask).name], "other.nrrd": []}


def test_a_segmentation_among_dicom_slices(tree):
    found = tree.series("p1").add("p1/Segmentation.seg.nrrd").find()
    assert names(found, "masks") == {"p1": ["Segmentation.seg.nrrd"]}


def test_a_segmentation_without_its_image_is_no_sample_and_no_other_s_mask(tree):
    assert names(tree.add("case1.nrrd", "case2.seg.nrrd").find(), "masks") == {"case1.nrrd": []}


def test_unread_formats_are_named_and_only_sure_ones_are_skipped(tree):
    tree.add("a.png", "b.HEIC", "c.czi", "d.pck", "e.mat", "f.h5", "g.tar.gz", "h.dcm.gz", "i.txt")
    shutil.copy(Path(__file__).parents[1] / "fixtures/version-1/bank.h5", tree.root)
    with keeping_warnings() as warnings:
        found = tree.find()
    assert [id_ for id_, _ in found.skipped] == ["b.HEIC", "c.czi", "h.dcm.gz"]
    assert found.left_out["other files"] == ["bank.h5", "i.txt"]
    for word in "HEIC", "CZI", "pickle", "MATLAB", "HDF5", "archive", "compressed":
        assert sum(word in warning for warning in warnings) == 1
    for selection in {"include": ("*.png",)}, {"exclude": ("[b-h].*",)}:
        with keeping_warnings() as warnings:
            assert not tree.find(**selection).skipped
        assert not [warning for warning in warnings if "Not read" in warning]


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"a.nd2": ""}, "Nikon ND2 image.*export it as TIFF"),
        ({"a.hdr": "#?RADIANCE\n"}, "Radiance"),
        ({"a.hdr": "ENVI\nsamples = 4", "a.img": "...."}, "ENVI"),
        ({"a.hdr": "", "a.img": "...."}, ".hdr is damaged"),
        ({"a.img": "...."}, "a disk image, or raw data"),
    ],
)
def test_finding_nothing_says_what_the_files_are(tree, files, reason):
    for name, text in files.items():
        (tree.root / name).write_text(text)
    with pytest.raises(FeaturebankError, match=f"Found no images.*{reason}"):
        tree.find()


def test_dicom_named_img_is_still_dicom(tree, shared):
    (tree.root / "a.img").symlink_to(shared / "formats/dicom/CT_small.dcm")
    assert [sample.id for sample in tree.find().samples] == ["a.img"]
