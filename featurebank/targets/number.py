"""Each sample has a number, such as an age. An answer comes with an interval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.stats import binom, spearmanr

from featurebank.errors import FeaturebankError, UsageError
from featurebank.options import CompareOptions
from featurebank.support.numbers import shown
from featurebank.support.units import units_differ, usual_unit, values_of
from featurebank.targets import measurements
from featurebank.targets.base import Given, Scores, Subject, Target, Words, first_of_each
from featurebank.targets.lesson import Lesson
from featurebank.targets.metric import Answers, Metric, Resamples, by_name

COVERAGE = 0.9
FEWEST_PATIENTS = 9  # whose errors can bound 90% of new ones
STRATA = 5
LEAST_SLOPE = 1e-3  # of a head that knows nothing: its answers stay in its own order
COPY = 0.995  # a column that ranks the samples so nearly as the label does


def _squared(rows: Resamples) -> np.ndarray:
    return rows.mean((rows.y - rows.predicted) ** 2)


def _r2(rows: Resamples) -> np.ndarray:
    centred = rows.y - rows.y.mean()
    variance = rows.mean(centred**2) - rows.mean(centred) ** 2
    return 1 - _squared(rows) / np.where(variance > 1e-9 * np.mean(centred**2), variance, np.nan)


def _error(name: str, word: str, formula: Any) -> Metric:
    return Metric(name, word, formula, word, worst=np.inf, best=0)


NUMBER_METRICS = (
    _error("mae", "mean absolute error", lambda r: r.mean(abs(r.y - r.predicted))),
    _error("rmse", "root mean squared error", lambda r: np.sqrt(_squared(r))),
    Metric("r2", "share of a number's variance that is explained", _r2, "R²", worst=-np.inf),
)


@dataclass(frozen=True)
class NumberRule:
    sharpness: float  # a slope
    offset: float
    margin: float  # from the answer to either end of its interval
    least: float | None = None  # 0, if no training value was negative

    def calibrated(self, outputs: np.ndarray) -> np.ndarray:
        return self.sharpness * outputs.astype(float) + self.offset

    def answer(self, outputs: np.ndarray) -> Answers:
        floor = -np.inf if self.least is None else self.least
        middle = self.calibrated(outputs).clip(floor)
        return Answers(middle[:, 0], (middle + np.array([-self.margin, self.margin])).clip(floor))

    def cutoffs(self, classes: Sequence[str]) -> dict[str, float]:
        return {}


@dataclass(frozen=True)
class Number(Target):
    measure: str = "value"  # the column's heading
    unit: str = ""  # as the cells give it
    edges: tuple[float, ...] = ()  # between the strata
    aim: str = "mae"

    name = "number"
    rule_type = NumberRule
    metrics = by_name(*NUMBER_METRICS)
    compared = printed = ("mae", "rmse", "r2")
    tie_breaker = "rmse"
    simplest = "mae"
    words = Words(
        member="Measure",
        constant="the median",
        pooled="by the mean",
        mistakes="Largest errors",
        figure="Error",
        figures={
            "agreement": (
                "Predicted against true",
                "Within the band, an answer's interval holds the true value.",
            ),
            "bland-altman": (
                "Bland-Altman plot",
                "The bias, and 1.96 deviations to either side.",
            ),
        },
    )

    @classmethod
    def fits(cls, given: Given) -> bool:
        return measurements.are_measurements(given)

    @classmethod
    def of(cls, given: Given, options: CompareOptions) -> Self:
        if options.positive or options.sensitivity or options.specificity:
            raise UsageError(
                "These labels are read as a number, which has no --positive class or cut-off. If "
                "they are classes, add --target classes."
            )
        unit = usual_unit(given.labels, given.heading)
        y = measurements.checked_values(given, unit)[given.train]
        if len(np.unique(y)) < 2:
            raise FeaturebankError("The training samples need at least two different values.")
        count = np.clip(len(np.unique(given.units[given.train])) // 10, 2, STRATA)
        # Rounded, so that they read well and are no one's own value.
        digits = -int(np.floor(np.log10(y.std() / 3)))
        edges = np.unique(np.quantile(y, np.arange(1, count) / count).round(digits))
        inside = edges[(y.min() <= edges) & (edges < y.max())].tolist() or [float(y.mean())]
        note = "The labels are read as a number. If they are classes, add --target classes."
        return cls(
            (),
            measure=given.heading or "value",
            unit=unit,
            edges=tuple(inside),
            aim=options.metric or "mae",
            notes=(note,) * (not options.target and bool((y == y.round()).all())),
        )

    def check(self, given: Given) -> None:
        if units_differ(given.heading, self.measure):
            raise FeaturebankError(
                f"The model predicts '{self.measure}', and these labels are '{given.heading}'. "
                "Convert them, or choose another --label-column."
            )
        measurements.checked_values(given, self.unit)

    def encode(self, labels: np.ndarray) -> np.ndarray:
        """NaN for a label that is no number."""
        values = values_of(labels, self.unit, self.measure)
        return np.array([values[label] for label in labels], float)

    def decode(self, y: np.ndarray) -> np.ndarray:
        return y

    def strata(self, y: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(y), -1, np.searchsorted(self.edges, y))

    @property
    def stratum_names(self) -> tuple[str, ...]:
        between = (f"{low:g} to {high:g}" for low, high in pairwise(self.edges))
        return f"up to {self.edges[0]:g}", *between, f"over {self.edges[-1]:g}"

    def members(self, y: np.ndarray) -> dict[str, np.ndarray]:
        return {self.measure: ~np.isnan(y)}

    def given_away_by(self, column: np.ndarray, y: np.ndarray) -> bool:
        """The same measurement, in any unit."""
        some = slice(None, None, len(y) // 200 + 1)
        return np.ptp(column[some]) > 0 and abs(spearmanr(column[some], y[some])[0]) > COPY

    @property
    def width(self) -> int:
        return 1

    def lesson(self, y: np.ndarray) -> Lesson:
        return Lesson("values", y[:, None], self.strata(y))

    def fit_rule(
        self, outputs: np.ndarray, y: np.ndarray, units: np.ndarray, all_y: np.ndarray, repeats: int
    ) -> NumberRule:
        own = outputs[:, 0].astype(float)
        slope = max(np.mean((own - own.mean()) * y) / own.var() if own.var() else 0, LEAST_SLOPE)
        offset = (np.median if self.aim == "mae" else np.mean)(y - slope * own)
        margin = conformal_margin(abs(y - slope * own - offset), units)
        return NumberRule(float(slope), float(offset), margin, 0.0 if all_y.min() >= 0 else None)

    def losses(self, calibrated: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (abs(calibrated[..., 0] - y) ** (1 if self.aim == "mae" else 2)).sum(axis=1)

    def scores(self, y: np.ndarray, answers: Answers) -> Scores:
        errors, (low, high) = answers.predicted - y, answers.probabilities.T
        values = {name: metric.score(y, answers) for name, metric in self.metrics.items()}
        names = {name: metric.title(()) for name, metric in self.metrics.items()}
        spread = 1.96 * errors.std(ddof=1) if len(y) > 1 else np.nan
        for name, title, value in (
            ("coverage", "share inside their intervals", np.mean((low <= y) & (y <= high))),
            ("bias", "bias", errors.mean()),
            ("agreement_low", "lower limit of agreement", errors.mean() - spread),
            ("agreement_high", "upper limit of agreement", errors.mean() + spread),
        ):
            values[name], names[name] = float(value), title
        return Scores(len(y), values, names, {}, np.nan, {}, [])

    def doubts(self, y: np.ndarray, answers: Answers) -> tuple[np.ndarray, np.ndarray]:
        """A half, for a label at the end of its interval."""
        error, margin = abs(y - answers.predicted), answers.probabilities[:, 1] - answers.predicted
        return answers.predicted, error / (error + margin).clip(1e-300)

    def baseline(self, y: np.ndarray, rows: int) -> Answers:
        ends = np.quantile(y, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2])
        return Answers(np.full(rows, np.median(y)), np.tile(ends, (rows, 1)))

    def by_patient(self, answers: Answers, patients: np.ndarray) -> Answers:
        means = pd.DataFrame(np.column_stack(answers)).groupby(patients).mean().to_numpy()
        return Answers(means[:, 0], means[:, 1:])

    def imagined(self, y: np.ndarray, answers: Answers) -> tuple[np.ndarray, Answers]:
        """The wrong answers are as far off as the worst real one."""
        some = y[first_of_each(self.strata(y))]
        predicted = np.r_[some, some + abs(answers.predicted - y).max()]
        return np.tile(some, 2), Answers(predicted, np.column_stack([predicted] * 2))

    def threats(self, y: np.ndarray, answers: Answers, taught: dict[str, int]) -> list[str]:
        if (patients := taught[self.measure]) < FEWEST_PATIENTS:
            return [
                f"An interval that holds {COVERAGE:.0%} needs the errors of {FEWEST_PATIENTS} "
                f"patients; there are {patients}, so low and high are too near together."
            ]
        inside, trials = self.scores(y, answers).metrics["coverage"], min(len(y), patients)
        if inside < COVERAGE - 0.05 and binom.cdf(inside * trials, trials, COVERAGE) < 0.01:
            return [f"Only {inside:.0%} of the values lie inside their {COVERAGE:.0%} intervals."]
        return []

    def columns(self, answers: Answers) -> dict[str, np.ndarray]:
        low, high = answers.probabilities.T
        return {"predicted": answers.predicted, "low": low, "high": high}

    def judged(self, table: pd.DataFrame) -> pd.DataFrame:
        error = table["predicted"] - table["label"]
        right = table["label"].between(table["low"], table["high"])
        return table.assign(
            right=right, figure=error, interest=error.abs().mask(right, -error.abs())
        )

    def subjects(self, row: Mapping[Any, Any]) -> list[Subject]:
        value, low, high = (f"{row[name]:.5g}" for name in ("predicted", "low", "high"))
        return [Subject(0, value, interval=f"{low} to {high}")]

    def support(self, outputs: np.ndarray, code: int) -> np.ndarray:
        """What moves the answer away from the training mean."""
        return outputs[:, 0] * (1 if outputs.sum() >= 0 else -1)

    @property
    def described(self) -> str:
        headed = self.unit.casefold() in self.measure.casefold()
        return self.measure if headed else f"{self.measure} in {self.unit}"

    @property
    def scores_of(self) -> str:
        return self.described

    def rule_text(self, rule: NumberRule) -> str:
        return (
            f"Each answer comes with a low and a high, {shown(rule.margin)} to either side, that "
            f"should hold {COVERAGE:.0%} of the values of new samples."
        )

    def scores_text(self, scores: Scores) -> str:
        found = {name: shown(value) for name, value in scores.metrics.items()}
        return (
            "The root mean squared error is {rmse} and R² is {r2}. The bias is {bias}, with "
            "limits of agreement from {agreement_low} to {agreement_high}. ".format(**found)
            + f"{scores.metrics['coverage']:.1%} of the values lie inside their intervals."
        )

    def methods(self) -> list[str]:
        return [
            "A line fitted to held-out predictions rescaled the answers. The intervals are "
            "conformal, from the absolute held-out errors, with each patient or group counting "
            "once. Folds were stratified by ranges of the value."
        ]

    def tally(self, predicted: np.ndarray) -> str:
        low, middle, high = (f"{v:.5g}" for v in np.quantile(predicted, [0, 0.5, 1]))
        return f"{self.described} from {low} to {high}, with a median of {middle}"


def conformal_margin(errors: np.ndarray, units: np.ndarray) -> float:
    """The error that COVERAGE of new patients stay within (Lee, Barber and Willett, 2023).

    Every patient weighs the same, and one more, the new one, is counted as beyond them all.
    """
    _, unit, sizes = np.unique(units, return_inverse=True, return_counts=True)
    order = np.argsort(errors)
    reached = np.cumsum(1 / sizes[unit[order]]) / (len(sizes) + 1)
    return float(errors[order][np.searchsorted(reached[:-1], COVERAGE - 1e-9)])
