"""One model's answers, scored per image, per patient and per site."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from featurebank.classify import metrics
from featurebank.classify.bootstrap import Answers, Bootstrap
from featurebank.classify.cohort import Cohort, column_values


@dataclass(frozen=True)
class Answered:
    """With repeated cross-validation, a row of the cohort is answered several times."""

    cohort: Cohort
    rows: np.ndarray
    answers: Answers

    @property
    def y(self) -> np.ndarray:
        return self.cohort.y[self.rows]

    def where(self, kept: np.ndarray) -> "Answered":
        return Answered(
            self.cohort, self.rows[kept], (self.answers[0][kept], self.answers[1][kept])
        )

    def bootstrap(self, metric: str, seed: int) -> Bootstrap:
        """Rows of a single class have an accuracy, and none of the other metrics."""
        metric = metric if len(np.unique(self.y)) > 1 else "accuracy"
        return Bootstrap(metric, self.y, self.cohort.units[self.rows], seed)

    def table(self, folds: str | np.ndarray) -> pd.DataFrame:
        names = np.array(self.cohort.classes, object)
        described = {"id": self.cohort.ids[self.rows], "fold": folds, "label": names[self.y]}
        return pd.DataFrame(described | answer_columns(self.cohort.classes, self.answers))

    def scores(self, metric: str, by: Sequence[str], seed: int) -> dict[str, Any]:
        return {
            **metrics.all_scores(self.y, *self.answers, self.cohort.classes),
            "per_patient": self._per_patient(),
            "by": {column: self._by(column, metric, seed) for column in by},
        }

    def _per_patient(self) -> dict[str, Any] | None:
        """A majority vote for each patient who has one label; the mean probability breaks ties."""
        patients = self.cohort.patients[self.rows]
        labels = pd.Series(self.y).groupby(patients)
        single = (labels.nunique() == 1) & (labels.nunique().index != "")
        if labels.first()[single].nunique() < 2:
            return None
        predicted, probabilities = self.answers
        one_hot = np.eye(probabilities.shape[1])[predicted]
        votes = pd.DataFrame(one_hot).groupby(patients).sum()[single].to_numpy()
        means = pd.DataFrame(probabilities).groupby(patients).mean()[single].to_numpy()
        y = labels.first()[single].to_numpy()
        scores = metrics.all_scores(
            y, (votes + means / 2).argmax(axis=1), means, self.cohort.classes
        )
        return scores | {"left_out": len(set(patients) - {""}) - len(y)}

    def _by(self, column: str, metric: str, seed: int) -> dict[str, Any]:
        values = column_values(self.cohort.index, column)[self.rows]
        breakdown = {}
        for value in sorted(set(values)):
            part = self.where(values == value)
            breakdown[value or "(empty)"] = {
                "n": len(np.unique(part.rows)),
                "accuracy": metrics.score("accuracy", part.y, *part.answers),
                **asdict(part.bootstrap(metric, seed).interval(part.answers)),
            }
        return breakdown


def answer_columns(classes: Sequence[str], answers: Answers) -> dict[str, np.ndarray]:
    predicted, probabilities = answers
    return {"predicted": np.array(classes, object)[predicted]} | {
        f"p_{name}": column for name, column in zip(classes, probabilities.T, strict=True)
    }


def largest_class(answered: Answered, name: str, metric: str) -> dict[str, Any]:
    """The scores of always answering `name`."""
    classes, y = answered.cohort.classes, answered.y
    predicted = np.full(len(y), classes.index(name))
    answers = predicted, np.eye(len(classes))[predicted]
    return {"class": name} | {m: metrics.score(m, y, *answers) for m in (metric, "accuracy")}
