"""Which things are linked, however indirectly."""

import numpy as np
from numpy.typing import ArrayLike


def components(pairs: ArrayLike, count: int) -> np.ndarray:
    """A number for each of `count` things, from 0 in order of appearance. A pair is a column."""
    left, right = np.asarray(pairs, int).reshape(2, -1)
    if (left == right).all():  # importing SciPy would add a third to a repeated `extract`
        return np.arange(count)
    from scipy import sparse

    graph = sparse.coo_array((np.ones(len(left)), (left, right)), shape=(count, count))
    return sparse.csgraph.connected_components(graph, directed=False)[1]
