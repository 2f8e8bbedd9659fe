"""Measurements as people type them: 12,5 and 12.5 mm, or an age as DICOM writes it, 045Y."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from featurebank.support.numbers import as_number, check_points, decimal_mark

_WITH_UNIT = re.compile(
    r"([+\N{MINUS SIGN}-]?[.,]?\d(?:[\d.,'\u2019\s]*\d)?(?:[eE][+-]?\d+)?)\s*(\D\S*)?"
)
YEARS = {"years": 1, "months": 1 / 12, "weeks": 7 / 365.25, "days": 1 / 365.25}
_AGE_UNITS = {
    spelling: unit
    for unit, short in zip(YEARS, ("y yr yrs yo", "mo mos", "w wk wks", "d"), strict=True)
    for spelling in (unit, unit[:-1], *short.split())
}


def split_unit(label: str) -> tuple[str, str]:
    """The number's text and the unit. Both are empty if the label is no number."""
    if weeks := re.fullmatch(r"(?i)(\d+) ?w ?\+?([0-6]) ?d", label.strip()):  # of a pregnancy
        return f"{int(weeks[1]) + int(weeks[2]) / 7:.6g}", "weeks"
    if not (hit := _WITH_UNIT.fullmatch(label.strip())):
        return "", ""
    unit = hit[2] or ""
    if re.search(r"^[-+/:.,]\d|^[+?]$", unit):  # a range, a sum, a ratio or a bound
        return "", ""
    if re.fullmatch(r"\d{3}M", label):  # DICOM's months, not metres
        return hit[1], "months"
    return hit[1], _AGE_UNITS.get(unit.casefold().rstrip("."), unit)


def usual_unit(labels: Iterable[str], heading: str = "") -> str:
    """Among bare numbers, a few with a unit may well be in another one, and do not decide."""
    units = Counter(unit for text, unit in map(split_unit, set(labels)) if text)
    bare = units.pop("", 0)
    headed = {_AGE_UNITS.get(word, word) for word in re.findall(r"[^\W\d_]+|%", heading.casefold())}
    if stated := [unit for unit in sorted(units) if unit.casefold() in headed]:
        return stated[0]
    if units.keys() & YEARS.keys() and (of_ages := sorted(headed & YEARS.keys())):
        return of_ages[0]
    if "years" in units:  # however many infants there are
        return "years"
    return min(units, key=lambda unit: (-units[unit], unit)) if units.total() > bare else ""


def units_differ(*headings: str) -> bool:
    """As they do in 'Size (mm)' and 'Size [cm]'."""
    found = (re.search(r"[(\[] *([^\W\d_]{1,6}|%) *[)\]]$", each.casefold()) for each in headings)
    return len({_AGE_UNITS.get(hit[1], hit[1]) for hit in found if hit}) > 1


def values_of(
    labels: Sequence[str] | np.ndarray, unit: str = "", heading: str = ""
) -> dict[str, float]:
    """Each label's value in this unit or else their usual one, as a bare number is; or NaN."""
    unit = unit or usual_unit(labels, heading)
    parts = {label: split_unit(label) for label in dict.fromkeys(labels)}
    mark = decimal_mark([texts := [text for text, _ in parts.values()]])
    check_points(heading or "label", "\n".join(texts), mark)
    values = {}
    for label, (text, own) in parts.items():
        value = as_number(heading or "label", text, mark) if text else None
        own = "months" if own == "M" and unit in YEARS else own
        if own in YEARS and unit in YEARS:
            factor = YEARS[own] / YEARS[unit]
        else:
            factor = 1 if own.casefold() in ("", unit.casefold()) else np.nan
        values[label] = np.nan if value is None or abs(value) > 1e30 else value * factor
    return values
