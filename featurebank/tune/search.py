"""Nested search. A search sees only the inner folds of one split's training rows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from featurebank.classify.candidates import Candidate, Tuned, positive_class
from featurebank.classify.compare import held_out_rows
from featurebank.classify.evaluator import Evaluator, Fit, Pipeline
from featurebank.classify.heads import HEADS
from featurebank.classify.space import Space, decode, encode
from featurebank.classify.splits import Split, final_split, inner_splits
from featurebank.classify.steps import Failed, Fitted
from featurebank.errors import UsageError, look_up
from featurebank.options import TuneOptions
from featurebank.progress import progress_bar
from featurebank.tune.objectives import Validation, find_objective
from featurebank.tune.optimizers import DEFAULT_OPTIMIZER, OPTIMIZERS, Optimizer

log = logging.getLogger(__name__)


@dataclass
class _Search:
    pipeline: Pipeline
    optimizer_name: str
    outer: Split
    inner: list[Split]
    space: Space
    optimizer: Optimizer
    trials: list[tuple[float, dict[str, Any]]] = field(default_factory=list)
    best: Tuned | None = None

    def fits(self, params: dict[str, Any]) -> list[Fit]:
        pipeline = replace(self.pipeline, params={**self.pipeline.params, **params})
        return [(pipeline, split) for split in self.inner]


def optimizer_names(options: TuneOptions) -> tuple[str, ...]:
    """Checks the search's options. Random search always runs: an optimiser must beat it."""
    names = OPTIMIZERS if "all" in options.optimizer else options.optimizer or [DEFAULT_OPTIMIZER]
    for name in names:
        look_up("optimizer", name, OPTIMIZERS)(1, options.budget, 0, options.population)
    find_objective(options.objective or options.metric)
    if options.objective == "loss-error-size" and not hasattr(
        HEADS[str(options.head)], "size_share"
    ):
        raise UsageError("The objective loss-error-size counts a network's size. Use --head mlp.")
    return tuple(dict.fromkeys([*names, "random"]))


def search(
    evaluator: Evaluator,
    pipelines: Sequence[Pipeline],
    splits: Sequence[Split],
    options: TuneOptions,
) -> tuple[list[Candidate], pd.DataFrame]:
    """The untuned and tuned candidates for the outer folds to score, and every evaluation."""
    outers = [*splits, final_split(evaluator.cohort)]
    inner = [inner_splits(evaluator.cohort, outer, options.seed) for outer in outers]
    groups = [
        [_new_search(pipeline, name, outer, inner[n], n, options) for n, outer in enumerate(outers)]
        for pipeline in pipelines
        for name in optimizer_names(options)
    ]
    searches = [one for group in groups for one in group]
    with progress_bar("Searching", options.budget * len(searches), "trials") as bar:
        # All searches step together, so that even one that asks for single points fills the cores.
        while active := [one for one in searches if not one.optimizer.done]:
            asked = [[decode(one.space, point) for point in one.optimizer.ask()] for one in active]
            fits = [
                fit
                for one, batch in zip(active, asked, strict=True)
                for params in batch
                for fit in one.fits(params)
            ]
            outcomes = iter(evaluator.fit(fits))
            for one, batch in zip(active, asked, strict=True):
                costs = [
                    _record(one, params, [next(outcomes) for _ in one.inner], evaluator, options)
                    for params in batch
                ]
                one.optimizer.tell(costs)
                bar.update(len(batch))

    candidates = [Candidate(pipeline, "defaults") for pipeline in pipelines]
    for group in groups:
        tuned = {one.outer.name: one.best for one in group if one.best}
        if len(tuned) == len(group):
            candidates.append(Candidate(group[0].pipeline, group[0].optimizer_name, tuned))
        else:
            log.warning(
                "Every trial of a search by %s failed, so it has no row.", group[0].optimizer_name
            )
    return candidates, _trials_table(searches)


def _new_search(
    pipeline: Pipeline,
    name: str,
    outer: Split,
    inner: list[Split],
    number: int,
    options: TuneOptions,
) -> _Search:
    head = HEADS[pipeline.head]
    space = {key: axis for key, axis in head.space.items() if key not in pipeline.params}
    if not space:
        raise UsageError(f"--params fixes all that {pipeline.head} can tune. Use `sweep` for that.")
    seed = int(np.random.SeedSequence([options.seed, number]).generate_state(1)[0])
    start = encode(space, head().get_params())
    optimizer = OPTIMIZERS[name](len(space), options.budget, seed, options.population, start)
    return _Search(pipeline, name, outer, inner, space, optimizer)


def _record(
    one: _Search,
    params: dict[str, Any],
    outcomes: list[Fitted | Failed],
    evaluator: Evaluator,
    options: TuneOptions,
) -> float:
    """Note a trial, and give its cost: the objective's mean over the inner folds."""
    fits = [outcome for outcome in outcomes if isinstance(outcome, Fitted)]
    cost = np.inf
    if len(fits) == len(outcomes):
        cohort, objective = evaluator.cohort, find_objective(options.objective or options.metric)
        positive = positive_class(cohort, options)
        costs = []
        for (pipeline, split), fitted in zip(one.fits(params), fits, strict=True):
            head: Any = HEADS[pipeline.head](**pipeline.params)
            width = evaluator.prepared(pipeline, split).transform.width
            size = head.size_share(width, len(cohort.classes)) if hasattr(head, "size_share") else 0
            code = cohort.classes.index(positive) if positive else None
            costs.append(objective(Validation(cohort.y[split.held_out], fitted.logits, size, code)))
        # An inner fold with a single class has no AUC.
        cost = float(np.nanmean(costs)) if np.isfinite(costs).any() else np.inf
    if cost < min((earlier for earlier, _ in one.trials), default=np.inf):
        one.best = Tuned(params, held_out_rows(one.inner), np.concatenate([f.logits for f in fits]))
    one.trials.append((cost, params))
    return cost


def _trials_table(searches: Sequence[_Search]) -> pd.DataFrame:
    return pd.DataFrame(
        {"optimizer": one.optimizer_name, "fold": one.outer.name, "objective": cost}
        | params
        | {"evaluation": number + 1}
        | {step: getattr(one.pipeline, step) for step in ("features", "select", "balance")}
        for one in searches
        for number, (cost, params) in enumerate(one.trials)
    )
