"""Columns of a user's table that give too much away: the answer, or who someone is."""

import re

import numpy as np

from featurebank.support.spelling import words

MOST_VALUES = 200
ROWS_PER_VALUE = 4  # with fewer, any column could follow the labels by chance
PLACE = "site|cent(?:re|er)|hospital|clinic|institution|scanner|device|vendor|camera|cohort"
RARE = "(rare)"  # stands for the values that few people share

_IDENTIFYING = re.compile(
    r"\b(born|dob|date|address|street|post ?code|zip|(tele)?phone|mobile|e? ?mail|initials)\b"
    r"|\b(mrn|ssn|nhs|accession|passport|social security|medical record)\b"
    r"|birth ?(date|day)|of birth|nummer$"
    r"|\b(hospital|insurance|record|chart|file|folder|card|policy|national) (no|nr|num|number|id)\b"
    r"|\b(sur|fore|first|last|full|given|family|vor|nach|patient)name\b|\b(pre)?nom(bre|e)?\b"
    r"|\b(doctor|physician|consultant|surgeon|operator|\w+logist|\w+grapher|reader|kin|by|chart)$"
)
# These may head a measurement too, such as birth weight or texture.
_CONFIDING = re.compile(
    r"birth|\bdate|date\b|note|comment|remark|report|text|description|history|impression"
)
_THING = re.compile(r"site|cent(re|er)|hospital|institution|scanner|device|model|vendor|class|drug")


def identifies(heading: str) -> bool:
    """Whether a column with this heading holds people's names, numbers, addresses or dates."""
    title = " ".join(word for word in words(heading) if not word.isdigit())
    named = re.search(r"\bnames?\b", title) and not _THING.search(title)
    return bool(named or _IDENTIFYING.search(title))


def describes_people(heading: str) -> bool:
    """Whether every study reports it, and breaks its results down by it."""
    return bool(
        re.search(rf"\b(age|sex|gender|race|ethnicity|{PLACE})\b", " ".join(words(heading)))
    )


def is_private(heading: str) -> bool:
    """Whether text under this heading must stay out of a bank: it identifies, or may be notes."""
    return identifies(heading) or bool(_CONFIDING.search(" ".join(words(heading))))


def gives_away(column: np.ndarray, labels: np.ndarray) -> bool:
    """Whether each of its values belongs to one class, or each class has one value."""
    most = min(MOST_VALUES, len(labels) // ROWS_PER_VALUE)
    if not 0 < len(np.unique(column[: 2 * MOST_VALUES])) <= most:  # settles a measurement quickly
        return False
    pairs = set(zip(column.tolist(), labels.tolist(), strict=True))
    values, classes = (len(set(side)) for side in zip(*pairs, strict=True))
    # A number or a list of findings has a label for nearly every row, and so one value for each.
    return (
        1 < values <= most and classes > 1 and len(pairs) in (values, classes * (classes <= most))
    )


def nearly_gives_away(column: np.ndarray, labels: np.ndarray) -> bool:
    """The same but for a typo or two: its few values alone would score 95%."""
    if not 1 < len(np.unique(column[: 2 * MOST_VALUES])) <= MOST_VALUES:
        return False
    (values, rows), (classes, columns) = (
        np.unique(c, return_inverse=True) for c in (column, labels)
    )
    counts = np.zeros((len(values), len(classes)))
    np.add.at(counts, (rows, columns), 1)
    if not 1 < len(values) <= 2 * len(classes) or len(classes) < 2 or counts.sum(axis=0).min() < 10:
        return False
    return bool((counts / counts.sum(axis=0)).max(axis=1).sum() / len(classes) >= 0.95)
