"""One model's answers, scored per image, per patient and per site."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from featurebank.cohort.cohort import Cohort, column_values
from featurebank.score.bootstrap import Answers, Bootstrap, Estimate
from featurebank.targets import metrics


@dataclass(frozen=True)
class Answered:
    """With repeated cross-validation, a row of the cohort is answered several times."""

    cohort: Cohort
    rows: np.ndarray
    answers: Answers
    positive: str | None = None

    @property
    def y(self) -> np.ndarray:
        return self.cohort.y[self.rows]

    @property
    def absent(self) -> list[str]:
        present = set(self.y.tolist())
        return [name for code, name in enumerate(self.cohort.classes) if code not in present]

    @property
    def _positive_code(self) -> int | None:
        return self.cohort.classes.index(self.positive) if self.positive else None

    def where(self, kept: np.ndarray) -> "Answered":
        answers = self.answers[0][kept], self.answers[1][kept]
        return replace(self, rows=self.rows[kept], answers=answers)

    def score(self, metric: str) -> float:
        return metrics.score(metric, self.y, *self.answers, self._positive_code)

    def name(self, metric: str) -> str:
        return metrics.metric_name(metric, self.cohort.classes, self.positive, len(self.absent))

    def bootstrap(self, metric: str, seed: int) -> Bootstrap:
        """Rows of a single class have an accuracy, and none of the other metrics."""
        metric = metric if len(np.unique(self.y)) > 1 else "accuracy"
        return Bootstrap(metric, self.y, self.cohort.units[self.rows], seed, self._positive_code)

    def estimate(self, metric: str, seed: int) -> Estimate:
        return self.bootstrap(metric, seed).interval(self.answers)

    def described(self, estimate: Estimate) -> dict[str, Any]:
        return asdict(estimate) | {"name": self.name(estimate.metric)}

    def table(self, folds: str | np.ndarray) -> pd.DataFrame:
        names = np.array(self.cohort.classes, object)
        described = {"id": self.cohort.ids[self.rows], "fold": folds, "label": names[self.y]}
        return pd.DataFrame(described | answer_columns(self.cohort.classes, self.answers))

    def scores(self, metric: str, by: Sequence[str], seed: int) -> dict[str, Any]:
        return {
            **metrics.all_scores(self.y, *self.answers, self.cohort.classes, self.positive),
            "per_patient": self._per_patient(),
            "by": {column: self._by(column, metric, seed) for column in by},
        }

    def _per_patient(self) -> dict[str, Any] | None:
        """A majority vote for each patient who has one label; the mean probability breaks ties."""
        classes, patients = self.cohort.classes, self.cohort.patients[self.rows]
        labels = pd.Series(self.y).groupby(patients)
        single = (labels.nunique() == 1) & (labels.nunique().index != "")
        y = labels.first()[single].to_numpy()
        if len(np.unique(y)) < 2:
            return None
        predicted, probabilities = self.answers
        votes = pd.DataFrame(np.eye(len(classes))[predicted]).groupby(patients).sum()[single]
        means = pd.DataFrame(probabilities).groupby(patients).mean()[single].to_numpy()
        chosen = (votes.to_numpy() + means / 2).argmax(axis=1)
        scores = metrics.all_scores(y, chosen, means, classes, self.positive)
        lost = [classes[code] for code in np.setdiff1d(self.y, y)]
        if lost:  # a mean of the rest would be read beside the chance level of them all
            scores |= {metric: np.nan for metric in scores["names"] if metric != "accuracy"}
            scores["mean_of_classes"] = dict.fromkeys(scores["mean_of_classes"], np.nan)
        return scores | {
            "left_out": len(set(patients) - {""}) - len(y),
            "classes_left_out": lost,
            "samples_without_patient": len(np.unique(self.rows[patients == ""])),
        }

    def _by(self, column: str, metric: str, seed: int) -> dict[str, Any]:
        values = column_values(self.cohort.index, column)[self.rows]
        breakdown = {}
        for value in sorted(set(values)):
            part = self.where(values == value)
            breakdown[value or "(empty)"] = {
                "n": len(np.unique(part.rows)),
                "accuracy": part.score("accuracy"),
                **part.described(part.estimate(metric, seed)),
            }
        return breakdown


def answer_columns(classes: Sequence[str], answers: Answers) -> dict[str, np.ndarray]:
    names, (predicted, probabilities) = np.array(classes, object), answers
    return {"predicted": names[predicted], "likeliest": names[probabilities.argmax(axis=1)]} | {
        f"p_{name}": column for name, column in zip(classes, probabilities.T, strict=True)
    }


def always_answering(answered: Answered, name: str, wanted: Sequence[str]) -> dict[str, Any]:
    classes = answered.cohort.classes
    predicted = np.full(len(answered.rows), classes.index(name))
    constant = replace(answered, answers=(predicted, np.eye(len(classes))[predicted]))
    return {"class": name} | {metric: constant.score(metric) for metric in wanted}
