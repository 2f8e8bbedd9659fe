from collections import Counter

import pytest

from featurebank.data import Choices, find_samples
from featurebank.errors import FeaturebankError
from featurebank.spec import Reading


def masks(tree, **selection):
    return {
        sample.id: [path.relative_to(tree.root).as_posix() for path in sample.views[""].masks]
        for sample in tree.find(**selection).samples
    }


def test_hidden_folders_strays_and_earlier_results_are_not_samples(tree):
    tree.add("a/1.png", "b/1.png", "a/notes.txt", "a/._1.png", "a/Thumbs.db", "DICOMDIR")
    tree.add(".ipynb_checkpoints/1.png", "__MACOSX/a/1.png", ".bank.h5.work/1.png")
    found = tree.add("out/results.json", "out/duplicates.csv", "out/plots/roc.png").find()
    assert [(s.id, s.label) for s in found.samples] == [("a/1.png", "a"), ("b/1.png", "b")]
    assert {kind: len(ids) for kind, ids in found.left_out.items()} == {
        "hidden and system files": 6,
        "other files": 1,
        "featurebank's own output": 1,
    }


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("a/x.jpg", "a/x_mask.png"),
        ("a/x.png", "a/x-Seg.png"),
        ("a/x.png", "a/mask_x.png"),
        ("a/x_img.png", "a/x_mask.png"),
        ("images/a/x.png", "masks/a/x.png"),
        ("a/images/x.png", "a/mask/x.png"),
        ("a/x.png", "a/masks/x.png"),
        ("a/x.png", "a_mask/x.png"),
        ("train/x.png", "train_masks/x_mask.png"),
        ("cxr/x.png", "masks/x.png"),
        ("imagesTr/x_0000.npy", "labelsTr/x.npy"),
        ("p1/t1.npy", "p1/mask.npy"),
        ("p1/p1_t1.npy", "p1/p1_seg.npy"),
        ("Dataset_with_GT/a/x.png", "Dataset_with_GT/a/x_mask.png"),
        ("Lung Segmentation/cxr/x.png", "Lung Segmentation/masks/x.png"),
    ],
)
def test_a_mask_goes_with_its_image_and_no_other(tree, image, mask):
    assert masks(tree.add(image, mask, "other/y.png")) == {image: [mask], "other/y.png": []}


def test_masks_with_the_same_name_keep_to_their_class(tree):
    tree.add("images/a/1.png", "images/b/1.png", "masks/b/1.png", "masks/b/orphan.png")
    assert masks(tree) == {"images/a/1.png": [], "images/b/1.png": ["masks/b/1.png"]}


def test_a_dicom_series_takes_the_mask_named_after_its_folder(tree):
    assert masks(tree.series("a/ct").add("a/ct_mask.npy")) == {"a/ct": ["a/ct_mask.npy"]}


@pytest.mark.parametrize("other", ["no_mask", "bare"])
def test_a_class_may_be_called_mask(tree, other):
    tree.add("mask/1.png", f"{other}/1.png")
    assert tree.get("label") == {"mask/1.png": "mask", f"{other}/1.png": other}


@pytest.mark.parametrize(
    ("selection", "ids"),
    [
        ({"include": ("*.png",)}, ["a/1.png"]),
        ({"include": ("b",)}, ["b/2.jpg"]),
        ({"include": ("*_mask.png",)}, ["a/1_mask.png"]),
        ({"include": ("*", ".c/*")}, [".c/3.png", "a/1.png", "b/2.jpg"]),
        ({"exclude": ("1.PNG",)}, ["b/2.jpg"]),
        ({"exclude": ("b\\*",)}, ["a/1.png"]),
    ],
)
def test_include_and_exclude(tree, selection, ids):
    tree.add("a/1.png", "a/1_mask.png", "b/2.jpg", ".c/3.png")
    assert list(tree.get("id", **selection)) == ids


def test_links_are_followed_but_not_in_circles(tree):
    tree.add("a/1.png", "../elsewhere/2.png")
    try:
        for link, target in {"b": "../elsewhere", "a/up": "..", "out": "..", "c.png": "no"}.items():
            (tree.root / link).symlink_to(target)
    except OSError:
        pytest.skip("links cannot be made here")
    found = tree.find()
    assert [s.id for s in found.samples] == ["a/1.png", "b/2.png"]
    assert [id_ for id_, _ in found.skipped] == ["c.png"]


def test_finding_nothing_is_an_error_that_says_what_was_there(tree):
    with pytest.raises(FeaturebankError, match=r"no images.*1 other files"):
        tree.add("notes.txt").find()
    with pytest.raises(FeaturebankError, match="no folder or file"):
        find_samples(tree.root / "absent", Choices(), Reading())


def test_breast_ultrasound(shared):
    found = find_samples(shared / "breast-ultrasound", Choices(), Reading())
    counts = Counter(s.label for s in found.samples)
    assert counts == {"benign": 437, "malignant": 210, "normal": 133}
    assert len(found.left_out["masks"]) == 31
    outlines = {s.id: len(s.views[""].masks) for s in found.samples}
    assert (sum(outlines.values()), outlines["benign/benign (25).jpg"]) == (31, 2)


def test_a_plan_without_pixels_is_skipped_with_its_reason(shared):
    found = find_samples(shared / "formats", Choices(), Reading())
    [(id_, reason)] = found.skipped
    assert (id_, len(found.samples)) == ("dicom/rtplan.dcm", 27)
    assert "no pixel data" in reason
