"""How far a sample lies from a model's training samples, without keeping any of them."""

from dataclasses import dataclass, field

import numpy as np
from sklearn.utils import gen_batches
from sklearn.utils.extmath import randomized_svd

from featurebank.classify.transform import BLOCK_ROWS, Transform

AXES = 32


@dataclass(frozen=True)
class Familiar:
    """The distance of probabilistic PCA: the ways in which training samples vary count little."""

    transform: Transform
    columns: np.ndarray  # among the model's; empty for all
    axes: np.ndarray = field(default_factory=lambda: np.empty(0))  # empty for the plain distance

    @classmethod
    def of_images(cls, rows: np.ndarray, columns: np.ndarray) -> "Familiar":
        own = rows[:, columns]
        transform = Transform.standardising(own, np.arange(len(own)), np.empty((0, 2), int))
        scores, count = transform.standardise(own), min(AXES, min(own.shape) // 4)
        if not count:
            return cls(transform, columns)
        _, lengths, axes = randomized_svd(scores, count, n_iter=2, random_state=0)
        rest = (np.vdot(scores, scores) - lengths @ lengths) / (min(own.shape) - count)
        shrinking = (1 - max(rest, 1e-3 * lengths[0] ** 2) / (lengths**2).clip(1e-12)).clip(0)
        return cls(transform, columns, axes * np.sqrt(shrinking)[:, None])

    @property
    def margin(self) -> float:
        """Times the usual distance, a sample is unlike the training data."""
        return 1.1 if len(self.axes) else 1.2

    def standardise(self, rows: np.ndarray) -> np.ndarray:
        return self.transform.standardise(rows[:, self.columns] if len(self.columns) else rows)

    def distances(self, rows: np.ndarray) -> np.ndarray:
        squares = []
        for scores in (self.standardise(rows[part]) for part in gen_batches(len(rows), BLOCK_ROWS)):
            usual = np.square(scores @ self.axes.T).sum(axis=1) if len(self.axes) else 0
            squares.append((np.square(scores).sum(axis=1) - usual) / scores.shape[1])
        return np.sqrt(np.concatenate(squares).clip(0))
