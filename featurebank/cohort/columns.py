"""What else is known of the samples, such as their site or age, and how that sorts them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pandas as pd

from featurebank.bank.layout import Index, texts
from featurebank.errors import FeaturebankError, UsageError, unknown
from featurebank.support.giveaways import PLACE, RARE
from featurebank.support.spelling import heading_among, one_spelling
from featurebank.support.units import values_of

EMPTY = "(empty)"
FEW_NUMBERS = 10  # so few are kinds, and more are measurements
RARE_UNITS, RARE_SHARE = 10, 0.05  # a value is rare if it is under both
_PLACE_FOLDER = re.compile(rf"(?i)(?:^|/)([^/]*(?<![a-z])(?:{PLACE})(?![a-z]{{2}})[^/]*)/")


def columns_of(index: Index) -> dict[str, np.ndarray]:
    """The table's, and a `site` from folders such as hospital_A or from splits that are sites."""
    if heading_among("site", index.columns):
        return index.columns
    sites = [hit[1] if (hit := _PLACE_FOLDER.search(id)) else "" for id in index.ids]
    if len(set(sites)) < 2 and "train" not in (splits := index.samples["split"]):
        sites = ["" if split in ("val", "test") else split for split in splits]
    named = set(sites) - {""}
    is_site = len(named) > 1 and not named & set(index.samples["label"])
    return index.columns | {"site": texts(sites)} if is_site else index.columns


def column_values(index: Index, column: str) -> np.ndarray:
    choices = {"split": index.samples["split"]} | columns_of(index)
    if (name := heading_among(column, choices)) is None:
        raise UsageError(
            f"{unknown('column', column, choices)} Give its table with --labels. A bank keeps "
            "measurements and categories, but no column that may name people."
        )
    return texts(one_spelling(choices[name].tolist()))


def numbers_in(column: str, values: np.ndarray) -> np.ndarray | None:
    """NaN for a cell that is none. None for a column of kinds, even if they are numbered."""
    filled = set(values) - {""}
    if len(filled) > FEW_NUMBERS and not re.search(f"{PLACE}|fold", column.casefold()):
        with suppress(FeaturebankError):
            numbers = values_of([*filled, ""], heading=column)
            if np.isfinite(list(numbers.values())).sum() >= 0.8 * len(filled):
                return np.array([numbers[value] for value in values])
    return None


def levels_of(column: str, values: np.ndarray, units: np.ndarray, bins: int = 4) -> pd.Categorical:
    """Numbers in ranges that hold equally many, and rare values together."""
    if (numbers := numbers_in(column, values)) is not None:
        return in_ranges(numbers, bins)
    cells = pd.Series(one_spelling(values.tolist())).replace("", EMPTY)
    counts = pd.Series(units).groupby(cells).nunique().drop(EMPTY, errors="ignore")
    rare = counts.index[counts < min(RARE_UNITS, RARE_SHARE * len(np.unique(units)))]
    cells = cells.mask(cells.isin(rare if len(rare) > 1 else ()), RARE)
    return pd.Categorical(cells, in_order(cells.unique()))


def in_ranges(numbers: np.ndarray, bins: int) -> pd.Categorical:
    known = numbers[np.isfinite(numbers)]
    cuts = np.quantile(known, np.arange(1, bins) / bins, method="lower") if len(known) else [0]
    edges = sorted({float(f"{cut:.4g}") for cut in cuts})
    between = (f"over {low:g} to {high:g}" for low, high in pairwise(edges))
    names = [f"up to {edges[0]:g}", *between, f"over {edges[-1]:g}", EMPTY]
    codes = np.where(np.isfinite(numbers), np.searchsorted(edges, numbers), len(names) - 1)
    return pd.Categorical.from_codes(codes, pd.Index(names)).remove_unused_categories()


def in_order(names: Sequence[str] | np.ndarray) -> list[str]:
    """2 before 10, and what is no value last."""

    def key(name: str) -> tuple[bool, str]:
        return name in (RARE, EMPTY), re.sub(r"\d+", lambda hit: hit[0].zfill(12), name)

    return sorted(set(names), key=key)
