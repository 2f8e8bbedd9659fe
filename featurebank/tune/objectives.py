"""What a search minimises on each inner fold."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from featurebank.classify import metrics
from featurebank.errors import look_up


@dataclass(frozen=True)
class Validation:
    """One candidate on one inner fold."""

    y: np.ndarray
    logits: np.ndarray
    size: float = 0  # its parameters, over those of the largest head in the space
    positive: int | None = None

    def score(self, metric: str) -> float:
        return metrics.score(
            metric, self.y, self.logits.argmax(axis=1), softmax(self.logits, axis=1)
        )

    @property
    def loss(self) -> float:
        return float(-log_softmax(self.logits, axis=1)[np.arange(len(self.y)), self.y].mean())

    @property
    def precision(self) -> float:
        if self.positive is None:
            return self.score("precision")
        tallies = metrics.tally(self.y, self.logits.argmax(axis=1), self.logits.shape[1])[0]
        return float(metrics.class_scores("precision", tallies)[self.positive])


@dataclass(frozen=True)
class Objective:
    summary: str
    cost: Callable[[Validation], float]


# The papers' own. The leukemia paper's is the metric `precision`.
OBJECTIVES = {
    "loss-error-size": Objective(
        "0.5 cross-entropy + 0.7 error rate + 0.2 size, for the mlp",
        lambda v: 0.5 * v.loss + 0.7 * (1 - v.score("accuracy")) + 0.2 * v.size,
    ),
    "error": Objective("1 - accuracy", lambda v: 1 - v.score("accuracy")),
    "accuracy-precision": Objective(
        "2 - accuracy - precision", lambda v: 2 - v.score("accuracy") - v.precision
    ),
}


def find_objective(name: str) -> Callable[[Validation], float]:
    look_up("objective", name, {**metrics.METRICS, **OBJECTIVES})
    return OBJECTIVES[name].cost if name in OBJECTIVES else lambda v: 1 - v.score(name)
