"""The ask/tell contract that every optimiser keeps, and the random search that each must beat."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from typing import ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from featurebank.errors import UsageError

T = TypeVar("T")
Steps = Generator[np.ndarray, np.ndarray, T]  # yields points, is sent their costs, returns a T
Scored = tuple[np.ndarray, np.ndarray]  # points and their costs


class Optimizer(ABC):
    """Minimises a cost over the box [-1, 1]^dimensions in exactly `budget` evaluations.

        while not optimizer.done:
            optimizer.tell([cost(point) for point in optimizer.ask()])

    `start` is the first point evaluated, and stays the best unless another is strictly better.

    A subclass writes `_search` in the notation of the papers: x holds a row for each member,
    f their costs and g the best point so far; r is uniform on [0, 1] for each coordinate, u for
    each member, and tau is the share of the budget spent. A failure's cost is infinite.
    """

    summary: ClassVar[str]
    # The default population at budgets of 30 and 200; see benchmarks/optimizers.py --populations.
    populations: ClassVar[tuple[int, int]]

    def __init__(
        self,
        dimensions: int,
        budget: int,
        random_state: int,
        population: int | None = None,
        start: ArrayLike | None = None,
    ) -> None:
        if dimensions < 1:
            raise UsageError("There is nothing to search: the space has no dimensions.")
        if budget < 1:
            raise UsageError(f"The budget must be at least 1 evaluation, not {budget}.")
        if population is None:
            suited = round(np.interp(budget, (30, 200), self.populations))
            population = max(2, min(suited, budget // 2))  # half is left for moving
        if population < 2:
            raise UsageError(f"The population must be at least 2, not {population}.")
        if start is not None:
            start = np.array(start, float)
            if start.shape != (dimensions,) or not np.all(np.abs(start) <= 1 + 1e-9):
                raise ValueError(f"start must be {dimensions} numbers in [-1, 1], not {start}")
        self.dimensions = dimensions
        self.budget = budget
        self.population = population
        self.evaluations = 0
        self.best_point = np.full(dimensions, np.nan)
        self.best_cost = math.inf
        self._start = start
        self._rng = np.random.default_rng(random_state)
        self._steps = self._search()
        self._batch = next(self._steps)

    @property
    def done(self) -> bool:
        return self.evaluations == self.budget

    def ask(self) -> np.ndarray:
        """The points to evaluate next, one in each row. They stay the same until `tell`."""
        if self.done:
            raise RuntimeError("The budget is spent")
        return self._batch[: self.budget - self.evaluations].copy()

    def tell(self, costs: ArrayLike) -> None:
        """Take the costs of the points asked for. NaN or infinity is a failure, and ranks last."""
        points, told = self.ask(), np.asarray(costs, float)
        if told.shape != (len(points),):
            raise ValueError(f"Expected {len(points)} costs, not an array of shape {told.shape}")
        f = np.where(np.isfinite(told), told, np.inf)
        if f.min() < self.best_cost or self.evaluations == 0:
            self.best_point, self.best_cost = points[f.argmin()], float(f.min())
        self.evaluations += len(f)
        if not self.done:
            self._batch = self._steps.send(f)

    @abstractmethod
    def _search(self) -> Steps[None]:
        """Propose points through `_evaluate`, for ever."""

    def _evaluate(self, points: np.ndarray) -> Steps[Scored]:
        x = np.clip(points, -1, 1)
        if self.evaluations == 0 and self._start is not None:
            x[0] = np.clip(self._start, -1, 1)
        f = yield x
        return x, f

    def _scatter(self) -> Steps[Scored]:
        """Evaluate a population drawn uniformly from the box."""
        return self._evaluate(self._rng.uniform(-1, 1, (self.population, self.dimensions)))

    def _improve(self, x: np.ndarray, f: np.ndarray, candidates: np.ndarray) -> Steps[Scored]:
        """Replace each member by its candidate, if that is strictly better."""
        candidates, costs = yield from self._evaluate(candidates)
        better = costs < f
        return np.where(better[:, None], candidates, x), np.where(better, costs, f)

    @property
    def _tau(self) -> float:
        return self.evaluations / self.budget

    def _r(self) -> np.ndarray:
        return self._rng.random((self.population, self.dimensions))

    def _u(self) -> np.ndarray:
        return self._rng.random((self.population, 1))

    def _others(self) -> np.ndarray:
        """For each member, the index of a random other one."""
        n = self.population
        return (np.arange(n) + self._rng.integers(1, n, n)) % n


class RandomSearch(Optimizer):
    summary = "Uniform random points: the baseline to beat"
    populations = (16, 16)  # only the size of a batch: the points are the same whatever it is

    def _search(self) -> Steps[None]:
        while True:
            yield from self._scatter()


def best_first(f: np.ndarray) -> np.ndarray:
    return np.argsort(f, kind="stable")


def ranks(f: np.ndarray) -> np.ndarray:
    """A column with 1 for the best member, 2 for the next, and so on."""
    return np.argsort(best_first(f))[:, None] + 1
