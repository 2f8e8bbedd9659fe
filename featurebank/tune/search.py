"""Nested search. A search sees only the inner folds of one split's training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from featurebank.classify.candidates import Candidate, Tuned, fixed_params
from featurebank.classify.evaluator import Evaluator
from featurebank.classify.fitting import Fitted
from featurebank.classify.heads import Head
from featurebank.classify.heads.space import Space, decode, encode
from featurebank.cohort.cohort import Cohort
from featurebank.cohort.splits import Split, final_split, held_out_rows, inner_splits
from featurebank.compute.executor import Failure
from featurebank.errors import UsageError, log, look_up
from featurebank.options import TuneOptions
from featurebank.support.progress import progress_bar
from featurebank.targets import ALL_METRICS
from featurebank.targets.class_metrics import balanced_count
from featurebank.tune.objectives import OBJECTIVES, Attempt, Objective, find_objective
from featurebank.tune.optimizers import DEFAULT_OPTIMIZER, OPTIMIZERS, Optimizer
from featurebank.tune.paths import Paths

# Over the root of the patients: four standard errors of a difference in accuracy, at their largest.
HOPELESS = 2.8
SEARCH_SHARE = 0.7  # of a time limit; the outer folds, the model and the report need the rest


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
    candidate: Candidate  # which names the optimiser
    outer: Split
    inner: list[Split]
    space: Space
    optimizer: Optimizer
    margin: float  # how far behind on the first inner fold is hopeless
    relative: bool  # the margin is a share of the lead, since an error has no scale of its own
    trials: list[_Trial] = field(default_factory=list)
    lead: float = np.inf  # the least cost on the first inner fold
    least: float = np.inf  # and over all of them
    best: Tuned | None = None

    def hopeful(self, batch: list[_Trial]) -> list[_Trial]:
        self.lead = min(self.lead, *(trial.cost for trial in batch))
        worst = self.lead + self.margin * (2 * self.lead if self.relative else 1)
        return [trial for trial in batch if not trial.costs[0] > worst]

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


Batches = Sequence[tuple[_Search, list[_Trial]]]


def check_search(head: Head, options: TuneOptions) -> None:
    for name in _optimizer_names(options):
        look_up("optimizer", name, OPTIMIZERS)(1, options.budget, 0, options.population)
    if options.objective:
        look_up("objective", options.objective, {**ALL_METRICS, **OBJECTIVES})
    if options.objective == "loss-error-size" and head.size_share(1, 2) is None:
        raise UsageError("The objective loss-error-size counts a network's size. Use --head mlp.")
    if not _free_space(head, options):
        raise UsageError(f"--params fixes all that {head.name} can tune. Use `sweep` for that.")


def _optimizer_names(options: TuneOptions) -> tuple[str, ...]:
    """Random search always runs: an optimiser must beat it."""
    names = OPTIMIZERS if "all" in options.optimizer else options.optimizer or [DEFAULT_OPTIMIZER]
    return tuple(dict.fromkeys([*names, "random"]))


def _free_space(head: Head, options: TuneOptions) -> Space:
    return {name: axis for name, axis in head.space.items() if name not in fixed_params(options)}


def search(
    evaluator: Evaluator,
    untuned: list[Candidate],
    splits: list[Split],
    options: TuneOptions,
    start: float,
) -> tuple[list[Candidate], pd.DataFrame]:
    """The untuned and tuned candidates for the outer folds to score, and every evaluation.

    Any time limit counts from `start`.
    """
    cohort, names = evaluator.cohort, _optimizer_names(options)
    objective = find_objective(options, cohort.target)
    nested = {s: inner_splits(cohort, s, options.seed) for s in (*splits, final_split(cohort))}
    wanted = [replace(candidate, optimizer=name) for candidate in untuned for name in names]
    groups = [list(_searches(cohort, candidate, nested, options)) for candidate in wanted]
    searches = [one for group in groups for one in group]
    deadline = options.time_limit and start + SEARCH_SHARE * options.time_limit
    paths = Paths(evaluator)
    bar = progress_bar("Searching", options.budget * len(searches), "trials")
    with bar, evaluator.until(deadline):
        # All searches step together, so that even one that asks for single points fills the cores.
        while active := [one for one in searches if not one.optimizer.done]:
            asked = [
                (one, [_Trial(decode(one.space, point)) for point in one.optimizer.ask()])
                for one in active
            ]
            _try(asked, slice(1), evaluator, objective, paths)
            hopeful = [(one, one.hopeful(batch)) for one, batch in asked]
            _try(hopeful, slice(1, None), evaluator, objective, paths)
            for one, batch in asked:
                one.tell(batch)
                bar.update(len(batch))

    _refit_best([one for one in searches if one.candidate.head.knots], evaluator)
    candidates = [replace(candidate, optimizer="defaults") for candidate in untuned]
    for each, group in zip(wanted, groups, strict=True):
        tuned = {one.outer.name: one.best for one in group if one.best}
        if len(tuned) == len(group):
            candidates.append(replace(each, tuned=tuned))
        elif not group[0].trials:
            log.warning("The time limit left no room for a search by %s.", each.optimizer)
        else:
            log.warning("Every trial of a search by %s failed, so it has no row.", each.optimizer)
    return candidates, _trials_table(searches)


def _refit_best(searches: Sequence[_Search], evaluator: Evaluator) -> None:
    """Logits from a path are good enough to compare, but not to calibrate and set cut-offs by."""
    found = [(one, one.best) for one in searches if one.best]
    fits = [(one.candidate.with_params(best.params), s) for one, best in found for s in one.inner]
    outcomes = iter(evaluator.fit(fits))
    for one, best in found:
        own = [fit.logits for fit in islice(outcomes, len(one.inner)) if isinstance(fit, Fitted)]
        one.best = replace(best, logits=np.concatenate(own)) if len(own) == len(one.inner) else None


def stopped_early(trials: pd.DataFrame, budget: int) -> list[str]:
    counts = trials.groupby("optimizer")["evaluation"].max() if len(trials) else pd.Series()
    done = ", ".join(f"{count} for {name}" for name, count in counts.items())
    note = f"The time limit ended the searches before {budget} evaluations: {done}."
    return [note] if (counts < budget).any() else []


def _searches(
    cohort: Cohort, candidate: Candidate, nested: dict[Split, list[Split]], options: TuneOptions
) -> Iterator[_Search]:
    """One for each outer split, on its inner ones."""
    kind, space = OPTIMIZERS[candidate.optimizer], _free_space(candidate.head, options)
    defaults = encode(space, candidate.head.get_params())
    relative = not find_objective(options, cohort.target).bounded
    for number, (outer, inner) in enumerate(nested.items()):
        seed = int(np.random.SeedSequence([options.seed, number]).generate_state(1)[0])
        optimizer = kind(len(space), options.budget, seed, options.population, defaults)
        patients = np.array(list(cohort.units_per_class(inner[0].held_out).values())).clip(1)
        margin = HOPELESS / np.sqrt(balanced_count(patients))
        yield _Search(candidate, outer, inner, space, optimizer, margin, relative)


def _try(
    batches: Batches, folds: slice, evaluator: Evaluator, objective: Objective, paths: Paths
) -> None:
    """Fit the trials on some of their inner folds, and note the objective on each."""
    work = [
        (trial, one.candidate, split)
        for one, batch in batches
        for trial in batch
        for split in one.inner[folds]
    ]
    if work and work[0][1].head.knots:
        outcomes = paths.along(
            [(trial.params, candidate, split) for trial, candidate, split in work]
        )
    else:
        fits = [(candidate.with_params(trial.params), split) for trial, candidate, split in work]
        outcomes = evaluator.fit(fits, searching=True)
    target = evaluator.cohort.target
    for (trial, candidate, split), fitted in zip(work, outcomes, strict=True):
        cost = np.inf
        if isinstance(fitted, Fitted):
            size = 0.0
            if candidate.head.size_share(1, 2) is not None:
                width = evaluator.prepared(candidate, split).transform.width
                size = candidate.with_params(trial.params).head.size_share(width, target.width) or 0
            y = evaluator.cohort.y[split.held_out]
            cost = objective.cost(Attempt(target, y, fitted.logits, size))
        trial.fits.append(fitted)
        trial.costs.append(cost)


def _trials_table(searches: Sequence[_Search]) -> pd.DataFrame:
    return pd.DataFrame(
        {"optimizer": one.candidate.optimizer, "fold": one.outer.name, "objective": trial.cost}
        | trial.params
        | {"evaluation": number + 1, "abandoned": len(trial.costs) < len(one.inner)}
        | {step: one.candidate.steps[step] for step in ("features", "select", "balance")}
        for one in searches
        for number, trial in enumerate(one.trials)
    )
