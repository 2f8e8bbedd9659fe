import numpy as np
import pytest

from featurebank.data import Choices, find_samples
from featurebank.data.labels.table import read_table
from featurebank.errors import FeaturebankError
from featurebank.spec import Reading

# Each file, then its label, patient and split; a dash is empty.
LAYOUTS = {
    "classes": "a/1.png a - -, b/1.png b - -, stray.png - - -",
    "flat": "1.png - - -, 2.png - - -",
    "one folder": "knees/1.png - - -, knees/2.png - - -",
    "splits": "Training/a/1.png a - train, valid/b/1.png b - val, Testing/a/1.png a - test",
    "splits below": "a/train/1.png a - train, b/train/1.png b - train, a/test/1.png a - test",
    "splits in names": "seg_train/a/1.png a - train, seg_train/b/1.png b - train, "
    "seg_test/a/1.png a - test",
    "unlabelled test": "train/a/1.png a - train, train/b/1.png b - train, test/1.png - - test",
    "unknown split": "train/a/1.png a - train, train/b/1.png b - train, extra/a/1.png - - -",
    "only a test": "a/1.png a - -, b/1.png b - -, test/a/1.png a - test",
    "class called test": "control/1.png control - -, test/1.png test - -",
    "wrappers": "test_data/x/images/a/1.png a - -, test_data/x/images/b/1.png b - -, 0.png - - -",
    "packaging": "images_001/1.png - - -, images_002/1.png - - -",
    "constant folder": "a/images/1.png a - -, b/images/1.png b - -",
    "doubled folder": "a/a/1.png a - -, b/b/1.png b - -",
    "spelling": "train/a b/1.png a_b - train, train/a b/2.png a_b - train, "
    "train/c/1.png c - train, test/A  B/1.png a_b - test",
    "patients": "a/ann/1.png a ann -, a/bo/x/1.png a bo -, "
    "b/Ann/1.png b ann -, a/ann/2.png a ann -",
    "patient in two splits": "train/a/p1/1.png a p1 train, train/b/p2/1.png b p2 train, "
    "test/a/p1/1.png a p1 test",
    "numbered scans": "a/scan_1/1.png a scan_1 -, a/scan_2/1.png a scan_2 -, "
    "b/scan_3/1.png b scan_3 -, b/scan_3/2.png b scan_3 -",
    "subtypes": "a/x/p1/1.png a p1 -, a/y/p1/1.png a p1 -, b/z/p2/1.png b p2 -",
    "patients only": "sub-01/anat/1.png - sub-01 -, sub-02/anat/1.png - sub-02 -",
    "markers": "p16_pos/1.png p16_pos - -, p16_neg/1.png p16_neg - -",
    "unmatched planes": "axial/1.png - - -, coronal/2.png - - -",
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_folders_give_labels_patients_and_splits(tree, layout):
    expected = {}
    for line in layout.split(", "):
        id_, *fields = line.rsplit(" ", 3)
        expected[id_] = tuple(field.strip("-").replace("a_b", "a b") for field in fields)
    samples = tree.add(*expected).find().samples
    assert {s.id: (s.label, s.group, s.split) for s in samples} == expected
    assert [s.id for s in samples] == sorted(expected)


def test_a_dicom_tree_of_patients_has_no_classes(tree):
    for folder in ("smith/2020/t1", "smith/2021/t1", "jones/2020/t1"):
        tree.series(folder, patient=folder[0])
    found = tree.find()
    assert [(s.id, s.label, s.group) for s in found.samples] == [
        ("jones/2020/t1", "", "j"),
        ("smith/2020/t1", "", "s"),
        ("smith/2021/t1", "", "s"),
    ]
    assert found.groups_from == "DICOM patient id"
    assert [path.name for path in found.samples[0].views[""].files] == ["IM1", "IM2", "IM0"]
    assert tree.find(ungrouped=True).groups_from == ""


@pytest.mark.parametrize("anonymous", [None, "", "XYZ"])
def test_a_dicom_tree_below_classes(tree, anonymous):
    folders = ["a/ann/s/t1", "a/ann/s/t2", "a/bo/s/t1", "b/cy/s/t1", "b/di/s/t1"]
    for folder in folders:
        tree.series(folder, folder.split("/")[1].upper() if anonymous is None else anonymous)
    samples = tree.find().samples
    assert [s.label for s in samples] == [*"aaabb"]
    people = ["ann", "ann", "bo", "cy", "di"]
    assert [s.group for s in samples] == [p.upper() if anonymous is None else p for p in people]


def test_a_series_own_folder_is_neither_class_nor_shared_patient(tree):
    assert tree.series("a/t1").series("b/t1").get("label") == {"a/t1": "", "b/t1": ""}
    tree.series("a/t2").series("b/t2")
    assert [(s.label, s.group) for s in tree.find().samples] == [(c, "") for c in "aabb"]


def test_several_series_in_one_folder(tree):
    for folder, patient in ("a1", "a2", "b3", "b4"):
        tree.series(folder, patient, prefix=patient)
    assert tree.get("label") == {f"{c}#series{n}": c for c in "ab" for n in "12"}


def test_the_root_may_be_one_series_or_one_file(tree):
    assert [s.id for s in tree.series("").find().samples] == ["root"]
    path = tree.add("x_mask.png").root / "x_mask.png"
    [sample] = find_samples(path, Choices(), Reading()).samples
    assert (sample.id, sample.views[""].files) == ("x_mask.png", (path,))


@pytest.fixture
def knees(tree):
    for split, rows in (("train", "0000,0\n0001,1\n"), ("valid", "0000,1\n0001,0\n")):
        for plane in ("axial", "coronal", "sagittal"):
            tree.add(f"{split}/{plane}/0000.npy", f"{split}/{plane}/0001.npy")
        (tree.root / f"{split}-acl.csv").write_text(rows)
    return tree


def test_an_exam_in_three_planes_is_one_sample(knees):
    samples = knees.find(table=read_table(sorted(knees.root.glob("*.csv")))).samples
    assert [(s.id, s.label, s.group, s.split) for s in samples] == [
        ("train/0000.npy", "0", "", "train"),
        ("train/0001.npy", "1", "", "train"),
        ("valid/0000.npy", "1", "", "val"),
        ("valid/0001.npy", "0", "", "val"),
    ]
    assert list(samples[1].views) == ["axial", "coronal", "sagittal"]
    assert samples[1].views["coronal"].files == (knees.root / "train/coronal/0001.npy",)


def test_an_exam_is_skipped_only_if_it_lacks_a_plane_in_use(knees):
    (knees.root / "train/coronal/0001.npy").unlink()
    assert knees.find().skipped == [("train/0001.npy", "has no coronal view")]
    assert [list(s.views) for s in knees.find(Reading(plane="axial")).samples] == [["axial"]] * 4


def test_planes_may_be_named_in_the_files(tree):
    tree.add("a/7/Axial.npy", "a/7/coronal.npy", "b/8_axial.npy", "b/8_coronal.npy")
    tree.add("b/9_axial.npy", "b/9_coronal.npy")
    assert tree.get("label") == {"a/7": "a", "b/8": "b", "b/9": "b"}


def test_frames_stay_with_their_exam_even_when_ungrouped(knees):
    with pytest.raises(FeaturebankError, match="--plane"):
        knees.find(Reading(per_frame=True))
    found = knees.find(Reading(per_frame=True, plane="coronal"), ungrouped=True)
    assert (len(found.samples), found.groups_from) == (20, "exam")
    sample = found.samples[2]
    assert (sample.id, sample.frame, sample.group) == ("train/0000.npy#2", 2, "train/0000.npy")


def test_frames_stay_with_their_patient(tree):
    tree.add("a/p1/x.npy", "a/p1/y.npy", "b/p2/x.npy")
    assert list(tree.get("group", Reading(per_frame=True)).values()) == ["p1"] * 10 + ["p2"] * 5


def test_an_archive_brings_its_own_labels_and_splits(tree):
    images = np.zeros((2, 8, 8), np.uint8)
    parts = {"train_labels": [[1], [0]], "val_labels": [[0], [1]]}
    np.savez(tree.root / "m.npz", train_images=images, val_images=images, **parts)
    np.savez(tree.root / "other.npz", x=images)
    found = tree.find()
    assert [(s.id, s.label, s.group, s.split) for s in found.samples[1:3]] == [
        ("m.npz#train/1", "0", "", "train"),
        ("m.npz#val/0", "0", "", "val"),
    ]
    assert [id_ for id_, _ in found.skipped] == ["other.npz"]
    table = tree.table("id,label\nm.npz#val/1,x\n")
    assert list(tree.get("label", table=table).values()) == ["", "", "", "x"]


def test_a_study_column_does_not_split_a_known_patient(tree):
    for patient in ("A", "B"):
        for study in "12":
            tree.series(f"{patient}{study}", patient=patient)
    table = tree.table("file,study_id,label\nA1,s1,x\nA1,s1,x\nA2,s2,x\nB1,s3,y\nB2,s4,y\n")
    groups = tree.get("group", table=table)
    assert groups["A1"] == groups["A2"] != groups["B1"] == groups["B2"]


def test_two_series_in_a_patients_folder_leave_it_a_patient(tree):
    for folder in ("x/anna", "x/ben", "y/carl", "y/dora"):
        tree.series(folder, patient="Anonymous")
    tree.series("x/anna", patient="Anonymous", prefix="OTHER")
    assert sorted(tree.get("group").values()) == ["anna", "anna", "ben", "carl", "dora"]


def test_cases_below_a_patient_are_that_patient(tree):
    tree.add(*(f"{c}/0000{p}/case{n}/1.png" for c, p in ("x1", "x2", "y3", "y4") for n in "12"))
    assert set(tree.get("group").values()) == {"00001", "00002", "00003", "00004"}


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        (["HER2+_train", "HER2-_train", "HER2+_test", "HER2-_test"], {"HER2+", "HER2-"}),
        (["blur", "fold"], {"blur", "fold"}),
    ],
)
def test_awkward_class_names_survive(folders, classes, tree):
    assert (
        set(tree.add(*(f"{folder}/1.png" for folder in folders)).get("label").values()) == classes
    )


def test_planes_can_be_the_classes(tree):
    labels = tree.add("axial/1.png", "coronal/1.png").get("label", label_pattern="^([^/]+)/")
    assert labels == {"axial/1.png": "axial", "coronal/1.png": "coronal"}


@pytest.mark.parametrize("name", ["17_mask_tumor.png", "17_mask (1).png", "17mask.png"])
def test_more_spellings_of_a_mask(name, tree):
    [sample] = tree.add("17.png", name).find().samples
    assert [mask.name for mask in sample.views[""].masks] == [name]
