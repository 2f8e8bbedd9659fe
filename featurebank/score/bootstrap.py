"""Intervals, the correction for picking a winner, and ties, all by resampling patients.

The correction is the bootstrap bias correction of Tsamardinos, Greasidou and Borboudakis (2018).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.stats import beta

from featurebank.targets import Answers, Metric, Target
from featurebank.targets.metric import Resamples

DRAWS = 1000
TOO_FEW = 5  # patients of a class: resampling fewer understates how much patients differ
MOST_BLOCKS = 2000  # more patients than this are resampled in random bundles


@dataclass(frozen=True)
class Estimate:
    metric: str
    value: float
    low: float
    high: float
    name: str  # exactly what the figure is, for a reader

    def less(self, other: "Estimate") -> "Estimate":
        """Newcombe's interval of the difference, for independent data."""
        value = self.value - other.value
        low = value - math.hypot(self.value - self.low, other.high - other.value)
        high = value + math.hypot(self.high - self.value, other.value - other.low)
        return Estimate(self.metric, value, low, high, self.name)

    def differs_from(self, other: "Estimate") -> bool:
        return self.less(other).low > 0 or other.less(self).low > 0


@lru_cache(maxsize=3)
def _draws(units: int, strata: int, seed: int) -> tuple[np.ndarray, ...]:
    """Each unit's block; the blocks' counts in each resample; and the Bayesian weights."""
    rng, blocks = np.random.default_rng(seed), min(units, MOST_BLOCKS)
    block = rng.permutation(units) % MOST_BLOCKS
    drawn = rng.multinomial(blocks, np.full(blocks, 1 / blocks), DRAWS).astype(float)
    # For two classes, half a patient each way: Jeffreys' prior.
    imagined = rng.gamma(1 / max(2, strata), size=(DRAWS, 2 * strata))
    return block, drawn, imagined, rng.gamma(1, size=(DRAWS, blocks))


class Bootstrap:
    def __init__(
        self, target: Target, metric: str, y: np.ndarray, units: np.ndarray, seed: int
    ) -> None:
        self.target, self.metric, self.y, self.seed = target, target.metric(metric), y, seed
        unit, strata = np.unique(units, return_inverse=True)[1], target.strata(y)
        present, rows = np.unique(strata, return_counts=True)
        blocks, self.drawn, imagined, real = _draws(int(unit.max() + 1), len(rows), seed)
        self.block = blocks[unit]
        per_stratum = np.array([len(np.unique(unit[strata == code])) for code in present])
        counts = [len(np.unique(unit[own])) for own in target.members(y).values() if own.any()]
        self.patients = int(unit.max() + 1)
        self.scarce = min(counts, default=0) < TOO_FEW
        self.trials = self.metric.trials(self.patients, np.array(counts))
        self.smooth = np.hstack([real, imagined * np.tile(rows / per_stratum, 2)])

    def interval(self, answers: Answers) -> Estimate:
        """For one model on data that played no part in choosing it."""
        return self._estimate(answers, self._merits([answers], self.metric, self.drawn)[0])

    def corrected(self, candidates: Sequence[Answers], best: int, by: str = "") -> Estimate:
        """Choose the winner again in each resample, and score it on the patients left out.

        `by` is the metric that chooses, if it is not the one that is scored.
        """
        return self._estimate(candidates[best], *self._picked(candidates, best, by))

    def gains(self, groups: Sequence[Sequence[Answers]], over: Sequence[Answers]) -> list[Estimate]:
        """By how much the first of each group beats the first of `over`; more is always better.

        Each side's best is picked again in every resample, and both are scored on those left out.
        """
        metric, gains = self.metric, []
        theirs, their_score = self._picked(over, 0)[0], metric.score(self.y, over[0])
        name = self.target.metric_title(metric, self.y)
        # Models that agree on these patients may still differ on one more.
        one_patient = metric.bounded / self.trials
        for group in groups:
            ours, optimism = self._picked(group, 0)
            value = metric.sign * (metric.score(self.y, group[0]) - their_score) - optimism
            ends = [value - one_patient, value + one_patient]
            if len(known := (ours - theirs)[np.isfinite(ours - theirs)]):
                ends += list(np.quantile(known, [0.025, 0.975]))
            gains.append(Estimate(metric.name, value, float(min(ends)), float(max(ends)), name))
        return gains

    def _picked(
        self, candidates: Sequence[Answers], best: int, by: str = ""
    ) -> tuple[np.ndarray, float]:
        """The merit of each resample's winner on those left out, and what picking adds."""
        outside = self._merits(candidates, self.metric, 1.0 * (self.drawn == 0))
        if len(candidates) == 1:
            return outside[0], 0
        inside = self._merits(candidates, self.target.metric(by or self.metric.name), self.drawn)
        # Ties go by lot: the candidates' order has seen the patients that are left out.
        inside += np.random.default_rng(self.seed).uniform(0, 1e-9, inside.shape)
        usable = np.isfinite(inside[best]) & np.isfinite(outside[best])
        chosen = np.take_along_axis(outside, inside.argmax(axis=0)[None], axis=0)[0]
        # As a difference on the same draws, the correction is exactly 0 for a clear winner.
        optimism = float(np.mean((outside[best] - chosen)[usable])) if usable.any() else 0.0
        return np.where(usable, chosen, np.nan), max(0.0, optimism)

    def could_be_best(self, candidates: Sequence[Answers]) -> np.ndarray:
        """Paired comparisons with the best (Hsu): the truly best is among these 95% of the time."""
        if self.patients < 2 * TOO_FEW:
            return np.ones(len(candidates), bool)
        merits = self._merits(candidates, self.metric, self.drawn)
        merits = merits[:, np.isfinite(merits[0])]
        plain = np.array([self.metric.sign * self.metric.score(self.y, a) for a in candidates])
        one_patient = self.metric.bounded / self.trials  # is forgiven, as in McNemar's test
        kept = []
        for own, value in zip(merits, plain, strict=True):
            leads = merits - own
            error = np.maximum(leads.std(axis=1), 1e-9)
            by_chance = ((leads - leads.mean(axis=1, keepdims=True)) / error[:, None]).max(axis=0)
            behind = plain - value - one_patient
            kept.append((behind / error).max() <= np.quantile(by_chance, 0.95))
        return np.array(kept)

    def _merits(
        self, candidates: Sequence[Answers], metric: Metric, weights: np.ndarray
    ) -> np.ndarray:
        """(candidates, draws): the scores, signed so that higher is better."""
        resamples = (Resamples(self.y, *answers, self.block, weights) for answers in candidates)
        return metric.sign * np.array([metric.resampled(each) for each in resamples])

    def _estimate(self, answers: Answers, merits: np.ndarray, optimism: float = 0) -> Estimate:
        """Resampling cannot invent errors that few patients did not show: two guards add them."""
        metric, bias = self.metric, self.metric.sign * optimism
        value = metric.score(self.y, answers) - bias
        smoothed = np.quantile(self._smoothed(answers), [0.025, 0.975])
        ends = [value, *smoothed - bias, *(smoothed if metric.precise else ())]
        if np.isfinite(merits).any():
            ends += list(np.nanquantile(metric.sign * merits, [0.025, 0.975]))
        if self.scarce and metric.bounded:  # Clopper and Pearson's, with a trial per patient
            span = metric.best - metric.worst
            hits = self.trials * (value - metric.worst) / span
            misses = self.trials - hits
            floor = beta.ppf(0.025, hits, misses + 1) if hits > 0 else 0
            ceiling = beta.ppf(0.975, hits + 1, misses) if misses > 0 else 1
            ends += [metric.worst + span * share for share in (floor, ceiling)]
        least, most = sorted([metric.worst, metric.best])
        low, high = float(max(least, min(ends))), float(min(most, max(ends)))
        return Estimate(metric.name, value, low, high, self.target.metric_title(metric, self.y))

    def _smoothed(self, answers: Answers) -> np.ndarray:
        """A Bayesian bootstrap, with an imagined right and an imagined wrong patient per class."""
        y, imagined = self.target.imagined(self.y, answers)
        block = np.r_[self.block, self.block.max() + 1 + np.arange(len(y))]
        predicted, probabilities = map(np.concatenate, zip(answers, imagined, strict=True))
        rows = Resamples(np.concatenate([self.y, y]), predicted, probabilities, block, self.smooth)
        return self.metric.resampled(rows)
