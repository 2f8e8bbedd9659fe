"""Metrics, calibration and the bootstrap, against scikit-learn and plain loops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn import metrics as reference

from featurebank.score.bootstrap import Bootstrap
from featurebank.targets import Answers, Classes
from featurebank.targets.class_metrics import METRICS, calibration_error
from featurebank.targets.rule import OperatingPoint, fit_rule

TWO, DETECTING = Classes(("no", "yes")), Classes(("no", "yes"), positive="yes")


def noisy(y, classes, skill, rng):
    probabilities = softmax(skill * np.eye(classes)[y] + rng.normal(size=(len(y), classes)), axis=1)
    return Answers(probabilities.argmax(axis=1), probabilities.round(2))


def certain(predicted):
    return Answers(predicted, np.eye(2)[predicted])


def test_the_worked_example():
    y, predicted = (
        np.repeat([1, 1, 0, 0], [40, 10, 5, 45]),
        np.repeat([1, 0, 1, 0], [40, 10, 5, 45]),
    )
    scores = TWO.scores(y, certain(predicted))
    expected = {"precision": 0.888889, "recall": 0.8, "specificity": 0.9, "f1": 0.842105}
    expected |= {"gmean": 0.848528, "mcc": 0.703526, "one_vs_rest_accuracy": 0.85}
    assert {name: scores.per_class["yes"][name] for name in expected} == pytest.approx(
        expected, abs=1e-6
    )
    assert scores.metrics["accuracy"] == 0.85 and scores.confusion == [[45, 5], [10, 40]]
    second = np.array([0.1, 0.4, 0.35, 0.8])
    assert (
        METRICS["auc"].score(np.array([0, 0, 1, 1]), Answers(None, np.c_[1 - second, second]))
        == 0.75
    )


@given(st.integers(2, 5), st.integers(0, 999))
def test_metrics_agree_with_scikit_learn(classes, seed):
    rng = np.random.default_rng(seed)
    y = np.r_[np.arange(classes), rng.integers(0, classes, 20)]
    predicted, probabilities = noisy(y, classes, 0.5, rng)
    macro = {"average": "macro", "zero_division": 0}
    each = range(classes)
    expected = {
        "accuracy": reference.accuracy_score(y, predicted),
        "balanced_accuracy": reference.balanced_accuracy_score(y, predicted),
        "precision": reference.precision_score(y, predicted, **macro),
        "f1": reference.f1_score(y, predicted, **macro),
        "auc": np.mean([reference.roc_auc_score(y == c, probabilities[:, c]) for c in each]),
        "mcc": np.mean([reference.matthews_corrcoef(y == c, predicted == c) for c in each]),
        "one_vs_rest_accuracy": 1 - 2 * np.mean(y != predicted) / classes,
    }
    scores = Classes(tuple("abcde"[:classes])).scores(y, Answers(predicted, probabilities)).metrics
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("name", METRICS)
@given(st.integers(2, 4), st.integers(0, 999))
def test_a_weight_counts_as_so_many_rows(name, classes, seed):
    rng = np.random.default_rng(seed)
    y, weights = np.arange(30) % classes, rng.integers(0, 4, 30)
    answers, rows = noisy(y, classes, 0.5, rng), np.repeat(np.arange(30), weights)
    repeated = METRICS[name].score(y[rows], Answers(*(part[rows] for part in answers)))
    assert METRICS[name].score(y, answers, weights) == pytest.approx(repeated)


def test_calibration_recovers_true_probabilities_and_keeps_the_decision():
    rng = np.random.default_rng(0)
    truth = softmax(2 * rng.normal(size=(6000, 3)) + [1.5, 0, -1], axis=1)
    y = (rng.random((6000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    logits = 0.1 * (np.log(truth) + [-1, 0, 1])  # timid, and tilted towards the rare class
    rule = fit_rule(logits, y, np.bincount(y) / len(y), None)
    assert np.abs(rule.probabilities(logits) - truth).mean() < 0.01
    assert calibration_error(y, rule.probabilities(logits)) < 0.03
    assert calibration_error(y, softmax(logits, axis=1)) > 0.2
    assert (rule.answer(logits).predicted == logits.argmax(axis=1)).all()


def test_a_few_flawless_rows_do_not_give_certainty():
    y = np.repeat([0, 1], 5)
    logits = 10.0 * np.eye(2)[y]
    assert 0.9 < fit_rule(logits, y, np.array([0.5, 0.5]), None).probabilities(logits).max() < 0.99


@pytest.mark.parametrize("code", [0, 1])
def test_a_threshold_reaches_its_share_on_new_rows(code):
    rng = np.random.default_rng(code)
    y = rng.integers(0, 2, 8000)
    logits = np.eye(2)[y] + rng.normal(size=(8000, 2))
    rule = fit_rule(logits[:4000], y[:4000], np.array([0.5, 0.5]), OperatingPoint(code, 0.95))
    assert np.mean(rule.answer(logits[4000:]).predicted[y[4000:] == code] == code) == pytest.approx(
        0.95, abs=0.015
    )


@pytest.mark.parametrize("metric", ["balanced_accuracy", "auc"])
def test_the_interval_resamples_patients(metric):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 80)
    predicted, probabilities = noisy(y, 2, 1, rng)
    draws = [rng.integers(0, 80, 80) for _ in range(400)]
    plain = [METRICS[metric].score(y[d], Answers(predicted[d], probabilities[d])) for d in draws]
    rows = np.repeat(np.arange(80), 10)  # ten images a patient add nothing
    interval = Bootstrap(TWO, metric, y[rows], rows, 0).interval(
        Answers(predicted[rows], probabilities[rows])
    )
    low, high = np.quantile(plain, [0.025, 0.975])
    assert low - 0.04 < interval.low < low + 0.01 and high - 0.01 < interval.high < high + 0.02


def test_the_best_of_many_coin_tosses_is_corrected_towards_chance():
    plain, corrected = [], []
    for seed in range(15):
        rng, y = np.random.default_rng(seed), np.repeat([0, 1], 50)
        candidates = [noisy(y, 2, 0, rng) for _ in range(40)]
        scores = [np.mean(predicted == y) for predicted, _ in candidates]
        plain.append(max(scores))
        corrected.append(
            Bootstrap(TWO, "accuracy", y, np.arange(100), 0)
            .corrected(candidates, np.argmax(scores))
            .value
        )
    assert np.mean(plain) > 0.59 and np.mean(corrected) == pytest.approx(0.5, abs=0.025)


def test_a_classs_own_interval_resamples_that_class():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], [400, 40])
    answers = noisy(y, 2, 1, rng)
    for metric, code in [("specificity", 0), ("recall", 1)]:
        interval = Bootstrap(DETECTING, metric, y, np.arange(440), 0).interval(answers)
        hits = binomtest(int((answers[0][y == code] == code).sum()), int((y == code).sum()))
        assert interval.value == pytest.approx(hits.statistic)
        assert (interval.low, interval.high) == pytest.approx(hits.proportion_ci(), abs=0.03)


def test_the_correction_chooses_by_the_metric_that_ranks():
    y = np.repeat([0, 1], 100)
    good = np.where(np.arange(200) % 5 == 0, 1 - y, y)
    candidates = [certain(answers) for answers in (good, 0 * y)]
    bootstrap = Bootstrap(DETECTING, "specificity", y, np.arange(200), 0)
    estimate = bootstrap.corrected(candidates, 0, by="balanced_accuracy")
    assert estimate.value == pytest.approx(0.8) and estimate.high < 0.95


def test_equal_populations_seldom_differ_beyond_chance():
    rng, sizes = np.random.default_rng(0), (200, 60)
    parts = [Bootstrap(TWO, "accuracy", np.arange(n) % 2, np.arange(n), 0) for n in sizes]

    def differing(*skills):
        pairs = [
            [part.interval(noisy(part.y, 2, s, rng)) for part, s in zip(parts, skills, strict=True)]
            for _ in range(60)
        ]
        return np.mean([first.differs_from(second) for first, second in pairs])

    assert differing(1.5, 1.5) < 0.1 and differing(1.5, 0) > 0.9


def test_equals_are_tied_and_a_poor_candidate_is_not():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 400)
    candidates = [noisy(y, 2, skill, rng) for skill in (2, 2, 2, 2, 0.5)]
    tied = Bootstrap(TWO, "accuracy", y, np.arange(400), 0).could_be_best(
        [*candidates, candidates[0]]
    )
    assert tied.tolist() == [True, True, True, True, False, True]


def test_four_flawless_patients_get_clopper_and_pearsons_interval():
    units = np.repeat(np.arange(4), 20)
    y = units % 2
    interval = Bootstrap(TWO, "balanced_accuracy", y, units, 0).interval(certain(y))
    assert (interval.value, interval.low) == pytest.approx((1, 0.398), abs=1e-3)


@pytest.mark.parametrize("rare", [6, 12])
def test_the_interval_holds_when_a_rare_class_happens_to_be_flawless(rare):
    rng, y, covered = np.random.default_rng(0), np.repeat([0, 1], [120, rare]), []
    bootstrap = Bootstrap(TWO, "balanced_accuracy", y, np.arange(len(y)), 0)
    for _ in range(200):
        predicted = np.where(rng.random(len(y)) < 0.85, y, 1 - y)
        interval = bootstrap.interval(certain(predicted))
        covered.append(interval.low <= 0.85 <= interval.high)
    assert np.mean(covered) > 0.93


def test_repeats_do_not_move_the_threshold():
    rng, y = np.random.default_rng(0), np.arange(36) % 2
    logits, fixed = (
        np.eye(2)[y] + rng.normal(size=(36, 2)),
        (np.array([0.5, 0.5]), OperatingPoint(1, 0.9)),
    )
    repeated = fit_rule(np.tile(logits, (4, 1)), np.tile(y, 4), *fixed, repeats=4)
    assert repeated.threshold == pytest.approx(fit_rule(logits, y, *fixed).threshold)
