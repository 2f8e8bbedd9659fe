"""Intervals, the correction for picking a winner, and ties, all by resampling patients.

The correction is the bootstrap bias correction of Tsamardinos, Greasidou and Borboudakis (2018).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.stats import beta, rankdata

from featurebank.targets import metrics

DRAWS = 1000
TOO_FEW = 5  # patients of a class: resampling fewer understates how much patients differ
MOST_BLOCKS = 2000  # more patients than this are resampled in random bundles
AUC_BINS = 512

Answers = tuple[np.ndarray, np.ndarray]  # a candidate's decisions and probabilities


@dataclass(frozen=True)
class Estimate:
    metric: str
    value: float
    low: float
    high: float

    def differs_from(self, other: "Estimate") -> bool:
        """Beyond chance, for independent data: Newcombe's interval of the difference omits 0."""
        lower, upper = sorted([self, other], key=lambda estimate: estimate.value)
        chance = np.hypot(lower.high - lower.value, upper.value - upper.low)
        return bool(upper.value - lower.value > chance)


class Bootstrap:
    def __init__(
        self, metric: str, y: np.ndarray, units: np.ndarray, seed: int, positive: int | None = None
    ) -> None:
        self.metric, self.y, self.seed, self.positive = metric, y, seed, positive
        rng = np.random.default_rng(seed)
        unit = np.unique(units, return_inverse=True)[1]
        self.block = (rng.permutation(unit.max() + 1) % MOST_BLOCKS)[unit]
        blocks = self.block.max() + 1
        self.drawn = rng.multinomial(blocks, np.full(blocks, 1 / blocks), DRAWS).astype(float)

        self.present, rows = np.unique(y, return_counts=True)
        per_class = np.array([len(np.unique(unit[y == code])) for code in self.present])
        self.patients = int(unit.max() + 1)
        self.scarce = per_class.min() < TOO_FEW
        # How many independent trials the score rests on: in a mean of classes, the small ones tell.
        by_class = len(per_class) ** 2 / (1 / per_class).sum()
        self.trials = self.patients if metric == "accuracy" else min(self.patients, by_class)
        if positive is not None and metric in metrics.ONE_SIDED:
            self.trials = per_class[1 - positive if metric == "specificity" else positive]
        # For two classes, half a patient each way: Jeffreys' prior.
        imagined = rng.gamma(1 / max(2, len(rows)), size=(DRAWS, 2 * len(rows)))
        real = rng.gamma(1, size=(DRAWS, blocks))
        self.smooth = np.hstack([real, imagined * np.tile(rows / per_class, 2)])

    def interval(self, answers: Answers) -> Estimate:
        """For one model on data that played no part in choosing it."""
        return self._estimate(answers, self._scores(answers, self.drawn))

    def corrected(self, candidates: Sequence[Answers], best: int, by: str = "") -> Estimate:
        """Choose the winner again in each resample, and score it on the patients left out.

        `by` is the metric that chooses, if it is not the one that is scored.
        """
        left_out = 1.0 * (self.drawn == 0)
        inside = np.array([self._scores(answers, self.drawn, by) for answers in candidates])
        outside = np.array([self._scores(answers, left_out) for answers in candidates])
        # Ties go by lot: the candidates' order has seen the patients that are left out.
        inside += np.random.default_rng(self.seed).uniform(0, 1e-9, inside.shape)
        usable = np.isfinite(inside[best]) & np.isfinite(outside[best])
        inside, outside = inside[:, usable], outside[:, usable]
        chosen = np.take_along_axis(outside, inside.argmax(axis=0)[None], axis=0)[0]
        # As a difference on the same draws, the correction is exactly 0 for a clear winner.
        optimism = max(0.0, float(np.mean(outside[best] - chosen))) if usable.any() else 0.0
        return self._estimate(candidates[best], chosen, optimism)

    def could_be_best(self, candidates: Sequence[Answers]) -> np.ndarray:
        """Paired comparisons with the best (Hsu): the truly best is among these 95% of the time."""
        if self.patients < 2 * TOO_FEW:
            return np.ones(len(candidates), bool)
        scores = np.array([self._scores(answers, self.drawn) for answers in candidates])
        scores = scores[:, np.isfinite(scores[0])]
        plain = np.array([self._plain(answers) for answers in candidates])
        kept = []
        for own, value in zip(scores, plain, strict=True):
            leads = scores - own
            error = np.maximum(leads.std(axis=1), 1e-9)
            by_chance = ((leads - leads.mean(axis=1, keepdims=True)) / error[:, None]).max(axis=0)
            behind = plain - value - 1 / self.trials  # less one patient, as in McNemar's test
            kept.append((behind / error).max() <= np.quantile(by_chance, 0.95))
        return np.array(kept)

    def _plain(self, answers: Answers) -> float:
        return metrics.score(self.metric, self.y, *answers, self.positive)

    def _estimate(self, answers: Answers, draws: np.ndarray, optimism: float = 0) -> Estimate:
        """Resampling cannot invent errors that few patients did not show: two guards add them."""
        value = self._plain(answers) - optimism
        ends = [value, *np.quantile(self._smoothed(answers), [0.025, 0.975]) - optimism]
        if np.isfinite(draws).any():
            ends += list(np.nanquantile(draws, [0.025, 0.975]))
        worst = -1.0 if self.metric == "mcc" else 0.0
        if self.scarce:  # Clopper and Pearson's interval, with a trial per patient
            hits = self.trials * (value - worst) / (1 - worst)
            misses = self.trials - hits
            floor = beta.ppf(0.025, hits, misses + 1) if hits > 0 else 0
            ceiling = beta.ppf(0.975, hits + 1, misses) if misses > 0 else 1
            ends += [worst + (1 - worst) * share for share in (floor, ceiling)]
        return Estimate(self.metric, value, float(max(worst, min(ends))), float(max(ends)))

    def _smoothed(self, answers: Answers) -> np.ndarray:
        """A Bayesian bootstrap, with an imagined right and an imagined wrong patient per class."""
        predicted, probabilities = answers
        count = probabilities.shape[1]
        imagined = np.r_[self.present, (self.present + 1) % count]
        return _weighted(
            self.metric,
            np.r_[self.y, self.present, self.present],
            np.r_[self.block, self.block.max() + 1 + np.arange(len(imagined))],
            (np.r_[predicted, imagined], np.vstack([probabilities, np.eye(count)[imagined]])),
            self.smooth,
            self.positive,
        )

    def _scores(self, answers: Answers, weights: np.ndarray, metric: str = "") -> np.ndarray:
        return _weighted(metric or self.metric, self.y, self.block, answers, weights, self.positive)


def _weighted(
    metric: str,
    y: np.ndarray,
    block: np.ndarray,
    answers: Answers,
    weights: np.ndarray,
    positive: int | None,
) -> np.ndarray:
    """The metric under each row of weights, over the classes that are left; NaN if none is."""
    predicted, probabilities = answers
    if metric == "auc":
        aucs = [_aucs(probabilities[:, code], y == code, block, weights) for code in np.unique(y)]
        return np.ma.masked_invalid(aucs).mean(axis=0).filled(np.nan)
    tallies = metrics.tally(y, predicted, probabilities.shape[1], block)
    scores = metrics.tally_score(metric, np.tensordot(weights, tallies, axes=1), positive)
    return np.where(weights.any(axis=1), scores, np.nan)


def _aucs(
    scores: np.ndarray, member: np.ndarray, block: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    level = (rankdata(scores, "min").astype(int) - 1) * AUC_BINS // len(scores)

    def histograms(rows: np.ndarray) -> np.ndarray:
        cells = (np.ones(rows.sum()), (block[rows], level[rows]))
        return weights @ sparse.csr_array(cells, shape=(weights.shape[1], AUC_BINS))

    members, outsiders = histograms(member), histograms(~member)
    wins = (members * (outsiders.cumsum(axis=1) - outsiders / 2)).sum(axis=1)
    with np.errstate(invalid="ignore"):
        return wins / (members.sum(axis=1) * outsiders.sum(axis=1))
