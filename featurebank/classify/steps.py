"""The two things that workers do. Both learn from a split's training rows and nothing else."""

import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from featurebank.classify.heads import HEADS
from featurebank.classify.heads.base import Fold
from featurebank.classify.transform import Transform
from featurebank.compute.executor import Failure
from featurebank.errors import Notice
from featurebank.select import SELECTORS, smote

KEPT_BYTES = 128 * 10**6  # of folds, which a search comes back to in every round


@dataclass(frozen=True)
class Matrix:
    """One choice of features, with an entry for each sample of the bank."""

    values: np.ndarray
    augmented: np.ndarray  # (samples, copies, width)
    y: np.ndarray
    units: np.ndarray
    gaps: np.ndarray  # as in a Transform


@dataclass(frozen=True)
class Prepared:
    """A training fold's scaling, selection and SMOTE, which all heads share."""

    transform: Transform
    synthetic: np.ndarray
    synthetic_y: np.ndarray
    select_seconds: float
    select_notes: tuple[str, ...]
    smote_notes: tuple[str, ...]


@dataclass(frozen=True)
class Fitted:
    logits: np.ndarray  # of the held-out rows
    fit_seconds: float
    predict_seconds: float
    notes: tuple[str, ...]
    state: dict[str, np.ndarray] = field(default_factory=dict)  # kept when nothing is held out


def prepare(
    matrix: Matrix, train: np.ndarray, select: str, keep: int | None, oversample: bool, seed: int
) -> Prepared:
    start = time.perf_counter()
    transform = Transform.standardising(matrix.values, train, matrix.gaps)
    with _notes() as select_notes:
        if select != "none":
            selector = SELECTORS[select](keep=keep, random_state=seed)
            selector.fit(
                transform.apply(matrix.values, train), matrix.y[train], groups=matrix.units[train]
            )
            if hasattr(selector, "get_support"):
                transform = replace(transform, columns=selector.get_support(indices=True))
            else:
                transform = replace(transform, components=selector.components_)
    seconds = time.perf_counter() - start

    synthetic, synthetic_y = np.empty((0, transform.width), np.float32), matrix.y[:0]
    with _notes() as smote_notes:
        if oversample:
            rows, y = _training_rows(matrix, train, transform, synthetic, synthetic_y)
            synthetic, synthetic_y = smote(rows, y, seed)
    return Prepared(
        transform, synthetic, synthetic_y, seconds, tuple(select_notes), tuple(smote_notes)
    )


def fit(
    matrix: Matrix,
    prepared: Prepared,
    train: np.ndarray,
    held_out: np.ndarray,
    oversample: bool,
    head_name: str,
    settings: Mapping[str, Mapping[str, Any]],
    shared_as: str | None,
) -> dict[str, Fitted | Failure]:
    """One head under each of the settings, by their keys.

    Calls with the same `shared_as` differ only in the settings, and share what work they can.
    """
    head, transform, extra = HEADS[head_name], prepared.transform, slice(None if oversample else 0)

    def make_fold() -> tuple[Fold, np.ndarray]:
        synthetic = prepared.synthetic[extra], prepared.synthetic_y[extra]
        rows, y = _training_rows(matrix, train, transform, *synthetic)
        inputs = rows, transform.apply(matrix.values, held_out)
        return head.on_fold(*inputs) if shared_as else Fold(head, *inputs), y

    fold, y = _kept_fold(shared_as, make_fold) if shared_as else make_fold()
    earlier_notes = (*prepared.select_notes, *prepared.smote_notes[extra])
    _warm_up(head_name)
    outcomes: dict[str, Fitted | Failure] = {}
    for key, params in settings.items():
        try:
            outcomes[key] = _fit_one(fold, y, matrix.y.max() + 1, params, earlier_notes)
        except Exception as error:  # one candidate's failure must not cost the others theirs
            outcomes[key] = Failure.because(error)
    return outcomes


@cached(LRUCache(KEPT_BYTES, lambda made: made[0].nbytes), lambda key, _: key, threading.Lock())
def _kept_fold(key: str, make: Callable[[], tuple[Fold, np.ndarray]]) -> tuple[Fold, np.ndarray]:
    return make()


def _fit_one(
    fold: Fold, y: np.ndarray, classes: int, params: Mapping[str, Any], earlier: tuple[str, ...]
) -> Fitted:
    logits = np.empty((len(fold.held_out), classes), np.float32)
    with _notes() as notes:
        head = fold.new_head(**params)
        start = time.perf_counter()
        head.fit(fold.train, y)
        fitted = time.perf_counter()
        if len(logits):
            known = head.logits(fold.held_out)
            # An inner fold may lack a class, which then loses to all the others.
            logits[:] = known.min(axis=1, keepdims=True) - np.ptp(known) - 1e-3
            logits[:, head.classes_] = known
    if not np.isfinite(logits).all():
        raise FloatingPointError("its scores are not numbers")
    return Fitted(
        logits,
        fitted - start,
        time.perf_counter() - fitted,
        tuple(filter(None, [*notes, *earlier, head.note])),
        {} if len(logits) else head.state_,
    )


@cache
def _warm_up(head_name: str) -> None:
    """A first fit loads the head's library, and those seconds are not the head's own."""
    head = HEADS[head_name]()
    brief = {name: 1 for name in head.get_params() if name.endswith(("epochs", "trees"))}
    with _notes():
        head.set_params(**brief).fit(np.eye(8), np.arange(8) % 2)


def _training_rows(
    matrix: Matrix,
    train: np.ndarray,
    transform: Transform,
    synthetic: np.ndarray,
    synthetic_y: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The fold's own rows, then their augmented copies, then any synthetic rows."""
    sources = [matrix.values, *matrix.augmented.swapaxes(0, 1)]
    y = np.concatenate([np.tile(matrix.y[train], len(sources)), synthetic_y])
    rows = np.empty((len(y), transform.width), np.float32)
    for number, source in enumerate(sources):
        transform.apply(source, train, out=rows[number * len(train) : (number + 1) * len(train)])
    rows[len(sources) * len(train) :] = synthetic
    return rows, y


@contextmanager
def _notes() -> Iterator[list[str]]:
    """Collect our own notices, and keep the libraries' warnings from the user."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", Notice)
        yield notes
    notes += [str(warning.message) for warning in caught if warning.category is Notice]
