"""The salp swarm algorithm, in its customary form."""

import numpy as np

from featurebank.tune.optimizers.base import Optimizer, Steps


class SalpSwarm(Optimizer):
    summary = "Leaders sample ever closer to the best point, and a chain follows them"
    populations = (8, 4)

    def _search(self) -> Steps[None]:
        leaders = self.population // 2
        x, _ = yield from self._scatter()
        while True:
            radius = 2 * np.exp(-((4 * self._tau) ** 2))
            x[:leaders] = self.best_point + radius * (2 * self._r()[:leaders] - 1)
            for follower in range(leaders, len(x)):
                x[follower] = (x[follower] + x[follower - 1]) / 2
            x, _ = yield from self._evaluate(x)
