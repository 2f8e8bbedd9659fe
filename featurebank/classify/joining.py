"""How much each set counts in `a+b`. Side by side, one strong column would drown among thousands.

Each set gets a share of the rows' variance, chosen by a ridge regression on inner folds.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from featurebank.classify.transform import Transform
from featurebank.cohort.folds import some_units, stratified_splits
from featurebank.targets.lesson import Lesson

WEIGHTS = 4.0 ** np.arange(-5, 3)  # of a set, against the widest one's 1
PENALTY = 0.3  # as the ridge head's
FOLDS = 5
MOST_ROWS = 2500
DOUBT = 1.5  # standard errors by which a set must help, or it gets no share
LEAST_WIDTH = 0.1  # of the widest set: a narrower one is repeated, so that trees come across it


def set_shares(
    transform: Transform,
    X: np.ndarray,
    train: np.ndarray,
    sets: np.ndarray,
    lesson: Lesson,
    units: np.ndarray,
) -> np.ndarray:
    """They add up to 1. `sets` numbers each column's set; `lesson` and `units` are of `train`."""
    used, count = some_units(lesson.strata, units, MOST_ROWS, 0), sets.max() + 1
    rows, y = transform.apply(X, train[used]), lesson.as_table().y[used]
    y = np.nan_to_num(y - np.nanmean(y, axis=0)).astype(np.float32)
    varying = np.isfinite(transform.scale)
    blocks = (rows[:, varying & (sets == number)] for number in range(count))
    kernels = np.array([own @ own.T / max(own.shape[1], 1) for own in blocks])
    unit = np.unique(units[used], return_inverse=True)[1]
    splits = stratified_splits(lesson.strata[used], unit, FOLDS, 0)
    known: dict[bytes, np.ndarray] = {}

    def errors(weights: np.ndarray) -> np.ndarray:
        """Of each patient."""
        shares = (weights / weights.sum()).astype(np.float32)
        if (key := shares.tobytes()) not in known:
            kernel, answers = np.tensordot(shares, kernels, 1), np.empty_like(y)
            for inner, held_out in splits:
                own = kernel[np.ix_(inner, inner)]
                own.flat[:: len(own) + 1] += PENALTY
                solved = cho_solve(cho_factor(own, overwrite_a=True), y[inner])
                answers[held_out] = kernel[np.ix_(held_out, inner)] @ solved
            # Calibration will mend the answers' scale, which a wide set shrinks.
            slope = max(np.vdot(answers, y), 0) / (np.vdot(answers, answers) or 1)
            known[key] = np.bincount(unit, np.square(y - slope * answers).sum(axis=1))
        return known[key]

    weights, places, narrow_first = np.ones(count), np.arange(count), np.argsort(np.bincount(sets))
    for number in narrow_first[:-1] if splits else ():
        tries = (np.where(places == number, weight, weights) for weight in WEIGHTS)
        weights = min(tries, key=lambda each: errors(each).sum())
    # What a part of the rows cannot learn from, all of them still may.
    for number in narrow_first[::-1] if splits and len(used) == len(train) else ():
        if (without := np.where(places == number, 0, weights)).any():
            # Among few patients nothing is proven, and that is no reason to keep only the rest.
            is_rest_useful = _is_clear(
                np.bincount(unit, np.square(y).sum(axis=1)) - errors(without)
            )
            if is_rest_useful and not _is_clear(errors(without) - errors(weights)):
                weights = without
    return weights / weights.sum()


def _is_clear(gains: np.ndarray) -> bool:
    return bool(gains.mean() > DOUBT * gains.std() / np.sqrt(len(gains)))


def weighed(transform: Transform, sets: np.ndarray, shares: np.ndarray, spread: bool) -> Transform:
    """With factors that give each set's kept columns their share, and 1 as the mean variance.

    `spread` also repeats the columns of narrow sets.
    """
    columns = transform.columns if len(transform.columns) else np.arange(len(sets))
    if spread:
        widths = np.bincount(sets[columns])
        repeats = np.rint(LEAST_WIDTH * widths.max() / widths[sets[columns]]).clip(1)
        columns = np.repeat(columns, repeats.astype(int))
    own = sets[columns]
    counts = np.bincount(own, np.isfinite(transform.scale[columns]))[own].clip(1)
    variances = shares[own] / counts * len(columns) / (shares[np.unique(own)].sum() or 1)
    return replace(transform, columns=columns, factors=np.sqrt(variances, dtype=np.float32))
