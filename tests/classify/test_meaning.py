"""Every figure is what its name says, and every answer follows from what is stated."""

import json
import logging
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference

import featurebank
from benchmarks.common import made_bank
from featurebank import FeaturebankError, open_bank
from featurebank.options import ReportOptions, SweepOptions
from featurebank.options.provenance import provenance
from featurebank.report import page
from featurebank.score.second_cohort import score_cohort
from featurebank.targets import Classes
from featurebank.workflows.common.comparison import compare_into
from tests import exams
from tests.helpers import blobs, class_folders

OWN = {
    "recall": lambda y, answers: reference.recall_score(y, answers, pos_label="b"),
    "specificity": lambda y, answers: reference.recall_score(y, answers, pos_label="a"),
    "precision": lambda y, answers: reference.precision_score(y, answers, pos_label="b"),
    "f1": lambda y, answers: reference.f1_score(y, answers, pos_label="b"),
}


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    """With a report that has no figures, and with `index` as changes to the bank's own."""
    monkeypatch.setattr(page, "_draw", lambda *arguments: {})

    def run(path, index=None, **given):
        bank = open_bank(path)
        bank.index = replace(bank.index, **index or {})
        options = SweepOptions(**{"heads": ("logistic",), "overwrite": True, "jobs": 2} | given)
        return compare_into(tmp_path / "out", bank, options, provenance([], {}, options), None)

    return run


def shown(results):
    """The terminal's text and the report's, each on one line."""
    texts = results.text, (results.folder / "report.html").read_text("utf-8")
    return [" ".join(text.split()) for text in texts]


def everywhere(phrase, results):
    return all(phrase in text for text in shown(results))


@pytest.mark.parametrize(
    ("metric", "classes", "positive", "absent", "name"),
    [
        ("recall", "ab", None, 0, "mean sensitivity"),
        ("specificity", "ab", "b", 0, "specificity for b"),
        ("recall", "ab", "a", 1, "sensitivity for a"),
        ("auc", "ab", "b", 0, "AUC"),
        ("auc", "abc", None, 0, "mean AUC"),
        ("mcc", "abc", None, 1, "mean MCC over 2 of 3 classes"),
        ("balanced_accuracy", "abc", None, 0, "balanced accuracy"),
        ("accuracy", "ab", "b", 1, "accuracy over 1 of 2 classes"),
    ],
)
def test_names(metric, classes, positive, absent, name):
    target = Classes(tuple(classes), positive)
    assert target.metric_title(target.metric(metric), np.arange(len(classes) - absent)) == name


@pytest.mark.parametrize("metric", OWN)
def test_a_positive_class_gets_its_own_value(metric, sweep, tmp_path):
    sites = np.resize(["north", "south"], 120)
    bank = blobs(tmp_path / "b.h5", (90, 30), gap=1, groups=range(120), columns={"site": sites})
    results = sweep(bank, metric=metric, positive="b", sensitivity=0.9, by=("site",))
    rows, scores = results.predictions.sort_values("id"), results.summary["cross_validation"]
    own = pytest.approx(OWN[metric](rows["label"], rows["predicted"]))
    assert results.estimate.value == own and results.leaderboard[metric][0] == own
    assert scores[metric] == own and scores["per_patient"][metric] == own
    assert scores["mean_of_classes"][metric] != own
    north = rows[sites == "north"]
    assert scores["by"]["site"]["north"]["value"] == pytest.approx(
        OWN[metric](north["label"], north["predicted"])
    )
    name = results.summary["estimate"]["name"]
    assert name.endswith(" for b") and everywhere(name[0].upper() + name[1:], results)
    assert results.leaderboard["scores_of"][0] == "b"


def test_a_mean_is_called_a_mean(sweep, tmp_path):
    results = sweep(blobs(tmp_path / "b.h5", (60, 30, 20), gap=1), metric="f1")
    rows = results.predictions
    assert results.estimate.value == pytest.approx(
        reference.f1_score(rows["label"], rows["predicted"], average="macro")
    )
    assert everywhere("Mean F1", results) and "mean AUC" in results.text


@pytest.mark.parametrize("metric", ["recall", "f1"])
def test_always_answering_the_positive_class_does_not_win(metric, sweep, tmp_path):
    bank = blobs(tmp_path / "b.h5", (20, 100), gap=2, flat=np.ones((120, 3)))
    results = sweep(bank, metric=metric, positive="b", sensitivity=0.7)
    board = results.leaderboard.set_index("features")
    assert board[metric]["flat"] > board[metric]["made"] and board["saved"]["made"]
    assert set(board["ranked_by"]) == {results.summary["ranked_by"]} == {"balanced_accuracy"}
    assert everywhere("ranked by balanced accuracy", results)
    assert not any("largest class" in text for text in results.summary["warnings"])


@pytest.mark.parametrize(
    ("counts", "options"),
    [
        ((70, 30, 45, 22, 12), {}),
        ((90, 30), {"positive": "a", "sensitivity": 0.9, "repeats": 2}),
        ((90, 30), {"positive": "b", "sensitivity": 0.9}),
    ],
)
def test_every_answer_follows_from_stated_cutoffs(counts, options, sweep, tmp_path):
    results = sweep(blobs(tmp_path / "b.h5", counts, gap=0.7), test_size=0.2, **options)
    summary = json.loads((results.folder / "results.json").read_text())
    with zipfile.ZipFile(results.folder / "model.fbm") as archive:
        saved = json.loads(archive.read("model.json"))["model"]["cutoffs"]
    stated = {str(fold["fold"]): fold["cutoffs"] for fold in summary["folds"]} | {"test": saved}
    rows = pd.read_csv(results.folder / "predictions.csv", dtype={"fold": str})
    probabilities = rows.filter(regex="^p_").rename(columns=lambda name: name[2:])
    multiples = probabilities / pd.DataFrame([stated[fold] for fold in rows["fold"]])
    assert rows["predicted"].tolist() == multiples.idxmax(axis=1).tolist()
    assert rows["likeliest"].tolist() == probabilities.idxmax(axis=1).tolist()
    assert (rows["predicted"] != rows["likeliest"]).mean() > 0.05
    assert summary["chosen"]["cutoffs"] == saved
    assert everywhere(f"{saved[options.get('positive', 'e')]:.4g}", results)


@pytest.mark.parametrize("mixed", [10, 6])
def test_patients_with_several_labels_are_counted_out(mixed, sweep, tmp_path):
    patients = np.arange(70)
    patients[60 : 60 + mixed] -= 60  # these rows of c belong to patients who also have a
    results = sweep(blobs(tmp_path / "b.h5", (30, 30, 10), gap=1, groups=patients))
    scores = results.summary["cross_validation"]["per_patient"]
    rows = results.predictions.sort_values("id")[np.bincount(patients)[patients] == 1]
    assert everywhere(f"Left out: {mixed} patients with several labels", results)
    assert scores["accuracy"] == pytest.approx(np.mean(rows["label"] == rows["predicted"]))
    if mixed == 10:
        assert np.isnan(scores["balanced_accuracy"]) and scores["classes_left_out"] == ["c"]
        assert everywhere("accuracy over 2 of 3 classes", results)
        assert everywhere("none of class c", results)
    else:
        assert scores["balanced_accuracy"] == pytest.approx(
            reference.balanced_accuracy_score(rows["label"], rows["predicted"])
        )


def test_a_part_that_lacks_a_class_says_so(sweep, tmp_path):
    sites = np.where(np.arange(90) < 60, np.resize(["north", "south"], 90), "south")
    bank = blobs(tmp_path / "b.h5", (30, 30, 30), columns={"site": sites})
    assert everywhere("balanced accuracy over 2 of 3 classes", sweep(bank, by=("site",)))
    held_out = sweep(bank, hold_out="north")
    assert held_out.summary["estimate"]["name"] == "balanced accuracy over 2 of 3 classes"
    assert not any("beyond chance" in text for text in held_out.summary["warnings"])


@pytest.mark.parametrize("shift", [0, 3])
def test_a_test_split_unlike_the_folds_is_remarked_on(shift, sweep, tmp_path):
    y, test = np.arange(200) % 2, np.arange(200) >= 140
    values = np.random.default_rng(0).normal(size=(200, 2)) + (2 * y + shift * test)[:, None]
    results = sweep(made_bank(tmp_path / "b.h5", values, y, splits=np.where(test, "test", "")))
    assert everywhere("differ beyond chance", results) == bool(shift)


@pytest.mark.parametrize(("unit", "plural"), [("lesion", "lesions"), ("study", "studies")])
def test_groups_are_called_what_they_are(unit, plural, sweep, tmp_path):
    index = {"unit": unit, "groups_from": "column x", "warnings": ("Two files were odd.",)}
    results = sweep(blobs(tmp_path / "b.h5", groups=np.arange(80) // 5), index)
    summary = results.summary
    assert (summary["data"]["patients"], summary["data"]["unit"]) == (16, unit)
    for phrase in (f"16 {plural} (from column x)", f"on new {plural}", f"Per {unit}"):
        assert everywhere(phrase, results)
    assert everywhere(f"Too few {plural}", results) and everywhere("Two files were odd.", results)
    assert everywhere(f"a patient with several {plural} may be on both sides", results)
    for text in shown(results):
        for honest in (summary["warnings"][0], summary["methods"].rpartition(". ")[2]):
            text = text.replace(honest, "")
        assert "patient" not in text.lower()
    with pytest.raises(FeaturebankError, match=f"come from one {unit} .* Add {plural}"):
        sweep(blobs(tmp_path / "few.h5", groups=np.arange(80) // 40), index)


def test_exams_are_kept_whole_but_are_no_patients(sweep, tmp_path):
    results = sweep(blobs(tmp_path / "b.h5", groups=np.arange(80) // 4), {"unit": "exam"})
    assert results.summary["estimate"]["scope"] == "per image, patients unknown"
    assert results.summary["data"]["patients"] == 0
    assert "keeping each exam's samples in one fold" in results.summary["methods"]


def test_a_second_cohort_gets_the_same_names_and_warnings(sweep, tmp_path):
    model = sweep(blobs(tmp_path / "b.h5", gap=1), metric="specificity", positive="b").model
    new = open_bank(blobs(tmp_path / "new.h5", gap=1, seed=1, groups=np.arange(80) // 2))
    index = replace(new.index, unit="slide", warnings=("Two files were odd.",))
    rng, values = np.random.default_rng(0), new.features("made")
    facts = {
        "signature": rng.integers(0, 256, (80, 48 * 48), np.uint8),
        "pixel_hash": np.arange(1, 81, dtype=np.uint64),
        "shape": np.tile([48, 48, 1, 1], (80, 1)),
    }
    summary = score_cohort(
        model, index, values, np.zeros((80, 2)), facts, ReportOptions(), provenance([], {})
    ).summary
    assert summary["estimate"]["name"] == "specificity for b"
    assert summary["estimate"]["value"] == pytest.approx(
        OWN["specificity"](new.labels, model.predict_features(values))
    )
    assert (
        "grouped by slide" in summary["warnings"][0] and summary["warnings"][1] == index.warnings[0]
    )


def test_cv_folds_takes_the_sweeps_label_options_and_gives_its_warnings(tmp_path, caplog):
    data = class_folders(tmp_path / "data", count=20)
    bank = featurebank.extract_features(data, tmp_path / "b.h5", texture="glcm", ungrouped=True)
    patients = np.array([id.split("/")[1].split("_")[0] for id in bank.ids])

    def divided(folds):
        return any(set(patients[train]) & set(patients[held_out]) for train, held_out in folds)

    with caplog.at_level(logging.WARNING, "featurebank"):
        caplog.clear()
        folds = featurebank.cv_folds(bank, group_pattern=r"(p\dx\d+)_")
        assert not divided(folds) and not caplog.text
        assert divided(featurebank.cv_folds(bank)) and "Patients are unknown" in caplog.text
    options = {"group_pattern": r"(p\dx\d+)_", "heads": "ridge", "no_report": True, "jobs": 2}
    swept = featurebank.sweep(bank, tmp_path / "out", **options).predictions
    assert swept["id"].tolist() == bank.ids[np.concatenate([rows for _, rows in folds])].tolist()


def test_the_methods_say_enough_to_repeat_the_study(tmp_path):
    exams.mrnet(data := tmp_path / "data", train=12, valid=2, slices=3)
    options = {"plane": "coronal", "frames": 2, "pool": "mean", "window": "100,200", "seed": 7}
    options |= {"labels": sorted(data.glob("*.csv")), "balance": "smote", "heads": "ridge,svm"}
    results = featurebank.run_recipe(
        data, tmp_path / "out", texture="glcm", folds=2, no_report=True, jobs=2, **options
    )
    phrases = ["coronal plane", "2 evenly spaced frames", "each feature's mean", "(100,200)"]
    phrases += ["seed 7", "SMOTE", "head: ridge, svm", "Class weights", "cut-off", "2-fold"]
    assert [phrase for phrase in phrases if phrase not in results.summary["methods"]] == []


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy"])
def test_the_methods_give_weights_and_offsets_only_if_used(metric, sweep, tmp_path):
    results = sweep(blobs(tmp_path / "b.h5", (60, 15), gap=6), metric=metric)
    methods, offsets = results.summary["methods"], results.model.lead.head.state_["offsets"]
    assert ("No class weights" in methods) == (metric == "accuracy")
    assert (f"logits (a={offsets[0]:.3g}, b={offsets[1]:.3g})" in methods) == (metric != "accuracy")
