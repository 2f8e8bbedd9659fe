"""Snow leopard optimisation and its fractional form (Wang and Yan, Sci. Reports 14:9843, 2024)."""

import numpy as np

from featurebank.tune.optimizers.base import Optimizer, Steps, best_first

CRAWL = 0.375  # the share of a hunt spent creeping rather than running
ORDER = 0.9  # of the fractional form; the paper gives none


class SnowLeopard(Optimizer):
    summary = "Members travel, hunt and breed, and the best survive"
    populations = (4, 8)
    # What a move sets out from: weights of the present position and of those before it.
    memory: tuple[float, ...] = (1.0,)

    def _search(self) -> Steps[None]:
        n, coordinates = self.population, np.arange(self.dimensions)
        now, before = self.memory[0], np.array(self.memory[1:])
        x, f = yield from self._scatter()
        past = np.tile(x, (len(before), 1, 1))
        while True:
            remembered = np.tensordot(before, past, 1)
            past = np.concatenate([[x], past])[: len(before)]

            # Travel: each coordinate follows a different member.
            k = np.column_stack([self._others() for _ in coordinates])
            step = x[k, coordinates] - self._rng.integers(1, 3, x.shape) * x
            step *= self._r() * _sign(f[:, None], f[k])
            x, f = yield from self._improve(x, f, now * x + remembered + step)

            # Hunt
            p = self._others()
            step = CRAWL * (x[p] - x) + (1 - CRAWL) * (x[p] - 2 * x)
            step *= self._r() * _sign(f, f[p])[:, None]
            x, f = yield from self._improve(x, f, now * x + remembered + step)

            # Breed: the best with the worst, and so inwards. The order is our choice.
            parents = x[best_first(f)]
            cubs, costs = yield from self._evaluate((parents + parents[::-1])[: n // 2] / 2)

            # Mortality
            x, f = np.concatenate([x, cubs]), np.concatenate([f, costs])
            past = np.concatenate([past, np.tile(cubs, (len(before), 1, 1))], axis=1)
            alive = best_first(f)[:n]
            x, f, past = x[alive], f[alive], past[:, alive]


def fractional_weights(s: float) -> tuple[float, ...]:
    """The first four terms of a derivative of order s. Their sum, under 1, pulls to the centre.

    They follow the paper's final expansion; its general formula loses a minus sign.
    """
    return s, s * (1 - s) / 2, s * (1 - s) * (2 - s) / 6, s * (1 - s) * (2 - s) * (3 - s) / 24


class FractionalSnowLeopard(SnowLeopard):
    summary = "Snow leopards that remember their last three positions"
    populations = (4, 7)
    memory = fractional_weights(ORDER)


def _sign(f: np.ndarray, other: np.ndarray) -> np.ndarray:
    """sign(f - other), which also holds between two infinite costs."""
    return (f > other).astype(int) - (f < other)
