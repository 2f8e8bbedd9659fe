"""The contract that every head keeps."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from featurebank.classify.heads.space import Space

State = dict[str, np.ndarray]


class Fold(NamedTuple):
    """How to make heads for one fold, and the rows to give them."""

    new_head: Callable[..., "Head"]
    train: np.ndarray
    held_out: np.ndarray
    shared_bytes: int = 0  # of what else the heads hold in common

    @property
    def nbytes(self) -> int:
        return self.train.nbytes + self.held_out.nbytes + self.shared_bytes


class Head(ClassifierMixin, BaseEstimator, ABC):
    """A scikit-learn classifier of standardised features.

    All that a head learns is in `state_`, as plain numeric arrays, and it predicts from those and
    its parameters alone. So a saved model is the one that was scored, and holds no code.

    Every head takes `random_state` and `class_weight`: "balanced" makes the classes count
    equally in the decision, None makes the rows count equally.
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    space: ClassVar[Space]
    rowless: ClassVar[dict[str, Any]] = {}  # the settings that keep training rows out of `state_`
    # These bring rival OpenMP runtimes, which crash on macOS if they meet in one process.
    openmp: ClassVar[Literal["", "torch", "booster"]] = ""

    class_weight: str | None
    random_state: int | None

    @abstractmethod
    def _learn(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        """Fit to class numbers that count from 0, with row weights whose mean is 1."""

    @abstractmethod
    def _logits(self, X: np.ndarray) -> np.ndarray:
        """A finite score per row and class, whose softmax is the head's probability."""

    def settled(self, rows: int) -> dict[str, Any]:
        """What this head would choose for so many rows, as settings that bind its smaller fits.

        The folds' logits set the saved model's calibration and cut-offs, so all need one scale.
        """
        return {}

    @property
    def stores_rows(self) -> bool:
        return any(getattr(self, name) != value for name, value in self.rowless.items())

    @property
    def tuned_together(self) -> bool:
        """Whether `on_fold` saves work."""
        return False

    @classmethod
    def on_fold(cls, train: np.ndarray, held_out: np.ndarray) -> Fold:
        """Do once what a search's candidates have in common. Such heads only give logits."""
        return Fold(cls, train, held_out)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, labels = validate_data(self, X, y, dtype=np.float32)
        check_classification_targets(labels)
        return self._fit_checked(rows, labels)

    def _fit_checked(self, rows: np.ndarray, labels: np.ndarray) -> Self:
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("The training rows hold only one class.")
        self.state_ = self._learn(rows, codes, compute_sample_weight(self.class_weight, codes))
        return self

    def restore(self, state: State, classes: np.ndarray, n_features: int) -> Self:
        """Become the fitted head that had this `state_`."""
        self.state_, self.classes_, self.n_features_in_ = state, classes, n_features
        return self

    def logits(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float32, reset=False)
        return self._logits(rows).astype(np.float64)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return softmax(self.logits(X), axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self.logits(X).argmax(axis=1)
        return self.classes_[best]

    @property
    def note(self) -> str:
        """What the leaderboard should say of this fit, such as that it is an approximation."""
        return ""
