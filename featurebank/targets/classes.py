"""Each sample belongs to one of several unordered classes, which are encoded as their numbers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from featurebank.errors import FeaturebankError, UsageError, some, unknown
from featurebank.options import CompareOptions
from featurebank.targets.base import Scores, Target
from featurebank.targets.class_metrics import METRICS, ONE_VS_REST, PerClass, calibration_error
from featurebank.targets.metric import Answers, Metric, Resamples
from featurebank.targets.rule import OperatingPoint, Rule, fit_rule
from featurebank.targets.weights import forward_selection

MOST_CLASSES = 200
POINT_SLACK = 0.02


@dataclass(frozen=True)
class Classes(Target):
    classes: tuple[str, ...]
    positive: str | None = None
    point: OperatingPoint | None = None

    name = "classes"
    compared = ("accuracy", "balanced_accuracy", "auc", "f1", "mcc")
    tie_breaker = "auc"
    simplest = "accuracy"

    @classmethod
    def of(cls, labels: np.ndarray, options: CompareOptions) -> "Classes":
        classes = _checked(labels)
        if options.positive is None:
            return cls(classes)
        if len(classes) != 2:
            raise UsageError(f"--positive needs two classes, and there are {len(classes)}.")
        code = _code(classes, options.positive.strip())
        if code < 0:
            raise unknown("class", options.positive, classes)
        point = None
        if options.sensitivity:
            point = OperatingPoint(code, options.sensitivity)
        elif options.specificity:
            point = OperatingPoint(1 - code, options.specificity)
        return cls(classes, classes[code], point)

    @property
    def width(self) -> int:
        return len(self.classes)

    def encode(self, labels: np.ndarray) -> np.ndarray:
        """-1 for a label that is none of the classes."""
        codes = {label: _code(self.classes, label) for label in set(labels)}
        return np.array([codes[label] for label in labels], int)

    def decode(self, y: np.ndarray) -> np.ndarray:
        return np.array(self.classes, object)[y]

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def metric(self, name: str) -> Metric:
        metric = METRICS[name]
        if self.positive and isinstance(metric, PerClass) and metric.one_sided:
            return replace(metric, positive=self.classes.index(self.positive))
        return metric

    def ranking_metric(self, headline: str) -> Metric:
        # One class's own score is won by always or never answering it; precision, only when surest.
        gamed = headline == "precision" or self.metric(headline) is not METRICS[headline]
        return METRICS["balanced_accuracy" if gamed else headline]

    def fit_rule(self, outputs: np.ndarray, y: np.ndarray, all_y: np.ndarray, repeats: int) -> Rule:
        return fit_rule(outputs, y, np.bincount(all_y) / len(all_y), self.point, repeats)

    def weigh(
        self, outputs: Sequence[np.ndarray], rules: Sequence[Rule], y: np.ndarray
    ) -> np.ndarray:
        return forward_selection(outputs, rules, y)

    def deciding(self, rule: Rule, all_y: np.ndarray, balanced: bool) -> Rule:
        return rule.with_cutoffs(np.bincount(all_y) if balanced else np.ones(self.width))

    def columns(self, answers: Answers) -> dict[str, np.ndarray]:
        predicted, probabilities = answers
        return {
            "predicted": self.decode(predicted),
            "likeliest": self.decode(probabilities.argmax(axis=1)),
            **{f"p_{name}": p for name, p in zip(self.classes, probabilities.T, strict=True)},
        }

    def support(self, outputs: np.ndarray, predicted: int) -> np.ndarray:
        return outputs[:, predicted] - np.delete(outputs, predicted, axis=1).mean(axis=1)

    def scores(self, y: np.ndarray, answers: Answers) -> Scores:
        metrics = [*map(self.metric, METRICS), ONE_VS_REST]
        listed = [m for m in metrics if isinstance(m, PerClass) and not m.named_mean]
        rows = Resamples.single(y, answers, None)
        by_class = pd.DataFrame({m.name: m.by_class(rows)[0] for m in listed}, list(self.classes))
        values = {metric.name: metric.score(y, answers) for metric in metrics}
        if len(np.unique(y)) == 1:  # all that one class can show is how much of it is found
            by_class[by_class.columns.drop("recall")] = np.nan
            values |= {name: np.nan for name in values if name not in ("accuracy", "recall")}
        if self.positive:
            values |= {
                m.name: by_class[m.name][self.positive].item() for m in listed if m.one_sided
            }
        confusion = np.zeros((self.width, self.width), int)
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

    def baseline(self, y: np.ndarray, rows: int) -> Answers:
        shares = np.bincount(y, minlength=self.width) / len(y)
        return Answers(np.full(rows, shares.argmax()), np.tile(shares, (rows, 1)))

    def by_patient(self, answers: Answers, patients: np.ndarray) -> Answers:
        """A majority vote, in which the mean probability breaks ties."""
        votes = pd.DataFrame(np.eye(self.width)[answers.predicted]).groupby(patients).sum()
        means = pd.DataFrame(answers.probabilities).groupby(patients).mean().to_numpy()
        return Answers((votes.to_numpy() + means / 2).argmax(axis=1), means)

    def imagined(self, y: np.ndarray, answers: Answers) -> tuple[np.ndarray, Answers]:
        """A hair surer than any real answer. Certainty would make a loss unbounded."""
        present, stated = np.unique(y), answers.probabilities
        predicted = np.r_[present, (present + 1) % self.width]
        most, least = np.nextafter(stated.max(axis=0), 1), np.nextafter(stated.min(axis=0), 0)
        probabilities = np.where(np.eye(self.width)[predicted], most, least)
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


def _code(classes: tuple[str, ...], label: str) -> int:
    """Case does not matter, unless it is all that tells two classes apart, as Aa and aa."""
    if label in classes:
        return classes.index(label)
    return next((n for n, name in enumerate(classes) if name.casefold() == label.casefold()), -1)


def _checked(labels: np.ndarray) -> tuple[str, ...]:
    counts = Counter(labels)
    if len(counts) == 1:
        raise FeaturebankError(
            f"Every sample has the label '{labels[0]}'. A classifier needs two classes or more."
        )
    if len(counts) > MOST_CLASSES or len(counts) > max(10, len(labels) / 2):
        raise FeaturebankError(
            f"The {len(labels)} samples have {len(counts)} different labels ({some(counts, 3)}), "
            f"which look like ids or measurements. The limit is {MOST_CLASSES} classes: check the "
            "folders, or choose another --label-column."
        )
    return tuple(sorted(counts))
