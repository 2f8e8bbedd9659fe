"""Where folds are fitted: in local processes, or on a Dask cluster."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

import joblib
from threadpoolctl import threadpool_limits

from featurebank.compute.cluster import connected
from featurebank.compute.processes import drop_pool, kept_pool

T = TypeVar("T")
Call = tuple[Callable[..., Any], tuple[Any, ...]]


@dataclass(frozen=True)
class Failure:
    reason: str

    @classmethod
    def because(cls, error: Exception) -> "Failure":
        return cls((str(error).strip() or type(error).__name__).splitlines()[0][:300])


CRASHED = Failure("its process died, perhaps for lack of memory")


class Executor(Protocol):
    def share(self, value: object) -> object:
        """A stand-in to pass as an argument, so that a large value reaches each worker once."""

    def view(self, value: T, shared: object) -> T:
        """The value, in the workers' own memory if they are on this machine."""

    def run(self, calls: Mapping[str, Call], with_torch: bool = False) -> Iterator[tuple[str, Any]]:
        """Each call's key with its result, or with a Failure, as they finish."""


@dataclass(frozen=True)
class _OnDisk:
    path: Path


def _loaded(value: object) -> Any:
    return joblib.load(value.path, mmap_mode="r") if isinstance(value, _OnDisk) else value


def _attempt(function: Callable[..., Any], *args: Any) -> Any:
    values = list(map(_loaded, args))
    try:
        return function(*values)
    except Exception as error:  # one head's failure is a row of the leaderboard, not the end
        return Failure.because(error)


class LocalExecutor:
    def __init__(self, jobs: int, scratch: Path) -> None:
        self.jobs, self.scratch, self.shared = jobs, scratch.resolve(), 0

    def share(self, value: object) -> object:
        self.shared += 1
        path = self.scratch / f"shared-{self.shared}"
        joblib.dump(value, path)
        return _OnDisk(path)

    def view(self, value: T, shared: object) -> T:
        return _loaded(shared)

    def run(self, calls: Mapping[str, Call], with_torch: bool = False) -> Iterator[tuple[str, Any]]:
        unfinished = dict(calls)
        try:
            pool = kept_pool(self.jobs, with_torch)
            keys = {pool.submit(_attempt, f, *args): key for key, (f, args) in calls.items()}
            for future in as_completed(keys):
                key = keys.pop(future)
                yield key, future.result()
                del unfinished[key]
        except BrokenExecutor:
            pass
        finally:
            if unfinished:
                drop_pool(self.jobs, with_torch)
        # After a crash, one at a time: that finds the culprit, and needs less memory.
        for key, call in unfinished.items():
            yield from self.run({key: call}, with_torch) if len(calls) > 1 else [(key, CRASHED)]


def _attempt_on_cluster(function: Callable[..., Any], *args: Any) -> Any:
    # Not undone afterwards, since a worker's other threads are in the middle of their own fits.
    threadpool_limits(1)
    return _attempt(function, *args)


class ClusterExecutor:
    def __init__(self, client: Any) -> None:
        self.client = client

    def share(self, value: object) -> object:
        from dask import delayed

        # Unlike scattered data, this stays with the scheduler and outlives any worker.
        with warnings.catch_warnings(action="ignore"):
            return self.client.compute(delayed(value, traverse=False))

    def view(self, value: T, shared: object) -> T:
        return value

    def run(self, calls: Mapping[str, Call], with_torch: bool = False) -> Iterator[tuple[str, Any]]:
        import distributed

        keys = {
            self.client.submit(_attempt_on_cluster, function, *args, pure=False): key
            for key, (function, args) in calls.items()
        }
        suspects = []
        for future in distributed.as_completed(list(keys), loop=self.client.loop):
            key = keys.pop(future)
            try:
                yield key, future.result()
            except distributed.KilledWorker:
                suspects.append(key)
        # Dask blames every task that a dead worker had been given, so each is tried alone.
        for key in suspects:
            yield from self.run({key: calls[key]}) if len(calls) > 1 else [(key, CRASHED)]


@contextmanager
def executing(cluster: str | None, jobs: int, scratch: Path) -> Iterator[Executor]:
    if cluster:
        with connected(cluster) as client:
            yield ClusterExecutor(client)
    else:
        yield LocalExecutor(jobs, scratch)
