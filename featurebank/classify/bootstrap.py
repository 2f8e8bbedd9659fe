"""Intervals, the correction for picking a winner, and ties, all by resampling patients.

The correction is the bootstrap bias correction of Tsamardinos, Greasidou and Borboudakis (2018).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.stats import beta, rankdata

from featurebank.classify import metrics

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


class Bootstrap:
    def __init__(self, metric: str, y: np.ndarray, units: np.ndarray, seed: int) -> None:
        self.metric, self.y = metric, y
        rng = np.random.default_rng(seed)
        unit = np.unique(units, return_inverse=True)[1]
        self.block = (rng.permutation(unit.max() + 1) % MOST_BLOCKS)[unit]
        blocks = self.block.max() + 1
        self.drawn = rng.multinomial(blocks, np.full(blocks, 1 / blocks), DRAWS).astype(float)

        per_class = np.array([len(np.unique(unit[y == code])) for code in np.unique(y)])
        self.patients = int(unit.max() + 1)
        self.scarce = per_class.min() < TOO_FEW
        # How many independent trials the score rests on: in a mean of classes, the small ones tell.
        by_class = len(per_class) ** 2 / (1 / per_class).sum()
        self.trials = self.patients if metric == "accuracy" else min(self.patients, by_class)

    def interval(self, answers: Answers) -> Estimate:
        """For one model on data that played no part in choosing it."""
        return self._estimate(self._plain(answers), self._scores(answers, self.drawn))

    def corrected(self, candidates: Sequence[Answers], best: int) -> Estimate:
        """Choose the winner again in each resample, and score it on the patients left out."""
        left_out = 1.0 * (self.drawn == 0)
        inside = np.array([self._scores(answers, self.drawn) for answers in candidates])
        outside = np.array([self._scores(answers, left_out) for answers in candidates])
        usable = np.isfinite(inside[best]) & np.isfinite(outside[best])
        inside, outside = inside[:, usable], outside[:, usable]
        chosen = np.take_along_axis(outside, inside.argmax(axis=0)[None], axis=0)[0]
        # As a difference on the same draws, the correction is exactly 0 for a clear winner.
        optimism = max(0.0, float(np.mean(outside[best] - chosen))) if usable.any() else 0.0
        return self._estimate(self._plain(candidates[best]) - optimism, chosen)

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
            kept.append(((plain - value) / error).max() <= np.quantile(by_chance, 0.95))
        return np.array(kept)

    def _plain(self, answers: Answers) -> float:
        return metrics.score(self.metric, self.y, *answers)

    def _estimate(self, value: float, draws: np.ndarray) -> Estimate:
        if np.isnan(value):
            return Estimate(self.metric, value, value, value)
        draws = draws[np.isfinite(draws)]
        low, high = np.quantile(draws, [0.025, 0.975]) if len(draws) else (value, value)
        # Resampling cannot invent errors that few patients did not show. Clopper and Pearson's
        # interval, with a trial per patient, can: for a flawless run always, else if they are few.
        worst = -1.0 if self.metric == "mcc" else 0.0
        hits = self.trials * ((value - worst) / (1 - worst) if self.scarce else 1)
        misses = self.trials - hits
        floor = beta.ppf(0.025, hits, misses + 1) if hits > 0 else 0
        low = min(low, value, worst + (1 - worst) * floor)
        if self.scarce:
            ceiling = beta.ppf(0.975, hits + 1, misses) if misses > 0 else 1
            high = max(high, worst + (1 - worst) * ceiling)
        return Estimate(self.metric, value, float(low), float(max(high, value)))

    def _scores(self, answers: Answers, weights: np.ndarray) -> np.ndarray:
        """The metric under each row of weights, over the classes that are left; NaN if none is."""
        predicted, probabilities = answers
        if self.metric == "auc":
            aucs = [
                self._aucs(probabilities[:, c], self.y == c, weights) for c in np.unique(self.y)
            ]
            return np.ma.masked_invalid(aucs).mean(axis=0).filled(np.nan)
        tallies = metrics.tally(self.y, predicted, probabilities.shape[1], self.block)
        scores = metrics.tally_score(self.metric, np.tensordot(weights, tallies, axes=1))
        return np.where(weights.any(axis=1), scores, np.nan)

    def _aucs(self, scores: np.ndarray, member: np.ndarray, weights: np.ndarray) -> np.ndarray:
        level = (rankdata(scores, "min").astype(int) - 1) * AUC_BINS // len(scores)

        def histograms(rows: np.ndarray) -> np.ndarray:
            cells = (np.ones(rows.sum()), (self.block[rows], level[rows]))
            return weights @ sparse.csr_array(cells, shape=(weights.shape[1], AUC_BINS))

        members, outsiders = histograms(member), histograms(~member)
        wins = (members * (outsiders.cumsum(axis=1) - outsiders / 2)).sum(axis=1)
        with np.errstate(invalid="ignore"):
            return wins / (members.sum(axis=1) * outsiders.sum(axis=1))
