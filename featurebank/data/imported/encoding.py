"""Which columns of a table are features, and their values. Nothing here is learnt from the rows."""

import fnmatch
import logging
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from featurebank.data.columns import heads_description
from featurebank.data.imported.numbers import is_empty
from featurebank.data.imported.reading import FeatureTable
from featurebank.data.names import words
from featurebank.data.table import IDENTIFYING, ROW_NAMES, is_category
from featurebank.errors import FeaturebankError, some, unknown
from featurebank.giveaways import gives_away
from featurebank.spec import MISSING
from featurebank.spelling import one_spelling, spelling_key

log = logging.getLogger(__name__)

_BOOKKEEPING = re.compile(
    rf"^(diagnostics|unnamed)\b|\bu?id$|^(mask|group|fold|index|{ROW_NAMES})$"
)
_LARGEST = float(np.finfo(np.float32).max)


def choose_names(
    table: FeatureTable,
    rows: np.ndarray,
    labels: np.ndarray,
    wanted: Sequence[str],
    dropped: Sequence[str],
) -> list[str]:
    """The features that these rows give: `age`, `age is missing`, and `sex=f` for a category."""
    headings = _matching(table, wanted) if wanted else set(table.columns)
    headings -= _matching(table, dropped)
    left_out: dict[str, list[str]] = defaultdict(list)
    names = []
    for heading in (heading for heading in table.columns if heading in headings):
        title = " ".join(words(heading))
        descriptive = heads_description(heading) or _BOOKKEEPING.search(title)
        if (descriptive or IDENTIFYING.search(title)) and heading not in wanted:
            left_out["ids, labels, dates or bookkeeping"].append(heading)
            continue
        values = _cells(table, heading)[rows]
        if why := _unusable(heading, values, labels, named=heading in wanted):
            left_out[why].append(heading)
        elif values.dtype == object:
            names += [f"{heading}={value}" for value in sorted(set(values) - {""})]
        else:
            names += [heading] + [heading + MISSING] * bool(np.isnan(values).any())
    if table.set_aside:
        log.info("Left out the label, patient or split: %s.", some(table.set_aside))
    for why, own in left_out.items():
        log.info("Left out %s (%d): %s.", why, len(own), some(own))
    if not names:
        raise FeaturebankError(f"No column of {table.file} can be a feature.")
    return names


def encode(table: FeatureTable, names: Sequence[str]) -> np.ndarray:
    """A row per row of the table. NaN is left only in a column that has no flag for its gaps."""
    by_heading = defaultdict(list)
    spelt = {spelling_key(heading): heading for heading in table.columns}
    for place, name in enumerate(names):
        sources = [name.removesuffix(MISSING), *(name[: m.start()] for m in re.finditer("=", name))]
        known = [s for s in sources if s in table.columns or spelling_key(s) in spelt]
        if not known:
            raise FeaturebankError(f"{table.file} lacks the model's column '{sources[-1]}'.")
        heading = known[0] if known[0] in table.columns else spelt[spelling_key(known[0])]
        by_heading[heading].append((place, name[len(known[0]) :]))

    encoded = np.empty((len(table.described.rows), len(names)), np.float32, order="F")
    for heading, made in by_heading.items():
        values = _cells(table, heading)
        flagged = any(ending == MISSING for _, ending in made)
        if any(ending.startswith("=") for _, ending in made):
            # New rows may by chance show only categories that are numbers, such as stage 1 and 2.
            values = np.array([spelling_key(v if isinstance(v, str) else f"{v:g}") for v in values])
        elif values.dtype == object:
            raise FeaturebankError(
                f"The model needs numbers in the column '{heading}', which holds '{max(values)}'."
            )
        for place, ending in made:
            if ending == MISSING:
                encoded[:, place] = np.isnan(values)
            elif ending:
                encoded[:, place] = values == spelling_key(ending[1:])
            else:
                encoded[:, place] = np.nan_to_num(values) if flagged else values
    return encoded


def _cells(table: FeatureTable, heading: str) -> np.ndarray:
    values = table.columns[heading]()
    if values.dtype == object:
        return np.array(one_spelling(["" if is_empty(cell) else cell for cell in values]), object)
    return np.where(np.abs(values) <= _LARGEST, values, np.nan)


def _unusable(heading: str, values: np.ndarray, labels: np.ndarray, named: bool) -> str:
    filled = values != "" if values.dtype == object else ~np.isnan(values)
    if not filled.any():
        return "empty columns"
    known = labels != ""
    # A tumour's grade is filled in only where there is a tumour.
    if any(gives_away(c[at], labels[at]) for c, at in ((values, known & filled), (filled, known))):
        return "columns that give the label away"
    if values.dtype == object:
        is_few = is_category("" if named else heading, values.tolist(), len(values))
        return "" if is_few else "free text"
    # Tables are often sorted by class, and then a row's number tells its class.
    counting = np.ptp(values) < len(values) and (np.diff(np.unique(values)) == 1).all()
    if counting and len(np.unique(values)) == len(values) > 5 and not named:
        return "row numbers"
    return ""


def _matching(table: FeatureTable, patterns: Sequence[str]) -> set[str]:
    found = set()
    for pattern in patterns:
        fits = re.compile(fnmatch.translate(pattern), re.IGNORECASE).match
        own = {h for h in (*table.columns, *table.set_aside) if h == pattern or fits(h)}
        if not own:
            raise unknown("column", pattern, table.columns)
        found |= own
    return found
