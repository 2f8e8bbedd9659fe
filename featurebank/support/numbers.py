"""Numbers as people and spreadsheets write them, with a decimal point or a decimal comma."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from featurebank.errors import FeaturebankError

_NUMBER = re.compile(
    r"(?P<whole>[+-]?(?:[1-9]\d{0,2}(?P<by>[.,'\s])\d{3}(?:(?P=by)\d{3})*(?![eE])|\d*))"
    r"(?:[.,](?P<rest>\d*))?(?P<power>[eE][+-]?\d+)?"
)
_EITHER_WAY = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 may be a little over one, or over a thousand
EMPTY_CELLS = {"na", "n/a", "#n/a", "<na>", "nan", "null", "?", "#ref!", "#value!"}
GAPS = {"", "-", ".", "inf", "-inf", "#div/0!", "#num!", *EMPTY_CELLS}
_NO_NUMBER = GAPS | {"none"}  # among text it may be a category, as of a treatment


def decimal_mark(columns: Iterable[Sequence[str]]) -> str:
    """The mark that the table's own numbers show; empty if they show none, or both."""
    found = set()
    for text in map("\n".join, columns):
        for mark, other in (".,", ",."):
            decimal = rf"(?m)^(?!{_EITHER_WAY}$)[+-]?[\d{other}]*[{mark}]\d+([eE][+-]?\d+)?$"
            if mark not in found and mark in text and re.search(decimal, text):
                found.add(mark)
    return found.pop() if len(found) == 1 else ""


def check_points(heading: str, lines: str, mark: str) -> None:
    """Refuse 12.500 beside 7, as three decimals are written for all numbers; or 1.669 by 728."""
    for whole, last in () if mark else ((r"\d+", "0"), (r"\d{3}", r"\d")):
        odd = re.search(rf"(?m)^[1-9]\d{{0,2}}\.\d\d{last}$", lines)
        if odd and re.search(rf"(?m)^{whole}$", lines):
            raise _either_way(heading, odd[0])


def as_numbers(heading: str, cells: Sequence[str], mark: str) -> np.ndarray | None:
    """NaN where a cell is empty. None for a column of text."""
    check_points(heading, text := "\n".join(cells), mark)
    if "_" not in text and (mark != "," or "." not in text):
        with suppress(ValueError):
            return np.array([c.replace(",", ".") for c in cells] if mark == "," else cells, float)
    values = {cell: as_number(heading, cell, mark) for cell in dict.fromkeys(cells)}
    words = [cell for cell, value in values.items() if value is None]
    if not words:
        return np.array([values[cell] for cell in cells])
    # Stages 1, 2, 2a and 3 are categories; one "<0.5" among measurements is not.
    bounds = [word for word in words if re.match(r"[<>≤≥]=?\s*\d", word)]
    measured = any(value is not None and not np.isnan(value) for value in values.values())
    if len(values) > max(10, 2 * len(words)) or (bounds and measured):
        raise FeaturebankError(
            f"The column '{heading}' holds numbers, but also '{words[0]}'. Write a number or "
            f"nothing there, or leave the column out with --drop '{heading}'."
        )
    return None


def as_number(heading: str, cell: str, mark: str) -> float | None:
    """NaN for an empty cell, and None for text."""
    if cell.casefold() in _NO_NUMBER:
        return np.nan
    cell = cell.replace("\N{MINUS SIGN}", "-").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    if re.fullmatch(_EITHER_WAY, cell):
        if "," in cell and not mark:
            raise _either_way(heading, cell)
        if (mark or ".") in cell:
            return float(cell.replace(",", "."))
    parts = _NUMBER.fullmatch(cell)
    if not parts or not re.search(r"\d", parts["whole"] + (parts["rest"] or "")):
        return None
    whole = re.sub(r"[^\d+-]", "", parts["whole"])
    return float(f"{whole}.{parts['rest'] or 0}{parts['power'] or ''}")


def shown(value: Any, digits: int = 3) -> str:
    """With so many decimals, unless three would hide an error in small units."""
    if not isinstance(value, Real) or not np.isfinite(size := abs(float(value))):
        return "-"
    return f"{value:.2g}" if digits == 3 and 1e-12 < size < 0.005 else f"{value:z.{digits}f}"


def _either_way(heading: str, cell: str) -> FeaturebankError:
    return FeaturebankError(
        f"In the column '{heading}', the mark in {cell} could be for decimals or thousands. Save "
        "the table with no separators of thousands, or as .xlsx."
    )
