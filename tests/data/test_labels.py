from collections import Counter

import pytest

from featurebank.data import Choices, find_samples
from featurebank.data.labels import read_labels
from featurebank.data.labels.table import read_table
from featurebank.data.sample import Sample
from featurebank.errors import FeaturebankError, UsageError
from featurebank.spec import Reading


@pytest.mark.parametrize(
    "form",
    [
        "img/00{}.png",
        "00{}.png",
        "00{}",
        "{}",
        "{}.0",
        "00{}.JPG",
        r"C:\me\img\00{}.png",
        "./img/00{}",
    ],
)
def test_rows_join_by_id_in_any_order_and_spelling(tree, form):
    tree.add("img/007.png", "img/008.png", "img/009.png")
    table = tree.table(f"file,label\n{form.format(9)},x\n{form.format(7)},y\n")
    assert list(tree.get("label", table=table).values()) == ["y", "", "x"]


def test_ids_that_differ_only_in_zeros_stay_apart(tree):
    tree.add("007.png", "7.png")
    assert tree.get("label", table=tree.table("id,label\n7,a\n007,b\n")) == {
        "007.png": "b",
        "7.png": "a",
    }


def test_a_row_whose_file_is_gone_does_not_label_its_namesake(tree):
    tree.add("a/1.png", "b/2.png")
    table = tree.table("path,label\na/1.png,x\na/2.png,y\n")
    assert tree.get("label", table=table) == {"a/1.png": "x", "b/2.png": ""}


def test_everything_that_does_not_join_is_counted_and_named(tree, caplog):
    tree.add(*(f"{name}.png" for name in "abcde"))
    table = tree.table("file,label\na,Sick\na, sick\nb,\nc,sick\nc,well\nd,SICK.\ngone,well\n")
    labels = list(tree.get("label", table=table).values())
    assert labels[0] == labels[3] != ""
    assert labels[1] == labels[2] == labels[4] == ""
    for line in ("file are not used (1): gone", "without a row (1): e.png", "empty label (1): b"):
        assert line in caplog.text
    assert "conflicting labels stay unlabelled (1): c" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\n0,x\n1,y\n2,y\n", "could be any of 0/0.png, 1/0.png"),
        ("id,label\nq,x\n", "No id in column 'id'"),
        ("path,set\n0/1.png,train\n0/1.png,test\n", "several splits"),
    ],
)
def test_a_join_that_would_be_a_guess_is_refused(tree, text, message):
    tree.add(*(f"{folder}/{n}.png" for folder in "01" for n in range(3)))
    with pytest.raises(FeaturebankError, match=message):
        tree.find(table=tree.table(text))


def test_ids_that_fit_both_files_and_folders_are_refused(tree):
    tree.add("1/2.png", "2/1.png")
    with pytest.raises(FeaturebankError, match="fit both"):
        tree.find(table=tree.table("id,label\n1,x\n2,y\n3,y\n"))


def test_repeated_names_are_told_apart_by_the_patient_column(tree):
    tree.add("anna/1.png", "ben/1.png")
    table = tree.table("patient,image,label\nben,1,x\nanna,1,y\n")
    assert tree.get("label", table=table) == {"anna/1.png": "y", "ben/1.png": "x"}


@pytest.mark.parametrize("heading", ["patient", "id"])
def test_a_row_per_patient_labels_and_groups_a_whole_folder(tree, heading):
    tree.add(*(f"{who}/{visit}{who}/{n}.png" for who in "12" for visit in "ab" for n in "12"))
    samples = tree.find(table=tree.table(f"{heading},label\n1,x\n2,y\n")).samples
    assert [s.label for s in samples] == [*"xxxxyyyy"]
    assert [s.group for s in samples] == [samples[0].group] * 4 + [samples[4].group] * 4
    assert samples[0].group != samples[4].group


def test_a_row_per_patient_reaches_series_at_any_depth(tree):
    tree.series("anna").series("ben/t1").series("ben/t2")
    table = tree.table("id,label\nanna,x\nben,y\n")
    assert tree.get("label", table=table) == {"anna": "x", "ben/t1": "y", "ben/t2": "y"}


def test_a_row_per_patient_matches_dicom_ids_and_patterns(tree):
    tree.series("a/A", "007").series("b/B", "008")
    table = tree.table("patient_id,label\n8,x\n7,y\n")
    assert tree.get("label", table=table) == {"a/A": "y", "b/B": "x"}
    samples = [Sample("P1_a.png", {}), Sample("P2_a.png", {})]
    choices = Choices(tree.table("patient,label\nP2,x\nP1,y\n"), group_pattern=r"(P\d)")
    assert [s.label for s in read_labels(samples, choices).samples] == ["y", "x"]


def test_visits_are_not_taken_for_patients_when_a_table_gives_the_labels(tree):
    ids = [f"{who}/{visit}/1.png" for who in ("ann", "bo", "cy") for visit in ("early", "late")]
    table = tree.add(*ids).table("path,label\n" + "".join(f"{id_},x\n" for id_ in ids))
    assert tree.get("group", table=table) == {id_: id_.split("/")[0] for id_ in ids}


def test_a_table_may_give_only_patients_and_splits(tree):
    tree.add("sick/a.png", "well/b.png")
    found = tree.find(table=tree.table("file,subject,set\na,S1,Training\nb,S2,TEST\n"))
    described = [(s.label, s.group, s.split) for s in found.samples]
    assert described == [("sick", "S1", "train"), ("well", "S2", "test")]
    assert found.groups_from == "column subject"


def test_a_sample_with_an_empty_patient_cell_is_not_trained_on(tree, caplog):
    tree.add("a.png", "b.png")
    table = tree.table("file,patient,label\na,P1,x\nb,,x\n")
    assert tree.get("label", table=table) == {"a.png": "x", "b.png": ""}
    assert "no patient in column 'patient'" in caplog.text
    assert tree.get("label", table=table, ungrouped=True) == {"a.png": "x", "b.png": "x"}


def test_patterns_give_labels_and_patients(tree, caplog):
    tree.add("P1_sick.png", "P2_Well.png", "P3_well.png", "P3_well_2.png", "P4.png")
    found = tree.find(label_pattern="_([A-Za-z]+)", group_pattern=r"^(P\d)")
    assert [s.label for s in found.samples] == ["sick", "well", "well", "well", ""]
    assert [s.group for s in found.samples] == ["P1", "P2", "P3", "P3", "P4"]
    assert "unlabelled (1): P4.png" in caplog.text
    with pytest.raises(FeaturebankError, match=r"no patient in 1 of 5 ids: P4\.png"):
        tree.find(group_pattern=r"(P\d)_")
    with pytest.raises(FeaturebankError, match="matches no id"):
        tree.find(label_pattern="(zebra)")


@pytest.mark.parametrize("pattern", ["(", r"P\d"])
def test_a_pattern_must_be_valid_and_capture(pattern):
    with pytest.raises(UsageError, match="--group-pattern"):
        Choices(group_pattern=pattern)


def test_chest_radiographs(shared):
    root = shared / "chest-xray"
    table = read_table([root / "data.csv"], label_column="sex")
    samples = find_samples(root, Choices(table), Reading()).samples
    assert Counter(s.label for s in samples) == {"m": 180, "f": 63}
    assert len({s.group for s in samples}) == 71
    assert Counter(s.columns["projection"] for s in samples) == {"ap": 194, "pa": 49}
    with pytest.raises(FeaturebankError, match="f, m:  --label-column sex"):
        find_samples(root, Choices(read_table([root / "data.csv"])), Reading())
