"""Which things are linked, however indirectly.

SciPy can tell, but importing it would make a repeated `extract` take a third longer.
"""

import numpy as np
from numpy.typing import ArrayLike


def components(pairs: ArrayLike, count: int) -> np.ndarray:
    """A number for each of `count` things, from 0 in order of appearance. A pair is a column."""
    return np.unique(first_linked(pairs, count), return_inverse=True)[1]


def first_linked(pairs: ArrayLike, count: int) -> np.ndarray:
    """For each thing, the first of those that it is linked with, which may be itself."""
    left, right = np.asarray(pairs, int).reshape(2, -1)
    first = np.arange(count)
    while (apart := left != right).any():
        left, right = left[apart], right[apart]
        np.minimum.at(first, np.maximum(left, right), np.minimum(left, right))
        while (first != first[first]).any():  # each step halves every chain
            first = first[first]
        left, right = first[left], first[right]
    return first
