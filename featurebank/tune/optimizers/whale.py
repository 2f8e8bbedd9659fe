"""Whale optimisation, in its customary form."""

import numpy as np

from featurebank.tune.optimizers.base import Optimizer, Steps


class Whale(Optimizer):
    summary = "Whales encircle the best point or spiral towards it"
    populations = (12, 20)

    def _search(self) -> Steps[None]:
        u = self._u
        x, _ = yield from self._scatter()
        while True:
            g, reach, t = self.best_point, 2 * (1 - self._tau) * (2 * u() - 1), 2 * u() - 1
            z = np.where(np.abs(reach) < 1, g, self._rng.choice(x, len(x)))
            encircling = z - reach * np.abs(2 * u() * z - x)
            spiralling = g + np.abs(g - x) * np.exp(t) * np.cos(2 * np.pi * t)
            x, _ = yield from self._evaluate(np.where(u() < 0.5, encircling, spiralling))
