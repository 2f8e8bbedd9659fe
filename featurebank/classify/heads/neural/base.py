"""What the neural heads share, apart from training: their state, and prediction from it."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit
from sklearn.utils import gen_batches

from featurebank.classify.heads.base import Head, State
from featurebank.errors import FeaturebankError, UsageError
from featurebank.targets.lesson import Lesson

if TYPE_CHECKING:
    from featurebank.classify.heads.neural.training import Layer, Trainer

ROWS_AT_ONCE = 64
COUNTS = ("epochs", "batch_size", "layers", "channels", "width", "queries")


class NeuralHead(Head):
    """A network that ends in a linear layer.

    `state_` holds `weights_N` and `bias_N` for each layer, and `loss_curve` and, of classes,
    `accuracy_curve` for the training rows, with a value per supervised epoch.
    """

    openmp = "torch"

    @abstractmethod
    def _train(self, trainer: "Trainer") -> list["Layer"]:
        """The fitted layers, first to last."""

    @abstractmethod
    def _forward(self, X: np.ndarray) -> np.ndarray:
        """The logits of a few rows."""

    def _learn(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        return self._trained(X, Lesson("classes", codes, codes), weights)

    def _learn_table(self, X: np.ndarray, lesson: Lesson) -> State:
        return self._trained(X, lesson, np.ones(len(X)))

    def _trained(self, X: np.ndarray, lesson: Lesson, weights: np.ndarray) -> State:
        check_settings(self)
        from featurebank.classify.heads.neural.training import Trainer

        trainer = Trainer(X, lesson, weights, self.random_state)
        layers = self._train(trainer)
        state = {"loss_curve": np.array(trainer.loss_curve)}
        if lesson.form == "classes":
            state["accuracy_curve"] = np.array(trainer.accuracy_curve)
        for i, layer in enumerate(layers):
            state[f"weights_{i}"], state[f"bias_{i}"] = (part.numpy(force=True) for part in layer)
        return check_state(self, state)

    def _logits(self, X: np.ndarray) -> np.ndarray:
        # In float64, so that a row's result does not depend on the rows that come with it.
        batches = gen_batches(len(X), ROWS_AT_ONCE)
        return np.vstack([self._forward(X[rows].astype(np.float64)) for rows in batches])

    def _layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        count = sum(key.startswith("weights_") for key in self.state_)
        return [(self.state_[f"weights_{i}"], self.state_[f"bias_{i}"]) for i in range(count)]

    def _dense(self, X: np.ndarray, activation: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        *hidden, (last_weights, last_bias) = self._layers()
        for weights, bias in hidden:
            X = activation(X @ weights + bias)
        return X @ last_weights + last_bias


class SigmoidHead(NeuralHead):
    """Dense sigmoid layers over features scaled to [0, 1] by the training rows' range."""

    def _learn(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        low, span = X.min(axis=0), np.ptp(X, axis=0)
        state = super()._learn(unit_range(X, low, span), codes, weights)
        return state | {"low": low, "span": span}

    def _forward(self, X: np.ndarray) -> np.ndarray:
        return self._dense(unit_range(X, self.state_["low"], self.state_["span"]), expit)


def check_settings(head: Head) -> None:
    """Refuse the values that would give an untrained network without any error."""
    for name, value in head.get_params().items():
        if name.rstrip("_1234") in COUNTS and value < 1:
            raise UsageError(f"The {head.name} head needs {name} of 1 or more, not {value}.")
        if name.endswith("rate") and value <= 0:
            raise UsageError(f"The {head.name} head needs {name} above 0, not {value}.")
        if name == "sparsity" and not 0 < value < 1:
            raise UsageError(f"The {head.name} head needs {name} in (0, 1), not {value}.")
        if name == "dropout" and not 0 <= value < 1:
            raise UsageError(f"The {head.name} head needs {name} in [0, 1), not {value}.")


def check_state(head: Head, state: State) -> State:
    if not all(np.isfinite(array).all() for array in state.values()):
        raise FeaturebankError(
            f"The {head.name} head diverged. Standardise its features or lower its rates."
        )
    return state


def unit_range(X: np.ndarray, low: np.ndarray, span: np.ndarray) -> np.ndarray:
    """A column that was constant in training stays at 0: its weights were never trained."""
    return np.clip(X - low, 0, span) / np.where(span > 0, span, 1)
