"""Intervals, the correction for picking a winner, and ties, all by resampling patients.

The correction is the bootstrap bias correction of Tsamardinos, Greasidou and Borboudakis (2018).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from featurebank.classify import metrics

DRAWS = 1000
ENOUGH_DRAWS = 100  # that hold every class; with fewer, the data say nothing
MOST_BLOCKS = 2000  # more patients than this are resampled in random bundles
AUC_BINS = 512

Answers = tuple[np.ndarray, np.ndarray]  # a candidate's decisions and probabilities


@dataclass(frozen=True)
class Estimate:
    metric: str
    value: float
    low: float
    high: float


class Bootstrap:
    def __init__(self, metric: str, y: np.ndarray, units: np.ndarray, seed: int) -> None:
        self.metric, self.y, self.units = metric, y, units
        rng = np.random.default_rng(seed)
        unit = np.unique(units, return_inverse=True)[1]
        self.block = (rng.permutation(unit.max() + 1) % MOST_BLOCKS)[unit]
        blocks = self.block.max() + 1
        self.drawn = rng.multinomial(blocks, np.full(blocks, 1 / blocks), DRAWS).astype(float)

    def interval(self, answers: Answers) -> Estimate:
        """For one model on data that played no part in choosing it."""
        value = metrics.score(self.metric, self.y, *answers)
        return self._estimate(value, self._scores(answers, self.drawn))

    def corrected(self, candidates: Sequence[Answers], best: int) -> Estimate:
        """Choose the winner again in each resample, and score it on the patients left out."""
        inside = np.array([self._scores(answers, self.drawn) for answers in candidates])
        outside = np.array(
            [self._scores(answers, 1.0 * (self.drawn == 0)) for answers in candidates]
        )
        usable = np.isfinite(inside[best]) & np.isfinite(outside[best])
        inside, outside = inside[:, usable], outside[:, usable]
        chosen = np.take_along_axis(outside, inside.argmax(axis=0)[None], axis=0)[0]
        plain = metrics.score(self.metric, self.y, *candidates[best])
        if len(chosen) < ENOUGH_DRAWS:  # nothing shows the winner to be better than the rest
            return self._estimate(
                float(np.mean([metrics.score(self.metric, self.y, *c) for c in candidates])), chosen
            )
        # As a difference on the same draws, the correction is exactly 0 for a clear winner.
        return self._estimate(plain - max(0.0, float(np.mean(outside[best] - chosen))), chosen)

    def could_be_best(self, candidates: Sequence[Answers]) -> np.ndarray:
        """Paired comparisons with the best (Hsu): the truly best is among these 95% of the time."""
        scores = np.array([self._scores(answers, self.drawn) for answers in candidates])
        scores = scores[:, np.isfinite(scores[0])]
        plain = np.array([metrics.score(self.metric, self.y, *answers) for answers in candidates])
        if scores.shape[1] < ENOUGH_DRAWS:
            return np.ones(len(candidates), bool)
        kept = []
        for own, value in zip(scores, plain, strict=True):
            leads = scores - own
            error = np.maximum(leads.std(axis=1), 1e-9)
            by_chance = ((leads - leads.mean(axis=1, keepdims=True)) / error[:, None]).max(axis=0)
            kept.append(((plain - value) / error).max() <= np.quantile(by_chance, 0.95))
        return np.array(kept)

    def _estimate(self, value: float, draws: np.ndarray) -> Estimate:
        worst = -1.0 if self.metric == "mcc" else 0.0
        draws = draws[np.isfinite(draws)]
        if len(draws) < ENOUGH_DRAWS:
            return Estimate(self.metric, value, worst, 1.0)
        low, high = np.quantile(draws, [0.025, 0.975])
        # Resampling cannot invent the errors that a flawless run on few patients did not show.
        patients = np.array([len(set(self.units[self.y == code])) for code in np.unique(self.y)])
        by_class = len(patients) ** 2 / (1 / patients).sum()
        flawless = 0.025 ** (1 / (len(set(self.units)) if self.metric == "accuracy" else by_class))
        low = min(low, value, worst + (1 - worst) * flawless)
        return Estimate(self.metric, value, float(low), float(max(high, value)))

    def _scores(self, answers: Answers, weights: np.ndarray) -> np.ndarray:
        """The metric under each row of weights; NaN where a class has dropped out."""
        predicted, probabilities = answers
        tallies = metrics.tally(self.y, predicted, probabilities.shape[1], self.block)
        summed = np.tensordot(weights, tallies, axes=1)
        present = np.unique(self.y)
        if self.metric == "auc":
            scores = np.mean(
                [self._aucs(probabilities[:, c], self.y == c, weights) for c in present], 0
            )
        else:
            scores = metrics.tally_score(self.metric, summed)
        return np.where((summed[:, 2, present] > 0).all(axis=1), scores, np.nan)

    def _aucs(self, scores: np.ndarray, member: np.ndarray, weights: np.ndarray) -> np.ndarray:
        level = (rankdata(scores, "min") - 1) * AUC_BINS // len(scores)

        def histograms(rows: np.ndarray) -> np.ndarray:
            cells = (np.ones(rows.sum()), (self.block[rows], level[rows]))
            return weights @ sparse.csr_array(cells, shape=(weights.shape[1], AUC_BINS))

        members, outsiders = histograms(member), histograms(~member)
        wins = (members * (outsiders.cumsum(axis=1) - outsiders / 2)).sum(axis=1)
        with np.errstate(invalid="ignore"):
            return wins / (members.sum(axis=1) * outsiders.sum(axis=1))
