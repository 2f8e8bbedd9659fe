"""The metrics for classes. To add one, add an entry to METRICS."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from featurebank.targets.metric import Metric, Resamples

CURVE_BINS = 512  # when resampling; a single score is exact
CALIBRATION_BINS = 10


@dataclass(frozen=True)
class PerClass(Metric):
    """The formula scores each class against the rest, and the classes present are averaged."""

    one_sided: bool = False  # it differs between two classes, and is the positive one's if any
    of_the_rest: bool = False  # it counts the samples outside the class
    named_mean: bool = False  # the name belongs to the mean alone
    positive: int | None = None

    def by_class(self, resamples: Resamples) -> np.ndarray:
        return super().resampled(resamples)

    def resampled(self, resamples: Resamples) -> np.ndarray:
        scores = self.by_class(resamples)
        if self.positive is not None:
            return np.where(np.isnan(scores).any(axis=1), np.nan, scores[:, self.positive])
        return mean_of_known(scores)

    def trials(self, patients: int, per_stratum: np.ndarray) -> float:
        if self.positive is not None:
            return per_stratum[1 - self.positive if self.of_the_rest else self.positive]
        return min(patients, balanced_count(per_stratum))

    def title(self, classes: tuple[str, ...], absent: int = 0) -> str:
        if self.positive is not None:
            return f"{super().title(classes)} for {classes[self.positive]}"
        is_mean = self.one_sided or (len(classes) > 2 and not self.named_mean)
        return "mean " * is_mean + super().title(classes, absent)


def mean_of_known(scores: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.nansum(scores, axis=1) / (~np.isnan(scores)).sum(axis=1)


def balanced_count(per_class: np.ndarray) -> float:
    """How many patients a mean of the classes rests on: the small classes tell."""
    return len(per_class) ** 2 / (1 / per_class).sum()


def from_counts(formula: Callable[..., np.ndarray]) -> Callable[[Resamples], np.ndarray]:
    """From each class's true and false positives, and its false and true negatives."""

    def by_class(rows: Resamples) -> np.ndarray:
        count = rows.probabilities.shape[1]
        hits = rows.sums(rows.y == rows.predicted, rows.y, count)
        members = rows.sums(None, rows.y, count)
        alarms = rows.sums(None, rows.predicted, count) - hits
        others = members.sum(axis=1, keepdims=True) - members
        return np.where(members > 0, formula(hits, alarms, members - hits, others - alarms), np.nan)

    return by_class


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 0)


def _mcc(tp: np.ndarray, fp: np.ndarray, fn: np.ndarray, tn: np.ndarray) -> np.ndarray:
    return _ratio(tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))


def _aucs(rows: Resamples) -> np.ndarray:
    aucs = np.full((len(rows.weights), rows.probabilities.shape[1]), np.nan)
    for code in np.unique(rows.y):
        aucs[:, code] = auc_of(rows, code)
    return aucs


def auc_of(rows: Resamples, code: int) -> np.ndarray:
    """The chance that a member outscores an outsider, ties counting half."""
    bins = CURVE_BINS if len(rows.weights) > 1 else len(rows.y)
    ranks = rankdata(rows.probabilities[:, code], "min").astype(int) - 1
    members, outsiders = _histograms(rows, code, ranks * bins // len(ranks))
    wins = (members * (outsiders.cumsum(axis=1) - outsiders / 2)).sum(axis=1)
    return wins / (members.sum(axis=1) * outsiders.sum(axis=1))


def average_precision_of(rows: Resamples, code: int) -> np.ndarray:
    """The mean, over the members, of the precision at each one's own probability."""
    doubts = -rows.probabilities[:, code]
    cuts = np.unique(doubts[rows.y == code])
    if len(rows.weights) > 1:
        cuts = cuts[::-1][:: len(cuts) // CURVE_BINS + 1][::-1]
    members, outsiders = _histograms(rows, code, np.searchsorted(cuts, doubts))
    precision = _ratio(members.cumsum(axis=1), (members + outsiders).cumsum(axis=1))
    return (members * precision).sum(axis=1) / members.sum(axis=1)


def _histograms(rows: Resamples, code: int, level: np.ndarray) -> list[np.ndarray]:
    """(resamples, levels): the weight of the class's members at each level, and of the others."""
    shape = rows.weights.shape[1], level.max() + 1
    return [
        rows.weights @ sparse.coo_array((np.ones(own.sum()), (rows.block[own], level[own])), shape)
        for own in (rows.y == code, rows.y != code)
    ]


_OWN = "; of --positive, or else the mean of the classes"
_MEAN = "; of three classes or more, their mean"
_recalls = from_counts(lambda tp, fp, fn, tn: _ratio(tp, tp + fn))

METRICS: dict[str, Metric] = {
    metric.name: metric
    for metric in (
        PerClass(
            "balanced_accuracy",
            "mean sensitivity of the classes",
            _recalls,
            word="balanced accuracy",
            named_mean=True,
        ),
        Metric("accuracy", "share of right answers", lambda r: r.mean(r.y == r.predicted)),
        PerClass("auc", "area under the ROC curve" + _MEAN, _aucs, word="AUC"),
        PerClass(
            "f1",
            "harmonic mean of precision and sensitivity" + _OWN,
            from_counts(lambda tp, fp, fn, tn: _ratio(2 * tp, 2 * tp + fp + fn)),
            word="F1",
            one_sided=True,
        ),
        PerClass("mcc", "Matthews correlation" + _MEAN, from_counts(_mcc), word="MCC", worst=-1),
        PerClass(
            "precision",
            "share of a class's predictions that are right" + _OWN,
            from_counts(lambda tp, fp, fn, tn: _ratio(tp, tp + fp)),
            one_sided=True,
        ),
        PerClass(
            "recall",
            "sensitivity: share of a class that is found" + _OWN,
            _recalls,
            word="sensitivity",
            one_sided=True,
        ),
        PerClass(
            "specificity",
            "share of the other classes' samples kept out" + _OWN,
            from_counts(lambda tp, fp, fn, tn: _ratio(tn, tn + fp)),
            one_sided=True,
            of_the_rest=True,
        ),
        PerClass(
            "gmean",
            "geometric mean of sensitivity and specificity" + _MEAN,
            from_counts(lambda tp, fp, fn, tn: np.sqrt(_ratio(tp * tn, (tp + fn) * (tn + fp)))),
            word="G-mean",
        ),
    )
}
ONE_VS_REST = PerClass(
    "one_vs_rest_accuracy",
    "what some papers call accuracy; it is reported beside theirs, and never ranks",
    from_counts(lambda tp, fp, fn, tn: _ratio(tp + tn, tp + fp + fn + tn)),
    word="one-vs-rest accuracy",
)


def calibration_bins(probabilities: np.ndarray) -> np.ndarray:
    return np.minimum(probabilities * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)


def calibration_error(y: np.ndarray, probabilities: np.ndarray) -> float:
    """Expected calibration error of the likeliest class, over bins of equal width."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == y
    gaps = np.bincount(calibration_bins(confidence), right - confidence)
    return float(np.abs(gaps).sum() / len(y))
