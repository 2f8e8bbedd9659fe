"""Samples in, finished rows out. `extract`, `predict` and cluster workers all come through here."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from pathlib import Path

import numpy as np
from joblib import cpu_count

from featurebank.bank.layout import FeatureSet
from featurebank.data.sample import Sample
from featurebank.errors import FeaturebankError, some
from featurebank.extract.decode import Exam, Failure, Row, decode
from featurebank.extract.dispatch import beside_worker, in_processes, on_cluster
from featurebank.extract.extractor import Extractor
from featurebank.extract.pooling import pooled
from featurebank.extract.runtimes import Pending
from featurebank.options import RuntimeOptions
from featurebank.progress import progress_bar

Job = tuple[Sample, int, tuple[str, ...]]  # a sample, its seed, and the sets that it lacks

log = logging.getLogger(__name__)


def compute_rows(
    jobs: Sequence[Job], extractors: Mapping[str, Extractor], options: RuntimeOptions
) -> Iterator[Row | Failure]:
    if not jobs:
        return
    exams = _exams(jobs, extractors)
    if options.cluster:
        sets = {name: extractor.feature_set for name, extractor in extractors.items()}
        remote = replace(options, weights=tuple(str(Path(w).resolve()) for w in options.weights))
        outcomes = on_cluster(partial(_on_worker, sets, remote), exams, options.cluster)
    else:
        workers = min(options.jobs or cpu_count(), len({sample.exam for sample, _, _ in jobs}))
        outcomes = _infer(in_processes(decode, exams, workers), extractors)
    first = next(outcomes)  # loading the network should not count towards the rate
    with progress_bar("Extracting", len(jobs), "samples") as bar:
        for outcome in chain([first], outcomes):
            if options.strict and isinstance(outcome, Failure):
                raise strict_error(outcome.id, outcome.reason)
            bar.update()
            yield outcome


def strict_error(id: str, reason: str) -> FeaturebankError:
    return FeaturebankError(f"Cannot use {id}: {reason}. Without --strict it would be skipped.")


def report_skipped(skipped: Mapping[str, str]) -> None:
    by_reason = defaultdict(list)
    for id, reason in skipped.items():
        by_reason[reason].append(id)
    if skipped:
        lines = [f"  {some(ids, 3)}: {reason}" for reason, ids in by_reason.items()]
        more = ["  and others"] if len(lines) > 10 else []
        log.warning("Skipped (%d):\n%s", len(skipped), "\n".join(lines[:10] + more))


def report_notices(notices: Mapping[str, int]) -> None:
    for text, count in notices.items():
        log.warning("In %d samples: %s", count, text)


def local_options(options: RuntimeOptions) -> RuntimeOptions:
    """With a cluster, this machine only computes the probes, and may have no GPU."""
    return replace(options, device="cpu", precision=None) if options.cluster else options


def _exams(jobs: Sequence[Job], extractors: Mapping[str, Extractor]) -> Iterator[Exam]:
    def exam_of(job: Job) -> tuple[str, tuple[str, ...]]:
        sample, _, names = job
        return sample.exam, names

    ordered = sorted(jobs, key=lambda job: (exam_of(job), job[0].frame or 0))
    for (_, names), members in groupby(ordered, exam_of):
        samples, seeds, _ = zip(*members, strict=True)
        yield Exam(samples, seeds, {name: extractors[name].spec for name in names})


def _infer(
    decoded: Iterable[Row | Failure], extractors: Mapping[str, Extractor]
) -> Iterator[Row | Failure]:
    """Keep one batch running while the next is collected and started."""
    running: _Batch | None = None
    rows: list[Row] = []
    images = 0
    for outcome in decoded:
        if isinstance(outcome, Failure):
            yield outcome
            continue
        rows.append(outcome)
        images += sum(len(v) * v.shape[1] for v in next(iter(outcome.inputs.values())))
        runtimes = [extractors[name].runtime for name in outcome.inputs]
        if images >= max((r.batch_size for r in runtimes if r), default=64):
            finished, running = running, _Batch(rows, extractors)
            rows, images = [], 0
            yield from finished.outcomes() if finished else ()
    yield from running.outcomes() if running else ()
    yield from _Batch(rows, extractors).outcomes()


class _Batch:
    def __init__(self, rows: list[Row], extractors: Mapping[str, Extractor]) -> None:
        self.rows, self.extractors = rows, extractors
        self.pending: dict[str, Pending] = {}
        for name, extractor in extractors.items():
            users = [row for row in rows if name in row.inputs]
            if users:
                start = time.perf_counter()
                views = [view for row in users for view in row.inputs[name]]
                inputs = np.concatenate([view.reshape(-1, *view.shape[2:]) for view in views])
                self.pending[name] = extractor.start(inputs)
                for row in users:
                    row.runtimes[name] = extractor.feature_set.runtimes
                    row.seconds[name] += (time.perf_counter() - start) / len(users)

    def outcomes(self) -> Iterator[Row | Failure]:
        for name, finish in self.pending.items():
            features, at = finish(), 0
            pool = self.extractors[name].spec.pool
            for row in self.rows:
                views = []
                for view in row.inputs.pop(name, []):
                    frames, copies = view.shape[:2]
                    own = features[at : at + frames * copies]
                    views.append(pooled(own.reshape(frames, copies, -1), pool))
                    at += frames * copies
                if views:
                    row.features[name] = np.concatenate(views, axis=1)
        for row in self.rows:
            finite = all(np.isfinite(values).all() for values in row.features.values())
            yield (
                row if finite else Failure(row.id, "the network gave features that are not numbers")
            )


_worker_lock = threading.Lock()
_worker_extractors: dict[str, Extractor] = {}


def _on_worker(
    sets: Mapping[str, FeatureSet], options: RuntimeOptions, exams: Sequence[Exam]
) -> list[Row | Failure]:
    """Decode and infer on a cluster's worker, which loads each network once."""
    from distributed import get_worker

    options = replace(options, jobs=options.jobs or get_worker().state.nthreads)
    # One task at a time: a runtime uses all of the worker's threads by itself.
    with _worker_lock:
        keys = {name: repr((held.spec, options)) for name, held in sets.items()}
        for stale in _worker_extractors.keys() - keys.values():
            del _worker_extractors[stale]
        for name, held in sets.items():
            assert held.spec
            _worker_extractors.setdefault(keys[name], Extractor(held.spec, options, held))
        decoded = beside_worker(decode, exams)
        return list(_infer(decoded, {n: _worker_extractors[key] for n, key in keys.items()}))
