"""A yes-or-no question's figures as a clinician reads them, each with its 95% interval.

A patient's samples are alike, so every variance is the cluster-robust one, where that is larger.
"""

import numpy as np
from scipy.special import expit, logit
from scipy.stats import norm

from featurebank.score.bootstrap import Bootstrap
from featurebank.score.summary import Diagnostic, Interval
from featurebank.targets import Classes
from featurebank.targets.base import Question

Z = norm.ppf(0.975)
UNKNOWN = Interval(np.nan, np.nan, np.nan)
THRESHOLDS = np.arange(1, 50) / 50  # of a decision curve
SUREST = 1e-7  # no probability is taken to be nearer to 0 or 1
NEWTON_STEPS = 50


def diagnose(question: Question, units: np.ndarray, repeats: int, seed: int) -> Diagnostic:
    """`units` are those of the question's rows, each of which was answered `repeats` times."""
    y, (predicted, probabilities) = question.y, question.answers
    stated, right = probabilities[:, 1], y == predicted
    unit = np.unique(units, return_inverse=True)[1]
    auc = Bootstrap(Classes(("no", "yes")), "auc", y, units, seed).interval(question.answers)
    log_odds = logit(stated.clip(SUREST, 1 - SUREST))
    ones = np.ones((len(y), 1))

    def share(among: np.ndarray) -> Interval:
        return proportion(right[among], unit[among], repeats)

    return Diagnostic(
        counts={
            f"{truth}_{answer}s": int((own & (predicted == code)).sum())
            for code, answer in ((1, "positive"), (0, "negative"))
            for truth, own in (("true", right), ("false", ~right))
        },
        sensitivity=share(y == 1),
        specificity=share(y == 0),
        ppv=share(predicted == 1),
        npv=share(predicted == 0),
        auc=Interval(auc.value, auc.low, auc.high),
        brier=_mean((stated - y) ** 2, unit),
        calibration_slope=_coefficient(np.c_[ones, log_odds], 0, y, unit, repeats),
        calibration_intercept=_coefficient(ones, log_odds, y, unit, repeats),
        net_benefit=[float(np.mean((stated >= t) * (y - t) / (1 - t))) for t in THRESHOLDS],
    )


def proportion(hits: np.ndarray, unit: np.ndarray, repeats: int) -> Interval:
    """Wilson's interval, for as many independent trials as these are worth."""
    if not len(hits):
        return UNKNOWN
    share, patients = hits.mean(), len(np.unique(unit))
    variance = _variance_of_mean(hits, unit)
    worth = share * (1 - share) / variance if variance > 1e-15 else patients
    trials = np.clip(worth, patients, max(patients, len(hits) / repeats))
    centre = (share * trials + Z**2 / 2) / (trials + Z**2)
    reach = Z * np.sqrt(trials * share * (1 - share) + Z**2 / 4) / (trials + Z**2)
    return Interval(float(share), max(0.0, float(centre - reach)), min(1.0, float(centre + reach)))


def _variance_of_mean(values: np.ndarray, unit: np.ndarray) -> float:
    return float(np.square(np.bincount(unit, values - values.mean())).sum() / len(values) ** 2)


def _mean(values: np.ndarray, unit: np.ndarray) -> Interval:
    mean, reach = float(values.mean()), float(Z * np.sqrt(_variance_of_mean(values, unit)))
    return Interval(mean, max(0.0, mean - reach), mean + reach)


def _coefficient(
    X: np.ndarray, offset: np.ndarray | float, y: np.ndarray, unit: np.ndarray, repeats: int
) -> Interval:
    """The last of a logistic regression's. Answers that part the classes wholly have none."""
    weights = np.zeros(X.shape[1])
    for _ in range(NEWTON_STEPS):
        p = expit(X @ weights + offset)
        information = X.T * (p * (1 - p)) @ X
        if np.linalg.eigvalsh(information)[0] < 1e-6:
            break
        inverse = np.linalg.inv(information)
        weights += (step := inverse @ X.T @ (y - p)).clip(-1, 1)
        if np.abs(step).max() < 1e-8:
            pulls = np.bincount(unit, (y - p) * (X @ inverse[-1]))
            reach = float(Z * np.sqrt(max(pulls @ pulls, repeats * inverse[-1, -1])))
            return Interval(value := float(weights[-1]), value - reach, value + reach)
    return UNKNOWN
