"""Ridge regression a block of rows at a time: scikit-learn would copy a long table twice."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve
from sklearn.utils import gen_batches

BLOCK_ROWS = 2048


def blockwise_ridge(
    block_of: Callable[[slice], np.ndarray], targets: np.ndarray, weights: np.ndarray, alpha: float
) -> tuple[np.ndarray, np.ndarray]:
    """A row of coefficients and an intercept per target. Each block is asked for once."""
    # Sums of squares keep their float32 precision only about a point near the mean.
    origin = block_of(slice(None, None, len(targets) // 64 + 1)).mean(axis=0)
    target_means = weights @ targets / weights.sum()
    gram = np.zeros((len(origin), len(origin)))
    moments, totals = np.zeros((len(origin), targets.shape[1])), np.zeros(len(origin))
    for rows in gen_batches(len(targets), BLOCK_ROWS):
        root = np.sqrt(weights[rows, None], dtype=np.float32)
        block = block_of(rows) - origin
        block *= root
        gram += block.T @ block
        moments += block.T @ ((targets[rows] - target_means).astype(np.float32) * root)
        totals += root[:, 0] @ block
    centre = totals / weights.sum()
    for row, total in zip(gram, totals, strict=True):  # in place: the matrix is large
        row -= total * centre
    gram.flat[:: len(gram) + 1] += alpha
    solution = solve(gram.T, moments, assume_a="pos", overwrite_a=True)
    return solution.T.astype(np.float32), target_means - (origin + centre) @ solution
