"""What a search minimises on each inner fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from featurebank.errors import look_up
from featurebank.options import TuneOptions
from featurebank.targets import metrics

# A class counts as predicted at least this often per member, or a search for precision would
# learn to name only its surest case.
LEAST_ANSWERED = 0.5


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

    def precision(self, positive: int | None) -> float:
        """Of one class, or the mean of those present."""
        tallies = metrics.tally(self.y, self.logits.argmax(axis=1), self.logits.shape[1])
        hits, predictions, members = tallies[0]
        each = hits / np.maximum(predictions, LEAST_ANSWERED * members).clip(1)
        return float(each[members > 0].mean() if positive is None else each[positive])


@dataclass(frozen=True)
class Objective:
    summary: str
    cost: Callable[[Validation], float]


# The papers' own.
OBJECTIVES = {
    "loss-error-size": Objective(
        "0.5 cross-entropy + 0.7 error rate + 0.2 size of the mlp",
        lambda v: 0.5 * v.loss + 0.7 * (1 - v.score("accuracy")) + 0.2 * v.size,
    ),
    "error": Objective("1 - accuracy", lambda v: 1 - v.score("accuracy")),
    "precision": Objective("1 - mean precision", lambda v: 1 - v.precision(None)),
    "accuracy-precision": Objective(
        "2 - accuracy - precision (of the positive class, or else the mean)",
        lambda v: 2 - v.score("accuracy") - v.precision(v.positive),
    ),
}


def objective_name(options: TuneOptions) -> str:
    return options.objective or metrics.ranking_metric(options.metric, options.positive)


def objective_text(options: TuneOptions, classes: Sequence[str]) -> str:
    name = objective_name(options)
    if name in OBJECTIVES:
        return OBJECTIVES[name].summary
    return f"1 - {metrics.metric_name(name, classes)}"


def find_objective(name: str) -> Callable[[Validation], float]:
    """A metric is the mean of the classes here: a constant answer would win one class's own."""
    look_up("objective", name, {**metrics.METRICS, **OBJECTIVES})
    return OBJECTIVES[name].cost if name in OBJECTIVES else lambda v: 1 - v.score(name)
