"""Random search: what any other optimiser has to beat."""

from featurebank.tune.optimizers.base import Optimizer, Steps


class RandomSearch(Optimizer):
    summary = "Uniform random points: the baseline to beat"
    populations = (16, 16)  # only the size of a batch: the points are the same whatever it is

    def _search(self) -> Steps[None]:
        while True:
            yield from self._scatter()
