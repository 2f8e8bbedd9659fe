"""The workers of the Dask cluster that the user names."""

import warnings
from collections.abc import Callable
from typing import Any

from featurebank.errors import FeaturebankError, optional_module


class Cluster:
    fails_as_one = False

    def __init__(self, address: str) -> None:
        distributed = optional_module("distributed", "cluster")
        # Dask repeats the tasks of a worker that dies, and raises this when it gives up.
        self.losses = (distributed.KilledWorker,)
        try:
            self.client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise FeaturebankError(
                f"No Dask scheduler answers at {address} ({error}). "
                "Start one, or leave out --cluster."
            ) from error

    def submit(self, function: Callable[..., Any], *args: Any, alone: bool = False) -> Any:
        return self.client.submit(function, *args, pure=False)

    def share(self, value: object) -> object:
        from dask import delayed

        # Unlike scattered data, this stays with the scheduler and outlives any worker.
        with warnings.catch_warnings(action="ignore"):
            return self.client.compute(delayed(value, traverse=False))

    def stop(self) -> None:
        """The workers are not ours to end, and Dask drops the tasks whose futures have gone."""

    def close(self) -> None:
        self.client.close()

    def tasks_in_flight(self) -> int:
        """Enough to keep every worker busy, those that have just joined included."""
        return 2 * max(1, sum(self.client.nthreads().values()))
