"""Wind driven optimisation, after Bayraktar and others (2013), with their program's constants.

That program adds the Coriolis term, as we do. The osteosarcoma paper subtracts it.
"""

import numpy as np

from featurebank.tune.optimizers.base import Optimizer, Steps, ranks

FRICTION, GRAVITY, RT, CORIOLIS = 0.4, 0.2, 3, 0.4
MAX_SPEED = 0.3


class WindDriven(Optimizer):
    summary = "Air parcels blow towards the best point, the worst ones hardest"
    populations = (4, 9)

    def _search(self) -> Steps[None]:
        x, f = yield from self._scatter()
        v = MAX_SPEED * (2 * self._r() - 1)
        while True:
            v = velocity(v, self._rng.permuted(v, axis=1), x, self.best_point, ranks(f))
            x, f = yield from self._evaluate(x + v)


def velocity(
    v: np.ndarray, shuffled: np.ndarray, x: np.ndarray, g: np.ndarray, k: np.ndarray
) -> np.ndarray:
    v = (1 - FRICTION) * v - GRAVITY * x + RT * (1 - 1 / k) * (g - x) + CORIOLIS * shuffled / k
    return np.clip(v, -MAX_SPEED, MAX_SPEED)
