"""Columns of a user's table that are the answer in disguise, such as a diagnosis code."""

import numpy as np

MOST_VALUES = 200
ROWS_PER_VALUE = 4  # with fewer, any column could follow the labels by chance


def gives_away(column: np.ndarray, labels: np.ndarray) -> bool:
    """Whether each of its values belongs to one class, or each class has one value."""
    most = min(MOST_VALUES, len(labels) // ROWS_PER_VALUE)
    if not 0 < len(np.unique(column[: 2 * MOST_VALUES])) <= most:  # settles a measurement quickly
        return False
    pairs = set(zip(column.tolist(), labels.tolist(), strict=True))
    values, classes = (len(set(side)) for side in zip(*pairs, strict=True))
    return 1 < values <= most and classes > 1 and len(pairs) in (values, classes)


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
