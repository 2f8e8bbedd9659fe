"""Grasshopper optimisation, in its customary form with our constants."""

import numpy as np

from featurebank.tune.optimizers.base import Optimizer, Steps


class Grasshopper(Optimizer):
    summary = "A swarm around the best point, held by forces that fade"
    populations = (20, 20)

    def _search(self) -> Steps[None]:
        x, _ = yield from self._scatter()
        while True:
            c = 1 - 0.99999 * self._tau
            towards = x[None, :] - x[:, None]  # from each member to every other
            d = np.linalg.norm(towards, axis=2, keepdims=True)
            pull = np.sum(_social_force(2 + d % 2) * towards / (d + 1e-12), axis=1)
            x, _ = yield from self._evaluate(self.best_point + c**2 * pull)


def _social_force(z: np.ndarray) -> np.ndarray:
    return 0.5 * np.exp(-z / 1.5) - np.exp(-z)
