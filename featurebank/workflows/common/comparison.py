"""What `sweep`, `tune` and `run` share: from an open bank to a folder of results."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featurebank.bank.layout import Index
from featurebank.bank.reader import Bank
from featurebank.classify.candidates import (
    Candidate,
    check_options,
    head_names,
    pipeline,
    pipelines,
    positive_class,
    settled,
)
from featurebank.classify.evaluator import evaluating
from featurebank.classify.privacy import without_rows
from featurebank.cohort.cohort import Cohort, load_cohort
from featurebank.cohort.splits import Split, outer_splits
from featurebank.data.labels.words import split_name
from featurebank.errors import FeaturebankError, UsageError
from featurebank.options import (
    CompareOptions,
    LabelOptions,
    SweepOptions,
    TuneOptions,
    check_names,
    pick,
)
from featurebank.report.output import write_results
from featurebank.score.ranking import compare
from featurebank.score.results import Results, cohort_notes, comparison_results
from featurebank.score.threats import cohort_threats
from featurebank.support.files import PathLike
from featurebank.tune.objectives import objective_text
from featurebank.tune.search import optimizer_names, search
from featurebank.workflows.common.relabel import relabelled
from featurebank.workflows.common.result_folder import check_free, filling
from featurebank.workflows.common.thumbnails import bank_thumbnails

log = logging.getLogger(__name__)


def cv_folds(bank: PathLike, **options: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    """The training and held-out rows of the folds that `sweep` uses, for scikit-learn's `cv`.

    Patients and copies stay together. Test rows and unlabelled ones are in no fold. Takes a
    sweep's options, and logs its warnings about the cohort.
    """
    check_names(options, CompareOptions, LabelOptions)
    opened, chosen, labels = Bank(bank), pick(CompareOptions, options), pick(LabelOptions, options)
    opened.index = relabelled(opened.index, labels)
    features = chosen.features or tuple(opened.sets)
    cohort = load_cohort(opened, features, with_known_split(chosen, opened.index))
    splits = checked_splits(cohort, chosen)
    for note in cohort_notes(cohort):
        log.info("%s", note)
    for threat in cohort_threats(cohort, cohort.train):
        log.warning("%s", threat)
    return [(split.train, split.held_out) for split in splits]


def checked_heads(options: CompareOptions) -> tuple[str, ...]:
    """The heads that the options ask for, once all that needs no data has been checked."""
    if isinstance(options, TuneOptions):
        if options.head in (None, "all"):
            raise UsageError(
                "Name one head to tune with --head. `featurebank list heads` shows them."
            )
        heads = head_names([options.head])
        optimizer_names(options)
    else:
        assert isinstance(options, SweepOptions)
        heads = head_names(options.heads)
    check_options(options, heads)
    return heads


def with_known_split(options: CompareOptions, index: Index) -> CompareOptions:
    """`--hold-out valid` finds the split that the bank calls `val`."""
    if options.hold_out and split_name(options.hold_out) in set(index.samples["split"]):
        return replace(options, hold_out=split_name(options.hold_out))
    return options


def checked_splits(cohort: Cohort, options: CompareOptions) -> list[Split]:
    positive_class(cohort, options)
    return outer_splits(cohort, options.folds, options.repeats, options.seed)


def compare_into(
    folder: Path,
    bank: Bank,
    options: CompareOptions,
    origin: dict[str, Any],
    data: Path | None,
    jobs: int,
    beside_logistic: bool = False,
) -> Results:
    features = options.features or tuple(bank.sets)
    if not features:
        raise FeaturebankError(f"{bank.path} holds no features.")
    check_free(folder, options.overwrite)
    cohort = load_cohort(bank, features, with_known_split(options, bank.index))
    splits = checked_splits(cohort, options)
    compared = pipelines(features, checked_heads(options), options)
    with filling(folder, options.overwrite) as (work, draft):
        with evaluating(bank, cohort, options, work, jobs) as evaluator:
            compared = [settled(each, evaluator) for each in compared]
            if isinstance(options, TuneOptions):
                candidates, trials = search(evaluator, compared, splits, options)
            else:
                assert isinstance(options, SweepOptions)
                candidates = [without_rows(Candidate(p), bank, options.heads) for p in compared]
                trials = pd.DataFrame()
            if beside_logistic:
                plain = [pipeline(name, "none", "none", "logistic", options) for name in features]
                candidates += [
                    Candidate(each, reference=True) for each in plain if each not in compared
                ]
            results = comparison_results(evaluator, compare(evaluator, candidates, splits))
        results.summary |= origin
        if isinstance(options, TuneOptions):
            results.summary["objective"] = objective_text(options, cohort.classes)
        results.folder, results.trials = folder, trials
        pictures = bank_thumbnails(bank, data) if options.thumbnails and data else None
        write_results(results, draft, with_model=True, pictures=pictures)
    return results
