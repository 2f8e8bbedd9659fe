"""What the rest of featurebank may ask of a kind of question."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from featurebank.errors import some
from featurebank.options import CompareOptions
from featurebank.support.giveaways import gives_away
from featurebank.targets.lesson import Lesson
from featurebank.targets.metric import Answers, Metric

MOST_NAMED = 20  # in a sentence
DECISION_CURVE = (
    "Decision curve",
    "The benefit of acting above each probability. Dashed: acting on all. Dotted: on none.",
)


@dataclass(frozen=True)
class Given:
    """The labelled samples. What a model may know comes from those in `train` alone."""

    labels: np.ndarray
    ids: np.ndarray
    units: np.ndarray
    train: np.ndarray  # a mask
    heading: str = ""  # of the labels' column
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)  # the table's others, whole

    def owner(self, label: str) -> str:
        return self.ids[self.labels == label][0]


@dataclass(frozen=True)
class Scores:
    """Every metric of some rows. What they cannot show is NaN."""

    n: int
    metrics: dict[str, float]
    names: dict[str, str]  # exactly what each metric is, for a reader
    mean_of_classes: dict[str, float]
    calibration_error: float
    per_class: dict[str, dict[str, float]]  # or per grade, or per finding
    confusion: list[list[int]]


@dataclass(frozen=True)
class Words:
    """How the terminal and the report speak of a kind of question."""

    member: str  # heads a column of `classes`
    constant: str  # the baseline's answer
    pooled: str  # how a patient's samples give one answer
    mistakes: str = "Most confident mistakes"
    figure: str = "Probability"  # what `judged` says of an answer
    table: Mapping[str, str] = field(default_factory=dict)  # headings for `per_class`, by key
    brief: tuple[str, ...] = ()  # those keys that the terminal shows too
    # Titles and captions. The report folds away all but the first four.
    figures: Mapping[str, tuple[str, str]] = field(default_factory=dict)


class Subject(NamedTuple):
    """Something that `explain` shows the evidence for."""

    code: int
    name: str
    probability: float = math.nan
    interval: str = ""

    @property
    def detail(self) -> str:
        return self.interval or f"probability {self.probability:.2f}"


class Question(NamedTuple):
    """One with the answer yes or no, as two classes."""

    name: str
    known: np.ndarray  # a mask of the rows that it is asked of
    y: np.ndarray
    answers: Answers

    @classmethod
    def of(
        cls, name: str, marks: np.ndarray, predicted: np.ndarray, stated: np.ndarray
    ) -> "Question":
        """A mark of -1 is not known."""
        known = marks >= 0
        both = np.column_stack([1 - stated[known], stated[known]])
        return cls(
            name, known, marks[known].astype(int), Answers(predicted[known].astype(int), both)
        )


class AnyRule(Protocol):
    """From a head's outputs to answers. A rule is plain numbers, which model.json holds."""

    @property
    def sharpness(self) -> float | tuple[float, ...]:
        """Times this, different heads' outputs are on one scale."""

    def calibrated(self, outputs: np.ndarray) -> np.ndarray: ...

    def answer(self, outputs: np.ndarray) -> Answers: ...

    def cutoffs(self, classes: Sequence[str]) -> dict[str, float]: ...


@dataclass(frozen=True)
class Target(ABC):
    """`y` is always labels as `encode` gives them, and `outputs` are a head's, a row per sample.

    A `table` is one of predictions: `label`, and the `columns`.
    """

    classes: tuple[str, ...]  # or the grades in order, or the findings; none for a number
    positive: str | None = None
    # What the user should know of how the labels were read. No model stores these.
    notes: tuple[str, ...] = field(default=(), compare=False, kw_only=True)

    name: ClassVar[str]
    words: ClassVar[Words]
    rule_type: ClassVar[type]
    metrics: ClassVar[dict[str, Metric]]  # the first is the default
    compared: ClassVar[tuple[str, ...]]  # the leaderboard's metrics
    printed: ClassVar[tuple[str, ...]]  # those of them that are printed
    tie_breaker: ClassVar[str]
    simplest: ClassVar[str]  # the metric that any rows have, even those of one stratum
    weighted: ClassVar[bool] = False  # whether heads weigh their rows by class

    # Labels

    @classmethod
    def fits(cls, given: Given) -> bool:
        """Whether the labels ask this kind of question by themselves."""
        return True

    @classmethod
    @abstractmethod
    def of(cls, given: Given, options: CompareOptions) -> Self: ...

    @abstractmethod
    def check(self, given: Given) -> None:
        """Refuse another cohort's labels if some cannot be read."""

    @property
    def folder_names(self) -> tuple[str, ...]:
        """Those that would be labels."""
        return self.classes

    @abstractmethod
    def encode(self, labels: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def decode(self, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def strata(self, y: np.ndarray) -> np.ndarray:
        """Each row's number among `stratum_names`, or -1 if its label says nothing."""

    @property
    def stratum_names(self) -> tuple[str, ...]:
        """The groups that folds balance."""
        return self.classes

    @abstractmethod
    def members(self, y: np.ndarray) -> dict[str, np.ndarray]:
        """A mask for each thing that tables count, and that every fold must train on."""

    def given_away_by(self, column: np.ndarray, y: np.ndarray) -> bool:
        return gives_away(column, y)

    # Learning

    @property
    def width(self) -> int:
        """How many outputs a head gives."""
        return len(self.classes)

    @abstractmethod
    def lesson(self, y: np.ndarray) -> Lesson: ...

    @abstractmethod
    def fit_rule(
        self, outputs: np.ndarray, y: np.ndarray, units: np.ndarray, all_y: np.ndarray, repeats: int
    ) -> AnyRule:
        """From held-out rows, each answered `repeats` times, for a population like `all_y`."""

    def trial_answers(self, outputs: np.ndarray, y: np.ndarray) -> Answers:
        """For comparing a search's trials on one inner fold, and for nothing that is reported."""
        return self.fit_rule(outputs, y, np.arange(len(y)), y, 1).answer(outputs)

    @abstractmethod
    def losses(self, calibrated: np.ndarray, y: np.ndarray) -> np.ndarray:
        """What an ensemble's weights minimise, for each of a stack of calibrated outputs."""

    def deciding(self, rule: Any, all_y: np.ndarray, balanced: bool) -> AnyRule:
        """For outputs that hold no decision, as an ensemble's: the one that calibration implies."""
        return rule

    # Scoring

    @property
    def default_metric(self) -> str:
        return next(iter(self.metrics))

    def metric(self, name: str) -> Metric:
        return self.metrics[name]

    def ranking_metric(self, headline: str) -> Metric:
        """The headline's own, unless a nearly constant answer could win on that."""
        return self.metrics[headline]

    def metric_title(self, metric: Metric, y: np.ndarray) -> str:
        """Exactly what the figure is, for these rows."""
        return metric.title(self.classes)

    @abstractmethod
    def scores(self, y: np.ndarray, answers: Answers) -> Scores: ...

    def questions(self, y: np.ndarray, answers: Answers) -> Iterator[Question]:
        """Those within it that have the answer yes or no, and rows of both."""
        return (each for each in self._questions(y, answers) if len(np.unique(each.y)) == 2)

    def _questions(self, y: np.ndarray, answers: Answers) -> Iterator[Question]:
        return iter(())

    @abstractmethod
    def doubts(self, y: np.ndarray, answers: Answers) -> tuple[np.ndarray, np.ndarray]:
        """The labels that held-out answers suggest, and from 0 to 1 how far they doubt these."""

    @abstractmethod
    def baseline(self, y: np.ndarray, rows: int) -> Answers:
        """The constant answer that suits these labels best, so many times."""

    @abstractmethod
    def by_patient(self, answers: Answers, patients: np.ndarray) -> Answers:
        """One answer for each patient, in sorted order."""

    @abstractmethod
    def imagined(self, y: np.ndarray, answers: Answers) -> tuple[np.ndarray, Answers]:
        """A right answer for each stratum in `y`, then a wrong one, with their labels."""

    def threats(self, y: np.ndarray, answers: Answers, taught: dict[str, int]) -> list[str]:
        """Warnings that only this kind of question has. `taught` counts training patients."""
        return []

    # Telling

    @abstractmethod
    def columns(self, answers: Answers) -> dict[str, np.ndarray]:
        """Those of a table of predictions."""

    @abstractmethod
    def judged(self, table: pd.DataFrame) -> pd.DataFrame:
        """With `right`, a `figure` to show, and `interest` among the right or the wrong rows."""

    @abstractmethod
    def subjects(self, row: Mapping[Any, Any]) -> list[Subject]:
        """Of a row of a table, the foremost first."""

    @abstractmethod
    def support(self, outputs: np.ndarray, code: int) -> np.ndarray:
        """How far each of these additions to one sample's outputs speaks for a subject."""

    @property
    @abstractmethod
    def described(self) -> str:
        """As in '5 grades'."""

    @property
    def title(self) -> str:
        return self.described

    @property
    def scores_of(self) -> str:
        """Whose the leaderboard's scores are."""
        return self.positive or "mean of classes"

    @abstractmethod
    def rule_text(self, rule: Any) -> str:
        """How `predicted` follows from the other columns."""

    def scores_text(self, scores: Scores) -> str:
        """What belongs beside the headline."""
        return ""

    @abstractmethod
    def methods(self) -> list[str]:
        """For the methods paragraph: what the heads learnt, and how that was calibrated."""

    def tally(self, predicted: np.ndarray) -> str:
        return counts_text(predicted)


def counts_text(names: Any) -> str:
    return some((f"{name} ({n})" for name, n in Counter(names).most_common()), MOST_NAMED)


def cutoffs_listed(cutoffs: Mapping[str, float]) -> str:
    each = some((f"{name}={cutoff:.4g}" for name, cutoff in cutoffs.items()), MOST_NAMED)
    return each + "; model.json has them all" * (len(cutoffs) > MOST_NAMED)


def class_doubts(y: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """So that no class is doubted for being rare or hard, a probability counts against the class's
    share, and then against what its members usually get (Northcutt, Jiang and Chuang, 2021)."""
    rows, count = np.arange(len(y)), probabilities.shape[1]
    members = np.bincount(y, minlength=count).clip(1)
    claims = (probabilities + 1e-12) / members
    claims /= claims.sum(axis=1, keepdims=True)
    claims /= (np.bincount(y, claims[rows, y], count) / members).clip(1 / count)
    suggested, own = claims.argmax(axis=1), claims[rows, y]
    claims[rows, y] = 0
    return suggested, claims.max(axis=1) / (claims.max(axis=1) + own)


def first_of_each(strata: np.ndarray) -> np.ndarray:
    """A row of each stratum."""
    return np.unique(strata, return_index=True)[1]
