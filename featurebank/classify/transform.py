"""Scaling and selection as they were fitted, in plain arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

# A channel that was nearly silent in training must not swamp the rest when it fires.
MOST_DEVIATIONS = 10
BLOCK_ROWS = 256  # stays in the processor's cache


def _none() -> np.ndarray:
    return np.empty(0, np.float32)


@dataclass(frozen=True)
class Transform:
    mean: np.ndarray
    scale: np.ndarray
    columns: np.ndarray = field(default_factory=_none)  # those kept, some twice; empty keeps all
    factors: np.ndarray = field(default_factory=_none)  # of those, by which joined sets are weighed
    components: np.ndarray = field(default_factory=_none)  # PCA's; empty for no projection
    # Pairs of a column and the flag that marks its missing values, which count as the mean.
    gaps: np.ndarray = field(default_factory=lambda: np.empty((0, 2), int))

    @classmethod
    def standardising(
        cls, X: np.ndarray, rows: np.ndarray, gaps: np.ndarray, flags_count: bool = False
    ) -> "Transform":
        totals = np.sum([X[part].sum(axis=0, dtype=np.float64) for part in _blocks(rows)], axis=0)
        counts = np.full(X.shape[1], float(len(rows)))
        counts[gaps[:, 0]] = np.maximum(len(rows) - totals[gaps[:, 1]], 1)
        mean = totals / counts
        centred = (_centred(X[part], mean, gaps) for part in _blocks(rows))
        deviation = np.sqrt(sum(np.einsum("ij,ij->j", block, block) for block in centred) / counts)
        # What varies no more than float32's rounding is constant, and is scaled down to nothing.
        scale = np.where(deviation > 1e-6 * np.abs(mean), deviation, np.inf)
        scale[gaps[counts[gaps[:, 0]] < 3, 0]] = np.inf  # two values would follow from these
        if not flags_count:
            scale[gaps[:, 1]] = np.inf
        mean[np.isinf(scale)] = 0  # it has no effect, and may be the value of the only one measured
        return cls(mean.astype(np.float32), np.maximum(scale, 1e-30).astype(np.float32), gaps=gaps)

    @property
    def width(self) -> int:
        return len(self.components) or len(self.columns) or len(self.mean)

    @property
    def kept(self) -> int:
        """Its width, without the repeats and the flags that heads do not see."""
        columns = self.columns if len(self.columns) else np.arange(len(self.mean))
        unseen = self.gaps[np.isinf(self.scale[self.gaps[:, 1]]), 1]
        return len(self.components) or len(np.setdiff1d(columns, unseen))

    @property
    def selected(self) -> np.ndarray:
        """The columns that selection kept and that have a weight. PCA keeps none as they are."""
        weighty = self.columns[self.factors > 0] if len(self.factors) else self.columns
        return np.unique(weighty[:0] if len(self.components) else weighty)

    def standardise(self, X: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            scaled = _centred(X, self.mean, self.gaps)
            scaled /= self.scale
        return scaled.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS, out=scaled)

    def apply(
        self, X: np.ndarray, rows: np.ndarray | None = None, out: np.ndarray | None = None
    ) -> np.ndarray:
        """A block at a time, so that no second copy of a large matrix is made."""
        rows = np.arange(len(X)) if rows is None else rows
        out = np.empty((len(rows), self.width), np.float32) if out is None else out
        for places in _blocks(np.arange(len(rows))):
            scaled = self.standardise(X[rows[places]])
            if len(self.columns):
                scaled = scaled[:, self.columns]
            if len(self.factors):
                scaled *= self.factors
            out[places] = scaled @ self.components.T if len(self.components) else scaled
        return out


def _centred(X: np.ndarray, mean: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    centred = X - mean
    centred[:, gaps[:, 0]] *= 1 - X[:, gaps[:, 1]]
    return centred


def _blocks(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + BLOCK_ROWS] for start in range(0, len(rows), BLOCK_ROWS))
