"""The metrics and rules of grades, numbers and findings, against independent references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn import metrics as reference

from featurebank.score.bootstrap import Bootstrap
from featurebank.targets import Answers, Grades, Multilabel, Number
from featurebank.targets.number import conformal_margin

GRADES = Grades(tuple("01234"))
NUMBER = Number((), edges=(0.0,))
FINDINGS = Multilabel(tuple("ABC"), rarest_first=(2, 1, 0))


def graded(rng, n=40):
    y = np.r_[np.arange(5), rng.integers(0, 5, n - 5)]
    stated = softmax(-abs(y[:, None] - np.arange(5)) + rng.normal(size=(n, 5)), axis=1)
    return y, Answers(stated.argmax(axis=1), stated)


def measured(rng, n=40):
    y = 1e4 + rng.normal(size=n)
    predicted = y + rng.normal(0.2, 0.5, n)
    return y, Answers(predicted, predicted[:, None] + [-0.7, 0.7])


def marked(rng, n=40):
    y = np.r_[np.ones((1, 3)), np.zeros((1, 3)), rng.choice([-1, 0, 0, 1], (n - 2, 3))]
    stated = expit(y + rng.normal(size=(n, 3))).round(1)  # with many ties
    return y.astype(np.int8), Answers(1 * (stated > 0.5), stated)


CASES = {GRADES: graded, NUMBER: measured, FINDINGS: marked}


@given(st.integers(0, 999))
def test_grades_agree_with_scikit_learn(seed):
    y, answers = graded(np.random.default_rng(seed))
    expected = {
        "kappa": reference.cohen_kappa_score(y, answers.predicted, weights="quadratic"),
        "mae": reference.mean_absolute_error(y, answers.predicted),
        "accuracy": reference.accuracy_score(y, answers.predicted),
        "within_one": np.isin(y - answers.predicted, [-1, 0, 1]).mean(),
        "auc": reference.roc_auc_score(y, answers.probabilities, multi_class="ovr"),
    }
    scores = GRADES.scores(y, answers)
    assert {name: scores.metrics[name] for name in expected} == pytest.approx(expected)
    assert scores.confusion == reference.confusion_matrix(y, answers.predicted).tolist()
    found = [row["recall"] for row in scores.per_class.values()]
    assert found == pytest.approx(reference.recall_score(y, answers.predicted, average=None))


@given(st.integers(0, 999))
def test_numbers_agree_with_scikit_learn(seed):
    y, answers = measured(np.random.default_rng(seed))
    expected = {
        "mae": reference.mean_absolute_error(y, answers.predicted),
        "rmse": reference.root_mean_squared_error(y, answers.predicted),
        "r2": reference.r2_score(y, answers.predicted),
        "coverage": np.mean(abs(y - answers.predicted) <= 0.7),
    }
    scores = NUMBER.scores(y, answers).metrics
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


@given(st.integers(0, 999))
def test_findings_agree_with_scikit_learn_on_the_cells_that_are_known(seed):
    y, (predicted, stated) = marked(np.random.default_rng(seed))
    scores = FINDINGS.scores(y, Answers(predicted, stated))
    for name, score, answers in [
        ("auc", reference.roc_auc_score, stated),
        ("average_precision", reference.average_precision_score, stated),
        ("accuracy", reference.accuracy_score, predicted),
        ("balanced_accuracy", reference.balanced_accuracy_score, predicted),
        ("recall", reference.recall_score, predicted),
        ("f1", reference.f1_score, predicted),
        ("mcc", reference.matthews_corrcoef, predicted),
    ]:
        each = [score(own[own >= 0], answers[own >= 0, n]) for n, own in enumerate(y.T)]
        assert [row[name] for row in scores.per_class.values()] == pytest.approx(each)
        assert scores.metrics[name] == pytest.approx(np.mean(each))
        assert FINDINGS.metric(name).score(y, Answers(predicted, stated)) == pytest.approx(
            np.mean(each)
        )


@pytest.mark.parametrize(("target", "name"), [(t, name) for t in CASES for name in t.compared])
@given(st.integers(0, 999))
def test_a_weight_counts_as_so_many_rows(target, name, seed):
    rng = np.random.default_rng(seed)
    (y, answers), weights = CASES[target](rng), np.r_[[1] * 5, rng.integers(0, 4, 35)]
    rows, metric = np.repeat(np.arange(40), weights), target.metric(name)
    repeated = metric.score(y[rows], Answers(*(part[rows] for part in answers)))
    assert metric.score(y, answers, weights) == pytest.approx(repeated)


@pytest.mark.parametrize(
    ("target", "name"),
    [(GRADES, "kappa"), (GRADES, "mae"), (NUMBER, "mae"), (NUMBER, "r2"), (FINDINGS, "auc")],
)
def test_the_interval_holds_the_true_score(target, name):
    rng, covered, widths = np.random.default_rng(0), [], []
    truth = target.metric(name).score(*CASES[target](rng, 200_000))
    for _ in range(60):
        y, answers = CASES[target](rng, 60)
        interval = Bootstrap(target, name, y, np.arange(60), 0).interval(answers)
        covered.append(interval.low <= truth <= interval.high)
        widths.append((interval.high - interval.low, interval.value))
    width, values = np.mean(widths, axis=0)[0], np.array(widths)[:, 1]
    assert np.mean(covered) > 0.9 and width < 6 * values.std()


def test_a_finding_that_no_scored_sample_has_is_not_in_the_mean():
    y, answers = marked(np.random.default_rng(0))
    y[:, 2] = 0
    scores = FINDINGS.scores(y, answers)
    assert scores.names["auc"] == "mean AUC over 2 of 3 findings"
    assert scores.metrics["auc"] == pytest.approx(
        np.mean([scores.per_class[n]["auc"] for n in "AB"])
    )


def test_the_margin_is_the_conformal_quantile():
    errors = np.arange(1.0, 100)  # the 90th of 99 bounds a hundredth error nine times in ten
    assert conformal_margin(errors, np.arange(99)) == 90


def test_a_patient_with_many_images_counts_once_in_the_margin():
    errors, patients = np.r_[np.arange(1.0, 100), np.ones(900)], np.r_[np.arange(99), np.zeros(900)]
    assert conformal_margin(errors, patients) == 90


def test_no_interval_goes_below_zero_unless_a_training_value_did():
    y = np.random.default_rng(0).exponential(size=100)
    for shift, is_floored in ((0, True), (-0.5, False)):
        rule = NUMBER.fit_rule(y[::-1, None] + y[:, None], y + shift, np.arange(100), y + shift, 1)
        assert (rule.answer(np.array([[-5.0]])).probabilities.min() == 0) == is_floored


def test_grades_probabilities_are_calibrated_and_each_decision_serves_its_metric():
    rng = np.random.default_rng(0)
    seen = rng.normal(size=8000)
    steps = expit(1.5 * seen[:, None] - [-0.5, 0.5, 2, 4])
    y = (rng.random((8000, 1)) < steps).sum(axis=1)
    truth = -np.diff(np.c_[np.ones(8000), steps, np.zeros(8000)], axis=1)
    outputs, found = seen[:, None] * [0.1, 0.2, 0.1, 0.02], {}
    aims = ("kappa", "mae", "accuracy", "balanced_accuracy")
    for aim in aims:
        rule = Grades(GRADES.classes, aim=aim).fit_rule(outputs, y, np.arange(8000), y, 1)
        found[aim] = GRADES.scores(y, answers := rule.answer(outputs)).metrics
        assert np.abs(answers.probabilities - truth).mean() < 0.015
    for aim in aims:
        sign = GRADES.metric(aim).sign
        assert sign * found[aim][aim] > max(sign * found[other][aim] for other in aims) - 0.02
    assert found["kappa"]["kappa"] > found["accuracy"]["kappa"] + 0.02
