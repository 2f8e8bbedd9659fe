"""The bat algorithm, in its customary form with our constants."""

import itertools

import numpy as np

from featurebank.tune.optimizers.base import Optimizer, Steps


class Bat(Optimizer):
    summary = "Bats try small steps around the best point, and quieten as they succeed"
    populations = (15, 6)

    def _search(self) -> Steps[None]:
        r, u = self._r, self._u
        x, f = yield from self._scatter()
        v = np.zeros_like(x)
        loudness, pulse_rate = np.ones((len(x), 1)), np.zeros((len(x), 1))
        for t in itertools.count(1):
            g = self.best_point
            v += 2 * u() * (x - g)
            near_best = g + 0.1 * loudness.mean() * (2 * r() - 1)
            tried, costs = yield from self._evaluate(np.where(u() > pulse_rate, near_best, x + v))
            taken = (costs < f) & (u() < loudness).ravel()
            x[taken], f[taken] = tried[taken], costs[taken]
            loudness[taken] *= 0.9
            pulse_rate[taken] = 0.5 * (1 - np.exp(-0.9 * t))
