"""Handing exams to workers, so that a file which crashes or hangs a decoder costs only itself."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import TypeVar

from featurebank.compute.cluster import Cluster
from featurebank.compute.devices import cores
from featurebank.compute.executor import CRASHED, HUNG, Call, Failure, Workers, run_chunks
from featurebank.compute.handover import Handover
from featurebank.compute.processes import Pool, kept_pool
from featurebank.data.pixels import kind_of
from featurebank.extract.decode import Exam, Skipped, failures

T = TypeVar("T")
Work = Callable[[Sequence[Exam]], list[T | Skipped]]

CHUNK_EXAMS = 16
CHUNK_BYTES = 8 << 20
FEW_CHUNKS = 8
PATIENCE_SECONDS = 120  # and a second more per megabyte, for each feature set and augmentation
REASONS = {
    CRASHED: "it crashed the decoder, or needs more memory than there is",
    HUNG: "it hung the decoder",
}


def in_processes(work: Work[T], exams: Sequence[Exam], jobs: int | None) -> Iterator[T | Skipped]:
    """Outcomes in order, so that a network gets the same batches in every run.

    Workers run only a little ahead, so that memory stays flat.
    """
    jobs, first = jobs or cores(), list(islice(_chunks(exams), FEW_CHUNKS + 1))
    if len(exams) == 1 and not exams[0].samples[0].source.files:  # there is no file to crash on
        yield from work(exams)
    elif len(first) <= FEW_CHUNKS:  # starting workers would take longer, call after call
        yield from _on_kept_workers(work, first, min(jobs, FEW_CHUNKS) if first[1:] else 1)
    else:
        yield from streamed(work, exams, min(jobs, len(exams)))


def streamed(work: Work[T], exams: Iterable[Exam], jobs: int) -> Iterator[T | Skipped]:
    pool = Pool(jobs)
    try:
        for _ in range(jobs):  # they load their libraries while the first exams are being found
            pool.submit(callable, work)
        yield from _outcomes(pool, work, _chunks(exams), lambda: 2 * jobs)
    finally:
        pool.stop()


def on_cluster(work: Work[T], exams: Iterable[Exam], address: str) -> Iterator[T | Skipped]:
    """Outcomes as they finish. For a time limit, the work has to use `beside_worker`."""
    with closing(Cluster(address)) as cluster:
        yield from _outcomes(cluster, work, _chunks(exams), cluster.tasks_in_flight)


def beside_worker(work: Work[T], exams: Sequence[Exam]) -> list[T | Skipped]:
    """Do a cluster's task in a child of the worker, since a thread that hangs cannot be ended.

    The clock runs only while the child has the exams. Each thread has a child of its own.
    """
    return list(_on_kept_workers(work, [exams], 1))


def _on_kept_workers(
    work: Work[T], chunks: Sequence[Sequence[Exam]], jobs: int
) -> Iterator[T | Skipped]:
    return _outcomes(kept_pool(jobs, owner=threading.get_ident()), work, chunks, lambda: 2 * jobs)


def _outcomes(
    workers: Workers, work: Work[T], chunks: Iterable[Sequence[Exam]], in_flight: Callable[[], int]
) -> Iterator[T | Skipped]:
    is_local, handover = isinstance(workers, Pool), Handover()
    lost: dict[str, str] = {}

    def call_for(chunk: Sequence[Exam]) -> Call:
        if reason := lost.get(chunk[0].samples[0].id):  # each run of a slide's tiles would hang
            return failures, (chunk[0], reason)
        return handover.call(work, chunk) if is_local else (work, (chunk,))

    for exams, done in run_chunks(
        workers, chunks, call_for, in_flight, _patience if is_local else None
    ):
        if isinstance(done, Failure):
            lost[exams[0].samples[0].id] = REASONS[done]
            done = failures(exams[0], REASONS[done])
        yield from handover.received(done)


def _patience(chunk: Sequence[Exam]) -> float:
    passes = sum(1 + spec.augment for spec in chunk[0].specs.values())
    return max(1, passes) * (PATIENCE_SECONDS + sum(e.size for e in chunk if e.tiles is None) / 1e6)


def _chunks(exams: Iterable[Exam]) -> Iterator[list[Exam]]:
    """Pictures travel in groups; a volume, a clip or a run of tiles travels alone."""
    chunk: list[Exam] = []
    size = 0
    for exam in exams:
        source = exam.samples[0].source
        if source.is_slide:
            size += CHUNK_BYTES
        elif source.array is not None:
            size += exam.size
        elif (kind := kind_of(source.file)) != "archive":
            single = len(source.files) == 1 and kind in ("picture", "dicom") and not source.part
            size += exam.size if single else CHUNK_BYTES
        chunk.append(exam)
        if len(chunk) == CHUNK_EXAMS or size >= CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
