"""A support vector machine whose kernel is computed by BLAS, which is far quicker than libsvm."""

from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import eigh
from sklearn import config_context
from sklearn.svm import SVC
from sklearn.utils import gen_batches

from featurebank.classify.heads.base import Fold, State
from featurebank.classify.heads.classical import ClassicalHead
from featurebank.classify.heads.least_squares import blockwise_ridge
from featurebank.classify.space import Choice, Real, Space
from featurebank.errors import unknown

KERNELS = ("rbf", "linear")
EXACT_ROWS = 5000  # libsvm needs the whole kernel in float64: 200 MB at this size
LANDMARKS = 2000
BATCH_ROWS = 1024
LEAST_EXPONENT = -60  # further down lie denormal numbers, which are slow


class SVM(ClassicalHead):
    """One machine per pair of classes. A class's logit is the margin of its worst defeat."""

    name = "svm"
    summary = "Support vector machine with an RBF or linear kernel"
    lift = 0.2
    tuned_together = True
    tolerance: ClassVar[float] = 1e-3
    space: ClassVar[Space] = {
        "kernel": Choice(KERNELS),
        "C": Real(0.01, 1000, log=True),
        "gamma": Real(0.01, 100, log=True),
    }

    def __init__(
        self,
        kernel: str = "rbf",
        C: float = 10.0,
        gamma: float = 0.3,
        class_weight: str | None = "balanced",
        random_state: int | None = 0,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.class_weight = class_weight
        self.random_state = random_state

    def _train(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        if self.kernel not in KERNELS:
            raise unknown("kernel", self.kernel, KERNELS)
        # The total variance is the number of columns if they are standardised, but not after PCA.
        variance = self._total_variance(X)
        scale = 1 / variance if variance > 0 else 1.0
        solve = self._exact if len(X) <= EXACT_ROWS else self._approximate
        return solve(X, codes, weights, scale) | {
            "scale": np.array([scale]),
            "approximate": np.array([len(X) > EXACT_ROWS], dtype=np.uint8),
        }

    def _exact(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray, scale: float) -> State:
        kernel = np.empty((len(X), len(X)))
        for rows in gen_batches(len(X), BATCH_ROWS // 4):  # half of the work: it is symmetric
            kernel[rows, : rows.stop] = self._kernel(X[rows], X[: rows.stop], scale)
            kernel[: rows.start, rows] = kernel[rows, : rows.start].T
        with config_context(assume_finite=True):
            machine = SVC(kernel="precomputed", C=self.C, tol=self.tolerance)
            machine.fit(kernel, codes, sample_weight=weights)

        owner = codes[machine.support_]
        pairs = list(combinations(range(len(self.classes_)), 2))
        dual = np.zeros((len(owner), len(pairs)), dtype=np.float32)
        for column, (first, second) in enumerate(pairs):
            dual[owner == first, column] = machine.dual_coef_[second - 1, owner == first]
            dual[owner == second, column] = machine.dual_coef_[first, owner == second]
        sign = -1 if len(pairs) == 1 else 1  # scikit-learn flips the sign for two classes
        return {
            "vectors": X[machine.support_],
            "dual": sign * dual,
            "intercept": sign * machine.intercept_,
        }

    def _approximate(
        self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray, scale: float
    ) -> State:
        """A least-squares SVM on Nystroem features, whose cost is linear in the rows."""
        rng = np.random.default_rng(self.random_state)
        landmarks = X[rng.choice(len(X), LANDMARKS, replace=False, p=weights / weights.sum())]
        values, axes = eigh(self._kernel(landmarks, landmarks, scale), driver="evd")
        sound = values > 1e-6 * values[-1]  # the rest is rounding error
        whiten = axes[:, sound] / np.sqrt(values[sound])
        coefficients, intercept = blockwise_ridge(
            lambda rows: self._kernel(X[rows], landmarks, scale) @ whiten,
            np.eye(len(self.classes_), dtype=np.float32)[codes],
            weights,
            1 / self.C,
        )
        first, second = np.triu_indices(len(self.classes_), 1)
        return {
            "vectors": landmarks,
            "dual": whiten @ (coefficients[first] - coefficients[second]).T,
            "intercept": intercept[first] - intercept[second],
        }

    def _kernel(self, left: np.ndarray, right: np.ndarray, scale: float) -> np.ndarray:
        kernel = self._products(left, right)
        if self.kernel == "linear":
            return np.multiply(kernel, scale, out=kernel)
        kernel *= 2
        kernel -= self._squared_norms(left)[:, None]
        kernel -= self._squared_norms(right)
        kernel *= self.gamma * scale
        return np.exp(kernel.clip(LEAST_EXPONENT, 0, out=kernel), out=kernel)

    def _products(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left @ right.T

    def _squared_norms(self, X: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", X, X)

    def _total_variance(self, X: np.ndarray) -> float:
        return float(self._squared_norms(X).mean() - np.square(X.mean(axis=0)).sum())

    def _scores(self, state: State, X: np.ndarray) -> np.ndarray:
        logits = np.zeros((len(X), len(self.classes_)))
        for rows in gen_batches(len(X), BATCH_ROWS):
            kernel = self._kernel(X[rows], state["vectors"], state["scale"].item())
            margins = kernel @ state["dual"] + state["intercept"]
            pairs = combinations(range(len(self.classes_)), 2)
            for margin, (first, second) in zip(margins.T, pairs, strict=True):
                logits[rows, first] = np.minimum(logits[rows, first], margin)
                logits[rows, second] = np.minimum(logits[rows, second], -margin)
        return logits

    @property
    def note(self) -> str:
        if self.state_["approximate"].item():
            return f"approximate above {EXACT_ROWS:,} rows: {LANDMARKS:,} landmarks"
        return ""

    @classmethod
    def on_fold(cls, train: np.ndarray, held_out: np.ndarray) -> Fold:
        if len(train) > EXACT_ROWS:
            return super().on_fold(train, held_out)
        plain = SVM()
        shared = _Products(
            np.vstack([train @ train.T, held_out @ train.T]),
            np.concatenate([plain._squared_norms(train), plain._squared_norms(held_out)]),
            plain._total_variance(train),
        )
        numbers = np.arange(len(shared.products), dtype=np.float32)[:, None]
        return Fold(
            lambda **params: _NumberedSVM(**params).reading(shared),
            numbers[: len(train)],
            numbers[len(train) :],
        )


@dataclass(frozen=True)
class _Products:
    """All that any kernel needs of a fold. The held-out rows follow the training rows."""

    products: np.ndarray  # of every row with every training row
    squared_norms: np.ndarray
    total_variance: float


class _NumberedSVM(SVM):
    """The same machine, whose only column is a row's number in products that are already known."""

    tolerance = 0.02  # of a margin of 1: enough to compare candidates, in two thirds of the steps

    def reading(self, shared: _Products) -> Self:
        self._shared = shared
        return self

    def _products(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return self._shared.products[left[:, 0].astype(int)].take(right[:, 0].astype(int), axis=1)

    def _squared_norms(self, X: np.ndarray) -> np.ndarray:
        return self._shared.squared_norms[X[:, 0].astype(int)]

    def _total_variance(self, X: np.ndarray) -> float:
        return self._shared.total_variance
