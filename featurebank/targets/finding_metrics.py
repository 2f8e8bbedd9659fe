"""The metrics of several findings: each is scored as two classes, where it is known."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np

from featurebank.targets import class_metrics
from featurebank.targets.base import Question
from featurebank.targets.class_metrics import METRICS, PerClass, balanced_count
from featurebank.targets.metric import Answers, Metric, Resamples


def each_finding(names: Iterable[str], y: np.ndarray, answers: Answers) -> Iterator[Question]:
    return map(Question.of, names, y.T, answers.predicted.T, answers.probabilities.T)


@dataclass(frozen=True)
class PerFinding(Metric):
    """The formula scores one finding as two classes. Those seen both ways are averaged."""

    precise = True

    def by_finding(self, rows: Resamples) -> np.ndarray:
        scores = np.full((len(rows.weights), rows.y.shape[1]), np.nan)
        each = each_finding(repeat(""), rows.y, Answers(rows.predicted, rows.probabilities))
        for code, (_, known, y, answers) in enumerate(each):
            if len(np.unique(y)) == 2 or (len(y) and self.name == "accuracy"):
                own = Resamples(y, *answers, rows.block[known], rows.weights)
                scores[:, code] = super().resampled(own)
        return scores

    def resampled(self, resamples: Resamples) -> np.ndarray:
        return class_metrics.mean_of_known(self.by_finding(resamples))

    def trials(self, patients: int, per_stratum: np.ndarray) -> float:
        return min(patients, balanced_count(per_stratum)) if len(per_stratum) else patients


def _per_finding(metric: Metric) -> PerFinding:
    if isinstance(metric, PerClass) and metric.one_sided:
        metric = replace(metric, positive=1)
    return PerFinding(metric.name, metric.summary, metric.resampled, metric.word, metric.worst)


FINDING_METRICS = (
    PerFinding("auc", METRICS["auc"].summary, lambda r: class_metrics.auc_of(r, 1), "AUC"),
    PerFinding(
        "average_precision",
        "area under the curve of precision against sensitivity, as a mean of the findings",
        lambda r: class_metrics.average_precision_of(r, 1),
        "average precision",
    ),
    *(_per_finding(metric) for name, metric in METRICS.items() if name != "auc"),
)
