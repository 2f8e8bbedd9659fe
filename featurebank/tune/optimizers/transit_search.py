"""Transit search, after Mirrashid and Naderpour (2022).

The population is stars times signals: 50 gives five stars with ten signals each. Below 10 there
are fewer stars. A point drawn from the symmetric box absorbs the paper's plus and minus cases.
"""

import numpy as np

from featurebank.tune.optimizers.base import Optimizer, Steps, best_first, ranks

STARS = 5


class TransitSearch(Optimizer):
    summary = "Stars wander, and a planet is refined around each"
    populations = (3, 3)

    def _search(self) -> Steps[None]:
        rng, d = self._rng, self.dimensions
        n = min(STARS, self.population // 2)
        signals = self.population // n

        def u(rows: int = n) -> np.ndarray:
            return rng.random((rows, 1))

        def anywhere(rows: int = n) -> np.ndarray:
            return rng.uniform(-1, 1, (rows, d))

        def noise(rows: int = n, power: int | np.ndarray = 3) -> np.ndarray:
            return rng.random((rows, d)) ** power * anywhere(rows)

        def luminosity(stars: np.ndarray, f: np.ndarray) -> np.ndarray:
            return ranks(f) / n / (np.square(stars - telescope).sum(1, keepdims=True) + 1e-12)

        # Galaxy: the best n of m regions, then the best point around each.
        m = n * signals
        centre, telescope = anywhere(2)
        x, f = yield from self._evaluate(centre + u(m) * centre + anywhere(m) - noise(m))
        z = np.repeat(x[best_first(f)[:n]], signals, axis=0)
        x, f = yield from self._evaluate(z + u(m) * z + u(m) * anywhere(m) - noise(m))
        chosen = np.arange(n) * signals + f.reshape(n, signals).argmin(axis=1)
        stars = planets = x[chosen]
        costs = f[chosen]
        light = luminosity(stars, costs)
        while True:
            # Transit: a star that dims has a planet in front of it.
            stars, f = yield from self._evaluate(stars + (2 * u() - 1) * stars - noise())
            earlier, light = light, luminosity(stars, f)
            aim = np.where(
                light < earlier,
                (u() * telescope + light / earlier * stars) / 2,
                (u() * stars + u() * anywhere()) / 2,
            )

            # Planet or neighbour: only the average of the signals is evaluated.
            c = np.where(u(m) < 2 / 3, u(m), anywhere(m))
            received = np.clip(aim + (c * anywhere(m)).reshape(signals, n, d), -1, 1)
            planets, costs = yield from self._improve(planets, costs, received.mean(axis=0))

            # Exploitation
            for _ in range(signals):
                e, q = np.where(u() < 0.5, 1, u()), rng.integers(1, m + 1, (n, 1))
                nearby = e * planets + 2 * u() * noise(power=q)
                planets, costs = yield from self._improve(planets, costs, nearby)
