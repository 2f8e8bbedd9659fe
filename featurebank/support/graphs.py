"""Which things are linked, however indirectly."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def components(pairs: ArrayLike, count: int) -> np.ndarray:
    """A number for each of `count` things, from 0 in order of appearance. A pair is a column."""
    ends = np.asarray(pairs, int).reshape(2, -1)
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(count, count))
    return connected_components(graph, directed=False)[1]
