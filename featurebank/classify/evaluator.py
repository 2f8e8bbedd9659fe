"""The one evaluation loop behind `sweep`, `tune` and the recipes: split first, then fit."""

import hashlib
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from featurebank.bank.reader import Bank
from featurebank.classify import fitting
from featurebank.classify.candidates import Candidate
from featurebank.classify.features import Features, Prepared, Task
from featurebank.classify.fitting import Fitted
from featurebank.classify.heads import Head
from featurebank.classify.journal import Journal
from featurebank.classify.loading import load_features
from featurebank.cohort.cohort import Cohort
from featurebank.cohort.splits import Split
from featurebank.compute.cluster import Cluster
from featurebank.compute.executor import Call, Executor, Failure, OutOfTime
from featurebank.options import CompareOptions
from featurebank.support.progress import progress_bar
from featurebank.support.versions import code_version

Fit = tuple[Candidate, Split]


class _Loaded(NamedTuple):
    features: Features
    shared: object
    digest: str


class Evaluator:
    """Fits candidates on splits. Nothing is computed twice, even across a kill."""

    def __init__(
        self,
        bank: Bank,
        cohort: Cohort,
        executor: Executor,
        journal: Journal,
        options: CompareOptions,
    ) -> None:
        self.flags_count, self.device = options.use_missing, options.device
        self.bank, self.cohort, self.jobs = bank, cohort, executor.jobs
        self._executor, self._journal = executor, journal
        self._loaded: dict[str, _Loaded] = {}
        self._prepared: dict[str, tuple[Prepared, object]] = {}

    def features(self, names: str) -> Features:
        return self._load(names).features

    def prepared(self, candidate: Candidate, split: Split) -> Prepared:
        """Of a candidate whose fits have succeeded."""
        if (key := self._preparation_key(candidate, split)) not in self._prepared:
            self._prepare([(candidate, split)])
        return self._prepared[key][0]

    def fit(
        self, fits: Sequence[Fit], title: str | None = None, searching: bool = False
    ) -> list[Fitted | Failure]:
        """A search needs neither times nor models, so its trials may share their work."""
        self._prepare([(replace(candidate, sampler=None), split) for candidate, split in fits])
        self._prepare([fit for fit in fits if fit[0].sampler])
        keys: list[str] = []
        done: dict[str, Fitted | Failure] = {}
        heads: dict[str, dict[str, Head]] = defaultdict(dict)  # by call, then by key
        calls: dict[bool, dict[str, Call]] = defaultdict(dict)  # by whether they need torch
        rows: dict[str, int] = {}  # that each call trains on, over all its heads
        for candidate, split in fits:
            head, preparation = candidate.head_on(split), self._preparation_key(candidate, split)
            fold = _digest(preparation, split.held_out, repr(searching))
            keys.append(key := _digest(fold, _settings(head)))
            if known := self._journal.get(key, Fitted) or self._journal.failed.get(preparation):
                done[key] = known
                continue
            call = fold if searching and head.tried_together else key
            heads[call][key] = head
            rows[call] = len(split.train) * len(heads[call])
            shared = self._load(candidate.features).shared, self._prepared[preparation][1]
            arguments = (*shared, self._task(split), heads[call], fold if searching else "")
            calls[head.openmp == "torch"][call] = fitting.fit, arguments
        with progress_bar(title, len(heads), "fits") as bar:
            for with_torch, alike in calls.items():
                # The longest first, so that the workers finish together.
                order = sorted(alike, key=lambda call: -rows[call])
                for call, outcomes in self._executor.run({c: alike[c] for c in order}, with_torch):
                    for key in heads[call]:
                        outcome = outcomes if isinstance(outcomes, Failure) else outcomes[key]
                        done[key] = self._journal.put(key, outcome)
                    bar.update()
        return [done[key] for key in keys]

    @contextmanager
    def until(self, deadline: float | None) -> Iterator[None]:
        """End the block, and the fits that are running, when `time.monotonic` gets there."""
        self._executor.deadline = deadline
        try:
            with suppress(OutOfTime):
                yield
        finally:
            self._executor.deadline = None

    def close(self) -> None:
        """Let go of the shared files, which Windows cannot delete while they are mapped."""
        self._loaded.clear()

    def _prepare(self, fits: Sequence[Fit]) -> None:
        """A candidate with a sampler builds on the preparation of the same one without."""
        calls: dict[str, Call] = {}
        for candidate, split in fits:
            key = self._preparation_key(candidate, split)
            if key in self._prepared or key in calls:
                continue
            features, task = self._load(candidate.features).shared, self._task(split)
            plain = self._preparation_key(replace(candidate, sampler=None), split)
            if plain in self._journal.failed:
                self._journal.failed[key] = self._journal.failed[plain]
            elif candidate.sampler:
                selected = self._prepared[plain][1]
                calls[key] = fitting.oversample, (features, selected, task, candidate.sampler)
            else:
                units = self.cohort.units[split.train]
                calls[key] = fitting.select, (features, task, units, candidate.selector)
        done = {key: known for key in calls if (known := self._journal.get(key, Prepared))}
        missing = {key: call for key, call in calls.items() if key not in done}
        with progress_bar("Preparing folds", len(missing), "folds") as bar:
            for key, prepared in self._executor.run(missing):
                done[key] = self._journal.put(key, prepared)
                bar.update()
        for key, prepared in done.items():
            if isinstance(prepared, Prepared):
                self._prepared[key] = prepared, self._executor.share(prepared)

    def _task(self, split: Split) -> Task:
        y, target = self.cohort.y[split.train], self.cohort.target
        return Task(split.train, y, split.held_out, target, self.device)

    def _preparation_key(self, candidate: Candidate, split: Split) -> str:
        steps = map(_settings, (candidate.selector, candidate.sampler))
        return _digest(self._load(candidate.features).digest, split.train, *steps)

    def _load(self, names: str) -> _Loaded:
        if names not in self._loaded:
            cohort = self.cohort
            features = load_features(self.bank, cohort, names, self.flags_count)
            # Parts follow from rows.
            arrays = features.rows, features.augmentations, features.gaps, features.sets
            settings = code_version(), repr((cohort.target, self.flags_count))
            digest = _digest(*settings, cohort.y, cohort.units, *arrays)
            shared = self._executor.share(features)
            self._loaded[names] = _Loaded(self._executor.view(features, shared), shared, digest)
        return self._loaded[names]


@contextmanager
def evaluating(
    bank: Bank, cohort: Cohort, work: Path, jobs: int, options: CompareOptions
) -> Iterator[Evaluator]:
    """An evaluator whose journal lies in `work`."""
    scratch, journal = work / "shared", work / "journal"
    for folder in (scratch, journal):
        folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        cluster = (
            stack.enter_context(closing(Cluster(options.cluster))) if options.cluster else None
        )
        executor = Executor(jobs, scratch, cluster)
        evaluator = Evaluator(bank, cohort, executor, Journal(journal), options)
        yield stack.enter_context(closing(evaluator))


def _settings(estimator: Any) -> str:
    """All that tells one unfitted estimator from another. Its own repr is slow, and cut short."""
    return repr((type(estimator), estimator and sorted(vars(estimator).items())))


def _digest(*parts: str | np.ndarray) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(repr(np.shape(part)).encode())
        digest.update(part.encode() if isinstance(part, str) else part.ravel().data)
    return digest.hexdigest()
