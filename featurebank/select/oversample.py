"""SMOTE that copes with tiny classes."""

from dataclasses import dataclass

import numpy as np

from featurebank.errors import notice

NEIGHBOURS = 5


@dataclass(frozen=True)
class Smote:
    name = "smote"
    targets = ("classes", "grades")

    random_state: int = 0

    def rows_after(self, codes: np.ndarray) -> int:
        return np.bincount(codes).max() * len(np.unique(codes))

    def synthesise(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The synthetic rows, and their labels, that bring every class up to the largest."""
        from imblearn.over_sampling import SMOTE

        classes, counts = np.unique(y, return_counts=True)
        missing = counts.max() - counts
        rng = np.random.RandomState(self.random_state)
        made = [X[:0]]
        for label, wanted in zip(classes[missing > 0], missing[missing > 0], strict=True):
            rows = X[y == label]
            if len(rows) == 1:
                notice("SMOTE copied the row of a class that has only one to train on.")
                made.append(rows.repeat(wanted, axis=0))
                continue
            if len(rows) <= NEIGHBOURS:
                notice(f"SMOTE used fewer than {NEIGHBOURS} neighbours for a class with few rows.")
            sampler = SMOTE(
                sampling_strategy={1: len(rows) + wanted},
                k_neighbors=min(NEIGHBOURS, len(rows) - 1),
                random_state=rng,
            )
            # imbalanced-learn insists on a second class, and copies it: one row of it will do.
            given = np.vstack([X[:1], rows])
            is_member = np.arange(len(given)).clip(max=1)
            made.append(sampler.fit_resample(given, is_member)[0][len(given) :])
        return np.concatenate(made), classes.repeat(missing)
