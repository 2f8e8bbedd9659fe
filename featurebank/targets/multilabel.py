"""Each sample may have several findings. They are encoded as a row of 1, 0, or -1 for unknown."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from featurebank.errors import FeaturebankError, log, offer, some, unknown
from featurebank.options import CompareOptions
from featurebank.support import findings
from featurebank.support.giveaways import gives_away
from featurebank.support.spelling import one_spelling, spelling_key
from featurebank.targets import class_metrics
from featurebank.targets.base import (
    DECISION_CURVE,
    Given,
    Question,
    Scores,
    Subject,
    Target,
    Words,
    class_doubts,
    counts_text,
    cutoffs_listed,
    first_of_each,
)
from featurebank.targets.classes import MOST_CLASSES, Classes, class_number
from featurebank.targets.finding_metrics import FINDING_METRICS, each_finding
from featurebank.targets.lesson import Lesson
from featurebank.targets.marks import MarkScale, fit_scale, mark_losses, shares_of, two_columns
from featurebank.targets.metric import Answers, Metric, Resamples, by_name
from featurebank.targets.rule import OperatingPoint, threshold_for

FEWEST_PATIENTS = 5  # with a finding, and without it
MOST_SUBJECTS = 4


@dataclass(frozen=True)
class FindingRule(MarkScale):
    thresholds: tuple[float, ...]  # probabilities

    def answer(self, outputs: np.ndarray) -> Answers:
        probabilities = expit(self.calibrated(outputs))
        return Answers((probabilities > self.thresholds).astype(np.int8), probabilities)

    def cutoffs(self, classes: Sequence[str]) -> dict[str, float]:
        return dict(zip(classes, self.thresholds, strict=True))


@dataclass(frozen=True)
class Multilabel(Target):
    separators: str = "|"
    rarest_first: tuple[int, ...] = ()  # a sample's stratum is its rarest finding
    too_rare: tuple[str, ...] = ()  # each with its counts
    point: OperatingPoint | None = None  # for every finding
    aim: str = "auc"

    name = "multilabel"
    rule_type = FindingRule
    metrics = by_name(*FINDING_METRICS)
    compared = ("auc", "average_precision", "balanced_accuracy", "f1")
    printed = ("auc", "average_precision", "f1")
    tie_breaker = "average_precision"
    simplest = "accuracy"
    words = Words(
        member="Finding",
        constant="the findings that most samples have",
        pooled="by the majority for each finding",
        table={
            "known": "Known in",
            "auc": "AUC",
            "low": "95% from",
            "high": "to",
            "average_precision": "Average precision",
            "threshold": "Threshold",
            "recall": "Sensitivity",
            "specificity": "Specificity",
            "precision": "Precision",
        },
        brief=("auc", "low", "high", "threshold", "recall", "specificity"),
        figures={
            "roc": (
                "ROC curves",
                "Of the samples for which each finding is known. A dot marks its threshold.",
            ),
            "decision-curve": DECISION_CURVE,
            "precision-recall": ("Precision against sensitivity", "Of the same samples."),
            "calibration": ("Calibration", "All findings together. Larger dots hold more answers."),
        },
    )

    @classmethod
    def fits(cls, given: Given) -> bool:
        return bool(findings.separator_of(set(given.labels)))

    @classmethod
    def of(cls, given: Given, options: CompareOptions) -> Self:
        if not (given.heading or cls.fits(given)) and (offers := findings.offered(given.columns)):
            raise FeaturebankError(f"Say which columns hold the findings:{offer(offers)}")
        distinct = dict.fromkeys(given.labels)
        separators = findings.separator_of(distinct) or ";,"
        named = [name for label in distinct for name, _ in findings.cells_in(label, separators)]
        names = list(dict.fromkeys(one_spelling(named)))
        if not any(map(findings.is_stated, distinct)):  # columns keep the user's order
            names.sort()
        if all(name.casefold() in findings.MARKS for name in names) or len(names) > MOST_CLASSES:
            raise FeaturebankError(
                f"The labels ({some(distinct, 3)}) do not list up to {MOST_CLASSES} findings. Name "
                "several columns, as in --label-column A,B, or add --target classes."
            )
        if options.positive:
            if (code := class_number(tuple(names), options.positive.strip())) < 0:
                raise unknown("finding", options.positive, names)
            names = [names[code]]
        every = cls(tuple(names), separators=separators)
        every.check(given)
        y, units = every.encode(given.labels[given.train]), given.units[given.train]
        counts = np.array([[len(set(units[own == mark])) for mark in (1, 0)] for own in y.T])
        kept = counts.min(axis=1) >= FEWEST_PATIENTS
        rare = [
            f"{names[n]} ({counts[n, 0]} with, {counts[n, 1]} without)"
            for n in np.flatnonzero(~kept)
        ]
        if not kept.any():
            blanks = " If a blank means absent, add --recode =0." * bool((y < 0).any())
            raise FeaturebankError(
                f"A finding needs {FEWEST_PATIENTS} training patients with it and as many without, "
                f"and none has them: {some(rare)}.{blanks}"
            )
        share = options.sensitivity or options.specificity
        unsure = int((y[:, kept] < 0).sum())
        note = (
            f"{unsure} training cells are blank or uncertain. Each is left out of its own finding."
        )
        return cls(
            tuple(np.array(names, object)[kept]),
            separators=separators,
            rarest_first=tuple(np.argsort(counts[kept, 0], kind="stable").tolist()),
            too_rare=tuple(rare),
            point=OperatingPoint(int(bool(options.sensitivity)), share) if share else None,
            aim=options.metric or "auc",
            notes=(note,) * bool(unsure),
        )

    def check(self, given: Given) -> None:
        wanted, met = set(map(spelling_key, self.classes)), False
        for label, cells in (read := self._cells(given.labels)).items():
            for name, cell in (pair for pair in cells if spelling_key(pair[0]) in wanted):
                met = True
                if cell.casefold() not in findings.MARKS:
                    raise FeaturebankError(
                        f"The {name} of {given.owner(label)} is '{cell}', not 1, 0, yes, no, -1 or "
                        f"blank. Correct it, or say what it means, as --recode '{cell}=-1' does "
                        "for an unknown."
                    )
        if not met:
            raise FeaturebankError(
                f"The model knows {some(self.classes, 10)}, and the labels name none of them. "
                "Choose their columns with --label-column, or rename them with --recode."
            )
        named = {name for cells in read.values() for name, _ in cells}
        strange = sorted(name for name in named if spelling_key(name) not in wanted)
        if strange and not given.train.any():  # another cohort may have its own spelling
            log.warning(
                "The model does not know %s. If that is one of its findings, add --recode OLD=NEW.",
                some(strange, 10),
            )

    def _cells(self, labels: np.ndarray) -> dict[str, list[tuple[str, str]]]:
        distinct = dict.fromkeys(labels)
        separators = findings.separator_of(distinct) or self.separators
        return {label: findings.cells_in(label, separators) for label in distinct}

    def encode(self, labels: np.ndarray) -> np.ndarray:
        """What a list does not name is absent. What a row of columns does not state is unknown."""
        place = {spelling_key(name): code for code, name in enumerate(self.classes)}
        rows = {}
        for label, cells in self._cells(labels).items():
            marks: dict[int, list[int]] = {}
            for name, cell in cells:
                marks.setdefault(place.get(spelling_key(name), -1), []).append(
                    findings.MARKS.get(cell.casefold(), -1)
                )
            unnamed = [-1 if not label or findings.is_stated(label) else 0]
            # Of findings that were merged, any that is present decides, and then any unknown.
            each = (marks.get(code, unnamed) for code in range(self.width))
            rows[label] = [1 if 1 in own else min(own) for own in each]
        return np.array([rows[label] for label in labels], np.int8).reshape(-1, self.width)

    def decode(self, y: np.ndarray) -> np.ndarray:
        rows = (zip(self.classes, map(str, row), strict=True) for row in y.tolist())
        return np.array(list(map(findings.listed, rows)), object)

    def strata(self, y: np.ndarray) -> np.ndarray:
        order = np.array(self.rarest_first)
        present = y[:, order] == 1
        without = np.where((y < 0).all(axis=1), -1, self.width)
        return np.where(present.any(axis=1), order[present.argmax(axis=1)], without)

    @property
    def stratum_names(self) -> tuple[str, ...]:
        return *self.classes, findings.NONE

    def members(self, y: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self.classes, (y == 1).T, strict=True))

    def given_away_by(self, column: np.ndarray, y: np.ndarray) -> bool:
        return any(gives_away(column[own >= 0], own[own >= 0]) for own in y.T)

    def lesson(self, y: np.ndarray) -> Lesson:
        return Lesson("marks", np.where(y < 0, np.nan, y), self.strata(y))

    def fit_rule(
        self, outputs: np.ndarray, y: np.ndarray, units: np.ndarray, all_y: np.ndarray, repeats: int
    ) -> FindingRule:
        all_marks = self.lesson(all_y).y
        scale = fit_scale(outputs, self.lesson(y).y, all_marks)
        # At its own share, missing a finding costs as much as a false alarm among the others.
        thresholds = np.full(self.width, 0.5) if self.aim == "accuracy" else shares_of(all_marks)
        if self.point:
            pairs = zip(scale.calibrated(outputs).T, y.T, strict=True)
            each = [threshold_for(two_columns(o), own, self.point, repeats) for o, own in pairs]
            thresholds = expit(each)
        return FindingRule(scale.sharpness, scale.offsets, tuple(thresholds.tolist()))

    def losses(self, calibrated: np.ndarray, y: np.ndarray) -> np.ndarray:
        return mark_losses(calibrated, self.lesson(y).y)

    def ranking_metric(self, headline: str) -> Metric:
        gamed = headline in ("precision", "recall", "specificity", "f1")
        return self.metrics["auc" if gamed else headline]

    def metric_title(self, metric: Metric, y: np.ndarray) -> str:
        seen = int(((y == 1).any(axis=0) & (y == 0).any(axis=0)).sum())
        over = f" over {seen} of {self.width} findings" * (seen < self.width)
        title = "mean " * (self.width > 1) + metric.title(())
        return title + over * (metric.name != self.simplest)

    def scores(self, y: np.ndarray, answers: Answers) -> Scores:
        rows = Resamples.single(y, answers, None)
        each = {m.name: m.by_finding(rows)[0] for m in FINDING_METRICS}
        table = pd.DataFrame(each, list(self.classes))
        stated, happened = answers.probabilities[y >= 0], y[y >= 0]
        gaps = np.bincount(class_metrics.calibration_bins(stated), happened - stated)
        counted = table.assign(n=(y == 1).sum(axis=0), known=(y >= 0).sum(axis=0))
        return Scores(
            n=len(y),
            metrics=table.mean().to_dict(),
            names={metric.name: self.metric_title(metric, y) for metric in FINDING_METRICS},
            mean_of_classes=table.mean().to_dict(),
            calibration_error=float(np.abs(gaps).sum() / len(stated)),
            per_class=counted.to_dict("index"),
            confusion=[],
        )

    def _questions(self, y: np.ndarray, answers: Answers) -> Iterator[Question]:
        return each_finding(self.classes, y, answers)

    def doubts(self, y: np.ndarray, answers: Answers) -> tuple[np.ndarray, np.ndarray]:
        """Of each sample's most doubtful finding, which alone is changed."""
        suggested, doubts = y.copy(), np.zeros(y.shape)
        for own, question in zip(doubts.T, self._questions(y, answers), strict=True):
            own[question.known] = class_doubts(question.y, question.answers.probabilities)[1]
        suggested[np.arange(len(y)), doubts.argmax(axis=1)] ^= doubts.max(axis=1) > 0.5
        return suggested, doubts.max(axis=1)

    def baseline(self, y: np.ndarray, rows: int) -> Answers:
        shares = np.tile(shares_of(self.lesson(y).y), (rows, 1))
        return Answers((shares > 0.5).astype(np.int8), shares)

    def by_patient(self, answers: Answers, patients: np.ndarray) -> Answers:
        """A tie counts as present."""
        votes, means = (pd.DataFrame(own).groupby(patients).mean().to_numpy() for own in answers)
        return Answers((votes >= 0.5).astype(np.int8), means)

    def imagined(self, y: np.ndarray, answers: Answers) -> tuple[np.ndarray, Answers]:
        """A hair surer than any real answer."""
        some_y, stated = y[first_of_each(self.strata(y))], answers.probabilities
        predicted = np.r_[some_y == 1, some_y != 1]
        most, least = np.nextafter(stated.max(axis=0), 1), np.nextafter(stated.min(axis=0), 0)
        return np.r_[some_y, some_y], Answers(1 * predicted, np.where(predicted, most, least))

    def threats(self, y: np.ndarray, answers: Answers, taught: dict[str, int]) -> list[str]:
        found = []
        if self.too_rare:
            found.append(
                f"Too rare to learn or score, with under {FEWEST_PATIENTS} training patients on "
                f"one side, and so not in the model: {some(self.too_rare, 20)}."
            )
        for name, _, marks, own in self.questions(y, answers) if self.point else ():
            counts = {name: taught[name], f"no {name}": len(y)}
            found += Classes((f"no {name}", name), name, self.point).threats(marks, own, counts)
        return found

    def columns(self, answers: Answers) -> dict[str, np.ndarray]:
        each = zip(self.classes, answers.probabilities.T, strict=True)
        return {"predicted": self.decode(answers.predicted), **{f"p_{n}": p for n, p in each}}

    def judged(self, table: pd.DataFrame) -> pd.DataFrame:
        """The figure is the probability that was given against the truth, at its largest."""
        y, predicted = (self.encode(table[name].to_numpy()) for name in ("label", "predicted"))
        stated = table[[f"p_{name}" for name in self.classes]].to_numpy()
        right, worst = ((y == predicted) | (y < 0)).all(axis=1), (abs(y - stated) * (y >= 0)).max(1)
        figure = np.where(right, 1 - worst, worst)
        return table.assign(right=right, figure=figure, interest=figure + right * (y == 1).any(1))

    def subjects(self, row: Mapping[Any, Any]) -> list[Subject]:
        """The findings that were predicted, or else the likeliest."""
        each = [Subject(code, name, row[f"p_{name}"]) for code, name in enumerate(self.classes)]
        each.sort(key=lambda subject: -subject.probability)
        predicted = [subject for subject in each if subject.name in row["predicted"].split("|")]
        return predicted[:MOST_SUBJECTS] or each[:1]

    def support(self, outputs: np.ndarray, code: int) -> np.ndarray:
        return outputs[:, code]

    @property
    def described(self) -> str:
        return f"{self.width} finding{'s' * (self.width > 1)}"

    @property
    def title(self) -> str:
        return ", ".join(self.classes) if self.width <= 3 else self.described

    @property
    def scores_of(self) -> str:
        return "mean of findings"

    def rule_text(self, rule: FindingRule) -> str:
        return (
            "The model predicts each finding whose probability is above its threshold: "
            f"{cutoffs_listed(rule.cutoffs(self.classes))}."
        )

    def methods(self) -> list[str]:
        point = self.point and (
            f"Each threshold was set on held-out training predictions for a "
            f"{('specificity', 'sensitivity')[self.point.code]} of {self.point.share:g}."
        )
        return [
            "Each finding was learnt and scored on the samples for which it was known, and "
            "calibrated by Platt scaling on held-out predictions.",
            point or "",
        ]

    def tally(self, predicted: np.ndarray) -> str:
        return counts_text(name for label in predicted for name in label.split("|"))
