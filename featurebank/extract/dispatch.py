"""Handing exams to workers, so that a file which crashes or hangs a decoder costs only itself."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from itertools import islice
from typing import TypeVar

from featurebank.compute.cluster import connected, tasks_in_flight
from featurebank.compute.processes import allow_children, drop_pool, kept_pool, new_pool
from featurebank.data.pixels import kind_of
from featurebank.extract.decode import Exam, Skipped, failures

T = TypeVar("T")
Work = Callable[[Sequence[Exam]], list[T | Skipped]]

CHUNK_EXAMS = 16
CHUNK_BYTES = 8 << 20
PATIENCE_SECONDS = 120  # and a second more per megabyte, for each feature set and augmented copy
CRASHED = "it crashed the decoder, or needs more memory than there is"
HUNG = "it hung the decoder"


def in_processes(work: Work[T], exams: Iterable[Exam], jobs: int) -> Iterator[T | Skipped]:
    """Outcomes in order. Workers run only a little ahead, so that memory stays flat."""
    waiting = _chunks(exams)
    pool = new_pool(jobs)
    chunks: deque[list[Exam]] = deque()
    futures: deque = deque()
    try:
        while True:
            try:
                for chunk in islice(waiting, 2 * jobs - len(chunks)):
                    chunks.append(chunk)
                    futures.append(pool.submit(work, chunk))
                if not chunks:
                    return
                outcomes = futures.popleft().result(_patience(chunks[0]))
                chunks.popleft()
            except (BrokenExecutor, TimeoutError):
                pool.shutdown(kill_workers=True)
                outcomes = list(_one_by_one(work, [exam for chunk in chunks for exam in chunk]))
                chunks.clear()
                futures.clear()
                pool = new_pool(jobs)
            yield from outcomes
    finally:
        pool.shutdown(kill_workers=True)


def on_cluster(work: Work[T], exams: Iterable[Exam], address: str) -> Iterator[T | Skipped]:
    """Outcomes as they finish. Dask itself repeats the tasks of a worker that dies."""
    with connected(address) as client:
        from distributed import KilledWorker, as_completed

        waiting = _chunks(exams)
        running = as_completed(loop=client.loop)
        chunk_of = {}

        def submit(chunks: Iterable[list[Exam]]) -> None:
            for chunk in chunks:
                future = client.submit(work, chunk, pure=False)
                chunk_of[future] = chunk
                running.add(future)

        suspects: list[Exam] = []
        submit(islice(waiting, tasks_in_flight(client)))
        for future in running:
            chunk = chunk_of.pop(future)
            try:
                yield from future.result()
            except KilledWorker:
                suspects += chunk
            submit(islice(waiting, max(0, tasks_in_flight(client) - len(chunk_of))))
        # Dask blames every task that a dead worker had been given, so each is tried alone.
        for exam in suspects:
            try:
                yield from client.submit(work, [exam], pure=False).result()
            except KilledWorker:
                yield from failures(exam, CRASHED)


def beside_worker(work: Work[T], exams: Sequence[Exam]) -> list[T | Skipped]:
    """Do a cluster's task in a child of the worker, since a thread that hangs cannot be ended.

    The clock runs only while the child has the exams. One call at a time.
    """
    allow_children()
    try:
        kept_pool(1).submit(work, []).result()  # starting is no file's time
    except BrokenExecutor:  # it was killed while idle
        drop_pool(1)
        kept_pool(1).submit(work, []).result()
    try:
        return kept_pool(1).submit(work, exams).result(_patience(exams))
    except (BrokenExecutor, TimeoutError) as error:
        drop_pool(1)
        if len(exams) > 1:
            return [outcome for exam in exams for outcome in beside_worker(work, [exam])]
        return [*failures(exams[0], HUNG if isinstance(error, TimeoutError) else CRASHED)]


def _one_by_one(work: Work[T], suspects: list[Exam]) -> Iterator[T | Skipped]:
    remaining = deque(suspects)
    while remaining:
        pool = new_pool(1)
        try:
            pool.submit(work, []).result()  # a worker that cannot start is no file's fault
            while remaining:
                exam = remaining.popleft()
                try:
                    yield from pool.submit(work, [exam]).result(_patience([exam]))
                except (BrokenExecutor, TimeoutError) as error:
                    yield from failures(exam, HUNG if isinstance(error, TimeoutError) else CRASHED)
                    break
        finally:
            pool.shutdown(kill_workers=True)


def _patience(chunk: Sequence[Exam]) -> float:
    passes = sum(1 + spec.augment for spec in chunk[0].specs.values())
    return max(1, passes) * (PATIENCE_SECONDS + sum(exam.size for exam in chunk) / 1e6)


def _chunks(exams: Iterable[Exam]) -> Iterator[list[Exam]]:
    """Pictures travel in groups; a volume or a clip, with its many frames, travels alone."""
    chunk: list[Exam] = []
    size = 0
    for exam in exams:
        source = next(iter(exam.samples[0].views.values()))
        if (kind := kind_of(source.files[0])) != "archive":
            single = len(source.files) == 1 and kind in ("picture", "dicom") and not source.part
            size += exam.size if single else CHUNK_BYTES
        chunk.append(exam)
        if len(chunk) == CHUNK_EXAMS or size >= CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
