"""Nested search. A search sees only the inner folds of one split's training rows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from featurebank.classify.candidates import Candidate, Tuned, positive_class
from featurebank.classify.evaluator import Evaluator, Fit, Pipeline
from featurebank.classify.heads import HEADS
from featurebank.classify.heads.space import Space, decode, encode
from featurebank.classify.steps import Failure, Fitted
from featurebank.cohort.cohort import Cohort
from featurebank.cohort.splits import Split, final_split, held_out_rows, inner_splits
from featurebank.errors import UsageError, look_up
from featurebank.options import TuneOptions
from featurebank.support.progress import progress_bar
from featurebank.tune.objectives import Validation, find_objective, objective_name
from featurebank.tune.optimizers import DEFAULT_OPTIMIZER, OPTIMIZERS, Optimizer

# Over the root of the patients: four standard errors of a difference in accuracy, at their largest.
HOPELESS = 2.8

log = logging.getLogger(__name__)


@dataclass
class _Trial:
    params: dict[str, Any]
    fits: list[Fitted | Failure] = field(default_factory=list)  # on the first inner folds, or all
    costs: list[float] = field(default_factory=list)

    @property
    def cost(self) -> float:
        """An inner fold with a single class has no AUC, and does not count."""
        known = [cost for cost in self.costs if not np.isnan(cost)]
        return float(np.mean(known)) if known else np.inf


@dataclass
class _Search:
    pipeline: Pipeline
    optimizer_name: str
    outer: Split
    inner: list[Split]
    space: Space
    optimizer: Optimizer
    margin: float  # how far behind on the first inner fold is hopeless
    trials: list[_Trial] = field(default_factory=list)
    lead: float = np.inf  # the least cost on the first inner fold
    least: float = np.inf  # and over all of them
    best: Tuned | None = None

    def fit_of(self, trial: _Trial, split: Split) -> Fit:
        return replace(self.pipeline, params={**self.pipeline.params, **trial.params}), split

    def hopeful(self, batch: list[_Trial]) -> list[_Trial]:
        self.lead = min(self.lead, *(trial.cost for trial in batch))
        return [trial for trial in batch if not trial.costs[0] > self.lead + self.margin]

    def tell(self, batch: list[_Trial]) -> None:
        for trial in batch:
            fits = [fit for fit in trial.fits if isinstance(fit, Fitted)]
            if len(fits) == len(self.inner) and trial.cost < self.least:
                logits = np.concatenate([fit.logits for fit in fits])
                self.least = trial.cost
                self.best = Tuned(trial.params, held_out_rows(self.inner), logits)
            trial.fits.clear()
        self.trials += batch
        self.optimizer.tell([trial.cost for trial in batch])


def optimizer_names(options: TuneOptions) -> tuple[str, ...]:
    """Checks the search's options. Random search always runs: an optimiser must beat it."""
    names = OPTIMIZERS if "all" in options.optimizer else options.optimizer or [DEFAULT_OPTIMIZER]
    for name in names:
        look_up("optimizer", name, OPTIMIZERS)(1, options.budget, 0, options.population)
    find_objective(objective_name(options))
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
        [
            _new_search(evaluator.cohort, pipeline, name, outer, inner[n], n, options)
            for n, outer in enumerate(outers)
        ]
        for pipeline in pipelines
        for name in optimizer_names(options)
    ]
    searches = [one for group in groups for one in group]
    with progress_bar("Searching", options.budget * len(searches), "trials") as bar:
        # All searches step together, so that even one that asks for single points fills the cores.
        while active := [one for one in searches if not one.optimizer.done]:
            asked = [
                (one, [_Trial(decode(one.space, point)) for point in one.optimizer.ask()])
                for one in active
            ]
            _try(asked, slice(1), evaluator, options)
            hopeful = [(one, one.hopeful(batch)) for one, batch in asked]
            _try(hopeful, slice(1, None), evaluator, options)
            for one, batch in asked:
                one.tell(batch)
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
    cohort: Cohort,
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
    # A mean over classes rests on about this many patients, the scarce classes deciding.
    patients = np.array(list(cohort.units_per_class(inner[0].held_out).values())).clip(1)
    margin = HOPELESS / np.sqrt(len(patients) ** 2 / (1 / patients).sum())
    return _Search(pipeline, name, outer, inner, space, optimizer, margin)


def _try(
    batches: Sequence[tuple[_Search, list[_Trial]]],
    folds: slice,
    evaluator: Evaluator,
    options: TuneOptions,
) -> None:
    """Fit the trials on some of their inner folds, and note the objective on each."""
    work = [
        (trial, one.fit_of(trial, split))
        for one, batch in batches
        for trial in batch
        for split in one.inner[folds]
    ]
    outcomes = evaluator.fit([fit for _, fit in work], searching=True)
    cohort, objective = evaluator.cohort, find_objective(objective_name(options))
    positive = positive_class(cohort, options)
    code = cohort.classes.index(positive) if positive else None
    for (trial, (pipeline, split)), fitted in zip(work, outcomes, strict=True):
        cost = np.inf
        if isinstance(fitted, Fitted):
            head: Any = HEADS[pipeline.head](**pipeline.params)
            width = evaluator.prepared(pipeline, split).transform.width
            size = head.size_share(width, len(cohort.classes)) if hasattr(head, "size_share") else 0
            cost = objective(Validation(cohort.y[split.held_out], fitted.logits, size, code))
        trial.fits.append(fitted)
        trial.costs.append(cost)


def _trials_table(searches: Sequence[_Search]) -> pd.DataFrame:
    return pd.DataFrame(
        {"optimizer": one.optimizer_name, "fold": one.outer.name, "objective": trial.cost}
        | trial.params
        | {"evaluation": number + 1, "abandoned": len(trial.costs) < len(one.inner)}
        | {step: getattr(one.pipeline, step) for step in ("features", "select", "balance")}
        for one in searches
        for number, trial in enumerate(one.trials)
    )
