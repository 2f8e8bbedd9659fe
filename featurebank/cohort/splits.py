"""The outer and inner folds of a comparison, checked before anything is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from featurebank.bank.layout import UNITS
from featurebank.cohort.cohort import Cohort
from featurebank.cohort.folds import stratified_splits
from featurebank.errors import FeaturebankError, some

INNER_FOLDS = 3
SHUFFLES = 20  # tried before giving up on folds that all train on every class


@dataclass(frozen=True, eq=False)
class Split:
    name: str  # the fold's number, or "final" for all training rows
    train: np.ndarray
    held_out: np.ndarray
    repeat: int = 0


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
