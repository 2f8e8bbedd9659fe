"""Optuna's tree-structured Parzen estimator.

The population is the number of random points that it starts from. After those it proposes one
point at a time.
"""

import numpy as np

from featurebank.errors import optional_module
from featurebank.tune.optimizers.base import Optimizer, Steps


class TreeParzen(Optimizer):
    summary = "Optuna's model of where good points lie (needs the extra 'tpe')"
    populations = (10, 10)  # Optuna's own default

    def _search(self) -> Steps[None]:
        optuna = optional_module("optuna", "tpe")
        x, f = yield from self._scatter()

        sampler = optuna.samplers.TPESampler(n_startup_trials=0, seed=self._rng.integers(2**32))
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # a new study announces itself
        study = optuna.create_study(sampler=sampler)
        optuna.logging.set_verbosity(verbosity)

        side = optuna.distributions.FloatDistribution(-1, 1)
        box = {f"x{axis}": side for axis in range(self.dimensions)}
        for point, cost in zip(x.tolist(), f.tolist(), strict=True):
            params = dict(zip(box, point, strict=True))
            study.add_trial(optuna.create_trial(params=params, distributions=box, value=cost))
        while True:
            trial = study.ask(box)
            _, f = yield from self._evaluate(np.array([[trial.params[axis] for axis in box]]))
            # TPE ignores trials marked as failed, but learns to avoid an infinite cost.
            study.tell(trial, f.item())
