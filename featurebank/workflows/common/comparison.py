"""What `sweep`, `tune` and `run` share: from an open bank to a folder of results."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from featurebank.bank.layout import Index
from featurebank.bank.reader import Bank
from featurebank.classify.candidates import (
    ENSEMBLE,
    THOROUGH,
    Candidate,
    combinations,
    named_heads,
)
from featurebank.classify.evaluator import Evaluator, evaluating
from featurebank.classify.heads import Head
from featurebank.classify.privacy import without_rows
from featurebank.cohort.cohort import Cohort, load_cohort, make_cohort
from featurebank.cohort.splits import Split, splits_for
from featurebank.compute.devices import check_device, choose_devices
from featurebank.data.labels import Choices
from featurebank.data.labels.words import split_name
from featurebank.data.listed import Data
from featurebank.errors import FeaturebankError, UsageError, log, look_up, some
from featurebank.options import CompareOptions, LabelOptions, SweepOptions, TuneOptions
from featurebank.options.calls import SweepCall, TuneCall
from featurebank.options.provenance import Origin, provenance
from featurebank.report.output import write_results
from featurebank.score.budget import LATER, Budget
from featurebank.score.compared import comparison_results
from featurebank.score.imported_columns import with_imported_columns
from featurebank.score.ranking import rank
from featurebank.score.results import Results
from featurebank.score.saving import marked_unsaved
from featurebank.select import SELECTORS, Smote
from featurebank.targets import ALL_METRICS
from featurebank.tune.objectives import find_objective
from featurebank.tune.search import check_search, search, stopped_early
from featurebank.workflows.common.lacking_parts import check_parts, lacking_parts
from featurebank.workflows.common.relabel import relabelled
from featurebank.workflows.common.result_folder import check_free, choose_folder, filling
from featurebank.workflows.common.thumbnails import bank_thumbnails
from featurebank.workflows.common.workers import jobs_for


def checked_heads(options: SweepOptions | TuneOptions, cohort: Cohort | None = None) -> list[Head]:
    """The heads that the options ask for, once all that needs no features has been checked."""
    heads = _asked_heads(options, cohort)
    if target := cohort and cohort.target:
        serves = {head.name: head.targets for head in heads}
        serves |= {name: SELECTORS[name].targets for name in options.select if name != "none"}
        serves |= {Smote.name: Smote.targets} if Smote.name in options.balance else {}
        if unfit := [name for name, targets in serves.items() if target.name not in targets]:
            raise UsageError(
                f"{some(unfit)} cannot serve --target {target.name}. Choose other heads or steps."
            )
        if isinstance(options, TuneOptions):
            find_objective(options, target)
    return heads


def _asked_heads(options: SweepOptions | TuneOptions, cohort: Cohort | None) -> list[Head]:
    check_device(options.device)
    if options.metric:
        look_up("metric", options.metric, ALL_METRICS)
    if options.keep and set(options.select) == {"none"}:
        raise UsageError("--keep needs --select elasticnet, pca or rfe.")
    if options.sensitivity and options.specificity:
        raise UsageError("One threshold can meet --sensitivity or --specificity, not both.")
    if options.hold_out and options.test_size:
        raise UsageError("Choose the test rows with --hold-out or --test-size, not both.")
    if isinstance(options, SweepOptions):
        is_open = options.time_limit and set(options.heads) <= {ENSEMBLE.name}
        heads = named_heads([*THOROUGH, *LATER] if is_open else options.heads, options, cohort)
        if set(options.select + options.balance) != {"none"} and all(
            h.takes == "parts" for h in heads
        ):
            raise UsageError("--select and --balance work on rows, which attention does not take.")
        return heads
    if options.head in (None, "all", ENSEMBLE.name):
        raise UsageError("Name one head to tune with --head. `featurebank list heads` shows them.")
    [head] = named_heads([options.head], options, cohort)
    check_search(head, options)
    return [head]


def with_known_split(options: CompareOptions, index: Index) -> CompareOptions:
    """`--hold-out valid` finds the split that the bank calls `val`."""
    if options.hold_out and split_name(options.hold_out) in set(index.samples["split"]):
        return replace(options, hold_out=split_name(options.hold_out))
    return options


def check_samples(index: Index, options: SweepOptions | TuneOptions) -> None:
    """Refuse before the extraction what would be refused after it."""
    checked_heads(options)
    everything, no_duplicates = np.ones(len(index), bool), np.full(len(index), -1)
    cohort = make_cohort(index, everything, no_duplicates, with_known_split(options, index))
    checked_heads(options, cohort)
    splits_for(cohort, options)
    log.info("%s", " ".join([f"To predict: {cohort.target.described}.", *cohort.target.notes]))


def compare_bank(verb: str, bank: Bank, call: SweepCall | TuneCall) -> Results:
    data = Path(call.data) if call.data else None
    if call.thumbnails and not (data and data.exists()):
        raise UsageError(
            "A bank holds no pictures. For --thumbnails, name their folder with --data."
        )
    checked_heads(call)
    bank.index = relabelled(bank.index, call.only(LabelOptions))
    folder = choose_folder(call.output, "results", call.overwrite)
    origin = provenance([verb, bank.path.name], call.given, call)
    return compare_into(folder, bank, call, origin, data)


def compare_into(
    folder: Path,
    bank: Bank,
    options: SweepOptions | TuneOptions,
    origin: Origin,
    data: Data | None,
    beside_logistic: bool = False,
) -> Results:
    start, features = time.monotonic(), options.features or tuple(bank.sets)
    if not features:
        raise FeaturebankError(f"{bank.path} holds no features.")
    features = tuple(dict.fromkeys([*features, *filter(None, [options.against])]))
    check_free(folder, options.overwrite)
    bank.index = with_imported_columns(bank, options.columns)
    cohort = load_cohort(bank, features, with_known_split(options, bank.index))
    splits = splits_for(cohort, options)
    options = replace(options, metric=options.metric or cohort.target.default_metric)
    origin = replace(origin, settings=origin.settings | _settled(options, bank.index))
    heads = checked_heads(options, cohort)
    if "attention" in (options.heads if isinstance(options, SweepOptions) else [options.head]):
        check_parts(bank, features)
    if options.device != "auto" and not options.cluster:
        choose_devices(options.device, most=1)
    asked = combinations(bank, features, heads, options)
    if options.against and not any(each.features == options.against for each in asked):
        raise UsageError(f"--against {options.against} needs a head that takes rows, like ridge.")
    with_ensemble = any(head.name == ENSEMBLE.name for head in heads)
    if with_ensemble and len(asked) < 2:
        raise UsageError("An ensemble needs two other candidates. Name more --heads, or it alone.")
    jobs = jobs_for(bank, options)
    references = _references(asked, options, cohort) if beside_logistic else []

    with filling(folder, options.overwrite) as (work, draft):
        with evaluating(bank, cohort, work, jobs, options) as evaluator:
            y, trials, minimised = cohort.y[cohort.train], pd.DataFrame(), None
            asked = [each.settled(y, evaluator.features(each.features)) for each in asked]
            if isinstance(options, TuneOptions):
                candidates, trials = search(evaluator, asked, splits, options, start)
                minimised = find_objective(options, cohort.target).summary
                notes = stopped_early(trials, options.budget)
            else:
                candidates, notes = _swept(evaluator, heads, asked, splits, options, start)
            ranking = rank(
                evaluator, candidates + references, splits, options.metric, with_ensemble
            )
            results = comparison_results(ranking, options, origin, minimised, notes)
        pictures = (
            bank_thumbnails(bank, data, results.model) if options.thumbnails and data else None
        )
        return write_results(replace(results, trials=trials), folder, draft, pictures)


def _settled(options: CompareOptions, index: Index) -> dict[str, object]:
    """The settings that the labels or the bank's memory have decided."""
    remembered = Choices.from_json(index.choices)
    return {"metric": options.metric, "where": remembered.where, "recode": remembered.recode}


def _swept(
    evaluator: Evaluator,
    heads: list[Head],
    asked: list[Candidate],
    splits: list[Split],
    options: SweepOptions,
    start: float,
) -> tuple[list[Candidate], list[str]]:
    """The candidates to rank, and notes on those that are not among them."""
    bank, notes = evaluator.bank, []
    candidates = [without_rows(each, bank, options.heads) for each in asked]
    if options.time_limit:
        budget = Budget(evaluator, splits, options, start + options.time_limit)
        candidates = budget.spend(candidates)
        if budget.left_out:
            notes.append(f"The time limit left no room for {some(map(str, budget.left_out))}.")
    candidates = marked_unsaved(evaluator, candidates, options.trust)
    if candidates and all(each.reference for each in candidates):  # something has to be saved
        candidates += [
            replace(r, reference=False) for r in _references(asked, options, evaluator.cohort)
        ]
    if not (options.heads or options.time_limit) and any(
        bank.has_parts(each.features) for each in asked
    ):
        notes.append(
            "Only the quick heads were compared. --heads ensemble adds attention, which takes "
            "longer and is often more accurate, and a weighted mean of them all."
        )
    elif any(head.takes == "parts" for head in heads):
        notes += lacking_parts(bank, dict.fromkeys(each.features for each in asked))
    return candidates, notes


def _references(asked: list[Candidate], options: CompareOptions, cohort: Cohort) -> list[Candidate]:
    """Plain logistic regression on each choice of features, unless it is compared already."""
    [plain] = named_heads(["logistic"], replace(options, params=()), cohort)
    there = {str(each) for each in asked if each.head.get_params() == plain.get_params()}
    features = dict.fromkeys(each.features for each in asked)
    references = [Candidate(name, None, None, plain, reference=True) for name in features]
    return [each for each in references if str(each) not in there]
