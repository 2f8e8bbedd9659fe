"""Well-known swarms that take a few lines each, in their customary forms.

The constants of the bats, the fireflies and the grasshoppers are ours.
"""

import itertools

import numpy as np

from featurebank.tune.optimizers.base import Optimizer, Steps, best_first


class Bat(Optimizer):
    summary = "Bats try small steps around the best point, and quieten as they succeed"
    populations = (15, 6)

    def _search(self) -> Steps[None]:
        r, u = self._r, self._u
        x, f = yield from self._scatter()
        v = np.zeros_like(x)
        loudness, pulse_rate = np.ones((len(x), 1)), np.zeros((len(x), 1))
        for t in itertools.count(1):
            g = self.best_point
            v += 2 * u() * (x - g)
            near_best = g + 0.1 * loudness.mean() * (2 * r() - 1)
            tried, costs = yield from self._evaluate(np.where(u() > pulse_rate, near_best, x + v))
            taken = (costs < f) & (u() < loudness).ravel()
            x[taken], f[taken] = tried[taken], costs[taken]
            loudness[taken] *= 0.9
            pulse_rate[taken] = 0.5 * (1 - np.exp(-0.9 * t))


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
