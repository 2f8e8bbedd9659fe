"""Where rows lie on the report's map. A worker computes this, and need not load matplotlib."""

import warnings

import numpy as np


def map_points(rows: np.ndarray) -> np.ndarray:
    """Two coordinates for each row, or none at all if the rows are too few or too narrow."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    distinct = len(np.unique(rows, axis=0))
    if distinct < 10 or rows.shape[1] < 2:
        return np.empty((0, 2))
    with warnings.catch_warnings(action="ignore"):
        reduced = PCA(min(30, distinct - 1, rows.shape[1]), random_state=0).fit_transform(rows)
        embedding = TSNE(perplexity=min(30, len(rows) / 4), max_iter=400, random_state=0)
        return embedding.fit_transform(reduced)
