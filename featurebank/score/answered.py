"""One model's answers, scored per image, per patient and per site."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from featurebank.cohort.cohort import Cohort, column_values
from featurebank.score.bootstrap import Bootstrap, Estimate
from featurebank.score.summary import Level, PatientScores, SampleScores
from featurebank.targets import Answers


@dataclass(frozen=True)
class Answered:
    """With repeated cross-validation, a row of the cohort is answered several times."""

    cohort: Cohort
    rows: np.ndarray
    answers: Answers
    seed: int  # of the bootstrap

    @property
    def y(self) -> np.ndarray:
        return self.cohort.y[self.rows]

    @property
    def strata(self) -> np.ndarray:
        return self.cohort.strata[self.rows]

    def where(self, kept: np.ndarray) -> "Answered":
        answers = Answers(*(part[kept] for part in self.answers))
        return replace(self, rows=self.rows[kept], answers=answers)

    def score(self, metric: str) -> float:
        return self.cohort.target.metric(metric).score(self.y, self.answers)

    def bootstrap(self, metric: str) -> Bootstrap:
        target, units = self.cohort.target, self.cohort.units[self.rows]
        possible = metric if len(np.unique(self.strata)) > 1 else target.simplest
        return Bootstrap(target, possible, self.y, units, self.seed)

    def estimate(self, metric: str) -> Estimate:
        return self.bootstrap(metric).interval(self.answers)

    def table(self, folds: str | np.ndarray) -> pd.DataFrame:
        target, ids = self.cohort.target, self.cohort.index.ids[self.rows]
        described = {"id": ids, "fold": folds, "label": target.decode(self.y)}
        return pd.DataFrame(described | target.columns(self.answers))

    def scores(self, metric: str, by: Sequence[str]) -> SampleScores:
        target, units = self.cohort.target, self.cohort.units[self.rows]
        scores = target.scores(self.y, self.answers)
        for name, own, rows, y, answers in target.questions(self.y, self.answers):
            interval = Bootstrap(own, "auc", y, units[rows], self.seed).interval(answers)
            scores.per_class[name] |= {"low": interval.low, "high": interval.high}
        return SampleScores(
            **vars(scores),
            per_patient=self._per_patient(),
            by={column: self._by(column, metric) for column in by},
        )

    def _per_patient(self) -> PatientScores | None:
        """Of the patients who have one label."""
        target, patients = self.cohort.target, self.cohort.patients[self.rows]
        labels = pd.Series(target.decode(self.y)).groupby(patients)
        single = (labels.transform("nunique") == 1).to_numpy() & (patients != "")
        kept = self.where(single)
        if len(np.unique(kept.strata)) < 2:
            return None
        y = kept.y[np.unique(patients[single], return_index=True)[1]]
        scores = target.scores(y, target.by_patient(kept.answers, patients[single]))
        members = target.members(self.y).items()
        lost = [name for name, own in members if own.any() and not own[single].any()]
        if lost:  # a mean of the rest would be read beside the chance level of them all
            simplest = {target.simplest: scores.metrics[target.simplest]}
            scores = replace(
                scores,
                metrics=dict.fromkeys(scores.metrics, np.nan) | simplest,
                mean_of_classes=dict.fromkeys(scores.mean_of_classes, np.nan),
            )
        return PatientScores(
            **vars(scores),
            left_out=len(set(patients) - {""}) - len(y),
            classes_left_out=lost,
            samples_without_patient=len(np.unique(self.rows[patients == ""])),
        )

    def _by(self, column: str, metric: str) -> dict[str, Level]:
        values = column_values(self.cohort.index, column)[self.rows]
        levels, simplest = {}, self.cohort.target.simplest
        for value in sorted(set(values)):
            part = self.where(values == value)
            levels[value or "(empty)"] = Level(
                **vars(part.estimate(metric)),
                n=len(np.unique(part.rows)),
                metrics={simplest: part.score(simplest)},
            )
        return levels
