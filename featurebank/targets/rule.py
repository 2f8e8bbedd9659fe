"""From a head's logits to a decision and to calibrated probabilities.

The decision is the head's own, or a threshold on its logits. Calibration never changes it, but
lets it be stated: the class is chosen whose probability is the largest multiple of its cut-off.
An ensemble has no decision of its own, and is given its cut-offs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from featurebank.targets.metric import Answers


@dataclass(frozen=True)
class OperatingPoint:
    """For two classes: this share of this class must be found."""

    code: int
    share: float


@dataclass(frozen=True)
class Rule:
    sharpness: float  # one over the temperature
    offsets: tuple[float, ...]
    threshold: float | None = None  # the second class is chosen when it leads by more than this
    leanings: tuple[float, ...] = ()  # added to the logits for the decision, without a threshold

    def answer(self, logits: np.ndarray) -> Answers:
        if self.threshold is None:
            predicted = (logits + (self.leanings or 0)).argmax(axis=1)
        else:
            predicted = (logits[:, 1] - logits[:, 0] > self.threshold).astype(int)
        return Answers(predicted, self.probabilities(logits.astype(float)))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(self.calibrated(logits), axis=1)

    def calibrated(self, logits: np.ndarray) -> np.ndarray:
        return self.sharpness * logits + self.offsets

    def with_cutoffs(self, cutoffs: np.ndarray) -> "Rule":
        """The rule that decides by these, unless an operating point has set its threshold."""
        leanings = (self.offsets - np.log(cutoffs)) / self.sharpness
        return (
            self if self.threshold is not None else replace(self, leanings=tuple(leanings.tolist()))
        )

    def cutoffs(self, classes: Sequence[str]) -> dict[str, float]:
        """The probabilities of a row at which the decision ties between all the classes."""
        tied = np.zeros((1, len(classes)))
        tied[0, 1] = self.threshold or 0
        tied -= self.leanings or 0
        return dict(zip(classes, self.probabilities(tied)[0].tolist(), strict=True))


def fit_rule(
    logits: np.ndarray,
    y: np.ndarray,
    shares: np.ndarray,
    point: OperatingPoint | None,
    repeats: int = 1,
) -> Rule:
    """Fit on held-out logits. Probabilities are for a population with these class shares."""
    sharpness, offsets = calibrate(logits.astype(np.float64), y, shares)
    return Rule(sharpness, offsets, threshold_for(logits, y, point, repeats) if point else None)


def threshold_for(logits: np.ndarray, y: np.ndarray, point: OperatingPoint, repeats: int) -> float:
    # Repeats answer the same rows again, and must not pass for more of them.
    parts = zip(np.split(logits, repeats), np.split(y, repeats), strict=True)
    return float(np.mean([_threshold(*part, point) for part in parts]))


def calibrate(
    logits: np.ndarray, y: np.ndarray, shares: np.ndarray
) -> tuple[float, tuple[float, ...]]:
    """A sharpness and an offset per class."""
    n, count = logits.shape
    centred = logits - logits.mean(axis=1, keepdims=True)
    spread = centred.std() or 1.0
    centred /= spread
    members = np.bincount(y, minlength=count)
    # Weights stop the class mix of the other folds from tilting a fold's probabilities.
    weights = shares[y] / members[y]
    # As if one more row had been wrong: no set of flawless rows justifies certainty.
    doubt = 1 / (n + 2)
    truth = (np.eye(count)[y] * (1 - doubt) + doubt / count) * weights[:, None]
    pull = 1 / n  # of the offsets towards zero, which decides them where the classes separate

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        sharpness, offsets = point[0], point[1:]
        log_p = log_softmax(sharpness * centred + offsets, axis=1)
        slope = np.exp(log_p) * weights[:, None] - truth
        value = -(truth * log_p).sum() + pull * (offsets**2).sum() / 8
        return value, np.r_[(slope * centred).sum(), slope.sum(axis=0) + pull * offsets / 4]

    bounds = [(0.01, None)] + [(None, None)] * count
    best = minimize(loss, np.r_[1.0, np.zeros(count)], jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(best[0] / spread), tuple(best[1:].tolist())


def _threshold(logits: np.ndarray, y: np.ndarray, point: OperatingPoint) -> float:
    sign = 1 if point.code == 1 else -1
    leads = np.sort(sign * (logits[:, 1] - logits[:, 0])[y == point.code])
    if len(leads) == 0:
        return 0.0
    # A new member falls below the k-th lowest of n with probability k / (n + 1).
    k = max(1, int((1 - point.share) * (len(leads) + 1) + 1e-9))
    return float(sign * (leads[k - 1] - 1e-6 * (1 + abs(leads[k - 1]))))
