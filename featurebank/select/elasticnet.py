"""Selection by cross-validated ElasticNet regression of each class, mark or value."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from featurebank.cohort.folds import TrainAndHeldOut, stratified_splits
from featurebank.compute.devices import allowed_threads
from featurebank.errors import notice
from featurebank.select.base import ColumnSelector
from featurebank.select.elasticnet_path import L1_RATIO, Regressions
from featurebank.targets.lesson import Lesson

T = TypeVar("T")

FOLDS = 5
PENALTIES = np.geomspace(1, 0.01, 30)  # as shares of the smallest that zeroes every weight
ROUGH, FINE = 1e-3, 1e-4  # tolerances: comparing penalties needs less than naming columns does


class ElasticNetSelector(ColumnSelector):
    """Keeps the columns to which any class's regression gives a weight.

    With `keep`, the classes take turns to name their strongest column. After fitting, `coef_` and
    `alphas_` hold each regression's weights (on standardised columns) and penalty.
    """

    name = "elasticnet"
    summary = "feature selection by a cross-validated elastic net"

    def _choose(
        self, X: np.ndarray, lesson: Lesson, groups: np.ndarray | None, keep: int | None
    ) -> np.ndarray:
        lesson, found = lesson.as_table(), []
        for rows, columns in lesson.blocks():
            units = None if groups is None else groups[rows]
            splits = stratified_splits(lesson.strata[rows], units, FOLDS, self.random_state)
            targets = np.ascontiguousarray(lesson.y[rows][:, columns].T, np.float32)
            found.append((columns, *self._regressed(_standardised(X[rows]), targets, splits)))
        columns, *parts = map(np.concatenate, zip(*found, strict=True))
        self.alphas_, self.coef_, pulls = (part[columns.argsort()] for part in parts)
        return _kept_columns(self.coef_, pulls, keep)

    def _regressed(
        self, X: np.ndarray, targets: np.ndarray, splits: list[TrainAndHeldOut]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each target's penalty, weights and pulls."""
        whole = Regressions.of(X, targets)
        largest = np.abs(whole.products).max(axis=1) / (len(X) * L1_RATIO)
        # A hair above the largest, so that rounding cannot let a column in at the first penalty.
        alphas = np.outer(np.maximum(largest, 1e-6) * 1.00001, PENALTIES)

        chosen = _best_penalties(X, targets, whole, alphas, splits)

        def weights(target: int) -> np.ndarray:
            return deque(whole.path(target, alphas[target, : chosen[target] + 1], FINE), 1)[0]

        solved = np.array(_side_by_side(weights, range(len(targets))))
        return alphas[np.arange(len(targets)), chosen], solved, whole.pulls(solved)


def _side_by_side(function: Callable[[T], np.ndarray], items: Iterable[T]) -> list[np.ndarray]:
    """A thread per core: coordinate descent lets go of the interpreter's lock."""
    with (
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ThreadPoolExecutor(allowed_threads()) as threads,
        threadpool_limits(1, "blas"),
    ):
        return list(threads.map(function, items))


def _standardised(X: np.ndarray) -> np.ndarray:
    centred = X - X.mean(axis=0, dtype=np.float64).astype(np.float32)
    deviations = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(X))
    centred /= np.where(deviations > 0, deviations, 1)
    return centred


def _best_penalties(
    X: np.ndarray,
    targets: np.ndarray,
    whole: Regressions,
    alphas: np.ndarray,
    splits: list[TrainAndHeldOut],
) -> np.ndarray:
    """For each target, the place in its row of `alphas` with the least held-out error."""
    errors = np.zeros(alphas.shape)
    validated = np.zeros(len(targets), dtype=bool)
    for train, held in splits:
        held_X = X[held]
        part = whole.without(held, held_X)
        held_X += held_X.sum(axis=0) / len(train)  # centred as the training rows are
        # A fold says nothing about a class that it cannot learn.
        learnt = np.flatnonzero(np.ptp(targets[:, train], axis=1))
        validated[learnt] |= targets[learnt][:, held].any(axis=1)
        tasks = [
            (
                part.path(target, alphas[target, np.isfinite(errors[target])], ROUGH),
                held_X,
                targets[target, held] - targets[target, train].mean(),
            )
            for target in learnt.tolist()
        ]
        found = _side_by_side(lambda task: _held_out_errors(*task), tasks)
        errors[learnt] += np.reshape(found, (-1, len(PENALTIES)))
    if not validated.all():
        notice(
            "ElasticNet used a middling penalty for a class with too few patients or images "
            "to cross-validate it."
        )
    return np.where(validated, errors.argmin(axis=1), len(PENALTIES) // 2)


def _held_out_errors(path: Iterator[np.ndarray], X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The mean squared error at each penalty; infinite beyond where the path was abandoned."""
    errors = np.full(len(PENALTIES), np.inf)
    for step, weights in enumerate(path):
        errors[step] = np.mean(np.square(y - X @ weights))
        turned = step - errors.argmin() >= 4 and errors[step] > 1.1 * errors.min()
        # One fold can mislead, so a path is followed for as long as that is cheap.
        if turned and np.count_nonzero(weights) > 200:
            break
    return errors


def _kept_columns(weights: np.ndarray, pulls: np.ndarray, keep: int | None) -> np.ndarray:
    survivors = np.flatnonzero(weights.any(axis=0))
    if not len(survivors):
        notice("No feature survived ElasticNet; it kept the most correlated with the labels.")
    elif keep is None:
        return survivors
    elif len(survivors) < keep:
        notice(f"Fewer than {keep} features survived ElasticNet; the runners-up were added.")

    # Survivors come first; within them and the runners-up, by rank in a class, then by strength.
    ranks = np.lexsort((-pulls, -np.abs(weights))).argsort(axis=1)
    order = np.lexsort((-pulls.ravel(), ranks.ravel(), weights.ravel() == 0)) % weights.shape[1]
    first_named = np.sort(np.unique(order, return_index=True)[1])
    return order[first_named[: keep or 1]]
