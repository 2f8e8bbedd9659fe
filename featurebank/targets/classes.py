"""Each sample belongs to one of several unordered classes, which are encoded as their numbers."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import log_softmax, softmax

from featurebank.errors import FeaturebankError, UsageError, some, unknown
from featurebank.options import CompareOptions
from featurebank.targets.base import (
    DECISION_CURVE,
    AnyRule,
    Given,
    Question,
    Scores,
    Subject,
    Target,
    Words,
    class_doubts,
    cutoffs_listed,
)
from featurebank.targets.class_metrics import METRICS, ONE_VS_REST, PerClass, calibration_error
from featurebank.targets.lesson import Lesson
from featurebank.targets.metric import Answers, Metric, Resamples
from featurebank.targets.rule import OperatingPoint, Rule, fit_rule

MOST_CLASSES = 200
MOST_QUESTIONS = 30
POINT_SLACK = 0.02
_ABSENCE = re.compile(
    r"(?i)(no[nt]?|neg)([\W_]|$)|non|normal|negative|healthy|control|benign|absent"
)
AS_CODES = (
    "The labels are numbers, and are taken for classes with no order. If they have one, add "
    "--target grades, or --target number for measurements."
)
UNCERTAIN = "-1 is taken for a class. If it means uncertain, leave it out with --recode -1=."


@dataclass(frozen=True)
class Classes(Target):
    point: OperatingPoint | None = None
    rest: tuple[str, ...] = ()  # the labels that the first class stands for, against the positive

    name = "classes"
    rule_type: ClassVar[type] = Rule
    metrics = METRICS
    compared: ClassVar[tuple[str, ...]] = ("accuracy", "balanced_accuracy", "auc", "f1", "mcc")
    printed: ClassVar[tuple[str, ...]] = ("balanced_accuracy", "accuracy", "auc")
    tie_breaker = "auc"
    simplest = "accuracy"
    weighted = True
    words = Words(
        member="Class",
        constant="the largest class",
        pooled="by majority",
        table={
            "recall": "Sensitivity",
            "specificity": "Specificity",
            "precision": "Precision",
            "f1": "F1",
            "gmean": "G\N{NON-BREAKING HYPHEN}mean",
            "mcc": "MCC",
            "auc": "AUC",
            "one_vs_rest_accuracy": "One-vs-rest accuracy",
        },
        figures={
            "roc": (
                "ROC curve",
                "A dot marks the model's answers. Of many classes, it may lie off the line.",
            ),
            "confusion": ("Confusion matrix", "Counts, shaded by their share of the row."),
            "calibration": ("Calibration", "Larger dots hold more samples."),
            "decision-curve": DECISION_CURVE,
            "precision-recall": ("Precision against sensitivity", "At every cut-off."),
        },
    )

    @classmethod
    def of(cls, given: Given, options: CompareOptions) -> Self:
        classes, rest = checked_classes(given.labels), list[str]()
        if options.positive is None:
            if options.sensitivity or options.specificity:
                raise UsageError("Name the class to detect with --positive CLASS.")
            coded = len(classes) > 2 and all(re.fullmatch(r"-?[\d.,]+", name) for name in classes)
            hint = UNCERTAIN if classes == ("-1", "0", "1") else AS_CODES
            return cls(classes, notes=(hint,) * (coded and not options.target))
        code = class_number(classes, options.positive.strip())
        if code < 0:
            raise unknown("class", options.positive, classes)
        if len(classes) > 2:
            rest = list(classes)
            positive = rest.pop(code)
            classes, code = (f"not {positive}", positive), 1
        point = None
        if options.sensitivity:
            point = OperatingPoint(code, options.sensitivity)
        elif options.specificity:
            point = OperatingPoint(1 - code, options.specificity)
        note = f"'{classes[0]}' stands for {some(rest, 10)}."
        return cls(classes, classes[code], point, tuple(rest), notes=(note,) * bool(rest))

    def check(self, given: Given) -> None:
        if strange := sorted(set(given.labels[self.encode(given.labels) < 0])):
            raise FeaturebankError(
                f"The model knows {some(self.folder_names, 10)}, but not {some(strange)}. Give "
                "them its names with --recode OLD=NEW, or leave them out with --recode OLD=."
            )

    @property
    def folder_names(self) -> tuple[str, ...]:
        return *self.classes, *self.rest

    def encode(self, labels: np.ndarray) -> np.ndarray:
        """-1 for a label that is none of the classes."""
        places = {label: class_number(self.folder_names, label) for label in set(labels)}
        codes = np.array([places[label] for label in labels], int)
        return np.where(codes < len(self.classes), codes, 0)

    def decode(self, y: np.ndarray) -> np.ndarray:
        return np.array(self.classes, object)[y]

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def members(self, y: np.ndarray) -> dict[str, np.ndarray]:
        return {name: y == code for code, name in enumerate(self.classes)}

    def lesson(self, y: np.ndarray) -> Lesson:
        return Lesson("classes", y, y)

    def metric(self, name: str) -> Metric:
        metric = self.metrics[name]
        if self.positive and isinstance(metric, PerClass) and metric.one_sided:
            return replace(metric, positive=self.classes.index(self.positive))
        return metric

    def ranking_metric(self, headline: str) -> Metric:
        # One class's own score is won by always or never answering it; precision, only when surest.
        gamed = headline == "precision" or self.metric(headline) is not self.metrics[headline]
        return self.metrics["balanced_accuracy" if gamed else headline]

    def metric_title(self, metric: Metric, y: np.ndarray) -> str:
        return metric.title(self.classes, len(self.classes) - len(np.unique(y)))

    def fit_rule(
        self, outputs: np.ndarray, y: np.ndarray, units: np.ndarray, all_y: np.ndarray, repeats: int
    ) -> AnyRule:
        return fit_rule(outputs, y, np.bincount(all_y) / len(all_y), self.point, repeats)

    def trial_answers(self, outputs: np.ndarray, y: np.ndarray) -> Answers:
        return Answers(outputs.argmax(axis=1), softmax(outputs, axis=1))

    def losses(self, calibrated: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -log_softmax(calibrated, axis=2)[:, np.arange(len(y)), y].sum(axis=1)

    def deciding(self, rule: Any, all_y: np.ndarray, balanced: bool) -> AnyRule:
        return rule.with_cutoffs(np.bincount(all_y) if balanced else np.ones(len(self.classes)))

    def columns(self, answers: Answers) -> dict[str, np.ndarray]:
        predicted, probabilities = answers
        return {
            "predicted": self.decode(predicted),
            "likeliest": self.decode(probabilities.argmax(axis=1)),
            **{f"p_{name}": p for name, p in zip(self.classes, probabilities.T, strict=True)},
        }

    def judged(self, table: pd.DataFrame) -> pd.DataFrame:
        stated = table[[f"p_{name}" for name in self.classes]].to_numpy()
        figure = stated[np.arange(len(table)), self.encode(table["predicted"].to_numpy())]
        return table.assign(
            right=table["label"] == table["predicted"], figure=figure, interest=figure
        )

    def subjects(self, row: Mapping[Any, Any]) -> list[Subject]:
        name = row["predicted"]
        return [Subject(self.classes.index(name), name, row[f"p_{name}"])]

    def support(self, outputs: np.ndarray, code: int) -> np.ndarray:
        return outputs[:, code] - np.delete(outputs, code, axis=1).mean(axis=1)

    def scores(self, y: np.ndarray, answers: Answers) -> Scores:
        metrics = [*map(self.metric, self.metrics), ONE_VS_REST]
        listed = [m for m in metrics if isinstance(m, PerClass) and not m.named_mean]
        rows = Resamples.single(y, answers, None)
        by_class = pd.DataFrame({m.name: m.by_class(rows)[0] for m in listed}, list(self.classes))
        values = {metric.name: metric.score(y, answers) for metric in metrics}
        if len(np.unique(y)) == 1:  # all that one class can show is how much of it is found
            by_class[by_class.columns.drop("recall")] = np.nan
            kept = ("accuracy", "recall", "mae", "within_one")
            values |= {name: np.nan for name in values if name not in kept}
        if self.positive:
            values |= {
                m.name: by_class[m.name][self.positive].item() for m in listed if m.one_sided
            }
        confusion = np.zeros((len(self.classes), len(self.classes)), int)
        np.add.at(confusion, (y, answers.predicted), 1)
        return Scores(
            n=len(y),
            metrics=values,
            names={metric.name: self.metric_title(metric, y) for metric in metrics},
            mean_of_classes=by_class.mean().to_dict(),
            calibration_error=calibration_error(y, answers.probabilities),
            per_class=by_class.assign(n=confusion.sum(axis=1)).to_dict("index"),
            confusion=confusion.tolist(),
        )

    @property
    def detected(self) -> str:
        """Of two classes: the positive one, or else the one that is not named as an absence."""
        return self.positive or self.classes[not _ABSENCE.match(self.classes[1])]

    def _questions(self, y: np.ndarray, answers: Answers) -> Iterator[Question]:
        names = [self.detected] if len(self.classes) == 2 else self.classes
        for name in names if len(names) <= MOST_QUESTIONS else ():
            code = self.classes.index(name)
            yield Question.of(
                name, y == code, answers.predicted == code, answers.probabilities[:, code]
            )

    def doubts(self, y: np.ndarray, answers: Answers) -> tuple[np.ndarray, np.ndarray]:
        return class_doubts(y, answers.probabilities)

    def baseline(self, y: np.ndarray, rows: int) -> Answers:
        shares = np.bincount(y, minlength=len(self.classes)) / len(y)
        return Answers(np.full(rows, shares.argmax()), np.tile(shares, (rows, 1)))

    def by_patient(self, answers: Answers, patients: np.ndarray) -> Answers:
        """A majority vote, in which the mean probability breaks ties."""
        votes = pd.DataFrame(np.eye(len(self.classes))[answers.predicted]).groupby(patients).sum()
        means = pd.DataFrame(answers.probabilities).groupby(patients).mean().to_numpy()
        return Answers((votes.to_numpy() + means / 2).argmax(axis=1), means)

    def imagined(self, y: np.ndarray, answers: Answers) -> tuple[np.ndarray, Answers]:
        """A hair surer than any real answer. Certainty would make a loss unbounded."""
        present, stated = np.unique(y), answers.probabilities
        predicted = np.r_[present, (present + 1) % len(self.classes)]
        most, least = np.nextafter(stated.max(axis=0), 1), np.nextafter(stated.min(axis=0), 0)
        probabilities = np.where(np.eye(len(self.classes))[predicted], most, least)
        return np.tile(present, 2), Answers(predicted, probabilities)

    def threats(self, y: np.ndarray, answers: Answers, taught: dict[str, int]) -> list[str]:
        if self.point is None:
            return []
        name, share, found = self.classes[self.point.code], self.point.share, []
        if taught[name] < (need := round(share / (1 - share))):
            found.append(
                f"A threshold that finds {share:.0%} of {name} needs {need} cases of it to "
                f"learn from; there are {taught[name]}."
            )
        right = (answers.predicted == y)[y == self.point.code]
        if len(right) and right.mean() < share - POINT_SLACK:
            found.append(
                f"The threshold found {right.mean():.0%} of {name}, not the {share:.0%} asked for."
            )
        return found

    @property
    def described(self) -> str:
        return f"{len(self.classes)} classes"

    @property
    def title(self) -> str:
        return " vs. ".join(self.classes) if len(self.classes) <= 3 else self.described

    def rule_text(self, rule: Any) -> str:
        cutoffs = rule.cutoffs(self.classes)
        if len(cutoffs) == 2:
            name = self.detected
            cutoff = f"{cutoffs[name]:.4g}"
            return f"The model predicts {name} when its probability is above the cut-off {cutoff}."
        return (
            f"The model predicts the {self.words.member.lower()} whose probability is the largest "
            f"multiple of its cut-off: {cutoffs_listed(cutoffs)}."
        )

    def methods(self) -> list[str]:
        point = self.point and (
            "The cut-off was set on held-out training predictions for a "
            f"{'sensitivity' if self.classes[self.point.code] == self.positive else 'specificity'} "
            f"of {self.point.share:g} for {self.positive}."
        )
        return [
            f"{self.positive} was set against {some(self.rest, 20)} together." * bool(self.rest),
            "Probabilities were calibrated by a temperature and class offsets on held-out "
            "predictions.",
            point or "",
        ]


def class_number(classes: tuple[str, ...], label: str) -> int:
    """Case does not matter, unless it is all that tells two classes apart, as Aa and aa."""
    if label in classes:
        return classes.index(label)
    return next((n for n, name in enumerate(classes) if name.casefold() == label.casefold()), -1)


def checked_classes(labels: np.ndarray) -> tuple[str, ...]:
    counts = Counter(labels)
    if len(counts) == 1:
        raise FeaturebankError(
            f"Every sample has the label '{labels[0]}'. A classifier needs two classes or more."
        )
    if len(counts) > MOST_CLASSES or len(counts) > max(10, len(labels) / 2):
        raise FeaturebankError(
            f"The {len(labels)} samples have {len(counts)} different labels ({some(counts, 3)}), "
            f"which look like ids or measurements. The limit is {MOST_CLASSES} classes: check the "
            "folders, choose another --label-column, or add --target number."
        )
    return tuple(sorted(counts))
