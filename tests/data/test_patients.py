"""Who is one patient, with nothing set."""

import re
import shlex
from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from featurebank.data import Choices, find_samples
from featurebank.data.labels import read_labels
from featurebank.data.sample import Sample
from featurebank.errors import FeaturebankError
from featurebank.spec import Reading
from tests.helpers import grainy, partition, save

NAMES = [
    a + b for a, b in product(["an", "bo", "cy", "di", "ed", "flo"], ["na", "ris", "lo", "ke"])
]


def spelt(template, people=24, each=3):
    """Ids with their patients. {n} is a patient's number, {k} counts their pictures."""
    rng, ids = np.random.default_rng(0), {}
    numbers = rng.permutation(np.arange(1, 3 * people))[:people]
    for (person, n), k in product(enumerate(numbers), range(each)):
        fields = {"c": ["benign", "malignant"][person % 2], "n": n, "k": k + 1}
        fields |= {"name": NAMES[person % 24], "long": 9_000_000 + 1237 * n, "side": "LRX"[k % 3]}
        fields |= {"view": ["left", "right", "lateral"][k % 3], "serial": rng.integers(10**6)}
        fields |= {"day": f"2021-03-{rng.integers(1, 6):02}", "hash": rng.bytes(8).hex()}
        fields |= {
            "site": ["north", "south", "east"][person % 3],
            "own": person // 2 * each + k + 1,
        }
        fields["month"] = ["Jan", "April", "Oct"][rng.integers(3)]
        ids[template.format(**fields)] = person
    return ids


def read(ids, **choices):
    return read_labels([Sample(id, {}) for id in sorted(ids)], Choices(**choices))


def groups_of(found):
    return partition({sample.id: sample.group for sample in found.samples})


def choices(error):
    """The options that a message offers, as keywords."""
    lines = [shlex.split(line) for line in re.findall(r"(?m):  (--.*)$", str(error))]
    return [
        {flag[2:].replace("-", "_"): value for flag, value in zip(w[::2], [*w[1::2], True])}  # noqa: B905
        for w in lines
    ]


@pytest.mark.parametrize(
    ("template", "unit"),
    [
        ("{c}/P{n:03}_visit{k}/1.png", "patient"),
        ("{c}/{name}_visit{k}/1.png", "patient"),
        ("{c}/{long}_{day}_{k}/1.png", "patient"),
        ("{c}/{day}_A{n}/{k}.png", "patient"),
        ("{c}/{day}/P{n:02}/{k}.png", "patient"),
        ("{c}/{day}/{name}/{k}.png", "folder"),
        ("{c}/hospital_{site}/{long}/{k}.png", "patient"),
        ("{c}/{name}/case{k}/1.png", "folder"),
        ("{c}/{name}/{k}_left.png", "folder"),
        ("{c}/{name}/p{k}.png", "folder"),
        ("{c}/{name}/study{k}/1.png", "patient"),
        ("{c}/{name}/{serial}/1.png", "patient"),
        ("{c}/{view}/{n}.png", "patient"),
        ("{c}/visit{k}/{name}/1.png", "patient"),
        ("{c}/P{n}/IM-{k:04}-0001.png", "patient"),
        ("{c}/slide_{long}/{k}.png", "slide"),
        ("{c}/patient{n:03}_slice{k:02}.png", "patient"),
        ("{c}/person{n}_bacteria_{serial}.png", "patient"),
        ("{c}/Patient #{n} ({k}).png", "patient"),
        ("{c}/{n}_{view}.png", "patient"),
        ("{c}/{long}{side}.png", "patient"),
        ("{c}/{view}_{n:04}.png", "patient"),
        ("{c}/{day}_{long}_{k}.png", "patient"),
        ("{c}/{c}-{long}-{k}.png", "patient"),
        ("{c}/2012{n:02}15_{view}.png", "patient"),
        ("{c}/OAS1_{n:04}_MR1_{k}.png", "patient"),
        ("{c}/Case-{n}-A{k}-{serial}.png", "patient"),
        ("{c}/{name}_{k}.png", "patient"),
        ("{c}/{name}_{k}_{view}.png", "patient"),
        ("{c}/{name}_{view}.png", "patient"),
        ("{c}/{serial}_{long}_{view}.png", "patient"),
        ("{c}/2021/{month}/{name}/{k}.png", "folder"),
        ("{c}/{name}_{day}_{k}/1.png", "patient"),
        ("{c}/{serial}_P{n}.png", "patient"),
        ("{c}/IMG_{serial}_{name}.png", "patient"),
        ("{c}/{long}L{k}.png", "patient"),
        ("{c}/{day}/{name}_{k}.png", "patient"),
        ("{c}/slide{n}_p{k}.png", "slide"),
        ("{c}/video{n}_frame{k}.png", "study"),
        ("{c}/{c}{n}_aug{k}.png", "original"),
        ("{c}/frame_{n}_jpg.rf.{hash}.jpg", "original"),
    ],
)
def test_patients_are_found_and_called_what_they_are(template, unit):
    found = read(ids := spelt(template))
    assert (groups_of(found), found.unit) == (partition(ids), unit)
    assert [s.label for s in found.samples] == [s.id.split("/")[0] for s in found.samples]
    if shown := re.search(r"file names, by (.+)", found.groups_from):
        assert groups_of(read(ids, group_pattern=shown[1])) == partition(ids)


@pytest.mark.parametrize(
    "template",
    [
        "{c}/{c} ({own}).png",
        "{c}/{c} case ({own}).png",
        "{c}/{own}.png",
        "{c}/{own:03}_{c}.png",
        "{c}/IMG_4{own:03}.jpg",
        "{c}/{hash}.png",
        "{c}/{day}/{serial}.png",
        "{c}/{day}_10-{k}0-{n:02}.png",
        "{c}/IMG_2021030{k}_1200{n:02}.jpg",
        "{c}/{c:.1}{side}E_{serial}.jpg",
        "{c}/tile_{n}_{k}.png",
        "{c}/{k}0x/{serial}.png",
        "{c}/batch{k}/{n}.png",
        "{c}/1.2.840.10008.{k}.{n}.png",
    ],
)
def test_counters_dates_and_kinds_are_no_patients(template):
    found = read(spelt(template))
    assert {sample.group for sample in found.samples} == {""}
    assert {sample.label for sample in found.samples} == {"benign", "malignant"}


def test_a_few_names_beside_dates_are_patients():
    ids = spelt("{c}/{name}_{day}_{k}/1.png", people=5)
    assert groups_of(read(ids)) == partition(ids)


def test_numbers_that_start_again_in_each_class_are_strangers():
    ids = {
        f"{c}/{n}_{k}.png": (c, n)
        for c, last in (("a", 9), ("b", 7))
        for n in range(1, last)
        for k in "12"
    }
    assert groups_of(read(ids)) == partition(ids)


def test_a_patient_stays_whole_across_classes():
    ids = {
        f"{'ab'[(n + k) % 2]}/{n}_{side}.png": n
        for n in range(1, 9)
        for k, side in enumerate(["left", "right"])
    }
    assert groups_of(read(ids)) == partition(ids)


@pytest.mark.parametrize("template", ["{c}/M{n}_{k}.png", "{c}/{name}_{k}.png"])
def test_a_handful_of_repeating_names_is_a_question_with_ready_answers(template):
    ids = spelt(template, people=4, each=12)
    with pytest.raises(FeaturebankError, match="cannot be told") as stop:
        read(ids)
    grouped, *_, ungrouped = choices(stop.value)
    assert groups_of(read(ids, **grouped)) == partition(ids)
    assert ungrouped == {"ungrouped": True}


@pytest.mark.parametrize("extra", [[], ["south/c/1.png"]])
@pytest.mark.parametrize("classes", ["ab", "01"])
def test_sites_above_classes_stop_with_both_readings(classes, extra):
    ids = [f"{site}/{c}/{n}.png" for site in ("north", "south") for c in classes for n in range(9)]
    with pytest.raises(FeaturebankError, match="Which folders") as stop:
        read(ids + extra)
    for depth, options in zip((1, 0), choices(stop.value), strict=False):
        for sample in read(ids + extra, **options).samples:
            assert (sample.label, sample.group) == (sample.id.split("/")[depth], "")


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("CD138_pos CD138_neg", "CD138_pos: CD138_neg:"),
        ("test_positive test_negative", "test_positive: test_negative:"),
        ("test_pos/left test_neg/left", "test_pos: test_neg:"),
        ("internal external", "internal: external:"),
        ("internal/P1 internal/P2 external/P1", "internal: internal: external:"),
        ("hospital_A/a hospital_A/b hospital_B/a hospital_B/b", "a: b: a: b:"),
        ("original/a original/b augmented/a augmented/b", "a: b: a: b:"),
        ("a b again/a again/b", "a: b: a: b:"),
        ("p16_pos/train p16_neg/train p16_neg/test", "p16_pos:train p16_neg:train p16_neg:test"),
        ("train/a train/b external_validation/a", "a:train b:train a:external"),
        (
            "train_augmented/a train_augmented/b train_val/a test_internal/b test_external/b",
            "a:train b:train a:train b:test b:test",
        ),
        ("train/a train/b train_augmented/a test/b", "a:train b:train a:train b:test"),
        ("sub-1/ses-test/anat sub-1/ses-retest/anat sub-2/ses-test/anat", ": : :"),
    ],
)
def test_classes_and_splits_are_told_apart(folders, expected):
    ids = [f"{folder}/{n}.png" for n, folder in enumerate(folders.split())]
    found = {sample.id: f"{sample.label}:{sample.split}" for sample in read(ids).samples}
    assert [found[id] for id in ids] == expected.split()


def test_labels_that_could_be_read_from_names_are_offered(caplog):
    for ids in (
        {f"img/Im{n:03}_{n % 2}.png": str(n % 2) for n in range(10)},
        {f"{p}/{c}/{p}_{n}.png": c for p in range(9001, 9005) for c in "01" for n in "12"},
    ):
        caplog.clear()
        assert not any(sample.label for sample in read(ids).samples)
        assert {s.id: s.label for s in read(ids, **choices(caplog.text)[0]).samples} == ids


def test_whatever_a_folder_or_a_header_ties_stays_together():
    for template in ("{c}/patient{n:02}/study{k}/1.dcm", "{c}/{name}/{day}_{k}/1.dcm"):
        ids = spelt(template)
        first, second = [next(id for id in ids if ids[id] == person) for person in (0, 1)]
        samples = [Sample(id, {}, header_id=first if id == second else id) for id in sorted(ids)]
        expected = {id: max(person, 1) for id, person in ids.items()}
        assert groups_of(read_labels(samples, Choices())) == partition(expected)


def table_of(tree, ids, **cells):
    lines = [["file", "label", *cells]]
    for n, (id, person) in enumerate(ids.items()):
        lines.append([id, "xy"[person % 2], *(str(cell(person, n)) for cell in cells.values())])
    return tree.table("\n".join(map(",".join, lines)))


@pytest.mark.parametrize(
    ("heading", "unit"),
    [
        *product(["person_id", "subj", "donor", "PatientNum", "PTID", "Patient Name"], ["patient"]),
        *[("lesion_id", "lesion"), ("study", "study"), ("Slide ID", "slide"), ("id", "group")],
        ("implant_id", "group"),
    ],
)
def test_columns_tie_samples_under_their_own_name(tree, heading, unit):
    ids = spelt("{serial}.png")
    found = read(ids, table=table_of(tree, ids, **{heading: lambda person, _: NAMES[person]}))
    assert (groups_of(found), found.unit) == (partition(ids), unit)
    assert (NAMES[0] in str(found)) == (heading != "Patient Name")


def test_the_widest_column_counts_and_counters_do_not(tree):
    ids = spelt("{site}/{serial}.png", each=4)
    cells = {"study_id": lambda _, n: n // 2, "lesion_id": lambda _, n: n % 2}
    cells |= {"person_id": lambda person, _: person, "study": lambda p, _: ["ADNI", "OASIS"][p % 2]}
    found = read(ids, table=table_of(tree, ids, **cells))
    assert (groups_of(found), found.groups_from) == (partition(ids), "column person_id")


def test_names_that_cut_across_a_patient_column_join_nobody(tree):
    ids = {f"fig{n // 2 if n % 40 < 6 else 100 + n}_{'ab'[n % 2]}.png": n // 3 for n in range(120)}
    found = read(ids, table=table_of(tree, ids, patient=lambda person, _: person))
    assert groups_of(found) == partition(ids)


@pytest.mark.parametrize(
    ("template", "people", "header"),
    [
        ("{serial}.dcm", 12, "H{}"),
        ("{serial}.dcm", 12, "P{}_visit{}"),
        ("{name}/{serial}.png", 12, ""),
        ("{long}_{k}.png", 12, ""),
    ],
)
def test_a_column_of_studies_headed_patient_divides_nobody(tree, template, people, header):
    ids = spelt(template, people)
    samples = [Sample(id, {}, header_id=header.format(ids[id], n)) for n, id in enumerate(ids)]
    table = table_of(tree, ids, patient_id=lambda _, n: n)
    assert groups_of(read_labels(samples, Choices(table))) == partition(ids)


@pytest.mark.parametrize(
    ("template", "people"),
    [("{c}/{site}/{name}/{k}.png", 12), ("{name}/visit{k}/1.png", 4), ("{name}/m{k}/1.png", 5)],
)
def test_a_table_of_labels_leaves_the_patients_folders_to_be_found(tree, template, people):
    ids = spelt(template, people, each=6)
    assert groups_of(read(ids, table=table_of(tree, ids))) == partition(ids)


def test_a_patient_may_be_spelt_in_several_ways(tree):
    ids = spelt("{serial}.png")
    table = table_of(tree, ids, patient=lambda p, n: ["P{}", "p_{:03}", "P {}"][n % 3].format(p))
    assert groups_of(read(ids, table=table)) == partition(ids)


def test_lesions_that_fill_gaps_are_not_called_patients(tree):
    ids = spelt("{serial}.png", each=4)
    cells = {"person_id": lambda p, _: p if p % 3 else "", "lesion_id": lambda _, n: n // 2}
    assert read(ids, table=table_of(tree, ids, **cells)).unit == "lesion"


def test_names_join_what_a_column_of_slides_divides(tree):
    ids = spelt("Case-{n}-{serial}.png", people=4, each=12)
    found = read(ids, table=table_of(tree, ids, slide_id=lambda _, n: n // 2))
    assert (groups_of(found), found.unit) == (partition(ids), "patient")


def test_what_the_user_names_replaces_the_guesses(tree):
    tree.add("P1_a.png", "P1_b.png", "P2_a.png", "P2_b.png")
    text = "file,label,cage\nP1_a,x,c1-7\nP1_b,x,c2-8\nP2_a,y,c1-9\nP2_b,y,c2-8\n"
    named = {"table": tree.table(text, group_column="cage"), "columns": {"group_column": "cage"}}
    assert list(tree.get("group", **named).values()) == ["c1-7", "c2-8", "c1-9", "c2-8"]
    assert list(tree.get("group", **named, group_pattern=r"(\w+)-").values()) == ["c1", "c2"] * 2


def test_a_column_of_former_file_names_holds_the_patient_in_part(tree):
    ids = spelt("{serial}.png")
    table = table_of(tree, ids, Patient_ID=lambda person, n: f"UID_{person}_1_{n}_all.bmp")
    assert groups_of(read(ids, table=table)) == partition(ids)


def test_patients_who_share_a_file_are_joined_and_all_named(tree, caplog):
    ids = [f"{n}.png" for n in range(14)]
    rows = [f"{n}.png,x,Q{n}\n" for n in range(14)] + [f"{n}.png,x,Q{n + 7}\n" for n in range(7)]
    found = read(ids, table=tree.table("file,label,patient\n" + "".join(rows)))
    assert groups_of(found) == partition({f"{n}.png": n % 7 for n in range(14)})
    assert all(" = ".join(sorted([f"Q{n}", f"Q{n + 7}"])) in caplog.text for n in range(7))


@pytest.mark.parametrize("cell", ["patient{:03}", "Patient {:03}", "{}"])
def test_a_row_per_patient_reaches_the_patients_in_file_names(tree, cell):
    ids = {f"patient{n:03}_slice{k}.png": "xy"[n % 2] for n in range(5, 13) for k in "12"}
    rows = "".join(f"{cell.format(n)},{'xy'[n % 2]}\n" for n in range(5, 13))
    assert {
        s.id: s.label for s in read(ids, table=tree.table("patient,dx\n" + rows)).samples
    } == ids


def test_labels_that_differ_only_in_case_may_be_classes(tree):
    ids = ["1.png", "2.png", "3.png", "4.png"]
    table = tree.table("file,label\n1,AA\n2,Aa\n3,aa\n4,none\n")
    with pytest.raises(FeaturebankError, match=r"AA, Aa, aa .* --exact-labels"):
        read(ids, table=table)
    labels = [sample.label for sample in read(ids, table=table, exact_labels=True).samples]
    assert labels == ["AA", "Aa", "aa", "none"]


def test_masks_under_any_ending_are_known_by_their_pixels(tree):
    for n in range(3):
        picture = grainy("fine", n)
        save(picture, tree.root / f"{n}/image/M{n}.bmp")
        save(255 * (picture > 128).astype(np.uint8), tree.root / f"{n}/lesion/M{n}_lesion.bmp")
        save(picture[8:], tree.root / f"{n}/image/M{n}_crop.bmp")
    found = tree.find()
    assert found.left_out["masks"] == [f"{n}/lesion/M{n}_lesion.bmp" for n in range(3)]
    assert [len(sample.views[""].masks) for sample in found.samples] == [1, 0] * 3
    assert len(tree.find(include=("*.bmp",)).samples) == 6
    assert list(tree.get("id", include=("*_lesion.bmp",))) == found.left_out["masks"]


PIECES = [
    *"//__- .#(+[é中",
    "P",
    "1",
    "07",
    "20210304",
    "train",
    "test",
    "left",
    "case",
    "anna",
    ".rf.",
]


@settings(max_examples=200)
@given(
    st.lists(st.lists(st.sampled_from(PIECES), max_size=7).map("".join), min_size=1, max_size=30)
)
def test_any_names_give_a_reading_or_a_question_whose_answers_work(names):
    ids = {"/".join(filter(None, f"{name}x.png".split("/"))) for name in names}
    try:
        assert [sample.id for sample in read(ids).samples] == sorted(ids)
    except FeaturebankError as error:
        assert read(ids, **choices(error)[0]).samples


def test_pickles_are_refused_by_name(tree):
    with pytest.raises(FeaturebankError, match=r"1\.pck: it is a pickle"):
        tree.add("1.pck").find()
    assert tree.add("1.png").find().skipped == []  # or --strict would stop at any stray pickle


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("osteosarcoma", 4),
        ("knee", 1413),
        ("fetal-head", 806),
        ("blood-cells", 0),
        ("breast-ultrasound", 0),
        ("chest-xray", 0),
    ],
)
def test_the_public_sets_with_nothing_set(shared, name, count):
    samples = find_samples(shared / name, Choices(), Reading()).samples
    groups = Counter(sample.group for sample in samples)
    assert len(groups.keys() - {""}) == count and ("" in groups) == (count == 0)
