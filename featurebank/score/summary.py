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
    counts: dict[str, int]  # of each class, grade or finding
    constant: float  # the score of the constant answer that suits these rows


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Diagnostic:
    """Of a class against the rest, a grade or more, or a finding."""

    counts: dict[str, int]  # true and false positives and negatives
    sensitivity: Interval
    specificity: Interval
    ppv: Interval
    npv: Interval
    auc: Interval
    brier: Interval
    calibration_slope: Interval
    calibration_intercept: Interval  # with the slope held at 1
    net_benefit: list[float]  # at the thresholds 0.02, 0.04 ... 0.98


@dataclass(frozen=True)
class PatientScores(Scores):
    estimate: Estimate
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
    shares: dict[str, float]  # of the sets that the weightiest candidate joins
    weights: dict[str, float]  # of an ensemble's candidates, by name


@dataclass(frozen=True)
class Counts:
    train: int
    test: int
    patients: int


@dataclass(frozen=True)
class Flow:
    """A DICOM series or an exam counts as one file. Both tables hold counts by reason."""

    files: int
    files_left_out: dict[str, int]
    samples: int
    samples_left_out: dict[str, int]
    train_patients: int
    test_patients: int


@dataclass(frozen=True)
class Characteristic:
    name: str
    per_patient: bool  # or else per sample
    rows: dict[str, dict[str, str]]  # by value or statistic, then by group


@dataclass(frozen=True)
class Data(Counts):
    samples: int
    unit: str
    without_patient: int
    groups_from: str
    left_out: dict[str, int]
    classes: dict[str, Counts]
    label_column: str
    flow: Flow
    participants: list[Characteristic]
    images: str  # their file types and sizes
    most_frames: int
    notes: list[str]  # those of the summary's that are about the samples


@dataclass(frozen=True)
class FoldFacts:
    fold: int
    name: str  # as in predictions.csv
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
class Clue(Estimate):
    """The score of something other than the images, alone."""

    constant: float  # the scores of a constant answer and of the model, beside it
    model: float
    found: bool  # it is high enough for a warning


@dataclass(frozen=True)
class Against:
    """The best candidate that has other features, against the best with only these."""

    features: str
    reference: str
    rival: str
    gain: Estimate | None  # corrected for picking the rival


@dataclass(frozen=True)
class Travel:
    column: str
    sites: dict[str, Level]  # each by a model that never saw it
    mean: Estimate  # of those that have the metric, by their size
    mixed: Estimate | None  # the same candidate in ordinary folds
    cost: Estimate | None  # by how much that is better than the mean


@dataclass(frozen=True)
class CurvePoint(Estimate):
    patients: int  # that a fold trained on


@dataclass(frozen=True)
class LearningCurve:
    points: list[CurvePoint]
    last_gain: Estimate | None  # from the last doubling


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
    against: Against | None
    leave_out: Travel | None
    learning_curve: LearningCurve | None
    extraction_seconds: dict[str, float]


@dataclass(frozen=True)
class Summary:
    target: str
    estimate: Headline
    baseline: Baseline
    warnings: list[str]
    notes: list[str]
    # These three are of the rows behind the headline, with no correction for picking.
    intervals: list[Estimate]
    diagnostics: dict[str, Diagnostic]
    subgroups: dict[str, dict[str, Level]]  # by sex, age and the like, where --by does not ask
    clues: dict[str, Clue]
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

    @property
    def per_class(self) -> dict[str, dict[str, float]]:
        """Of the same rows, with the interval of each AUC that has one."""
        aucs = {name: each.auc for name, each in self.diagnostics.items()}
        return {
            name: row | ({"low": aucs[name].low, "high": aucs[name].high} if name in aucs else {})
            for name, row in self.scores.per_class.items()
        }

    def as_dict(self) -> dict[str, Any]:
        return asdict(self, dict_factory=_flattened) | {"per_class": self.per_class}


def _flattened(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in fields:
        flat |= (value or {}) if name in _INLINE else {name.rstrip("_"): value}
    return flat
