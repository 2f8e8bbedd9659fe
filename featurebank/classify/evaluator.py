"""The one evaluation loop behind `sweep`, `tune` and the recipes: split first, then fit."""

import hashlib
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from featurebank.bank.reader import Bank
from featurebank.classify import steps
from featurebank.classify.features import load_matrix
from featurebank.classify.heads import HEADS
from featurebank.classify.journal import Journal
from featurebank.classify.steps import Failure, Fitted, Matrix, Prepared
from featurebank.cohort.cohort import Cohort
from featurebank.cohort.splits import Split
from featurebank.compute.executor import Call, Executor, executing
from featurebank.options import CompareOptions
from featurebank.support.progress import progress_bar
from featurebank.support.versions import code_version

T = TypeVar("T")
STEPS = ("features", "select", "balance", "head")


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
        workers: Executor,
        journal: Journal,
    ) -> None:
        self.bank, self.cohort, self.options = bank, cohort, options
        self._workers, self._journal = workers, journal
        self._matrices: dict[str, tuple[Matrix, object, str]] = {}
        self._prepared: dict[str, tuple[Prepared | Failure, object]] = {}
        self._failed: dict[str, Failure] = {}  # not journalled: the cause may be mended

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
                matrix = self._load(pipeline.features)[1]
                settings = self._preparation_settings(pipeline)
                calls[key] = steps.prepare, (matrix, split.train, *settings)
        done = {key: known for key in calls if (known := self._recall(key, Prepared))}
        missing = {key: call for key, call in calls.items() if key not in done}
        with progress_bar("Preparing folds", len(missing), "folds") as bar:
            for key, prepared in self._workers.run(missing):
                done[key] = self._remember(key, prepared)
                bar.update()
        for key, prepared in done.items():
            self._prepared[key] = prepared, self._workers.share(prepared)

    def fit(
        self, fits: Sequence[Fit], title: str | None = None, searching: bool = False
    ) -> list[Fitted | Failure]:
        """A search needs neither times nor models, so its candidates may share their work."""
        self.prepare(fits)
        keys: list[str] = []
        done: dict[str, Fitted | Failure] = {}
        settings: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)  # by call, then by key
        calls: dict[bool, dict[str, Call]] = defaultdict(dict)  # by whether they need torch
        rows: Counter[str] = Counter()  # that each call trains on, over all its settings
        for pipeline, split in fits:
            preparation, head = self._preparation_key(pipeline, split), HEADS[pipeline.head]
            prepared, shared = self._prepared[preparation]
            together = searching and head(**pipeline.params).tuned_together
            choices = (pipeline.balance == "smote", pipeline.head)
            fold = _digest(preparation, split.held_out, repr((choices, together)))
            keys.append(key := _digest(fold, repr(pipeline.params)))
            if known := prepared if isinstance(prepared, Failure) else self._recall(key, Fitted):
                done[key] = known
                continue
            call = fold if together else key
            settings[call][key] = dict(pipeline.params)
            rows[call] += len(split.train)
            data = (self._load(pipeline.features)[1], shared, split.train, split.held_out)
            arguments = (*data, *choices, settings[call], fold if together else None)
            calls[head.openmp == "torch"][call] = steps.fit, arguments
        with progress_bar(title, len(settings), "fits") as bar:
            for with_torch, alike in calls.items():
                # The longest first, so that the workers finish together.
                order = sorted(alike, key=lambda call: -rows[call])
                for call, outcomes in self._workers.run({c: alike[c] for c in order}, with_torch):
                    for key in settings[call]:
                        outcome = outcomes if isinstance(outcomes, Failure) else outcomes[key]
                        done[key] = self._remember(key, outcome)
                    bar.update()
        return [done[key] for key in keys]

    def close(self) -> None:
        """Let go of the shared files, which Windows cannot delete while they are mapped."""
        self._matrices.clear()

    def _recall(self, key: str, kind: type[T]) -> T | Failure | None:
        return self._failed.get(key) or self._journal.get(key, kind)

    def _remember(self, key: str, outcome: T) -> T:
        if isinstance(outcome, Failure):
            self._failed[key] = outcome
        else:
            self._journal.put(key, outcome)
        return outcome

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
            arrays = (getattr(matrix, part.name) for part in fields(matrix))
            digest, shared = _digest(code_version(), *arrays), self._workers.share(matrix)
            self._matrices[features] = self._workers.view(matrix, shared), shared, digest
        return self._matrices[features]


@contextmanager
def evaluating(
    bank: Bank, cohort: Cohort, options: CompareOptions, work: Path, jobs: int
) -> Iterator[Evaluator]:
    """An evaluator whose journal lies in `work`."""
    scratch = work / "shared"
    scratch.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        journal = stack.enter_context(closing(Journal(work / "journal.sqlite")))
        workers = stack.enter_context(executing(options.cluster, jobs, scratch))
        yield stack.enter_context(closing(Evaluator(bank, cohort, options, workers, journal)))


def _digest(*parts: str | np.ndarray) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(repr(np.shape(part)).encode())
        digest.update(part.encode() if isinstance(part, str) else part.ravel().data)
    return digest.hexdigest()
