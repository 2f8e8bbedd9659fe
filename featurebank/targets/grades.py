"""Each sample has one of several ordered grades, which are encoded as their places in the order.

Heads learn a mark for each step, "is it above this grade?" (Frank and Hall, 2001).
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from featurebank.errors import FeaturebankError, UsageError, some
from featurebank.options import CompareOptions
from featurebank.support.numbers import shown
from featurebank.targets.base import Given, Question, Scores, Subject, cutoffs_listed
from featurebank.targets.class_metrics import METRICS
from featurebank.targets.classes import MOST_QUESTIONS, Classes, checked_classes, class_number
from featurebank.targets.lesson import Lesson
from featurebank.targets.marks import MarkScale, fit_scale, mark_losses
from featurebank.targets.metric import Answers, Metric, Resamples, by_name

PULL = 5.0  # rows' worth, towards the weights by which each step counts once


def _kappa(rows: Resamples) -> np.ndarray:
    y, predicted = rows.y.astype(float), rows.predicted.astype(float)
    by_chance = rows.mean(y**2 + predicted**2) - 2 * rows.mean(y) * rows.mean(predicted)
    return 1 - rows.mean((y - predicted) ** 2) / np.where(by_chance > 1e-12, by_chance, np.nan)


GRADE_METRICS = (
    Metric(
        "kappa", "Cohen's kappa of grades, with quadratic weights", _kappa, "quadratic kappa", -1
    ),
    Metric(
        "mae",
        "mean absolute error, in grades",
        lambda r: r.mean(abs(r.y - r.predicted)),
        "mean error in grades",
        worst=np.inf,
        best=0,
    ),
    Metric(
        "within_one",
        "share of answers at most one grade off",
        lambda r: r.mean(abs(r.y - r.predicted) <= 1),
        "share within one grade",
    ),
)


@dataclass(frozen=True)
class GradeRule(MarkScale):
    weights: tuple[tuple[float, ...], ...]  # from 1 and the steps' log-odds to the grades' logits
    cuts: tuple[float, ...] = ()  # of the expected grade, above which each next one is predicted
    shares: tuple[float, ...] = ()  # without cuts, the cut-offs as for classes

    def answer(self, outputs: np.ndarray) -> Answers:
        probabilities = softmax(_with_ones(self.calibrated(outputs)) @ self.weights, axis=1)
        if self.cuts:
            return Answers(np.searchsorted(self.cuts, _expected(probabilities)), probabilities)
        return Answers((probabilities / self.shares).argmax(axis=1), probabilities)

    def cutoffs(self, classes: Sequence[str]) -> dict[str, float]:
        return dict(zip(classes[bool(self.cuts) :], self.cuts or self.shares, strict=True))


@dataclass(frozen=True)
class Grades(Classes):
    aim: str = "kappa"  # the metric that the decision serves

    name = "grades"
    rule_type = GradeRule
    metrics = by_name(*GRADE_METRICS) | METRICS
    compared = ("kappa", "mae", "accuracy", "within_one", "balanced_accuracy", "auc")
    printed = ("kappa", "mae", "accuracy", "within_one")
    weighted = False
    words = replace(
        Classes.words,
        member="Grade",
        constant="the commonest grade",
        pooled="by the median",
        mistakes="Furthest mistakes",
        brief=("recall", "precision"),
    )

    @classmethod
    def of(cls, given: Given, options: CompareOptions) -> Self:
        if options.positive or options.sensitivity or options.specificity:
            raise UsageError(
                "Grades have no --positive class. To detect some of them, merge those with "
                "--recode, as in 0,1=no,2,3,4=yes, and leave out --target."
            )
        present = checked_classes(given.labels)
        order = _as_named(present, options.order) if options.order else _by_numbers(present)
        return cls(order, aim=options.metric or "kappa")

    @property
    def width(self) -> int:
        return len(self.classes) - 1

    def lesson(self, y: np.ndarray) -> Lesson:
        return Lesson("marks", 1.0 * (y[:, None] > np.arange(self.width)), y)

    def fit_rule(
        self, outputs: np.ndarray, y: np.ndarray, units: np.ndarray, all_y: np.ndarray, repeats: int
    ) -> GradeRule:
        scale = fit_scale(outputs, self.lesson(y).y, self.lesson(all_y).y)
        shares = np.bincount(all_y, minlength=len(self.classes)).clip(1e-3) / len(all_y)
        steps = _with_ones(scale.calibrated(outputs))
        weights = _fit_weights(steps, y, shares, PULL * repeats)
        rule = GradeRule(scale.sharpness, scale.offsets, tuple(map(tuple, weights.tolist())))
        if self.aim not in ("kappa", "mae", "within_one"):
            cutoffs = np.full(len(shares), 1 / len(shares)) if self.aim == "accuracy" else shares
            return replace(rule, shares=tuple(cutoffs.tolist()))
        cuts = np.arange(self.width) + 0.5
        if self.aim == "kappa":  # it is highest when the answers are spread as the grades are
            spread = _expected(softmax(steps @ weights, axis=1)).std() / (all_y.std() or 1)
            cuts = all_y.mean() + (cuts - all_y.mean()) * spread
        return replace(rule, cuts=tuple(cuts.tolist()))

    def trial_answers(self, outputs: np.ndarray, y: np.ndarray) -> Answers:
        return super(Classes, self).trial_answers(outputs, y)

    def losses(self, calibrated: np.ndarray, y: np.ndarray) -> np.ndarray:
        return mark_losses(calibrated, self.lesson(y).y)

    def deciding(self, rule: GradeRule, all_y: np.ndarray, balanced: bool) -> GradeRule:
        return rule

    def _questions(self, y: np.ndarray, answers: Answers) -> Iterator[Question]:
        for code in range(1, len(self.classes)) if self.width <= MOST_QUESTIONS else ():
            stated = answers.probabilities[:, code:].sum(axis=1).clip(0, 1)
            name = self.classes[code] + " or more" * (code < self.width)
            yield Question.of(name, y >= code, answers.predicted >= code, stated)

    def by_patient(self, answers: Answers, patients: np.ndarray) -> Answers:
        """Between two middle grades, the nearer to the expected one."""
        means = super().by_patient(answers, patients).probabilities
        each = pd.Series(answers.predicted).groupby(patients)
        middles = [each.quantile(0.5, side).to_numpy() for side in ("lower", "higher")]
        return Answers(np.rint(_expected(means).clip(*middles)).astype(int), means)

    def imagined(self, y: np.ndarray, answers: Answers) -> tuple[np.ndarray, Answers]:
        """The wrong answers are two grades off where they can be, so all metrics see them."""
        labels, (predicted, probabilities) = super().imagined(y, answers)
        present, last = np.unique(y), len(self.classes) - 1
        far = (present + np.where(present > last / 2, -2, 2)).clip(0, last)
        return labels, Answers(np.r_[predicted[: len(present)], far], probabilities)

    def judged(self, table: pd.DataFrame) -> pd.DataFrame:
        table = super().judged(table)
        y, predicted = (self.encode(table[name].to_numpy()) for name in ("label", "predicted"))
        return table.assign(interest=table["interest"] + abs(y - predicted))

    def subjects(self, row: Mapping[Any, Any]) -> list[Subject]:
        """That the grade is at least so high. A middle grade has no evidence of its own."""
        code = self.classes.index(row["predicted"])
        covered = self.classes[code:] if code else self.classes[:1]
        name = covered[0] + " or more" * (len(covered) > 1)
        return [Subject(code, name, sum(row[f"p_{grade}"] for grade in covered))]

    def support(self, outputs: np.ndarray, code: int) -> np.ndarray:
        return outputs[:, code - 1] if code else -outputs[:, 0]

    @property
    def described(self) -> str:
        return f"{len(self.classes)} grades"

    @property
    def title(self) -> str:
        return f"{self.described}, {self.classes[0]} to {self.classes[-1]}"

    def rule_text(self, rule: GradeRule) -> str:
        if not rule.cuts:
            return super().rule_text(rule)
        return (
            f"With the grades counted from 0 to {self.width}, their mean by the probabilities is "
            "the expected grade. The model predicts the highest grade whose cut-off lies below "
            f"it: {cutoffs_listed(rule.cutoffs(self.classes))}."
        )

    def scores_text(self, scores: Scores) -> str:
        right, near, error = (scores.metrics[m] for m in ("accuracy", "within_one", "mae"))
        return (
            f"{right:.1%} of the answers are right and {near:.1%} within one grade; the mean "
            f"error is {shown(error, 2)} grades."
        )

    def methods(self) -> list[str]:
        return [
            f"The grades were ordered {' < '.join(self.classes)}, and a head learnt for each step "
            "whether a sample lay above it (Frank and Hall, 2001). A penalised multinomial "
            "regression on held-out predictions made the grades' probabilities of those.",
            "The cut-offs were set on those predictions, to spread the answers as the grades were."
            * (self.aim == "kappa"),
        ]


def _with_ones(steps: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(steps)), steps])


def _expected(probabilities: np.ndarray) -> np.ndarray:
    return probabilities @ np.arange(probabilities.shape[1])


def _fit_weights(steps: np.ndarray, y: np.ndarray, shares: np.ndarray, pull: float) -> np.ndarray:
    """Multinomial regression, for a population with these shares of the grades."""
    count, means = len(shares), np.r_[0, steps[:, 1:].mean(axis=0)]
    centred = steps - means
    row_weights = (len(y) * shares[y] / np.bincount(y)[y])[:, None]
    start = np.vstack([np.log(shares), np.tri(count)[:, 1:].T / 2])
    pulls = np.r_[0.1, np.full(count - 1, pull)][:, None]

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        moved = point.reshape(start.shape)
        log_p, truth = log_softmax(centred @ (start + moved), axis=1), np.eye(count)[y]
        value = -(row_weights * truth * log_p).sum() + (pulls * moved**2).sum() / 2
        slope = centred.T @ (row_weights * (np.exp(log_p) - truth)) + pulls * moved
        return value / len(y), slope.ravel() / len(y)

    moved = minimize(loss, np.zeros(start.size), jac=True, method="L-BFGS-B").x
    weights = start + moved.reshape(start.shape)
    weights[0] -= means @ weights
    return weights


def _as_named(present: tuple[str, ...], order: tuple[str, ...]) -> tuple[str, ...]:
    places = {label: class_number(order, label) for label in present}
    if missing := [label for label, place in places.items() if place < 0]:
        raise FeaturebankError(
            f"--order lacks {some(missing)}. Add every grade in its place, or drop one with "
            f"--recode '{missing[0]}='."
        )
    if len(set(order)) < len(order):
        raise UsageError("--order names a grade twice.")
    return tuple(sorted(present, key=lambda label: places[label]))


def _by_numbers(present: tuple[str, ...]) -> tuple[str, ...]:
    """Grades such as 2 and 10, or KL2 and KL10, which differ only in one number."""
    found = [re.fullmatch(r"(\D*?)((?<!\w)-?\d+(?:[.,]\d+)?|\d+)(\D*)", name) for name in present]
    numbers = {hit[0]: float(hit[2].replace(",", ".")) for hit in found if hit}
    around = {(hit[1].casefold(), hit[3].casefold().rstrip("+")) for hit in found if hit}
    if len(set(numbers.values())) < len(present) or len(around) > 1:
        raise FeaturebankError(
            f"The order of the grades {some(present, 10)} is not plain. List them from lowest to "
            "highest with --order A,B,C."
        )
    return tuple(sorted(present, key=lambda label: numbers[label]))
