"""Wherever the patient shows, and whenever the labels arrive, no patient crosses a fold."""

import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from featurebank import (
    FeaturebankError,
    cv_folds,
    evaluate,
    extract_features,
    import_features,
    merge_banks,
    open_bank,
    run_recipe,
    sweep,
)
from featurebank.bank.assemble import assemble
from tests import exams
from tests.helpers import blobs, class_folders, grainy, partition, save

TEXTURE = {"texture": "glcm", "jobs": 1}
QUICK = {"heads": "ridge", "no_report": True, "jobs": 1, "overwrite": True}
FIXTURE = Path(__file__).resolve().parents[1] / "fixtures" / "version-1"

ABOVE = ["", "scans/", "{label}/", "{site}/", "{date}/", "batch_{visit}/", "{label}/{date}/"]
PLACES = {
    "folder": [
        "P{n:03}/",
        "patient{n}/study{visit}/",
        "P{n:02}_visit{visit}/",
        "{name}/visit{visit}/",
        "{serial}/{date}/",
        "sub-{n:02}/ses-{visit}/",
    ],
    "file": [
        "patient{n:03}_slice{shot}",
        "{serial}_{shot}",
        "Case-{n}-A{visit}-{shot}",
        "{date}_pt{n}_{shot}",
        "{name}_{visit}",
    ],
    "column": ["patient_id", "Subject", "PTID", "donor", "lesion_id", "Patient Name"],
    "header": ["for each patient"],
}


@st.composite
def studies(draw):
    shown = draw(st.sets(st.sampled_from(sorted(PLACES)), min_size=1))
    places = {place: draw(st.sampled_from(PLACES[place])) for place in sorted(shown)}
    numbers = draw(st.lists(st.integers(1, 400), min_size=12, max_size=16, unique=True))
    visits = [draw(st.integers(2, 3)) for _ in numbers]
    return draw(st.sampled_from(ABOVE)), places, dict(zip(numbers, visits, strict=True))


def write_study(root, above, places, visits):
    """The table, with each file's true patient as its index."""
    rows = []
    for person, (n, count) in enumerate(visits.items()):
        for visit in range(1, count + 1):
            shot = len(rows) + 1
            facts = {"n": n, "visit": visit, "shot": shot, "serial": 7_000_000 + 41 * n}
            facts |= {"label": "xy"[person % 2], "site": ["site_A", "site_B"][person % 3 > 0]}
            facts |= {
                "name": "mar" + "ghijklmnopqrstuv"[person] + "o",
                "date": f"2021-03-0{shot % 4 + 1}",
            }
            file = (above + places.get("folder", "") + places.get("file", "IMG_{shot:04}")).format(
                **facts
            )
            pixels = grainy("fine", shot, (16, 16))
            if "header" in places:
                (root / file).parent.mkdir(parents=True, exist_ok=True)
                exams.write_dicom(root / f"{file}.dcm", pixels, "MONOCHROME2", 8, PatientID=f"H{n}")
            else:
                save(pixels, root / f"{file}.png")
            row = {"person": n, "file": file, "label": "ab"[person // 2 % 2], "study_id": shot}
            rows.append(row | {places["column"]: f"k{n}"} if "column" in places else row)
    return pd.DataFrame(rows).set_index("person")


@settings(max_examples=25)
@given(studies())
def test_no_patient_crosses_a_fold(tmp_path_factory, study):
    folder = tmp_path_factory.mktemp("study")
    table = write_study(folder / "data", *study)
    table.to_csv(labels := folder / "labels.csv", index=False)
    late = extract_features(folder / "data", folder / "late.h5", **TEXTURE)
    early = extract_features(
        folder / "data", shutil.copy(late, folder / "early.h5"), labels=labels, **TEXTURE
    )
    person = dict(zip(table["file"], table.index, strict=True))
    people = np.array([person[id[:-4]] for id in early.ids])
    assert partition(dict(enumerate(early.groups))) == partition(dict(enumerate(people)))
    for folds in (cv_folds(early), cv_folds(late, labels=labels)):
        assert sum(len(held_out) for _, held_out in folds) == len(table)
        assert not any(set(people[train]) & set(people[held_out]) for train, held_out in folds)


def test_a_sweep_with_labels_finds_the_patients_that_extract_would(tmp_path):
    table = write_study(
        tmp_path / "data", "", {"folder": "{name}/visit{visit}/"}, dict.fromkeys(range(12), 3)
    )
    table.to_csv(labels := tmp_path / "labels.csv", index=False)
    bank = extract_features(tmp_path / "data", tmp_path / "bank.h5", **TEXTURE)
    # The first release took the visits for the patients.
    samples = bank.index.samples | {
        "group": np.array([id.split("/")[1] for id in bank.ids], object)
    }
    assemble(bank.path, replace(bank.index, samples=samples), bank.sets, [bank])
    summary = sweep(bank.path, tmp_path / "out", labels=labels, **QUICK).summary
    assert summary["data"]["patients"] == 12 and "on new patients" in summary["estimate"]["scope"]


def test_studies_are_not_called_patients(tmp_path):
    table = write_study(tmp_path / "data", "", {"column": "study"}, dict.fromkeys(range(12), 2))
    table.to_csv(labels := tmp_path / "labels.csv", index=False)
    summary = run_recipe(
        tmp_path / "data", tmp_path / "out", labels=labels, **TEXTURE | QUICK
    ).summary
    assert "12 studies" in summary["methods"] and "on new studies" in summary["estimate"]["scope"]


def test_the_next_extract_mends_a_banks_patients_and_says_so(tmp_path, caplog):
    caplog.set_level("INFO", "featurebank")
    data, path = shutil.copytree(FIXTURE / "data", tmp_path / "data"), tmp_path / "bank.h5"
    before = extract_features(data, path, ungrouped=True, **TEXTURE).features("glcm")
    with h5py.File(path, "r+") as file:  # as the first release left it
        del file["selection"], file["samples/header_id"], file["warnings"], file.attrs["unit"]
        file.attrs["groups_from"], file["selection"] = (
            "folder names",
            np.frombuffer(b"{}", np.uint8),
        )
    assert "Run `extract` again" in open_bank(path).index.warnings[0]
    caplog.clear()
    bank = extract_features(data, path, **TEXTURE)
    assert not bank.index.warnings
    assert "0 samples to compute" in caplog.text
    assert "had no patients, and now has 9 patients from file names" in caplog.text
    np.testing.assert_array_equal(bank.features("glcm"), before)


@pytest.fixture
def listed(tmp_path):
    """A folder, and a function that writes its table with more columns."""
    data = class_folders(tmp_path / "data", count=12)
    files = sorted(file.relative_to(data).as_posix() for file in data.rglob("*.png"))

    def table(**columns):
        cells = {name: np.resize(np.repeat(values, 2), 24) for name, values in columns.items()}
        pd.DataFrame({"file": files, **cells}).to_csv(tmp_path / "t.csv", index=False)
        return tmp_path / "t.csv"

    return data, table


@pytest.mark.parametrize("word", ["excluded", "external", "not for training"])
def test_rows_in_another_split_are_never_trained_on(listed, tmp_path, word):
    data, table = listed
    labels = table(split=["train", "Train", "train", "train", "test", word])
    results = run_recipe(data, tmp_path / "out", labels=labels, **TEXTURE | QUICK)
    assert (results.summary["data"]["train"], results.summary["data"]["test"]) == (16, 4)
    assert any(f"4 samples that belong to {word}" in note for note in results.summary["notes"])
    held = sweep(tmp_path / "out", tmp_path / "held", hold_out=word, **QUICK).summary["data"]
    assert (held["train"], held["test"]) == (16, 4)


def test_folds_are_not_taken_for_splits(listed, tmp_path):
    data, table = listed
    labels = table(fold=[0, 1, 2], site=[1, 2])
    with pytest.raises(FeaturebankError, match="--hold-out fold=2"):
        extract_features(data, tmp_path / "b.h5", labels=labels, split_column="fold", **TEXTURE)
    bank = extract_features(data, tmp_path / "b.h5", labels=labels, split_column="site", **TEXTURE)
    assert sum(len(rows) for _, rows in cv_folds(bank, hold_out="fold=2")) == 16


def test_warnings_reach_the_results_without_ids(listed, tmp_path):
    data, table = listed
    (labels := table(label=["x", "y"])).write_text(f"{labels.read_text()}{tmp_path}/gone.png,x\n")
    summary = run_recipe(data, tmp_path / "out", labels=labels, **TEXTURE | QUICK).summary
    assert any("Rows without a file are not used (1)" in text for text in summary["warnings"])
    assert str(tmp_path) not in str(summary)


def test_exact_labels_outlast_merging_and_evaluating(listed, tmp_path):
    data, table = listed
    options = {"labels": table(label=["AA", "Aa", "aa"]), "exact_labels": True}
    shards = [
        extract_features(data, tmp_path / f"{n}.h5", shard=f"{n}/2", **options | TEXTURE)
        for n in "01"
    ]
    model = sweep(merge_banks(shards, tmp_path / "b.h5"), tmp_path / "out", **QUICK).model
    class_folders(data, count=12, seed=1)
    scored = evaluate(model, data, tmp_path / "new", no_report=True, jobs=1, **options)
    assert scored.predictions["label"].value_counts().to_dict() == {"AA": 8, "Aa": 8, "aa": 8}


def clinical(ids):
    rng, person = np.random.default_rng(0), np.arange(len(ids)) // 3
    names = np.array([f"{a}nna {b}mith" for a in "ABCDE" for b in "STUVW"])[person]
    table = pd.DataFrame(
        {"id": ids, "label": rng.integers(0, 2, 25)[person], "crp": rng.random(len(ids))}
    )
    return table, names, 4_000_000_007 + 1237 * rng.permutation(25)[person], person


@pytest.mark.parametrize(
    ("name", "number", "grouped"),
    [("Patient Name", "NHS number", True), ("Surname", "Ref", True), ("Wer", "Ref", False)],
)
def test_names_and_numbers_never_reach_a_model(name, number, grouped, tmp_path):
    table, names, numbers, person = clinical([f"r{n:02}" for n in range(75)])
    table = table.assign(
        **{name: names, number: numbers, "Seen by": np.resize(["Dr Who", "Dr No"], 75)}
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    bank = import_features(tmp_path / "t.csv", tmp_path / "b.h5")
    assert bank.names("t") == ["crp"] and b"mith" not in bank.path.read_bytes()
    assert (
        partition(dict(enumerate(bank.groups))) == partition(dict(enumerate(person)))
    ) == grouped
    assert sweep(bank, tmp_path / "out", **QUICK).estimate.value < 0.7
    assert b"mith" not in zipfile.ZipFile(tmp_path / "out" / "model.fbm").read("model.json")


def test_names_that_an_earlier_import_kept_are_refused(tmp_path):
    bank = blobs(tmp_path / "b.h5", width=2)
    with h5py.File(bank, "r+") as file:
        del file["features/made/names"]
        file["features/made/names"] = ["crp", "Patient Name=Anna Smith"]
    with pytest.raises(FeaturebankError, match="--drop 'Patient Name'"):
        sweep(bank, tmp_path / "out", **QUICK)


def test_patients_that_an_import_names_outlast_the_next_extract(tmp_path):
    for n in range(18):
        save(grainy("fine", n), tmp_path / "data" / "ab"[n // 9] / f"{n:02}.png")
    bank = extract_features(tmp_path / "data", tmp_path / "b.h5", **TEXTURE)
    table, names, _, person = clinical(bank.ids)
    import_features(table.assign(**{"Patient Name": names}), bank.path, name="t")
    bank = extract_features(tmp_path / "data", bank.path, **TEXTURE)
    assert partition(dict(enumerate(bank.groups))) == partition(dict(enumerate(person)))


@pytest.mark.parametrize("as_frame", [False, True])
def test_rows_that_sum_up_a_table_are_no_samples(as_frame, tmp_path, caplog):
    table = clinical([f"r{n}" for n in range(9)] + ["Total", "Min", "Max"])[0]
    table.to_csv(tmp_path / "t.csv", index=False)
    bank = import_features(table if as_frame else tmp_path / "t.csv", tmp_path / "b.h5", name="t")
    assert len(bank.ids) == 9 and "left out (3): Total, Min, Max" in caplog.text


def test_a_table_without_patients_does_not_undo_one_with_them(listed, tmp_path):
    data, table = listed
    extract_features(data, tmp_path / "b.h5", labels=table(patient=np.arange(12) // 2), **TEXTURE)
    bank = extract_features(data, tmp_path / "b.h5", labels=table(label=["x", "y"]), **TEXTURE)
    assert bank.info()["groups"] == 6


@pytest.mark.parametrize(("heading", "form"), [("X-ray", "{:03}x"), ("Aufnahme", "73{:03}")])
def test_a_column_of_file_names_beats_the_patients_under_any_heading(heading, form, tmp_path):
    names = [form.format(n * 7919 % 1000) for n in range(24)]
    for n, name in enumerate(names):
        save(grainy("fine", n), tmp_path / "data" / f"P{n // 2:02}" / f"{name}.png")
    rows = {"No": range(1, 25), "Patient": [f"P{n // 2:02}" for n in range(24)], heading: names}
    table = pd.DataFrame(rows | {"label": np.resize(list("aab"), 24)}).iloc[::2]
    table.to_csv(labels := tmp_path / "t.csv", index=False)
    bank = extract_features(tmp_path / "data", tmp_path / "b.h5", labels=labels, **TEXTURE)
    labelled = {
        Path(id).stem: label for id, label in zip(bank.ids, bank.labels, strict=True) if label
    }
    assert labelled == dict(zip(table[heading], table["label"], strict=True))
    assert sum(len(rows) for _, rows in cv_folds(bank, labels=labels, folds=2)) == 12


@pytest.mark.parametrize("numbers", [range(1, 13), [*range(2, 13), 14]])
def test_a_row_number_is_no_file_name(numbers, tmp_path):
    for n in range(1, 13):
        save(grainy("fine", n), tmp_path / "data" / f"P{n:02}" / f"{13 - n}.png")
    rows = {"No": numbers, "Patient": [f"P{n:02}" for n in range(1, 13)]}
    pd.DataFrame(rows | {"label": list("ab" * 6)}).to_csv(tmp_path / "t.csv", index=False)
    bank = extract_features(
        tmp_path / "data", tmp_path / "b.h5", labels=tmp_path / "t.csv", **TEXTURE
    )
    assert "".join(bank.labels) == "ab" * 6


def test_findings_that_were_not_named_do_not_leave_the_old_question(listed, tmp_path):
    data, table = listed
    labels = table(icu=[0, 1], portable=[1, 1, 0])
    with pytest.raises(FeaturebankError, match="--label-column icu,portable"):
        run_recipe(data, tmp_path / "out", labels=labels, target="multilabel", **TEXTURE | QUICK)


@pytest.mark.parametrize(
    ("labels", "advice"),
    [(["M", "Male", "f", "Female"], "M=Male,f=Female"), (["A", "AB", "B", "I", "II"], None)],
)
def test_initials_among_whole_words_are_pointed_out(labels, advice, listed, tmp_path, caplog):
    data, table = listed
    extract_features(data, tmp_path / "b.h5", labels=table(label=labels), **TEXTURE)
    assert re.findall(r"--recode (\S+)\.", caplog.text) == [advice] * bool(advice)
