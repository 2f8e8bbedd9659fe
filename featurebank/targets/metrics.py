"""Scores. Each is computed per class against the rest, then averaged over the classes present.

With a positive class, those in ONE_SIDED are that class's own.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

_OWN = "; of --positive, or else the mean of the classes"
_MEAN = "; of three classes or more, their mean"
METRICS = {
    "balanced_accuracy": "mean sensitivity of the classes",
    "accuracy": "share of right answers",
    "auc": "area under the ROC curve" + _MEAN,
    "f1": "harmonic mean of precision and sensitivity" + _OWN,
    "mcc": "Matthews correlation" + _MEAN,
    "precision": "share of a class's predictions that are right" + _OWN,
    "recall": "sensitivity: share of a class that is found" + _OWN,
    "specificity": "share of the other classes' samples kept out" + _OWN,
    "gmean": "geometric mean of sensitivity and specificity" + _MEAN,
}
ONE_SIDED = ("recall", "specificity", "precision", "f1")  # these differ between two classes
WORDS = {
    "auc": "AUC",
    "f1": "F1",
    "mcc": "MCC",
    "gmean": "G-mean",
    "recall": "sensitivity",
    "balanced_accuracy": "balanced accuracy",
    "one_vs_rest_accuracy": "one-vs-rest accuracy",
}
CALIBRATION_BINS = 10


def ranking_metric(metric: str, positive: str | None) -> str:
    """Always or never answering a class, or only when surest, must not win a comparison."""
    gamed = metric == "precision" or (positive is not None and metric in ONE_SIDED)
    return "balanced_accuracy" if gamed else metric


def metric_name(
    metric: str, classes: Sequence[str], positive: str | None = None, absent: int = 0
) -> str:
    """Exactly what the figure is, where so many of the classes have no row."""
    word, count = WORDS.get(metric, metric), len(classes)
    if positive is not None and metric in ONE_SIDED:
        return f"{word} for {positive}"
    is_mean = metric in ONE_SIDED or (count > 2 and metric in FORMULAS.keys() | {"auc"})
    return "mean " * is_mean + word + f" over {count - absent} of {count} classes" * bool(absent)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 0)


FORMULAS: dict[str, Callable[..., np.ndarray]] = {
    "precision": lambda tp, fp, fn, tn: _ratio(tp, tp + fp),
    "recall": lambda tp, fp, fn, tn: _ratio(tp, tp + fn),
    "specificity": lambda tp, fp, fn, tn: _ratio(tn, tn + fp),
    "f1": lambda tp, fp, fn, tn: _ratio(2 * tp, 2 * tp + fp + fn),
    "gmean": lambda tp, fp, fn, tn: np.sqrt(_ratio(tp * tn, (tp + fn) * (tn + fp))),
    "mcc": lambda tp, fp, fn, tn: _ratio(
        tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    ),
    "one_vs_rest_accuracy": lambda tp, fp, fn, tn: _ratio(tp + tn, tp + fp + fn + tn),
}


def tally(
    y: np.ndarray, predicted: np.ndarray, n_classes: int, block: np.ndarray | None = None
) -> np.ndarray:
    """(blocks, 3, classes): each class's hits, predictions and members. Tallies can be summed."""
    block = np.zeros(len(y), int) if block is None else block
    size = (block.max() + 1) * n_classes
    counts = [
        np.bincount(block * n_classes + y, y == predicted, size),
        np.bincount(block * n_classes + predicted, minlength=size),
        np.bincount(block * n_classes + y, minlength=size),
    ]
    return np.stack([count.reshape(-1, n_classes) for count in counts], axis=1, dtype=float)


def class_scores(metric: str, tallies: np.ndarray) -> np.ndarray:
    hits, predictions, members = np.moveaxis(tallies, -2, 0)
    others = members.sum(axis=-1, keepdims=True) - members
    false_alarms = predictions - hits
    return FORMULAS[metric](hits, false_alarms, members - hits, others - false_alarms)


def tally_score(metric: str, tallies: np.ndarray, positive: int | None = None) -> np.ndarray:
    """Any metric but the AUC, which needs more than tallies."""
    hits, _, members = np.moveaxis(tallies, -2, 0)
    if metric == "accuracy":
        return _ratio(hits.sum(axis=-1), members.sum(axis=-1))
    scores = class_scores("recall" if metric == "balanced_accuracy" else metric, tallies)
    if positive is not None and metric in ONE_SIDED:
        return np.where(members.all(axis=-1), scores[..., positive], np.nan)
    return _ratio((scores * (members > 0)).sum(axis=-1), (members > 0).sum(axis=-1))


def class_aucs(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The chance that a member outscores an outsider, ties counting half. NaN without pairs."""
    aucs = np.full(probabilities.shape[1], np.nan)
    for code in np.unique(y):
        members = int((y == code).sum())
        if members < len(y):
            wins = rankdata(probabilities[:, code])[y == code].sum() - members * (members + 1) / 2
            aucs[code] = wins / (members * (len(y) - members))
    return aucs


def score(
    metric: str,
    y: np.ndarray,
    predicted: np.ndarray,
    probabilities: np.ndarray,
    positive: int | None = None,
) -> float:
    if metric != "auc":
        return float(tally_score(metric, tally(y, predicted, probabilities.shape[1]), positive)[0])
    aucs = class_aucs(y, probabilities)
    return float(np.nanmean(aucs)) if np.isfinite(aucs).any() else np.nan


def calibration_error(y: np.ndarray, probabilities: np.ndarray) -> float:
    """Expected calibration error of the likeliest class, over bins of equal width."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == y
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, right - confidence)).sum() / len(y))


def all_scores(
    y: np.ndarray,
    predicted: np.ndarray,
    probabilities: np.ndarray,
    classes: tuple[str, ...],
    positive: str | None = None,
) -> dict[str, Any]:
    count = len(classes)
    tallies = tally(y, predicted, count)[0]
    by_class = {name: class_scores(name, tallies) for name in FORMULAS}
    by_class["auc"] = class_aucs(y, probabilities)
    means = {name: score(name, y, predicted, probabilities) for name in (*METRICS, *FORMULAS)}
    by_class = {name: np.where(tallies[2] > 0, v, np.nan) for name, v in by_class.items()}
    if len(np.unique(y)) == 1:  # all that one class can show is how much of it is found
        means |= {name: np.nan for name in means if name not in ("accuracy", "recall")}
        by_class |= {name: np.full(count, np.nan) for name in by_class if name != "recall"}
    own = {m: float(by_class[m][classes.index(positive)]) for m in ONE_SIDED} if positive else {}
    absent = count - len(np.unique(y))
    return {
        "n": len(y),
        **means | own,
        "names": {name: metric_name(name, classes, positive, absent) for name in means},
        "mean_of_classes": {name: means[name] for name in by_class},
        "calibration_error": calibration_error(y, probabilities),
        "per_class": {
            name: {"n": int(tallies[2, code])} | {m: float(v[code]) for m, v in by_class.items()}
            for code, name in enumerate(classes)
        },
        "confusion": np.bincount(y * count + predicted, minlength=count**2)
        .reshape(count, -1)
        .tolist(),
    }
