"""From a bank's feature sets to Features, which must be fit to learn from."""

import numpy as np

from featurebank.bank.reader import Bank
from featurebank.classify.features import Features
from featurebank.cohort.cohort import Cohort
from featurebank.errors import FeaturebankError, log
from featurebank.spec import MISSING
from featurebank.support.giveaways import identifies

LONG_NUMBER = 1e8  # longer than a date


def load_features(bank: Bank, cohort: Cohort, names: str) -> Features:
    rows = np.ascontiguousarray(bank.features(names), np.float32)
    broken = cohort.used[~np.isfinite(rows.sum(axis=1, dtype=np.float64))[cohort.used]]
    if len(broken):
        raise FeaturebankError(
            f"'{names}' holds values that are not numbers, first for {bank.ids[broken[0]]}. "
            "Fill them in, or leave those columns out."
        )
    _check_imported(bank, cohort, names, rows)
    counts = {bank.sets[name].augmentations for name, _ in bank.locate(names)}
    if len(counts) > 1:
        log.warning("The sets in %s have unequal numbers of augmentations, so none is used.", names)
    if len(counts) > 1 or counts == {0}:
        augmentations = np.empty((len(rows), 0, rows.shape[1]), np.float32)
    else:
        augmentations = np.ascontiguousarray(bank.features(names, augmented=True))
    place = {name: column for column, name in enumerate(bank.names(names))}
    gaps = [(place[name], place[name + MISSING]) for name in place if name + MISSING in place]
    parts = bank.parts(names) if bank.has_parts(names) else None
    return Features(rows, augmentations, np.array(gaps, int).reshape(-1, 2), parts)


def _check_imported(bank: Bank, cohort: Cohort, features: str, values: np.ndarray) -> None:
    """`import` left out what gave away the labels of that time, but they may have changed."""
    columns = [(name, column) for name, kept in bank.locate(features) for column in kept]
    train = cohort.train
    for (name, column), own in zip(columns, values.T, strict=True):
        heading, category, _ = bank.sets[name].names[column].removesuffix(MISSING).partition("=")
        personal = not bank.sets[name].spec and identifies(heading)
        if personal and (category or np.nanmax(own) >= LONG_NUMBER):
            problem = "identifies people, which a model must not"
        elif bank.sets[name].imported and cohort.target.given_away_by(own[train], cohort.y[train]):
            problem = "only spells out the label"
        else:
            continue
        raise FeaturebankError(
            f"The column '{heading}' of '{name}' {problem}. Import the table again with "
            f"--drop '{heading}' --overwrite, or choose other --features."
        )
