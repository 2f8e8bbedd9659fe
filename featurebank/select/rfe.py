"""Recursive feature elimination."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from featurebank.errors import notice
from featurebank.select.base import ColumnSelector
from featurebank.targets.lesson import Lesson

DEFAULT_KEEP = 300


class RFESelector(ColumnSelector):
    """Drops the tenth of the columns with the smallest logistic weights, until `keep` remain.

    scikit-learn's RFE drops a fixed number, so its last step can discard half of what is left.
    """

    name = "rfe"
    summary = "recursive feature elimination"
    targets = ("classes",)

    def _choose(
        self, X: np.ndarray, lesson: Lesson, groups: np.ndarray | None, keep: int | None
    ) -> np.ndarray:
        columns = np.arange(X.shape[1])
        if keep is None:
            keep = DEFAULT_KEEP
            if len(columns) <= keep:
                notice(f"RFE dropped nothing: it keeps {keep} features unless --keep says fewer.")
        model = LogisticRegression(C=0.1, class_weight="balanced", tol=1e-3, warm_start=True)
        while len(columns) > keep:
            # Only the order of the weights matters, and each fit carries on from the last.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(X.take(columns, axis=1), lesson.y)
            dropped = min(max(len(columns) // 10, 1), len(columns) - keep)
            stay = np.sort(np.argsort(np.square(model.coef_).sum(axis=0), kind="stable")[dropped:])
            columns, model.coef_ = columns[stay], model.coef_[:, stay]
        return columns
