"""A small network over a sample's parts, after the attention pooling of Ilse and others (2018).

The parts go through a non-linear step before they are pooled, which a pooled row cannot have.
The output is linear and has no bias, so a sample's logits are exactly the sum of its parts' shares;
a number is the training mean and that sum.
"""

import math
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from featurebank.bank.parts import VIEW, HeldParts, ManyParts, Parts
from featurebank.classify.features import Fold
from featurebank.classify.heads.base import Head, State, registered
from featurebank.classify.heads.neural.base import check_settings, check_state
from featurebank.classify.heads.space import Choice, Integer, Real
from featurebank.classify.transform import MOST_DEVIATIONS
from featurebank.targets import Target
from featurebank.targets.lesson import KINDS, Lesson


@registered
class Attention(Head):
    """It takes `bank.parts(name)`. In a table, each row is a sample of one part."""

    name = "attention"
    summary = "A small network that weighs a sample's patches, frames or tiles, and can show which"
    targets = KINDS
    takes = "parts"
    openmp = "torch"
    space = {
        "width": Integer(32, 128, log=True),
        "queries": Choice((1, 2, 4, 8)),
        "rate": Real(1e-3, 2e-2, log=True),
        "dropout": Real(0, 0.6),
    }

    width: int = 64
    queries: int = 4
    rate: float = 5e-3
    dropout: float = 0.3
    epochs: int = 12
    batch_size: int = 32

    def suited(self, target: Target, rows: int) -> dict[str, Any]:
        """Findings lie in different places, and the queries take many steps to share them out."""
        if target.name != "multilabel":
            return {}
        return {"queries": 8, "rate": 0.01, "epochs": min(max(self.epochs, 45_000 // rows), 30)}

    def inputs(self, fold: Fold) -> tuple[Any, Lesson, Any]:
        parts, task = fold.features.parts, fold.task
        assert parts is not None
        return parts.take(task.train), task.target.lesson(task.y), parts.take(task.held_out)

    def fit(self, X: ManyParts | ArrayLike, y: ArrayLike) -> Self:
        if not isinstance(X, ManyParts):
            return super().fit(X, y)
        check_classification_targets(y)
        if len(labels := np.asarray(y)) != len(X):
            raise ValueError(f"There are {len(X)} samples, but {len(labels)} labels.")
        self.state_ = self._learn(X, *self._weighed(labels))
        self.n_features_in_ = len(self.state_["mean"])
        return self

    def logits(self, X: ManyParts | ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        if not isinstance(X, ManyParts):
            X = validate_data(self, X, dtype=np.float32, reset=False)
        return self._logits(X) + self.centre

    def restore(self, state: State, classes: np.ndarray, n_features: int) -> Self:
        return super().restore(state, classes, len(state["mean"]))

    def _learn(self, X: Any, codes: np.ndarray, weights: np.ndarray) -> State:
        return self._trained(X, Lesson("classes", codes, codes), weights)

    def _learn_table(self, X: Any, lesson: Lesson) -> State:
        return self._trained(X, lesson, np.ones(len(X)))

    def _trained(self, X: Any, lesson: Lesson, weights: np.ndarray) -> State:
        check_settings(self)
        from featurebank.classify.heads.neural.attention_training import train

        learnt, scaling = train(self, _as_parts(X), lesson, weights)
        return check_state(self, learnt) | {"mean": scaling.mean, "scale": scaling.scale}

    def _logits(self, X: Any) -> np.ndarray:
        return np.array([self.evidence(parts).sum(axis=0) for parts in _as_parts(X)])

    def evidence(self, parts: Parts) -> np.ndarray:
        """(parts, outputs): what each adds to the logits."""
        state = self.state_
        runs = (parts.take(slice(at, at + 4096)) for at in range(0, len(parts.codes), 4096))
        hidden = np.maximum(np.vstack([self._inner(run) for run in runs], dtype=np.float64), 0)
        if parts.kind != "patches":
            return self._shares(hidden + state["position"][parts.places[:, VIEW].astype(int)])

        side = math.isqrt(len(hidden))
        grid = np.pad(hidden.reshape(side, side, -1), [(0, side % 2)] * 2 + [(0, 0)])
        blocks = grid.reshape(len(grid) // 2, 2, len(grid) // 2, 2, -1)
        highest = blocks.max(axis=(1, 3), keepdims=True)
        cells = highest[:, 0, :, 0] + state["position"]
        around = sliding_window_view(np.pad(cells, [(1, 1), (1, 1), (0, 0)]), (3, 3), axis=(0, 1))
        cells += np.maximum(np.tensordot(around, state["kernel"].transpose(1, 2, 3, 0), 3), 0)
        shares = self._shares(cells.reshape(-1, cells.shape[2]))
        # A cell's share goes to its four patches, by how much of its maximum each supplied.
        supplied = (blocks * (blocks == highest)).sum(axis=4, keepdims=True)
        supplied[:, 0, :, 0] += 1e-9
        supplied /= supplied.sum(axis=(1, 3), keepdims=True)
        spread = supplied * shares.reshape(len(cells), 1, len(cells), 1, -1)
        return spread.reshape(len(grid), len(grid), -1)[:side, :side].reshape(side * side, -1)

    def _inner(self, parts: Parts) -> np.ndarray:
        state = self.state_
        scaled = (parts.values - state["mean"]) / state["scale"]
        return scaled.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS) @ state["inner"].T + state["bias"]

    def _shares(self, hidden: np.ndarray) -> np.ndarray:
        hidden = hidden - hidden.mean(axis=1, keepdims=True)
        hidden /= np.sqrt(hidden.var(axis=1, keepdims=True) + 1e-5)
        attention = softmax(hidden @ self.state_["queries"], axis=0)
        return self._rescaled(np.einsum("pq,qpc->pc", attention, hidden @ self.state_["outer"]))

    def example(self) -> ManyParts:
        """A generated sample. Stored models are checked by it: never change it."""
        mean, scale, position = (self.state_[name] for name in ("mean", "scale", "position"))
        count = (2 * len(position)) ** 2 if "kernel" in self.state_ else 5
        spread = np.where(np.isfinite(scale), scale, 0)
        noise = np.arange(count * len(mean)).reshape(count, -1) ** 2 % 251
        kind: Any = "patches" if "kernel" in self.state_ else "frames"
        ranges = np.array([mean - 2 * spread, spread / 64])
        return HeldParts([Parts(kind, noise.astype(np.uint8), ranges, np.zeros((count, 4)))])


def _as_parts(X: ManyParts | np.ndarray) -> ManyParts:
    if isinstance(X, ManyParts):
        return X
    return HeldParts([Parts.of("frames", row[None], np.zeros((1, 4))) for row in X])
