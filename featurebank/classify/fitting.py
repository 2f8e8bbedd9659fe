"""What workers do. Each step learns from a split's training rows and nothing else."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from sklearn.base import clone

from featurebank.classify.features import Features, Fold, Prepared, Task
from featurebank.classify.heads import Head
from featurebank.classify.joining import set_shares, weighed
from featurebank.classify.transform import Transform
from featurebank.compute.devices import head_device, is_out_of_memory
from featurebank.compute.executor import Failure
from featurebank.errors import first_line, keeping_notices
from featurebank.select import Selector, Smote


@dataclass(frozen=True)
class Fitted:
    logits: np.ndarray  # of the held-out rows; in a search along a path, at each knot
    fit_seconds: float = 0
    predict_seconds: float = 0
    notes: tuple[str, ...] = ()
    # One for each seed. Kept when nothing is held out, and of any head that takes parts.
    states: tuple[dict[str, np.ndarray], ...] = ()


def select(
    features: Features, task: Task, units: np.ndarray, selector: Selector | None
) -> Prepared:
    start = time.perf_counter()
    X, sets, lesson, shares = features.rows, features.sets, task.target.lesson(task.y), np.empty(0)
    transform = Transform.standardising(X, task.train, features.gaps, features.flags_count)
    if sets.any():
        shares = set_shares(transform, X, task.train, sets, lesson, units)
        transform = weighed(transform, sets, shares, spread=False)
    with keeping_notices() as notes:
        if selector:
            taught = clone(selector).teach(transform.apply(X, task.train), lesson, units)
            transform = replace(transform, **taught.as_arrays())
    if sets.any() and not len(transform.components):
        transform = weighed(transform, sets, shares, spread=True)
    no_rows, seconds = np.empty((0, transform.width), np.float32), time.perf_counter() - start
    return Prepared(transform, seconds, tuple(notes), no_rows, shares=tuple(shares.tolist()))


def oversample(features: Features, prepared: Prepared, task: Task, sampler: Smote) -> Prepared:
    fold = Fold(features, prepared, task)
    with keeping_notices() as notes:
        rows, y = sampler.synthesise(fold.train, fold.y)
    return replace(prepared, synthetic=rows, synthetic_y=y, notes=(*prepared.notes, *notes))


def fit(
    features: Features, prepared: Prepared, task: Task, heads: Mapping[str, Head], search_key: str
) -> dict[str, Fitted | Failure]:
    """Each of the heads, by key. A search gives its fold a key, and gets nothing but logits."""
    fold = Fold(features, prepared, task, search_key, all(h.linear for h in heads.values()))
    outcomes: dict[str, Fitted | Failure] = {}
    for key, head in heads.items():
        try:
            outcomes[key] = _where_there_is_room(_try if search_key else _fit, head, fold)
        except Exception as error:  # one candidate's failure must not cost the others theirs
            outcomes[key] = Failure(first_line(error))
    return outcomes


def _where_there_is_room(work: Callable[[Head, Fold], Fitted], head: Head, fold: Fold) -> Fitted:
    """Many workers share one card, and someone else's job may take the rest of it."""
    head_device.set(fold.task.device)
    try:
        return work(clone(head), fold)
    except RuntimeError as error:
        if head.openmp != "torch" or not is_out_of_memory(error):
            raise
    head_device.set("cpu")
    return work(clone(head), fold)


def _try(head: Head, fold: Fold) -> Fitted:
    with keeping_notices():
        if head.knots:
            return Fitted(np.array([_completed(each, head, fold) for each in head.path(fold)]))
        return Fitted(_completed(head.trial(fold), head, fold))


def _fit(head: Head, fold: Fold) -> Fitted:
    _warm_up(type(head))
    train, lesson, held_out = head.inputs(fold)  # making these is not the head's time
    logits = np.empty((0, fold.task.target.width), np.float32)
    with keeping_notices() as notes:
        start = time.perf_counter()
        head.teach(train, lesson)
        fitted = time.perf_counter()
        if len(held_out):
            logits = _completed(head.logits(held_out), head, fold)
    return Fitted(
        logits,
        fitted - start,
        time.perf_counter() - fitted,
        tuple(filter(None, [*notes, *fold.prepared.notes, head.note])),
        () if len(held_out) and head.takes == "rows" else (head.plain_state(),),
    )


def _completed(known: np.ndarray, head: Head, fold: Fold) -> np.ndarray:
    logits = head.completed(known, fold.task.target.width)
    if not np.isfinite(logits).all():
        raise FloatingPointError("its scores are not numbers")
    return logits


@cache
def _warm_up(kind: type[Head]) -> None:
    """A first fit loads the head's library, and those seconds are not the head's own."""
    head = kind()
    brief = {name: 1 for name in head.get_params() if name.endswith(("epochs", "trees"))}
    with keeping_notices(), suppress(ValueError, TypeError):  # some need more rows, or an estimator
        head.set_params(**brief).fit(np.eye(8), np.arange(8) % 2)
