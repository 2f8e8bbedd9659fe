"""Falcon optimisation, after Kareem and Okur's restatement of the original.

The leukemia paper omits the logarithmic flight and never uses its dive probability.
"""

import numpy as np

from featurebank.tune.optimizers.base import Optimizer, Steps

AWARENESS, DIVE = 0.1, 0.8  # probabilities
COGNITIVE = SOCIAL = FOLLOWING = 2
MAX_SPEED = 0.1


class Falcon(Optimizer):
    summary = "Falcons search, spiral and dive, in short steps"
    populations = (3, 3)

    def _search(self) -> Steps[None]:
        r, u = self._r, self._u
        x, f = yield from self._scatter()
        b, b_cost = x, f  # each falcon's own best
        v = MAX_SPEED * (2 * r() - 1)
        while True:
            g, p, t = self.best_point, self._others(), 2 * r() - 1
            step = np.select(
                [u() < AWARENESS, u() > DIVE, (f[p] < f)[:, None]],
                [
                    v + COGNITIVE * r() * (b - x) + SOCIAL * r() * (g - x),
                    np.abs(x[p] - x) * np.exp(t) * np.cos(2 * np.pi * t),
                    v + FOLLOWING * r() * (x[p] - x),
                ],
                default=v + COGNITIVE * r() * (b - x),
            )
            v = np.clip(step, -MAX_SPEED, MAX_SPEED)
            x, f = yield from self._evaluate(x + v)
            b, b_cost = np.where((f < b_cost)[:, None], x, b), np.minimum(f, b_cost)
