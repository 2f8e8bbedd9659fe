"""Folds as a Python program has them: pairs of rows, a fold for each sample, or a splitter."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from featurebank.cohort.cohort import Cohort
from featurebank.errors import FeaturebankError, UsageError, first_line, log, some
from featurebank.support.ids import exam_of

Pair = tuple[np.ndarray, np.ndarray]


def by_id(folds: Any, ids: Sequence[str]) -> Any:
    """Pairs of ids in place of positions among these, so that a skipped file shifts nothing."""
    if hasattr(folds, "split"):
        return folds
    if isinstance(folds, Mapping) or (
        isinstance(folds, pd.Series) and not pd.api.types.is_integer_dtype(folds.index)
    ):
        if lacking := [id for id in ids if id not in folds]:
            raise UsageError(f"`folds` names its samples, but not {some(lacking)}.")
        folds = [folds[id] for id in ids]
    names, folds = np.array(ids, object), list(folds)
    if not any(isinstance(each, tuple | list) or np.ndim(each) for each in folds):
        if len(folds) != len(ids):
            raise UsageError(f"There are {len(ids)} samples, but `folds` has {len(folds)} values.")
        # As in scikit-learn, -1 is never held out.
        numbers, _ = pd.factorize(pd.Series(folds).replace(-1, None), sort=True)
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
            return [(rows[train], rows[held_out]) for train, held_out in parts]
        except (ValueError, TypeError, IndexError) as error:
            raise FeaturebankError(
                f"`folds` cannot split the {len(rows)} training samples ({first_line(error)}). "
                "Give a splitter such as GroupKFold(5), or pairs of positions."
            ) from None
    pairs, samples = by_id(folds, index.ids.tolist()), pd.Series(index.ids)
    exams = samples.map(exam_of)
    named = {id for pair in pairs for ids in pair for id in ids}
    if unknown := sorted(named - {*index.ids, *exams, *index.skipped}):
        raise FeaturebankError(f"`folds` names samples that the bank lacks: {some(unknown)}.")

    def found(ids: Collection[str], among: np.ndarray) -> np.ndarray:
        return among[(samples.isin(ids) | exams.isin(ids)).to_numpy()[among]]

    if tested := len(found(named, cohort.test)):
        log.warning(
            "`folds` names %d samples of the test split, which stay out of every fold.", tested
        )
    return [(found(train, rows), found(held_out, rows)) for train, held_out in pairs]


def _named(rows: Any, ids: np.ndarray) -> np.ndarray:
    rows = np.asarray(rows)
    if rows.ndim != 1:
        raise ValueError("each must be a list")
    return rows if rows.dtype.kind in "OU" else ids[rows]
