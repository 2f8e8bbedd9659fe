"""Which of a table's other columns a bank keeps: categories and measurements, but no ids."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from featurebank.data.labels.columns import heads_description, unit_of
from featurebank.data.labels.words import DATE
from featurebank.support.giveaways import PLACE, RARE, is_private
from featurebank.support.spelling import words
from featurebank.support.units import split_unit

FEW_VALUES = 30
MOST_VALUES = 200  # of sites, or that are common
COMMON = 3  # patients who share a value
MOST_MEASURES = 50
MOST_CELLS = 2_000_000  # of measurements
_DATE = re.compile(rf"\d{{1,4}}[-/.](\d{{1,2}}|[a-z]{{3}})[-/.]\d{{2,4}}|^(?:{DATE})$", re.I)
_COUNTERS = {"id", "uid", "no", "nr", "index", "row", "unnamed", "code", "key"}


def kept_columns(columns: Mapping[str, list[str]], patients: Sequence[str]) -> dict[str, list[str]]:
    """`patients` has each row's, or else something of the row's own."""
    kept, people = {}, len(set(patients))
    room = min(MOST_MEASURES, MOST_CELLS // max(len(patients), 1))
    for heading, cells in ((h, own) for h, own in columns.items() if not is_private(h)):
        if is_category(cells, people):
            kept[heading] = cells
        elif heads_description(heading) or unit_of(heading):
            continue
        elif re.search(PLACE, heading.casefold()) and _are_words(set(cells), MOST_VALUES):
            kept[heading] = cells
        elif _is_measured(heading, cells):
            if (room := room - 1) >= 0:
                kept[heading] = cells
        elif common := _common(cells, patients):
            kept[heading] = [cell if cell in common or not cell else RARE for cell in cells]
    return kept


def is_category(values: Iterable[str], people: int) -> bool:
    """Whether they sort people into a few kinds, like site or sex, and are no notes or dates."""
    return _are_words(set(values), min(FEW_VALUES, max(2, people // 2)))


def _are_words(distinct: set[str], most: int) -> bool:
    few = 0 < len(distinct - {""}) <= most
    return few and not any(len(value.split()) > 5 or _DATE.search(value) for value in distinct)


def _is_measured(heading: str, cells: list[str]) -> bool:
    """Long whole numbers may be ids or a workbook's dates, and rising ones the rows' own."""
    first = [split_unit(cell)[0] for cell in cells[:2000] if cell]
    numbers = list(filter(None, first))
    if len(numbers) < max(4, 0.8 * len(first)) or _COUNTERS & set(words(heading)):
        return False
    if not all(re.fullmatch(r"\d{1,18}", text) for text in numbers):
        return not any(re.search(r"^\d{5}|\d[ .]\d+[ .]\d|\d \d", text) for text in numbers)
    whole = list(map(int, numbers))
    counting = len(set(whole)) == len(whole) and max(whole) - min(whole) < 1.1 * len(whole)
    unnamed = not heading or heading.isdigit() or heading == "#"
    return max(whole) < 10_000 and not (unnamed or (counting and min(whole) <= 1))


def _common(cells: list[str], patients: Sequence[str]) -> set[str]:
    """The values that several patients share, if those are most of the cells."""
    counts = Counter(cell for cell, _ in set(zip(cells, patients, strict=True)) if cell)
    common = {cell for cell, count in counts.items() if count >= COMMON}
    most = sum(counts[cell] for cell in common) > counts.total() / 2
    return common if most and _are_words(common, FEW_VALUES) else set()
