"""Every head and step on every kind of question, through a sweep and a saved model."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, SVR

import featurebank
from benchmarks.common import made_bank
from featurebank import UsageError, load_model, sweep, tune_head
from featurebank.classify.heads import HEADS, SVM, Logistic
from featurebank.classify.heads.svm import TUBE
from featurebank.select import ElasticNetSelector
from featurebank.targets.lesson import Lesson
from tests.targets.cohorts import GRADES, KINDS, QUICK, bank_of, drawn, labels_of

SERVING = [name for name, head in HEADS.items() if len(head.targets) == 4]
every_kind = pytest.mark.parametrize("kind", KINDS)


def lesson_of(form, latent):
    y = 1.0 * (latent[:, :2] > 0.3) if form == "marks" else 500 + 40 * latent[:, :1]
    return Lesson(form, y, np.zeros(len(y), int))


def test_the_promised_heads_serve_every_kind():
    assert set(HEADS) - set(SERVING) == {"dbn", "dssae", "cdae"}


@pytest.mark.parametrize("form", ["marks", "values"])
@pytest.mark.parametrize(
    ("name", "params"), [*((n, {}) for n in SERVING), ("svm", {"solver": "landmarks"})]
)
def test_a_head_learns_a_table_and_is_restored_from_its_arrays(name, params, form):
    rows, latent, _ = drawn(500)
    rows, lesson = rows.astype(np.float32), lesson_of(form, latent[:300])
    if form == "marks":  # were these read as absent, the second finding would be learnt backwards
        lesson.y[(lesson.y[:, 1] == 1) & (latent[:300, 1] > 0.8), 1] = np.nan
    train, test = rows[:300], rows[300:]
    head = HEADS[name](**params).teach(train, lesson)
    outputs, truth = head.logits(test), lesson_of(form, latent[300:]).y
    if form == "marks":
        assert reference.roc_auc_score(truth, outputs, average=None).min() > 0.87
    else:
        assert reference.r2_score(truth, outputs) > 0.7
    assert all(array.dtype.kind in "fiu" for array in head.state_.values())
    again = HEADS[name](**params).restore(head.state_, head.classes_, 8)
    np.testing.assert_array_equal(again.logits(test), outputs)


@pytest.mark.parametrize("name", SERVING)
def test_a_column_that_never_varies_in_a_fold_does_no_harm(name):
    rows, latent, _ = drawn(40)
    y = np.c_[np.zeros(40), latent[:, 0] > 0, np.full(40, np.nan)]
    outputs = HEADS[name]().teach(rows.astype(np.float32), Lesson("marks", y, y[:, 1])).logits(rows)
    assert reference.roc_auc_score(y[:, 1], outputs[:, 1]) > 0.85 and not outputs[:, ::2].any()


def test_findings_with_gaps_match_scikit_learn_on_the_known_rows():
    rows, latent, _ = drawn(200)
    rows, lesson = rows.astype(np.float32), lesson_of("marks", latent)
    lesson.y[::3, 1] = np.nan
    gamma = 0.3 / rows.var(axis=0).sum()
    for head, theirs in (Logistic(), LogisticRegression(C=0.1)), (SVM(), SVC(C=10, gamma=gamma)):
        for own, outputs in zip(lesson.y.T, head.teach(rows, lesson).logits(rows).T, strict=True):
            theirs.fit(rows[~np.isnan(own)], own[~np.isnan(own)])
            np.testing.assert_allclose(outputs, theirs.decision_function(rows), atol=0.03)


def test_the_svm_of_a_number_matches_scikit_learn():
    rows, latent, _ = drawn(200)
    y = 500 + 40 * latent[:, 0]
    theirs = SVR(C=10, gamma=0.3 / rows.var(axis=0).sum(), epsilon=TUBE)
    expected = theirs.fit(rows, (y - y.mean()) / y.std()).predict(rows) * y.std() + y.mean()
    found = SVM().teach(rows.astype(np.float32), lesson_of("values", latent)).logits(rows)
    np.testing.assert_allclose(found[:, 0], expected, atol=0.3)


@pytest.mark.parametrize(("form", "wanted"), [("marks", [0, 1]), ("values", [0])])
def test_elasticnet_finds_the_columns_that_matter(form, wanted):
    rows, latent, patient = drawn(200, width=40)
    lesson = lesson_of(form, latent)
    lesson.y[::3, 1:] = np.nan
    selector = ElasticNetSelector(keep=len(wanted)).teach(rows.astype(np.float32), lesson, patient)
    assert selector.as_arrays()["columns"].tolist() == wanted


def score_of(kind, labels, table):
    """From the columns alone, as a user would compute it."""
    if kind == "number":
        return reference.mean_absolute_error(labels.astype(float), table["predicted"])
    if kind == "grades":
        named = {"labels": GRADES, "weights": "quadratic"}
        return reference.cohen_kappa_score(labels, table["predicted"].astype(str), **named)
    truth = pd.Series(labels).str.get_dummies("|")[[*"ABC"]]
    return reference.roc_auc_score(truth, table[["p_A", "p_B", "p_C"]])


@every_kind
def test_a_sweep_reports_what_its_saved_model_does_on_new_patients(kind, tmp_path):
    bank = bank_of(kind, tmp_path / "b.h5", images=2)
    options = {"heads": "logistic,ridge,svm,ensemble", "select": "none,elasticnet,pca"}
    results = sweep(bank, tmp_path, target=kind, **options, **QUICK)
    table = pd.read_csv(tmp_path / "predictions.csv", dtype={"label": str})
    metric, estimate = results.estimate.metric, results.estimate
    assert results.leaderboard[metric].notna().all() and len(results.leaderboard) == 10
    assert results.leaderboard[metric][0] == pytest.approx(score_of(kind, table["label"], table))
    assert table.groupby(table["id"].str[-7:].astype(int) // 2)["fold"].nunique().max() == 1

    rows, latent, _ = drawn(3000, seed=1)
    model = load_model(tmp_path)
    new = pd.DataFrame(model.target.columns(model.answer(rows)))
    np.testing.assert_array_equal(
        model.predict_features(rows), results.model.predict_features(rows)
    )
    truth = score_of(kind, labels_of(kind, latent), new)
    # One interval in twenty misses; benchmarks/targets.py counts them.
    assert abs(truth - estimate.value) < 0.75 * (estimate.high - estimate.low)
    assert truth < 10.5 if kind == "number" else truth > 0.87
    if kind == "number":
        values = labels_of(kind, latent).astype(float)
        assert ((new["low"] <= values) & (values <= new["high"])).mean() == pytest.approx(
            0.9, abs=0.05
        )
    elif kind == "grades":
        expected = new.filter(like="p_").to_numpy() @ np.arange(4)
        assert (GRADES[np.digitize(expected, [*model.cutoffs.values()])] == new["predicted"]).all()
    else:
        for name, threshold in model.cutoffs.items():
            assert (new["predicted"].str.contains(name) == (new[f"p_{name}"] > threshold)).all()


@every_kind
def test_random_labels_by_patient_score_at_chance(kind, tmp_path):
    found = []
    for seed in range(5):
        rows, _, patient = drawn(60, seed, images=4, width=50)
        labels = labels_of(kind, drawn(60, seed + 100, images=4)[1])
        bank = made_bank(tmp_path / "b.h5", rows, labels, patient)
        results = sweep(bank, tmp_path, target=kind, heads="ridge,svm,ensemble", **QUICK)
        constant = results.findings.baseline.metrics[results.estimate.metric]
        found.append((results.estimate.value - constant) / (constant if kind == "number" else 1))
    assert abs(np.mean(found)) < 0.08
    leaky = sweep(bank, tmp_path, target=kind, heads="svm", ungrouped=True, **QUICK)
    assert leaky.estimate.value < 10 if kind == "number" else leaky.estimate.value > 0.9


def test_grades_gain_from_their_order(tmp_path):
    rows, latent, patient = drawn(120, width=60)
    labels = np.digitize(latent[:, 0], np.linspace(-1.2, 1.2, 7))
    bank, errors = made_bank(tmp_path / "b.h5", rows, labels, patient), {}
    for target in ("grades", "classes"):
        table = sweep(bank, tmp_path, target=target, heads="ridge", **QUICK).predictions
        errors[target] = (table["label"].astype(int) - table["predicted"].astype(int)).abs().mean()
    assert errors["grades"] < 0.75 * errors["classes"]


@every_kind
def test_the_test_splits_labels_do_not_shape_the_model(kind, tmp_path):
    rows, latent, patient = drawn(120)
    splits, answers = ["train"] * 80 + ["test"] * 40, []
    for tested in (latent[80:], 1 + latent[80:][::-1]):
        labels = labels_of(kind, np.r_[latent[:80], tested])
        bank = made_bank(tmp_path / "b.h5", rows, labels, patient, splits)
        answers.append(sweep(bank, tmp_path, target=kind, **QUICK).model.answer(rows))
    np.testing.assert_equal(*answers)


@every_kind
@pytest.mark.parametrize("head", ["ridge", "svm"])
def test_tuning_serves_every_kind(kind, head, tmp_path):
    bank = bank_of(kind, tmp_path / "b.h5", 90)
    results = tune_head(bank, head, tmp_path, target=kind, budget=4, folds=3, **QUICK)
    best = results.trials["objective"].min()
    assert len(results.leaderboard) == 3 and 0 < best < (13 if kind == "number" else 0.2)
    assert results.estimate.value < 13 if kind == "number" else results.estimate.value > 0.8


@pytest.mark.parametrize(
    "options", [{"heads": "ridge,dbn"}, {"balance": "smote"}, {"select": "rfe"}]
)
def test_a_head_or_step_that_cannot_says_so_first(options, tmp_path):
    with pytest.raises(UsageError, match=r"^(dbn|smote|rfe) cannot serve --target number"):
        sweep(bank_of("number", tmp_path / "b.h5"), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_all_heads_means_those_that_can(tmp_path):
    bank = bank_of("number", tmp_path / "b.h5", 40)
    board = sweep(
        bank, tmp_path, heads="all", folds=2, params="trees=5,epochs=2", **QUICK
    ).leaderboard
    assert (
        set(board["head"]) == {*SERVING, "ensemble"} - {"attention"} and board["mae"].notna().all()
    )


def test_a_rare_finding_is_named_and_a_sensitivity_holds_for_the_others(tmp_path):
    rows, latent, patient = drawn(300, noise=1)
    labels = labels_of("multilabel", latent).astype(object)
    labels[:3] += "|Hernia"
    bank = made_bank(tmp_path / "b.h5", rows, labels, patient)
    results = sweep(bank, tmp_path, sensitivity=0.9, heads="ridge", **QUICK)
    assert results.model.classes == ("A", "B", "C")
    assert any("Hernia (3 with, 297 without)" in text for text in results.summary["warnings"])
    for row in results.summary["per_class"].values():
        assert (
            row["recall"] == pytest.approx(0.9, abs=0.04) and row["low"] < row["auc"] < row["high"]
        )
    assert sweep(bank, tmp_path, positive="b", heads="ridge", **QUICK).model.classes == ("B",)


def test_one_class_stands_against_the_rest(tmp_path):
    bank = bank_of("grades", tmp_path / "b.h5")
    results = sweep(bank, tmp_path, positive="10", sensitivity=0.9, **QUICK)
    labels, table = featurebank.open_bank(bank).labels, results.predictions.sort_values("id")
    assert load_model(tmp_path).classes == ("not 10", "10")
    assert results.summary["cross_validation"]["auc"] == pytest.approx(
        reference.roc_auc_score(labels == "10", table["p_10"])
    )
    assert load_model(tmp_path).target.encode(np.array(["2", "10", "3"])).tolist() == [0, 1, -1]


@pytest.mark.parametrize("kind", ["number", "multilabel"])
def test_an_imported_copy_of_the_label_is_refused_but_a_category_is_not(kind, tmp_path):
    _, latent, _ = drawn(100)
    table = pd.DataFrame({"id": [f"s{n}" for n in range(100)], "sex": 1 * (latent[:, 4] > 0)})
    table = table.assign(marker=latent[:, 0] + latent[:, 5], copy=np.exp(latent[:, 0]))
    table["copy"] = table["copy"] if kind == "number" else 1 * (latent[:, 1] > 0.3)
    table[["id"]].assign(label=labels_of(kind, latent)).to_csv(tmp_path / "l.csv", index=False)
    bank = featurebank.import_features(table, tmp_path / "b.h5", name="t")
    with pytest.raises(featurebank.FeaturebankError, match=r"'copy' .* spells out the label"):
        sweep(bank, tmp_path, labels=tmp_path / "l.csv", **QUICK)
    labelled = table.drop(columns="copy").assign(label=labels_of(kind, latent))
    bank = featurebank.import_features(labelled, tmp_path / "c.h5", name="t")
    assert bank.names("t") == ["sex", "marker"]
    assert sweep(bank, tmp_path, **QUICK).summary["target"] == kind


def test_only_targets_heads_and_figures_know_the_kinds():
    package = Path(featurebank.__file__).parent
    asks = re.compile(
        r"""[=!]= "classes"|(==|!=|\bin) \(?["'](grades|number|multilabel)["']"""
        r"|\b(Grades|Number|Multilabel)\b[(,)]|isinstance\([\w.]*target|\by\.ndim|lesson\.form"
    )
    files = [*package.rglob("*.py"), *package.rglob("*.html")]
    asking = {f.relative_to(package).as_posix() for f in files if asks.search(f.read_text("utf-8"))}
    allowed = re.compile(r"targets/|classify/heads/|report/\w+_figures")
    assert any(map(allowed.match, asking)) and all(map(allowed.match, asking))
