"""What a metric is, and what it is computed from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np


class Answers(NamedTuple):
    predicted: np.ndarray  # encoded like the labels
    probabilities: np.ndarray  # of each class, grade or finding; of a number, its low and high


@dataclass(frozen=True)
class Resamples:
    """Labels and answers under many sets of weights at once, as the bootstrap needs them."""

    y: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray
    block: np.ndarray  # of each row; a patient's rows share one
    weights: np.ndarray  # (resamples, blocks)

    @classmethod
    def single(cls, y: np.ndarray, answers: Answers, weights: np.ndarray | None) -> "Resamples":
        if weights is None:
            return cls(y, *answers, np.zeros(len(y), int), np.ones((1, 1)))
        return cls(y, *answers, np.arange(len(y)), weights[None])

    def sums(self, values: np.ndarray | None, bins: np.ndarray | int, count: int) -> np.ndarray:
        """(resamples, count): the weighted sum of the values in each bin. None counts rows."""
        cells = np.bincount(self.block * count + bins, values, self.weights.shape[1] * count)
        return self.weights @ cells.reshape(-1, count)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """(resamples,): the weighted mean of a value per row."""
        return (self.sums(values, 0, 1) / self.sums(None, 0, 1))[:, 0]


@dataclass(frozen=True)
class Metric:
    """`worst` and `best` give the bounds and the direction: for an error, `best` is the lower."""

    name: str
    summary: str
    formula: Callable[[Resamples], np.ndarray]  # a value per resample
    word: str = ""  # for a sentence, where the name will not do
    worst: float = 0
    best: float = 1

    # A mean of many questions is so precise that folds' smaller training sets show, as pessimism.
    precise: ClassVar[bool] = False

    @property
    def sign(self) -> int:
        """Times this, higher is better."""
        return 1 if self.best > self.worst else -1

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.best - self.worst))

    def shortfall(self, value: float) -> float:
        return self.sign * (self.best - value)

    def score(self, y: np.ndarray, answers: Answers, weights: np.ndarray | None = None) -> float:
        return float(self.resampled(Resamples.single(y, answers, weights))[0])

    def resampled(self, resamples: Resamples) -> np.ndarray:
        """NaN for a resample that lacks the rows which the metric needs."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.formula(resamples)

    def trials(self, patients: int, per_stratum: np.ndarray) -> float:
        """How many independent trials a score rests on."""
        return patients

    def title(self, classes: tuple[str, ...], absent: int = 0) -> str:
        """`absent` counts the classes that have no row."""
        over = f" over {len(classes) - absent} of {len(classes)} classes"
        return (self.word or self.name) + over * bool(absent)


def by_name(*metrics: Metric) -> dict[str, Metric]:
    return {metric.name: metric for metric in metrics}
