"""Folds as a Python program has them: pairs of rows, a fold for each sample, or a splitter."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from featurebank.cohort.cohort import Cohort
from featurebank.errors import FeaturebankError, UsageError, first_line, some

Pair = tuple[np.ndarray, np.ndarray]


def by_id(folds: Any, ids: Sequence[str]) -> Any:
    """Pairs of ids in place of positions among these, so that a skipped file shifts nothing."""
    if hasattr(folds, "split"):
        return folds
    names, folds = np.array(ids, object), list(folds)
    if not any(isinstance(each, tuple | list) or np.ndim(each) for each in folds):
        if len(folds) != len(ids):
            raise UsageError(f"There are {len(ids)} samples, but `folds` has {len(folds)} values.")
        numbers, _ = pd.factorize(np.asarray(folds), sort=True)
        folds = [(numbers != n, numbers == n) for n in range(numbers.max() + 1)]
    try:
        return [(_named(train, names), _named(held_out, names)) for train, held_out in folds]
    except (IndexError, ValueError, TypeError) as error:
        raise UsageError(
            f"`folds` takes pairs of training and held-out positions among the {len(ids)} samples "
            f"({first_line(error)})."
        ) from None


def given_pairs(folds: Any, cohort: Cohort) -> list[Pair]:
    """Rows of the bank. Test rows and unlabelled ones are in no fold."""
    rows, index = cohort.train, cohort.index
    if hasattr(folds, "split"):
        try:
            parts = list(folds.split(rows[:, None], cohort.strata[rows], cohort.units[rows]))
        except ValueError as error:
            raise FeaturebankError(f"`folds` cannot split these samples: {error}") from None
        return [(rows[train], rows[held_out]) for train, held_out in parts]
    pairs, exams = (
        by_id(folds, index.ids.tolist()),
        pd.Series(index.ids).str.replace(r"#\d+$", "", regex=True),
    )
    known = {*index.ids, *exams, *index.skipped}
    if unknown := sorted({id for pair in pairs for ids in pair for id in ids} - known):
        raise FeaturebankError(f"`folds` names samples that the bank lacks: {some(unknown)}.")

    def found(ids: np.ndarray) -> np.ndarray:
        return rows[(pd.Series(index.ids).isin(ids) | exams.isin(ids)).to_numpy()[rows]]

    return [(found(train), found(held_out)) for train, held_out in pairs]


def _named(rows: Any, ids: np.ndarray) -> np.ndarray:
    rows = np.asarray(rows)
    if rows.ndim != 1:
        raise ValueError("each must be a list")
    return rows if rows.dtype.kind in "OU" else ids[rows]
