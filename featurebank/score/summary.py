"""What a comparison or an evaluation found. `as_dict` gives it as results.json holds it."""

from dataclasses import asdict, dataclass
from typing import Any

from featurebank.options.provenance import Origin
from featurebank.score.bootstrap import Estimate
from featurebank.targets import Scores

_INLINE = ("metrics", "comparison", "origin")  # their entries join those of their owner


@dataclass(frozen=True)
class Headline(Estimate):
    source: str
    scope: str


@dataclass(frozen=True)
class Level(Estimate):
    """The rows that share one value of a --by column."""

    n: int
    metrics: dict[str, float]  # the simplest, such as accuracy


@dataclass(frozen=True)
class PatientScores(Scores):
    left_out: int  # for having several labels
    classes_left_out: list[str]
    samples_without_patient: int


@dataclass(frozen=True)
class SampleScores(Scores):
    per_patient: PatientScores | None
    by: dict[str, dict[str, Level]]  # by column, then by value


@dataclass(frozen=True)
class Validation(SampleScores):
    estimate: Estimate  # corrected for the choice among the candidates
    uncorrected: float
    candidates: int


@dataclass(frozen=True)
class Baseline:
    class_: str | float  # its answer
    metrics: dict[str, float]


@dataclass(frozen=True)
class Chosen:
    name: str
    features: str
    select: str
    balance: str
    head: str
    params: dict[str, Any]
    n_features: int
    positive: str | None
    cutoffs: dict[str, float]
    optimizer: str
    weights: dict[str, float]  # of an ensemble's candidates, by name


@dataclass(frozen=True)
class Counts:
    train: int
    test: int
    patients: int


@dataclass(frozen=True)
class Data(Counts):
    samples: int
    unit: str
    without_patient: int
    groups_from: str
    left_out: dict[str, int]
    classes: dict[str, Counts]


@dataclass(frozen=True)
class FoldFacts:
    fold: int
    repeat: int
    train: int
    held_out: int
    cutoffs: dict[str, float]


@dataclass(frozen=True)
class Selection:
    """For the best pipeline that selects: what it kept, and how far the folds agree."""

    features: str
    method: str
    offered: int
    kept_per_fold: list[int]
    overlap: float | None
    folds_keeping: dict[str, int]
    kept_by_model: list[str] | None  # None if another pipeline was saved


@dataclass(frozen=True)
class Shortcut:
    """How well the labels follow from image size and file type alone."""

    balanced_accuracy: float
    chance: float
    found: bool


@dataclass(frozen=True)
class Drift:
    far_share: float
    mean_shift: float
    found: bool


@dataclass(frozen=True)
class Comparison:
    ranked_by: str
    objective: str | None  # of the searches
    tied_with_best: list[str]
    fastest_tied: str
    cross_validation: Validation
    folds: list[FoldFacts]
    selection: Selection | None
    shortcut: Shortcut | None
    extraction_seconds: dict[str, float]


@dataclass(frozen=True)
class Summary:
    target: str
    estimate: Headline
    baseline: Baseline
    warnings: list[str]
    notes: list[str]
    chosen: Chosen
    data: Data
    versions: dict[str, str]
    test: SampleScores | None
    comparison: Comparison | None  # of `sweep`, `tune` and `run`
    drift: Drift | None  # of `evaluate`
    origin: Origin

    @property
    def scores(self) -> SampleScores:
        """Of the rows behind the headline."""
        scores = self.test or (self.comparison and self.comparison.cross_validation)
        assert scores
        return scores

    def as_dict(self) -> dict[str, Any]:
        return asdict(self, dict_factory=_flattened) | {"per_class": self.scores.per_class}


def _flattened(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in fields:
        flat |= (value or {}) if name in _INLINE else {name.rstrip("_"): value}
    return flat
