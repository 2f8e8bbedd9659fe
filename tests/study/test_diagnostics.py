"""The clinical figures and their intervals, against statsmodels and SciPy."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from scipy.stats import binomtest, bootstrap
from sklearn.metrics import brier_score_loss, roc_auc_score

from featurebank.score.diagnostics import THRESHOLDS, diagnose, proportion
from featurebank.targets.base import Question


def answered(patients=600, images=1, seed=0):
    """Overconfident, and too high."""
    rng, patient = np.random.default_rng(seed), np.repeat(np.arange(patients), images)
    odds = rng.normal(-0.5, 1.5, patients)
    y = (rng.random(patients) < expit(odds))[patient].astype(int)
    stated = expit(1.4 * odds[patient] + 0.5 + 0.2 * rng.normal(size=len(y)))
    return y, stated, patient, diagnose(Question.of("", y, stated > 0.4, stated), patient, 1, 0)


def ends(interval):
    return [interval.low, interval.high]


def test_proportions_are_wilsons():
    y, stated, _, found = answered()
    right, said = (stated > 0.4) == y, stated > 0.4
    for name, among in {
        "sensitivity": y == 1,
        "specificity": y == 0,
        "ppv": said,
        "npv": ~said,
    }.items():
        test = binomtest(right[among].sum(), among.sum())
        assert getattr(found, name).value == pytest.approx(test.statistic)
        assert ends(getattr(found, name)) == pytest.approx(test.proportion_ci(method="wilson"))
    assert found.counts["false_positives"] == (said & (y == 0)).sum()
    assert found.counts["false_negatives"] == (~said & (y == 1)).sum()


@given(st.integers(1, 60), st.integers(0, 60), st.integers(1, 4))
def test_copies_of_a_patient_add_no_certainty(count, hits, copies):
    right, patient = np.arange(count) < hits, np.arange(count)
    expected = binomtest(int(right.sum()), count).proportion_ci(method="wilson")
    found = proportion(right.repeat(copies), patient.repeat(copies), 1)
    assert ends(found) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("images", [1, 4])
def test_calibration_agrees_with_statsmodels(images):
    y, stated, patient, found = answered(images=images)
    binomial, odds = sm.families.Binomial(), logit(stated)
    models = {
        "calibration_slope": sm.GLM(y, sm.add_constant(odds), binomial),
        "calibration_intercept": sm.GLM(y, np.ones(len(y)), binomial, offset=odds),
    }
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": patient, "use_correction": False}}
    for name, model in models.items():
        widest = max(model.fit(), model.fit(**clustered), key=lambda fit: fit.bse[-1])
        assert getattr(found, name).value == pytest.approx(widest.params[-1])
        assert ends(getattr(found, name)) == pytest.approx(widest.conf_int()[-1], abs=1e-5)
    assert found.calibration_slope.high < 1 and found.calibration_intercept.high < 0
    squares = sm.OLS((stated - y) ** 2, np.ones(len(y))).fit(**clustered)
    assert found.brier.value == pytest.approx(brier_score_loss(y, stated))
    assert ends(found.brier) == pytest.approx(squares.conf_int()[0])


def test_the_auc_agrees_with_scipys_bootstrap():
    y, stated, _, found = answered()
    theirs = bootstrap((y, stated), roc_auc_score, paired=True, n_resamples=600, random_state=0)
    assert found.auc.value == pytest.approx(roc_auc_score(y, stated))
    assert ends(found.auc) == pytest.approx(theirs.confidence_interval, abs=0.008)


def test_net_benefit_follows_vickers_and_elkin():
    y, stated, _, found = answered()
    for threshold, benefit in zip(THRESHOLDS, found.net_benefit, strict=True):
        true, false = (np.sum((stated >= threshold) & (y == mark)) for mark in (1, 0))
        assert benefit == pytest.approx((true - false * threshold / (1 - threshold)) / len(y))


def test_what_the_answers_cannot_show_is_not_a_number():
    y, patient = np.arange(20) % 2, np.arange(20)
    found = diagnose(Question.of("", y, 0 * y, 0.1 + 0.3 * y), patient, 1, 0)
    assert np.isnan([found.ppv.value, found.calibration_slope.value]).all()
    assert found.specificity.value == 1 and found.specificity.low < 0.75
