"""Running calls in local processes or on a cluster, so that a crash or a hang costs only itself."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, TypeVar
from uuid import uuid4

import joblib
from threadpoolctl import threadpool_limits

from featurebank.compute.cluster import Cluster
from featurebank.compute.processes import Pool, kept_pool
from featurebank.errors import first_line

T = TypeVar("T")
Call = tuple[Callable[..., Any], tuple[Any, ...]]
Workers = Pool | Cluster


@dataclass(frozen=True)
class Failure:
    reason: str


class OutOfTime(Exception):
    pass


CRASHED = Failure("its process died, perhaps for lack of memory")
HUNG = Failure("it did not finish in time")


def run_chunks(
    workers: Workers,
    chunks: Iterable[Sequence[T]],
    call_for: Callable[[Sequence[T]], Call],
    in_flight: Callable[[], int],
    patience: Callable[[Sequence[T]], float] | None = None,
    deadline: float | None = None,
) -> Iterator[tuple[Sequence[T], Any]]:
    """Each chunk with the result of its call, or with CRASHED or HUNG if it has a single item.

    They come as they finish. With `patience`, a limit in seconds that only a Pool can enforce,
    they come in order: the oldest call is the one that is sure to be running. Without it,
    OutOfTime is raised at the `deadline`, a value of `time.monotonic`.
    """
    waiting = iter(chunks)
    running: dict[Any, Sequence[T]] = {}  # by future, the oldest first
    finished: SimpleQueue = SimpleQueue()
    suspects: list[T] = []
    try:
        while True:
            for chunk in islice(waiting, max(0, in_flight() - len(running))):
                function, args = call_for(chunk)
                future = workers.submit(function, *args)
                running[future] = chunk
                if not patience:
                    future.add_done_callback(finished.put)
            if not running:
                return
            future = next(iter(running)) if patience else _next(finished, deadline)
            if future not in running:  # it was lost with another
                continue
            try:
                result = future.result(patience and patience(running[future]))
            except workers.losses:
                workers.stop()
                lost = list(running) if workers.fails_as_one else [future]
                suspects += [item for each in lost for item in running.pop(each)]
            else:
                yield running.pop(future), result
            # Any of them may be to blame. Alone, the culprit shows, and less memory is needed.
            while suspects and not running:
                chunk = [suspects.pop(0)]
                yield chunk, _run_alone(workers, call_for(chunk), patience and patience(chunk))
    except BaseException:  # Ctrl-C, or the caller has stopped listening
        workers.stop()
        raise


def _next(finished: SimpleQueue, deadline: float | None) -> Any:
    try:
        return finished.get(timeout=deadline and max(0, deadline - time.monotonic()))
    except Empty:
        raise OutOfTime from None


def _run_alone(workers: Workers, call: Call, seconds: float | None) -> Any:
    function, args = call
    if seconds:  # starting a worker and importing the function are not the call's time or fault
        get_ready = partial(workers.submit, callable, function, alone=True)
        if get_ready().exception():  # the worker died while idle
            workers.stop()
            get_ready().result()
    try:
        return workers.submit(function, *args, alone=True).result(seconds)
    except workers.losses as error:
        workers.stop()
        return HUNG if isinstance(error, TimeoutError) else CRASHED


@dataclass
class Executor:
    """Runs fits on the cluster, if there is one, and else in this machine's kept workers."""

    jobs: int
    scratch: Path  # for what is shared with local workers
    cluster: Cluster | None = None
    deadline: float | None = None

    def share(self, value: object) -> object:
        """A stand-in to pass as an argument, so that a large value reaches each worker once."""
        if self.cluster:
            return self.cluster.share(value)
        joblib.dump(value, path := self.scratch.resolve() / uuid4().hex)
        return _OnDisk(path)

    def view(self, value: T, shared: object) -> T:
        """The value, in the workers' own memory if they are on this machine."""
        return value if self.cluster else _loaded(shared)

    def run(self, calls: Mapping[str, Call], with_torch: bool = False) -> Iterator[tuple[str, Any]]:
        """Each call's key with its result, or with a Failure, as they finish."""

        def call_for(keys: Sequence[str]) -> Call:
            function, args = calls[keys[0]]
            return _attempt, (function, bool(self.cluster), *args)

        workers = self.cluster or kept_pool(self.jobs, with_torch)
        chunks = ([key] for key in calls)
        ahead = len(calls) if self.cluster else 4 * self.jobs  # each holds a copy of its arguments
        outcomes = run_chunks(workers, chunks, call_for, lambda: ahead, deadline=self.deadline)
        return ((key, outcome) for [key], outcome in outcomes)


@dataclass(frozen=True)
class _OnDisk:
    path: Path


def _loaded(value: object) -> Any:
    return joblib.load(value.path, mmap_mode="r") if isinstance(value, _OnDisk) else value


def _attempt(function: Callable[..., Any], on_cluster: bool, *args: Any) -> Any:
    if on_cluster:  # not undone, since a worker's other threads are in the middle of their fits
        threadpool_limits(1)
    values = list(map(_loaded, args))
    try:
        return function(*values)
    except Exception as error:  # one head's failure is a row of the leaderboard, not the end
        return Failure(first_line(error))
