"""Narrow imported sets as the tables that they were, for describing and sorting the samples."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from featurebank.bank.layout import Index, texts
from featurebank.bank.reader import Bank
from featurebank.classify.loading import gaps_of
from featurebank.classify.model import Input
from featurebank.spec import MISSING
from featurebank.support.giveaways import describes_people
from featurebank.support.spelling import heading_among

MOST_PREDICTORS = 30  # wider sets are not clinical
MOST_CELLS = 2_000_000


def predictors(
    inputs: Sequence[Input], rows_of: Callable[[Input], np.ndarray]
) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = {}
    for each in (each for each in inputs if 0 < len(each.headings) <= MOST_PREDICTORS):
        if (values := rows_of(each)).size <= MOST_CELLS:
            columns |= _as_table(each, values)
    return columns


def with_imported_columns(bank: Bank, named: Collection[str]) -> Index:
    """Its index, with the imported columns that are named, or that describe people."""
    inputs = [Input(name, made, np.arange(len(made.names))) for name, made in bank.sets.items()]
    columns = {
        heading: values
        for heading, values in predictors(inputs, lambda each: bank.features(each.name)).items()
        if describes_people(heading) or any(heading_among(name, [heading]) for name in named)
        if not heading_among(heading, bank.index.columns)
    }
    return replace(bank.index, columns=bank.index.columns | columns)


def _as_table(used: Input, values: np.ndarray) -> dict[str, np.ndarray]:
    flags, columns = dict(gaps_of(used.names).tolist()), dict[str, np.ndarray]()
    for at, (heading, category) in enumerate(used.sources):
        name, own = used.made.names[used.columns[at]], values[:, at]
        if category:
            columns.setdefault(heading, texts([""] * len(own)))[own > 0] = category
        elif not name.endswith(MISSING):
            known = np.isfinite(own) & (at not in flags or values[:, flags[at]] == 0)
            cells = own.astype(str) if (own[known] % 1).any() else np.char.mod("%.0f", own)
            columns[name] = texts(np.where(known, cells, ""))
    return columns
