"""The outer and inner folds of a comparison, checked before anything is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from featurebank.bank.layout import UNITS
from featurebank.cohort.cohort import Cohort
from featurebank.cohort.columns import column_values, in_order
from featurebank.cohort.folds import stratified_splits
from featurebank.cohort.given_folds import Pair, given_pairs
from featurebank.errors import FeaturebankError, UsageError, log, some
from featurebank.options import CompareOptions, Passed

INNER_FOLDS = 3
MOST_FOLDS = 200
SHUFFLES = 20  # tried before giving up on folds that all train on every class


@dataclass(frozen=True, eq=False)
class Split:
    name: str  # the fold's number or name, or "final" for all training rows
    train: np.ndarray
    held_out: np.ndarray
    repeat: int = 0


def splits_for(cohort: Cohort, options: CompareOptions) -> list[Split]:
    column = options.fold_column or options.leave_out
    if isinstance(options.folds, Passed):
        if column or options.repeats > 1:
            raise UsageError(
                "With folds of your own, leave out fold_column, leave_out and repeats."
            )
        return _passed_splits(cohort, given_pairs(options.folds.value, cohort))
    if not column:
        return outer_splits(cohort, options.folds, options.repeats, options.seed)
    if options.repeats > 1 or (options.fold_column and options.leave_out):
        raise UsageError("Choose the folds with one of --fold-column, --leave-out and --repeats.")
    values = column_values(cohort.index, column)[cohort.train]
    if options.fold_column:
        _check_whole(cohort, column, values)
    return _given_splits(cohort, column, values)


def _passed_splits(cohort: Cohort, pairs: Sequence[Pair]) -> list[Split]:
    """A fold that holds out a row once more begins a new repeat."""
    splits, groups = [], cohort.index.samples["group"]
    repeats: list[list[np.ndarray]] = [[]]
    for number, (train, held_out) in enumerate(pairs):
        shared = set(groups[train]) & set(groups[held_out]) - {""}
        if shared := shared or set(cohort.index.ids[np.intersect1d(train, held_out)]):
            raise FeaturebankError(
                f"Fold {number} both trains on and holds out {some(sorted(shared))}, so its score "
                f"would not hold for new {UNITS[cohort.index.unit]}. Use GroupKFold, or a number."
            )
        apart = train[~np.isin(cohort.units[train], cohort.units[held_out])]
        if len(apart) < len(train):
            log.info("Fold %d does not train on %d copies.", number, len(train) - len(apart))
        lacking = [name for name, count in cohort.units_per_class(apart).items() if not count]
        if lacking or not len(held_out):
            what = (
                f"no {some(lacking)} to train on" if lacking else "no labelled sample to hold out"
            )
            raise FeaturebankError(f"Fold {number} has {what}. Choose other folds.")
        if any(np.isin(held_out, earlier).any() for earlier in repeats[-1]):
            repeats.append([])
        repeats[-1].append(held_out)
        splits.append(Split(str(number), apart, held_out, len(repeats) - 1))
    shapes = {(len(own), np.sort(np.concatenate(own)).tobytes()) for own in repeats if own}
    if len(shapes) != 1 or not 2 <= len(repeats[0]) <= MOST_FOLDS:
        raise FeaturebankError(
            f"There must be 2 to {MOST_FOLDS} folds that hold out different samples, as KFold's "
            "do, and any repeat must hold out the same ones. For a single test set, give `labels` "
            "a column 'split' of train and test."
        )
    return splits


def _check_whole(cohort: Cohort, column: str, folds: np.ndarray) -> None:
    groups = cohort.index.samples["group"][cohort.train]
    counts = pd.Series(folds).groupby(groups).nunique().drop("", errors="ignore")
    if divided := counts.index[counts > 1].tolist():
        raise FeaturebankError(
            f"The folds in '{column}' divide {len(divided)} {UNITS[cohort.index.unit]} "
            f"({some(divided)}), so their score would not hold for new ones. Correct the column, "
            "or leave out --fold-column."
        )


def _given_splits(cohort: Cohort, column: str, values: np.ndarray) -> list[Split]:
    """A fold does not train on a patient or a copy of its own that lies in another."""
    names, units, splits = in_order(values), cohort.units[cohort.train], []
    if not 2 <= len(names) <= MOST_FOLDS:
        raise FeaturebankError(
            f"The training samples have {len(names)} values of '{column}', and folds need from 2 "
            f"to {MOST_FOLDS}. Choose another column."
        )
    for name in names:
        if name in ("test", "final"):  # the results keep these names for themselves
            raise FeaturebankError(f"'{name}' is no fold. Add --hold-out '{column}={name}'.")
        train = cohort.train[~np.isin(units, units[values == name])]
        if lacking := [own for own, n in cohort.units_per_class(train).items() if not n]:
            raise FeaturebankError(
                f"Without {column} = {name} and its {UNITS[cohort.unit]}, there is no "
                f"{some(lacking)} to train on, so no model can be shown to know the label and not "
                f"the {column}. Add samples, or leave out that label with --recode."
            )
        splits.append(Split(name, train, cohort.train[values == name]))
    return splits


def outer_splits(cohort: Cohort, folds: int, repeats: int, seed: int) -> list[Split]:
    y, units = cohort.strata[cohort.train], cohort.units[cohort.train]
    patients = cohort.units_per_class(cohort.train)
    if scarce := [name for name, count in patients.items() if count < 2]:
        raise FeaturebankError(
            f"All training samples of {some(scarce)} come from one {cohort.unit} or one image, so "
            f"nothing is left to score on. Add {UNITS[cohort.unit]}, or leave the class out with "
            f"--recode '{scarce[0]}='."
        )
    scarcest = min(patients, key=lambda name: patients[name])
    folds = min(folds, patients[scarcest])
    members = cohort.target.members(cohort.y[cohort.train]).values()

    splits: list[Split] = []
    for repeat in range(repeats):
        # Patients with several classes can rule out few folds where one more would do.
        for count, shuffle in product((folds, folds + 1), range(SHUFFLES)):
            parts = stratified_splits(y, units, count, seed + repeat * SHUFFLES + shuffle)
            if parts and all(own[train].any() for train, _ in parts for own in members):
                break
        else:
            raise FeaturebankError(
                f"No folds were found that all train on every class: '{scarcest}' has too few "
                f"{UNITS[cohort.unit]}. Add some, or leave that class out."
            )
        first = len(splits)
        splits += [
            Split(str(first + number), cohort.train[train], cohort.train[held_out], repeat)
            for number, (train, held_out) in enumerate(parts)
        ]
    return splits


def final_split(cohort: Cohort) -> Split:
    """Holds nothing out: the test rows are seen by the saved model alone."""
    return Split("final", cohort.train, cohort.train[:0])


def inner_splits(cohort: Cohort, outer: Split, seed: int) -> list[Split]:
    y = cohort.strata[outer.train]
    splits = [
        Split(f"{outer.name}.{number}", outer.train[train], outer.train[held_out])
        for number, (train, held_out) in enumerate(
            stratified_splits(y, cohort.units[outer.train], INNER_FOLDS, seed)
        )
        if len(np.unique(y[train])) > 1
    ]
    if len({code for split in splits for code in cohort.strata[split.held_out].tolist()}) < 2:
        raise FeaturebankError(
            f"There are too few {UNITS[cohort.unit]} to split each training fold again, as tuning "
            "must. Use `sweep`, which needs no inner folds."
        )
    return splits


def held_out_rows(splits: Sequence[Split]) -> np.ndarray:
    return np.concatenate([split.held_out for split in splits])
