"""ElasticNet regression for many targets and penalties on one Gram matrix.

Coordinate descent costs in proportion to the width, yet few columns ever get a weight. So each
penalty is solved on the few that are likely to, and the rest are only checked afterwards.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn import config_context
from sklearn.linear_model import enet_path

L1_RATIO = 0.5


@dataclass(frozen=True)
class Regressions:
    """All that least squares needs of some rows: products of centred columns and targets."""

    gram: np.ndarray  # column by column
    products: np.ndarray  # target by column
    targets: np.ndarray  # target by row

    @classmethod
    def of(cls, X: np.ndarray, targets: np.ndarray) -> Self:
        """From columns that are centred already."""
        centred = targets - targets.mean(axis=1, keepdims=True)
        return cls(X.T @ X, centred @ X, centred)

    def without(self, held: np.ndarray, held_X: np.ndarray) -> Self:
        """The same for all but the held rows, whose share is subtracted rather than recomputed."""
        rest = np.delete(self.targets, held, axis=1)
        # One extra row moves the centre to the mean of the remaining rows.
        root = rest.shape[1] ** 0.5
        X = np.vstack([held_X, held_X.sum(axis=0) / root])
        targets = np.column_stack([self.targets[:, held], -rest.sum(axis=1) / root])
        gram = X.T @ X
        np.subtract(self.gram, gram, out=gram)
        centred = rest - rest.mean(axis=1, keepdims=True)
        return type(self)(gram, self.products - targets @ X, centred)

    def path(self, target: int, alphas: np.ndarray, tolerance: float) -> Iterator[np.ndarray]:
        """The weights at each of the falling penalties in turn."""
        y, products = self.targets[target], self.products[target]
        weights = earlier = np.zeros(len(self.gram), dtype=np.float32)
        pull, order = np.abs(products) / len(y), np.random.RandomState(0)
        for alpha in alphas.tolist():
            likely = (weights != 0) | (pull > alpha * L1_RATIO)
            # Paths are nearly straight, so carrying on in the same direction is a good start.
            guess = weights + 0.8 * (weights - earlier)
            earlier, weights = weights, np.where(guess * weights > 0, guess, 0)
            missed = likely
            while missed.any():
                rows = self.gram.compress(likely, axis=0)
                problem = rows.compress(likely, axis=1), products[likely], y
                weights[likely] = _solve(*problem, alpha, weights[likely], tolerance, order)
                pull = np.abs(products - weights[likely] @ rows) / len(y)
                missed = ~likely & (pull > alpha * L1_RATIO)
                likely |= missed
            yield weights

    def pulls(self, weights: np.ndarray) -> np.ndarray:
        """Each column's covariance with each residual, in size. Past the L1 penalty, it enters."""
        return np.abs(self.products - weights @ self.gram) / self.targets.shape[1]


def _solve(
    gram: np.ndarray,
    products: np.ndarray,
    y: np.ndarray,
    alpha: float,
    start: np.ndarray,
    tolerance: float,
    order: np.random.RandomState,
) -> np.ndarray:
    with config_context(skip_parameter_validation=True):
        _, weights, _ = enet_path(
            np.broadcast_to(np.float32(0), (len(y), len(gram))),  # only its shape is read
            y,
            l1_ratio=L1_RATIO,
            alphas=[alpha],
            precompute=gram,
            Xy=products,
            coef_init=start,
            tol=tolerance,
            check_input=False,
            do_screening=False,  # these columns have been screened
            selection="random",  # on correlated columns, far fewer sweeps than a fixed order
            random_state=order,
        )
    return weights[:, 0]
