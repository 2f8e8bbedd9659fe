"""Connecting to the Dask cluster that the user names."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from featurebank.errors import FeaturebankError, optional_module


@contextmanager
def connected(address: str) -> Iterator[Any]:
    distributed = optional_module("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FeaturebankError(
            f"No Dask scheduler answers at {address} ({error}). Start one, or leave out --cluster."
        ) from error
    with client:
        yield client


def tasks_in_flight(client: Any) -> int:
    """Enough to keep every worker busy, those that have just joined included."""
    return 2 * max(1, sum(client.nthreads().values()))
