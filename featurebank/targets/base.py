"""What the rest of featurebank may ask of a kind of question."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from featurebank.targets.metric import Answers, Metric
from featurebank.targets.rule import Rule


@dataclass(frozen=True)
class Scores:
    """Every metric of some rows. What they cannot show is NaN."""

    n: int
    metrics: dict[str, float]
    names: dict[str, str]  # exactly what each metric is, for a reader
    mean_of_classes: dict[str, float]
    calibration_error: float
    per_class: dict[str, dict[str, float]]
    confusion: list[list[int]]


class Target(Protocol):
    """`y` is always labels as `encode` gives them, and `outputs` are a head's, a row per sample."""

    classes: tuple[str, ...]  # the strata's names: folds balance them, and tables count them
    positive: str | None

    name: ClassVar[str]
    compared: ClassVar[tuple[str, ...]]  # the leaderboard's metrics
    tie_breaker: ClassVar[str]
    simplest: ClassVar[str]  # the metric that any rows have, even those of one stratum

    @property
    def width(self) -> int:
        """How many outputs a head gives."""

    def encode(self, labels: np.ndarray) -> np.ndarray: ...

    def decode(self, y: np.ndarray) -> np.ndarray: ...

    def strata(self, y: np.ndarray) -> np.ndarray:
        """Each row's number among `classes`, or -1 if its label is not valid."""

    def metric(self, name: str) -> Metric: ...

    def ranking_metric(self, headline: str) -> Metric:
        """The headline's own, unless a nearly constant answer could win on that."""

    def fit_rule(self, outputs: np.ndarray, y: np.ndarray, all_y: np.ndarray, repeats: int) -> Rule:
        """From held-out rows, each answered `repeats` times, for a population like `all_y`."""

    def weigh(
        self, outputs: Sequence[np.ndarray], rules: Sequence[Rule], y: np.ndarray
    ) -> np.ndarray:
        """Each candidate's weight in an ensemble, from its held-out outputs and its own rule."""

    def deciding(self, rule: Rule, all_y: np.ndarray, balanced: bool) -> Rule:
        """For outputs that hold no decision, as an ensemble's: the one that calibration implies."""

    def columns(self, answers: Answers) -> dict[str, np.ndarray]:
        """Those of a table of predictions."""

    def support(self, outputs: np.ndarray, predicted: int) -> np.ndarray:
        """How far each of these additions to one sample's outputs speaks for its answer."""

    def scores(self, y: np.ndarray, answers: Answers) -> Scores: ...

    def baseline(self, y: np.ndarray, rows: int) -> Answers:
        """The constant answer that suits these labels best, so many times."""

    def by_patient(self, answers: Answers, patients: np.ndarray) -> Answers:
        """One answer for each patient, in sorted order."""

    def imagined(self, y: np.ndarray, answers: Answers) -> tuple[np.ndarray, Answers]:
        """A right answer for each stratum in `y`, then a wrong one, with their labels."""

    def threats(self, y: np.ndarray, answers: Answers, taught: dict[str, int]) -> list[str]:
        """Warnings that only this kind of question has. `taught` counts training patients."""

    def metric_title(self, metric: Metric, y: np.ndarray) -> str:
        """Exactly what the figure is, for these rows."""
        return metric.title(self.classes, len(self.classes) - len(np.unique(self.strata(y))))
