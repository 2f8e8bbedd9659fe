"""What a search minimises on each inner fold."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from featurebank.errors import unknown
from featurebank.options import TuneOptions
from featurebank.targets import Target

# A class counts as predicted at least this often per member, or a search for precision would
# learn to name only its surest case.
LEAST_ANSWERED = 0.5


@dataclass(frozen=True)
class Attempt:
    """One candidate on one inner fold."""

    target: Target
    y: np.ndarray
    logits: np.ndarray
    size: float = 0  # its parameters, over those of the largest head in the space

    def score(self, metric: str) -> float:
        """The mean of the classes: a constant answer would win one class's own."""
        answers = self.target.trial_answers(self.logits, self.y)
        return self.target.metrics[metric].score(self.y, answers)

    @property
    def loss(self) -> float:
        return float(-log_softmax(self.logits, axis=1)[np.arange(len(self.y)), self.y].mean())

    def precision(self, positive: str | None) -> float:
        """Of one class, or the mean of those present."""
        predicted = self.logits.argmax(axis=1)
        hits, predictions, members = (
            np.bincount(codes, minlength=self.logits.shape[1])
            for codes in (self.y[self.y == predicted], predicted, self.y)
        )
        each = hits / np.maximum(predictions, LEAST_ANSWERED * members).clip(1)
        return float(
            each[self.target.classes.index(positive)] if positive else each[members > 0].mean()
        )


@dataclass(frozen=True)
class Objective:
    summary: str
    cost: Callable[[Attempt], float]
    targets: tuple[str, ...] = ("classes",)
    bounded: bool = True  # or else it has the labels' unit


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
        lambda v: 2 - v.score("accuracy") - v.precision(v.target.positive),
    ),
}


def find_objective(options: TuneOptions, target: Target) -> Objective:
    name = options.objective or target.ranking_metric(options.metric or target.default_metric).name
    papers = {key: each for key, each in OBJECTIVES.items() if target.name in each.targets}
    if name in papers:
        return papers[name]
    if name not in target.metrics:
        raise unknown(f"objective for --target {target.name}", name, [*target.metrics, *papers])
    metric = target.metrics[name]
    title = metric.title(target.classes)
    text = f"{metric.best:g} - {title}" if metric.sign > 0 else title
    return Objective(text, lambda v: metric.shortfall(v.score(name)), bounded=metric.bounded)
