"""Grey wolf optimisation, in its customary form."""

import numpy as np

from featurebank.tune.optimizers.base import Optimizer, Steps, best_first


class GreyWolf(Optimizer):
    summary = "The pack closes in on the three best points so far"
    populations = (10, 14)

    def _search(self) -> Steps[None]:
        r = self._r
        x, f = yield from self._scatter()
        leaders, costs = x[:0], f[:0]
        while True:
            leaders, costs = np.concatenate([leaders, x]), np.concatenate([costs, f])
            top = best_first(costs)[:3]
            leaders, costs = leaders[top], costs[top]
            a = 2 * (1 - self._tau)
            aims = [z - a * (2 * r() - 1) * np.abs(2 * r() * z - x) for z in leaders]
            x, f = yield from self._evaluate(np.mean(aims, axis=0))
