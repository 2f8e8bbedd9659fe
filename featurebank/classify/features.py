"""From a bank's feature sets to the matrix that workers fit on."""

import logging

import numpy as np

from featurebank.bank.reader import Bank
from featurebank.classify.steps import Matrix
from featurebank.cohort.cohort import Cohort
from featurebank.errors import FeaturebankError
from featurebank.spec import MISSING
from featurebank.support.giveaways import gives_away, identifies

LONG_NUMBER = 1e8  # longer than a date

log = logging.getLogger(__name__)


def load_matrix(bank: Bank, cohort: Cohort, features: str) -> Matrix:
    values = np.ascontiguousarray(bank.features(features), np.float32)
    broken = (cohort.y >= 0) & ~np.isfinite(values.sum(axis=1, dtype=np.float64))
    if broken.any():
        raise FeaturebankError(
            f"'{features}' holds values that are not numbers, first for {cohort.ids[broken][0]}. "
            "Fill them in, or leave those columns out."
        )
    _check_imported(bank, cohort, features, values)
    copies = {bank.sets[name].augmentations for name, _ in bank.locate(features)}
    if len(copies) > 1:
        log.warning(
            "The sets in %s have unequal numbers of augmented copies, so none is used.", features
        )
    if len(copies) > 1 or copies == {0}:
        augmented = np.empty((len(values), 0, values.shape[1]), np.float32)
    else:
        augmented = np.ascontiguousarray(bank.features(features, augmented=True))
    place = {name: column for column, name in enumerate(bank.names(features))}
    gaps = [(place[name], place[name + MISSING]) for name in place if name + MISSING in place]
    return Matrix(values, augmented, cohort.y, cohort.units, np.array(gaps, int).reshape(-1, 2))


def _check_imported(bank: Bank, cohort: Cohort, features: str, values: np.ndarray) -> None:
    """`import` left out what gave away the labels of that time, but they may have changed."""
    columns = [(name, column) for name, kept in bank.locate(features) for column in kept]
    for (name, column), own in zip(columns, values.T, strict=True):
        heading, category, _ = bank.sets[name].names[column].removesuffix(MISSING).partition("=")
        personal = not bank.sets[name].spec and identifies(heading)
        if personal and (category or np.nanmax(own) >= LONG_NUMBER):
            problem = "identifies people, which a model must not"
        elif bank.sets[name].imported and gives_away(own[cohort.train], cohort.y[cohort.train]):
            problem = "only spells out the label"
        else:
            continue
        raise FeaturebankError(
            f"The column '{heading}' of '{name}' {problem}. Import the table again with "
            f"--drop '{heading}' --overwrite, or choose other --features."
        )
