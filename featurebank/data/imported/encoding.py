"""Which columns of a table are features, and their values. Nothing here is learnt from the rows."""

import fnmatch
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from featurebank.data.imported.reading import Column, FeatureTable
from featurebank.data.labels.columns import heads_description
from featurebank.data.labels.kept import is_category
from featurebank.data.labels.table import ROW_NAMES
from featurebank.errors import FeaturebankError, log, some, unknown
from featurebank.spec import MISSING
from featurebank.support.giveaways import ROWS_PER_VALUE, gives_away, identifies, nearly_gives_away
from featurebank.support.numbers import GAPS
from featurebank.support.spelling import one_spelling, spelling_key, words

# In pyradiomics, glcm_Id is the inverse difference.
_BOOKKEEPING = re.compile(
    rf"^(diagnostics|unnamed)\b|(?<!glcm )\bu?id$|^(mask|group|fold|index|{ROW_NAMES})$"
)
_FULL_NAME = r"[A-Z][\w'.-]*(,? |\^)[A-Z][\w'. ^-]*"
_FEW_KINDS = 10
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
    headings -= _matching(table, dropped) | set(table.set_aside)
    left_out: dict[str, list[str]] = defaultdict(list)
    names = []
    # Numbers compare far faster than names. No label is 0.
    codes = np.unique(np.append(labels, ""), return_inverse=True)[1][:-1]
    for heading in (heading for heading in table.columns if heading in headings):
        title = " ".join(words(heading))
        descriptive = heads_description(heading) or _BOOKKEEPING.search(title)
        private = identifies(heading)
        unwanted = (descriptive or private) and heading not in wanted
        numbers = None if unwanted else _numbers(table.columns[heading])
        if unwanted or (private and numbers is None):  # a model would hold the words themselves
            left_out["names, ids, labels, dates or bookkeeping"].append(heading)
            continue
        values = (_categories(table.columns[heading]) if numbers is None else numbers)[rows]
        if why := _unusable(values, codes, named=heading in wanted):
            left_out[why].append(heading)
        elif values.dtype == object:
            names += [f"{heading}={value}" for value in sorted(set(values) - {""})]
            names += [heading + MISSING] * ("" in values)
        else:
            names += [heading] + [heading + MISSING] * bool(np.isnan(values).any())
    if table.set_aside:
        log.info("Left out the label, patient or split: %s.", some(table.set_aside))
    for why, own in left_out.items():
        log.info("Left out %s (%d): %s.", why, len(own), some(own))
    if not names:
        raise FeaturebankError(f"No column of {table.file} can be a feature.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise FeaturebankError(
            f"Two columns would give {some(repeated)}. Rename one, or --drop it."
        )
    return names


def encode(table: FeatureTable, names: Sequence[str], rows: np.ndarray) -> np.ndarray:
    """The values of these rows. NaN marks a gap or a category that has no name here."""
    by_heading = defaultdict(list)
    spelt = {spelling_key(heading): heading for heading in table.columns}
    for place, name in enumerate(names):
        stems = (name[: sign.start()] for sign in re.finditer("=", name))
        sources = [name, name.removesuffix(MISSING), *stems]
        known = [s for s in sources if s in table.columns or spelling_key(s) in spelt]
        if not known:
            raise FeaturebankError(f"{table.file} lacks the model's column '{sources[-1]}'.")
        heading = known[0] if known[0] in table.columns else spelt[spelling_key(known[0])]
        by_heading[heading].append((place, name[len(known[0]) :]))

    encoded = np.empty((len(rows), len(names)), np.float32)
    for heading, made in by_heading.items():
        places, endings = zip(*made, strict=True)
        encoded[:, places] = _encoded(table.columns[heading], endings)[rows]
    return encoded


def _encoded(column: Column, endings: Sequence[str]) -> np.ndarray:
    if any(ending.startswith("=") for ending in endings):
        keys = ["" if ending == MISSING else spelling_key(ending[1:]) for ending in endings]
        found = np.array([spelling_key(value) for value in _categories(column)])[:, None] == keys
        return np.where(found.any(axis=1, keepdims=True), found, np.nan)
    values = _numbers(column)
    if values is None:
        raise FeaturebankError(
            f"The model needs numbers in the column '{column.heading}', which holds "
            f"'{max(column.texts())}'."
        )
    filled = np.nan_to_num(values) if MISSING in endings else values
    return np.column_stack([np.isnan(values) if ending else filled for ending in endings])


def _numbers(column: Column) -> np.ndarray | None:
    values = column.numbers()
    return None if values is None else np.where(np.abs(values) <= _LARGEST, values, np.nan)


def _categories(column: Column) -> np.ndarray:
    cells = ["" if cell.casefold() in GAPS else cell for cell in column.texts()]
    return np.array(one_spelling(cells), object)


def _unusable(values: np.ndarray, labels: np.ndarray, named: bool) -> str:
    filled = values != "" if values.dtype == object else ~np.isnan(values)
    if not filled.any():
        return "empty columns"
    known = labels > 0
    clues = [(values[known & filled], labels[known & filled])]
    if len(set(clues[0][0].tolist())) > max(len(labels) // ROWS_PER_VALUE, 2 * labels.max()):
        clues = []  # too many values for either test, as most measurements have
    if not filled.all():  # a tumour's grade is filled in only where there is a tumour
        clues.append((filled[known], labels[known]))
    if any(gives_away(*clue) for clue in clues):
        return "columns that give the label away"
    if not named and any(nearly_gives_away(*clue) for clue in clues):
        return "columns that all but give the label away, unless --columns names them"
    if values.dtype == object:
        return "" if _sorts_people(values[filled]) else "free text, or values that few people share"
    if not named and _are_serials(values[filled]):
        return "numbers that look like ids, unless --columns names them"
    return "row numbers" if not named and _counts_rows(values) else ""


def _sorts_people(values: np.ndarray) -> bool:
    """A model keeps the names of categories, so under any heading they must not be people's."""
    counts = Counter(values.tolist())
    titled = any(re.match(r"(?i)(dr|prof|mrs?|ms|miss)\b", value) for value in counts)
    full_names = sum(bool(re.fullmatch(_FULL_NAME, value)) for value in counts) > len(counts) / 2
    personal = len(counts) > _FEW_KINDS and (full_names or len(values) < 5 * len(counts))
    return is_category(counts, len(values)) and not (titled or personal)


def _are_serials(values: np.ndarray) -> bool:
    """Whole numbers of eight digits or more, all of one length, as no measurement has."""
    whole = len(values) >= 8 and (values == np.round(values)).all() and values.min() >= 1e7
    return bool(whole and np.ptp(np.floor(np.log10(values))) == 0 and (values % 100).any())


def _counts_rows(values: np.ndarray) -> bool:
    """Tables are often sorted by class, and then a row's number tells its class."""
    if len(values) < 8 or (values != np.round(values)).any():
        return False
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all() or (np.diff(np.sort(values)) == 1).all())


def _matching(table: FeatureTable, patterns: Sequence[str]) -> set[str]:
    found = set()
    for pattern in patterns:
        fits = re.compile(fnmatch.translate(pattern), re.IGNORECASE).match
        own = {h for h in (*table.columns, *table.set_aside) if h == pattern or fits(h)}
        if not own:
            raise unknown("column", pattern, table.columns)
        found |= own
    return found
