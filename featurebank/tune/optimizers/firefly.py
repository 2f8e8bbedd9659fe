"""The firefly algorithm, in its customary form with our constants."""

import numpy as np

from featurebank.tune.optimizers.base import Optimizer, Steps, best_first


class Firefly(Optimizer):
    summary = "Fireflies drift towards every brighter one, with fading noise"
    populations = (15, 6)

    def _search(self) -> Steps[None]:
        x, f = yield from self._scatter()
        while True:
            worst_first = best_first(f)[::-1]
            for y, cost in zip(x[worst_first], f[worst_first], strict=True):
                attraction = np.exp(-np.square(y - x).sum(axis=1)) * (cost < f)
                x = x + attraction[:, None] * (y - x)
            x, f = yield from self._evaluate(x + 0.5 * 0.01**self._tau * (self._r() - 0.5))
