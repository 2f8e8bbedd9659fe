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
