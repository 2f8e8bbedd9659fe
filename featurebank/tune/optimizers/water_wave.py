"""Water wave optimisation, in its customary form with our constants."""

import numpy as np

from featurebank.tune.optimizers.base import Optimizer, Steps

HEIGHT, WAVELENGTH, SHORTENING = 6, 0.5, 1.0026


class WaterWave(Optimizer):
    summary = "Waves roam, break around a new best point and refract when spent"
    populations = (3, 5)

    def _search(self) -> Steps[None]:
        x, f = yield from self._scatter()
        height, wavelength = np.full(len(x), HEIGHT), np.full(len(x), WAVELENGTH)
        while True:
            # Propagation
            record, earlier = self.best_cost, f
            moved = x + 2 * wavelength[:, None] * (2 * self._r() - 1)
            moved = np.where(np.abs(moved) > 1, 2 * self._r() - 1, moved)
            x, f = yield from self._improve(x, f, moved)
            height = np.where(f < earlier, HEIGHT, height - 1)

            # Breaking
            if f.min() < record:
                best = f.argmin()
                yield from self._evaluate(self._solitary_waves())
                x[best], f[best] = self.best_point, self.best_cost

            # Refraction
            if (spent := height == 0).any():
                g = self.best_point
                redrawn = self._rng.normal((g + x[spent]) / 2, np.abs(g - x[spent]) / 2)
                x[spent], f[spent] = yield from self._evaluate(redrawn)
                height[spent] = HEIGHT

            wavelength *= SHORTENING ** -_merit(f)

    def _solitary_waves(self) -> np.ndarray:
        """Copies of the best point, each shifted along a different coordinate."""
        rng, d = self._rng, self.dimensions
        k = rng.integers(1, max(1, min(12, d // 2)) + 1)
        shifts = 2 * (0.25 - 0.249 * self._tau) * rng.normal(size=(k, 1))
        return self.best_point + shifts * np.eye(d)[rng.choice(d, k, replace=False)]


def _merit(f: np.ndarray) -> np.ndarray:
    """From 1 for the best wave to 0 for the worst, and for any that failed."""
    merit, scored = np.zeros(len(f)), np.isfinite(f)
    if scored.any():
        merit[scored] = (f[scored].max() - f[scored] + 1e-12) / (np.ptp(f[scored]) + 1e-12)
    return merit
