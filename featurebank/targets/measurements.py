"""Telling labels that are measurements from numbers that only name classes."""

import re

import numpy as np

from featurebank.errors import FeaturebankError
from featurebank.support.units import YEARS, split_unit, usual_unit, values_of
from featurebank.targets.base import Given

FEW_CODES = 10  # so few whole numbers are classes, unless their heading or unit says otherwise
MANY_CODES = 50
FEW_FRACTIONS = 6  # as the dementia ratings 0, 0.5, 1, 2 and 3

_MEASURED = re.compile(
    r"(?i)(\b|_|bone)(age|years|months|weeks|days|weight|height|length|size|volume|area|diameter"
    r"|thickness|count|duration|mm|cm|kg|ml|px)(\b|_)|%|(?-i:[a-z]Age\b)"
)
_MISSING_CODE = re.compile(r"-1|-9+|9{3,}|-?8{3,}|-?7{3,}")
_CODED = re.compile(r"(?i)group|class|grade|stage|category|code|bin|band")


def checked_values(given: Given, unit: str) -> np.ndarray:
    values = values_of(given.labels, unit, given.heading)
    if unread := [label for label, value in values.items() if np.isnan(value)]:
        first, others = unread[0], len(unread) - 1
        kind = f"number in {unit}" if unit else "plain number like most"
        raise FeaturebankError(
            f"The {given.heading or 'label'} of {given.owner(first)} is '{first}', which is not a "
            f"{kind}{f', nor are {others} other labels' * bool(others)}. Correct it, or leave such "
            f"samples out with --recode '{first}='."
        )
    if codes := _codes_for_missing(values):
        raise FeaturebankError(
            f"The {given.heading or 'label'} of {given.owner(codes[0])} is {codes[0]}, far from "
            "the others, as a code for a missing value is. Leave such samples out with --recode "
            f"'{','.join(codes)}=', or keep them with --recode '{codes[0]}={codes[0]}.0'."
        )
    return np.array([values[label] for label in given.labels])


def _codes_for_missing(values: dict[str, float]) -> list[str]:
    codes = sorted(filter(_MISSING_CODE.fullmatch, values))
    others = np.unique([value for label, value in values.items() if label not in codes])
    if len(others) < FEW_CODES:
        return []
    reach = 3 * np.diff(others).max()
    return [code for code in codes if not others[0] - reach <= values[code] <= others[-1] + reach]


def are_measurements(given: Given) -> bool:
    """Fractions, or whole numbers that are spread as ages are. A few unreadable cells may be."""
    texts = {label: split_unit(label)[0] for label in set(given.labels)}
    numbers = [text for text in texts.values() if text]
    if len(numbers) < max(4, 0.8 * len(texts)):
        return False
    unit = usual_unit(given.labels, given.heading)
    named = unit in YEARS or (_MEASURED.search(given.heading) and not _CODED.search(given.heading))
    if not all(re.fullmatch(r"[+-]?\d+", text) for text in numbers):
        return bool(named) or len(numbers) > min(FEW_FRACTIONS, len(given.labels) / 2)
    values = np.unique(np.array(numbers, float))
    steps = np.diff(values)
    if not len(steps) or values.max() > 1e15:
        return False
    counting = values[0] in (0, 1) and len(values) >= 0.9 * (np.ptp(values) + 1)
    if len(values) <= FEW_CODES:
        return bool(named) and not counting
    if named:
        return True
    serial = len(values) == len(np.unique(given.units)) and (steps == 1).all()
    if serial or values[0] >= 1e5:  # ids
        return False
    dense = len(values) >= 0.25 * np.ptp(values) / np.gcd.reduce(steps.astype(int))
    return len(values) > MANY_CODES or (
        not counting and (dense or len(given.labels) < 5 * len(values))
    )
