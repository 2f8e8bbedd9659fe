"""The one evaluation loop behind `sweep`, `tune` and the recipes: split first, then fit."""

import hashlib
import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import joblib
import numpy as np

from featurebank.bank.reader import Bank
from featurebank.classify import steps
from featurebank.classify.cohort import Cohort
from featurebank.classify.journal import Journal
from featurebank.classify.splits import Split
from featurebank.classify.steps import Failed, Fitted, Matrix, Prepared
from featurebank.classify.workers import Call, ClusterWorkers, LocalWorkers, Workers
from featurebank.cluster import connected
from featurebank.errors import FeaturebankError
from featurebank.options import CompareOptions
from featurebank.progress import progress_bar
from featurebank.versions import code_version

T = TypeVar("T")
WORKERS_BYTES = 8 << 30
STEPS = ("features", "select", "balance", "head")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pipeline:
    features: str
    select: str
    balance: str
    head: str
    params: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return pipeline_name(vars(self))


def pipeline_name(described: Any, optimizer: str = "") -> str:
    """From anything that gives the STEPS by name, such as a row of the leaderboard."""
    name = " > ".join(described[step] for step in STEPS if described[step] != "none")
    return f"{name} ({optimizer})" if optimizer else name


Fit = tuple[Pipeline, Split]


class Evaluator:
    """Fits pipelines on splits. Nothing is computed twice, even across a kill."""

    def __init__(
        self,
        bank: Bank,
        cohort: Cohort,
        options: CompareOptions,
        workers: Workers,
        journal: Journal,
    ) -> None:
        self.bank, self.cohort, self.options = bank, cohort, options
        self._workers, self._journal = workers, journal
        self._matrices: dict[str, tuple[Matrix, object, str]] = {}
        self._prepared: dict[str, tuple[Prepared | Failed, object]] = {}
        self._failed: dict[str, Failed] = {}  # not journalled: the cause may be mended

    def matrix(self, features: str) -> Matrix:
        return self._load(features)[0]

    def prepared(self, pipeline: Pipeline, split: Split) -> Prepared:
        """The preparation behind a fit that has succeeded."""
        prepared = self._prepared[self._preparation_key(pipeline, split)][0]
        assert isinstance(prepared, Prepared)
        return prepared

    def prepare(self, fits: Sequence[Fit]) -> None:
        calls: dict[str, Call] = {}
        for pipeline, split in fits:
            key = self._preparation_key(pipeline, split)
            if key not in self._prepared:
                settings = self._preparation_settings(pipeline)
                calls[key] = (
                    steps.prepare,
                    (self._load(pipeline.features)[1], split.train, *settings),
                )
        for key, prepared in self._finish(calls, Prepared, "Preparing folds").items():
            self._prepared[key] = prepared, self._workers.share(prepared)

    def fit(self, fits: Sequence[Fit], title: str | None = None) -> list[Fitted | Failed]:
        self.prepare(fits)
        keys, calls = [], dict[str, Call]()
        for pipeline, split in fits:
            preparation = self._preparation_key(pipeline, split)
            prepared, shared = self._prepared[preparation]
            settings = (pipeline.balance == "smote", pipeline.head, dict(pipeline.params))
            keys.append(key := _digest(preparation, split.held_out, repr(settings)))
            if isinstance(prepared, Failed):
                self._failed[key] = prepared
            else:
                matrix = self._load(pipeline.features)[1]
                calls[key] = steps.fit, (matrix, shared, split.train, split.held_out, *settings)
        results = self._finish(calls, Fitted, title)
        return [results.get(key) or self._failed[key] for key in keys]

    def _finish(
        self, calls: Mapping[str, Call], kind: type[T], title: str | None
    ) -> dict[str, T | Failed]:
        known = {key: self._failed.get(key) or self._journal.get(key, kind) for key in calls}
        results: dict[str, T | Failed] = {key: value for key, value in known.items() if value}
        missing = {key: call for key, call in calls.items() if key not in results}
        if not missing:
            return results
        with progress_bar(title, len(missing), "fits") as bar:
            for key, result in self._workers.run(missing):
                results[key] = result
                if isinstance(result, Failed):
                    self._failed[key] = result
                else:
                    self._journal.put(key, result)
                bar.update()
        return results

    def _preparation_settings(self, pipeline: Pipeline) -> tuple[str, int | None, bool, int]:
        """Both the call and its key take these, so that the key cannot miss one."""
        options = self.options
        return pipeline.select, options.keep, "smote" in options.balance, options.seed

    def _preparation_key(self, pipeline: Pipeline, split: Split) -> str:
        settings = self._preparation_settings(pipeline)
        return _digest(self._load(pipeline.features)[2], split.train, repr(settings))

    def _load(self, features: str) -> tuple[Matrix, object, str]:
        if features not in self._matrices:
            matrix = load_matrix(self.bank, self.cohort, features)
            arrays = (matrix.values, matrix.augmented, matrix.y, matrix.units)
            self._matrices[features] = (
                matrix,
                self._workers.share(matrix),
                _digest(code_version(), *arrays),
            )
        return self._matrices[features]


def load_matrix(bank: Bank, cohort: Cohort, features: str) -> Matrix:
    values = np.ascontiguousarray(bank.features(features), np.float32)
    broken = (cohort.y >= 0) & ~np.isfinite(values.sum(axis=1, dtype=np.float64))
    if broken.any():
        raise FeaturebankError(
            f"'{features}' holds values that are not numbers, first for {cohort.ids[broken][0]}. "
            "Fill them in, or leave those columns out."
        )
    copies = {bank.sets[name].copies for name, _ in bank.locate(features)}
    if len(copies) > 1:
        log.warning(
            "The sets in %s have unequal numbers of augmented copies, so none is used.", features
        )
    if len(copies) > 1 or copies == {0}:
        augmented = np.empty((len(values), 0, values.shape[1]), np.float32)
    else:
        augmented = np.ascontiguousarray(bank.features(features, augmented=True))
    return Matrix(values, augmented, cohort.y, cohort.units)


@contextmanager
def evaluating(
    bank: Bank, cohort: Cohort, options: CompareOptions, work: Path
) -> Iterator[Evaluator]:
    """An evaluator whose journal lies in `work`."""
    scratch = work / "shared"
    scratch.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        journal = stack.enter_context(closing(Journal(work / "journal.sqlite")))
        workers: Workers
        if options.cluster:
            workers = ClusterWorkers(stack.enter_context(connected(options.cluster)))
        else:
            workers = LocalWorkers(options.jobs or _default_jobs(bank), scratch)
        yield Evaluator(bank, cohort, options, workers, journal)


def _default_jobs(bank: Bank) -> int:
    """Every worker holds a fold, so a large bank does not get all the cores of a large machine."""
    widest = max(len(held.names) * (1 + held.copies) for held in bank.sets.values())
    return min(joblib.cpu_count(), max(2, WORKERS_BYTES // (4 * widest * len(bank.index))))


def _digest(*parts: str | np.ndarray) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(repr(np.shape(part)).encode())
        digest.update(part.encode() if isinstance(part, str) else part.ravel().data)
    return digest.hexdigest()
