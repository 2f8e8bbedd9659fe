"""One model's answers, scored per image, per patient and per site."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from featurebank.cohort.cohort import Cohort
from featurebank.cohort.columns import column_values, levels_of
from featurebank.score.bootstrap import Bootstrap, Estimate
from featurebank.score.diagnostics import diagnose
from featurebank.score.patients import patient_columns
from featurebank.score.summary import Diagnostic, Level, PatientScores, SampleScores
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

    def gain_over(self, other: "Answered", metric: str) -> Estimate:
        """Both have answered the same rows, equally often."""
        ours, theirs = (each.where(np.argsort(each.rows)) for each in (self, other))
        return ours.bootstrap(metric).gains([[ours.answers]], [theirs.answers])[0]

    def level(self, metric: str) -> Level:
        target, rows = self.cohort.target, np.unique(self.rows)
        members = target.members(self.cohort.y[rows]) if target.classes else {}
        estimate, constant = self.estimate(metric), target.baseline(self.y, len(self.rows))
        return Level(
            **vars(estimate),
            constant=target.metric(estimate.metric).score(self.y, constant),
            n=len(rows),
            metrics={target.simplest: self.score(target.simplest)},
            counts={name: int(own.sum()) for name, own in members.items()},
        )

    def by(self, column: str, metric: str) -> dict[str, Level]:
        values = column_values(self.cohort.index, column)[self.rows]
        levels = levels_of(column, values, self.cohort.units[self.rows])
        return {name: self.where(levels == name).level(metric) for name in levels.categories}

    def diagnostics(self) -> dict[str, Diagnostic]:
        units, repeats = self.cohort.units[self.rows], len(self.rows) // len(np.unique(self.rows))
        questions = self.cohort.target.questions(self.y, self.answers)
        return {q.name: diagnose(q, units[q.known], repeats, self.seed) for q in questions}

    def suspects(self) -> pd.DataFrame:
        """The most doubtful label first."""
        target, rows = self.cohort.target, np.unique(self.rows)
        y = self.cohort.y[rows]
        if len(rows) < len(self.rows):
            answers = target.by_patient(self.answers, self.rows)
        else:
            answers = self.where(np.argsort(self.rows)).answers
        suggested, doubt = target.doubts(y, answers)
        labels = {"label": target.decode(y), "suggested": target.decode(suggested)}
        table = pd.DataFrame({"id": self.cohort.index.ids[rows], **labels, "doubt": doubt})
        return table.sort_values("doubt", ascending=False, kind="stable", ignore_index=True)

    def table(self, folds: str | np.ndarray, with_patients: bool = False) -> pd.DataFrame:
        target, ids = self.cohort.target, self.cohort.index.ids[self.rows]
        described = {"id": ids, "fold": folds, "label": target.decode(self.y)}
        table = pd.DataFrame(described | target.columns(self.answers))
        if with_patients and (patients := self.cohort.index.samples["group"][self.rows]).any():
            return table.join(patient_columns(target, self.answers, patients))
        return table

    def scores(self, metric: str, by: Sequence[str]) -> SampleScores:
        scores = self.cohort.target.scores(self.y, self.answers)
        return SampleScores(
            **vars(scores),
            per_patient=self._per_patient(metric),
            by={column: self.by(column, metric) for column in by},
        )

    def _per_patient(self, metric: str) -> PatientScores | None:
        """Of the patients who have one label."""
        target, patients = self.cohort.target, self.cohort.patients[self.rows]
        labels = pd.Series(target.decode(self.y)).groupby(patients)
        single = (labels.transform("nunique") == 1).to_numpy() & (patients != "")
        kept = self.where(single)
        if len(np.unique(kept.strata)) < 2:
            return None
        y = kept.y[np.unique(patients[single], return_index=True)[1]]
        scores = target.scores(y, answers := target.by_patient(kept.answers, patients[single]))
        members = target.members(self.y).items()
        lost = [name for name, own in members if own.any() and not own[single].any()]
        if lost:  # a mean of the rest would be read beside the chance level of them all
            simplest = {target.simplest: scores.metrics[target.simplest]}
            scores = replace(
                scores,
                metrics=dict.fromkeys(scores.metrics, np.nan) | simplest,
                mean_of_classes=dict.fromkeys(scores.mean_of_classes, np.nan),
            )
        shown = target.simplest if lost else metric
        return PatientScores(
            **vars(scores),
            estimate=Bootstrap(target, shown, y, np.arange(len(y)), self.seed).interval(answers),
            left_out=len(set(patients) - {""}) - len(y),
            classes_left_out=lost,
            samples_without_patient=len(np.unique(self.rows[patients == ""])),
        )
