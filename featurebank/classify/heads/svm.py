"""A support vector machine whose kernel is computed by BLAS, which is far quicker than libsvm."""

from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh
from scipy.spatial.distance import squareform
from sklearn import config_context
from sklearn.svm import SVC
from sklearn.utils import gen_batches

from featurebank.classify.heads.base import Fold, State
from featurebank.classify.heads.classical import ClassicalHead
from featurebank.classify.heads.least_squares import blockwise_ridge
from featurebank.classify.heads.space import Choice, Real, Space
from featurebank.errors import unknown

KERNELS = ("rbf", "linear")
SOLVERS = ("auto", "exact", "landmarks")
EXACT_ROWS = 5000  # libsvm needs the whole kernel in float64: 200 MB at this size
LANDMARKS = 2000
BATCH_ROWS = 1024
LEAST_EXPONENT = -60  # further down lie denormal numbers, which are slow


class SVM(ClassicalHead):
    """One machine per pair of classes. A class's logit is the margin of its worst defeat."""

    name = "svm"
    summary = "Support vector machine with an RBF or linear kernel"
    lift = 0.2
    rowless: ClassVar[dict[str, Any]] = {"kernel": "linear"}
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
        solver: str = "auto",
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver

    def settled(self, rows: int) -> dict[str, Any]:
        if self.solver != "auto":
            return {"solver": self.solver}
        return {"solver": "exact" if rows <= EXACT_ROWS else "landmarks"}

    def _train(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        if self.solver not in SOLVERS:
            raise unknown("solver", self.solver, SOLVERS)
        scale, exact = _scale(X), self.settled(len(X))["solver"] == "exact"
        state = (self._exact if exact else self._approximate)(X, codes, weights, scale)
        if self._is_linear():  # its vectors add up to a weight per column and pair
            state["weights"] = scale * state.pop("vectors").T @ state.pop("dual").astype(float)
        return state | {"scale": np.array([scale]), "approximate": np.array([not exact], np.uint8)}

    def _exact(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray, scale: float) -> State:
        kernel = np.empty((len(X), len(X)))
        for rows in gen_batches(len(X), BATCH_ROWS // 4):  # half of the work: it is symmetric
            kernel[rows, : rows.stop] = self._kernel(X[rows], X[: rows.stop], scale)
            kernel[: rows.start, rows] = kernel[rows, : rows.start].T
        dual, intercept = self._solve(kernel, codes, weights)
        support = dual.any(axis=1)
        return {"vectors": X[support], "dual": dual[support], "intercept": intercept}

    def _solve(
        self, kernel: np.ndarray, codes: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's weight in each pair's machine, and the machines' intercepts."""
        with config_context(assume_finite=True):
            machine = SVC(kernel="precomputed", C=self.C, tol=self.tolerance)
            machine.fit(kernel, codes, sample_weight=weights)
        count, support = len(self.classes_), machine.support_
        sign = -1 if count == 2 else 1  # scikit-learn flips the sign for two classes
        # libsvm gives each row a weight against each of the other classes in turn.
        pairs = squareform(np.arange(len(machine.intercept_)))[~np.eye(count, dtype=bool)]
        own_pairs = pairs.reshape(count, -1)[codes[support]]
        dual = np.zeros((len(codes), len(machine.intercept_)), np.float32)
        dual[support[:, None], own_pairs] = sign * machine.dual_coef_.T
        return dual, sign * machine.intercept_

    def _approximate(
        self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray, scale: float
    ) -> State:
        """A least-squares SVM on Nystroem features, whose cost is linear in the rows."""
        rng = np.random.default_rng(self.random_state)
        count = min(LANDMARKS, len(X))
        landmarks = X[rng.choice(len(X), count, replace=False, p=weights / weights.sum())]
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

    def _is_linear(self) -> bool:
        if self.kernel not in KERNELS:
            raise unknown("kernel", self.kernel, KERNELS)
        return self.kernel == "linear"

    def _kernel(self, left: np.ndarray, right: np.ndarray, scale: float) -> np.ndarray:
        products = left @ right.T
        if self._is_linear():
            return np.multiply(products, scale, out=products)
        return _bell(_to_distances(products, left, right, -self.gamma * scale))

    def _scores(self, state: State, X: np.ndarray) -> np.ndarray:
        logits = np.empty((len(X), len(self.classes_)))
        for rows in gen_batches(len(X), BATCH_ROWS):
            if "weights" in state:
                margins = X[rows] @ state["weights"]
            else:
                kernel = self._kernel(X[rows], state["vectors"], state["scale"].item())
                margins = kernel @ state["dual"]
            logits[rows] = self._worst_defeats(margins + state["intercept"])
        return logits

    def _worst_defeats(self, margins: np.ndarray) -> np.ndarray:
        logits = np.zeros((len(self.classes_), len(margins)))
        pairs = combinations(logits, 2)
        for margin, (first, second) in zip(margins.T, pairs, strict=True):
            np.minimum(first, margin, out=first)
            np.minimum(second, -margin, out=second)
        return logits.T

    @property
    def note(self) -> str:
        if self.state_["approximate"].item():
            return f"An approximate SVM: least squares on up to {LANDMARKS:,} landmark rows."
        return ""

    @property
    def tuned_together(self) -> bool:
        return self.solver == "exact"

    @classmethod
    def on_fold(cls, train: np.ndarray, held_out: np.ndarray) -> Fold:
        if len(train) > EXACT_ROWS:
            return super().on_fold(train, held_out)
        scale = _scale(train)
        distances = np.vstack(
            [_to_distances(X @ train.T, X, train, scale) for X in (train, held_out)]
        )
        numbers = np.arange(len(distances), dtype=np.float32)[:, None]
        return Fold(
            lambda **params: _NumberedSVM(**params).reading(distances),
            numbers[: len(train)],
            numbers[len(train) :],
            distances.nbytes,
        )


class _NumberedSVM(SVM):
    """The same machine, whose only column is a row's number among distances that are known."""

    tolerance = 0.02  # of a margin of 1: enough to compare candidates, in two thirds of the steps
    note = ""

    def reading(self, distances: np.ndarray) -> Self:
        """Squared and scaled, from each row to the training rows, which come first."""
        self._distances = distances
        return self

    # Row numbers need none of scikit-learn's checks, which would take a tenth of the time.
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        return self._fit_checked(np.asarray(X), np.asarray(y))

    def logits(self, X: ArrayLike) -> np.ndarray:
        return self._logits(np.asarray(X))

    def _train(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        # A product is minus half of a squared distance, but for terms that the intercept absorbs.
        linear = self._is_linear()
        kernel = self._distances / -2 if linear else _bell(self._distances * -self.gamma)
        dual, intercept = self._solve(kernel[: len(X)], codes, weights)
        margins = (kernel[rows] @ dual + intercept for rows in gen_batches(len(kernel), BATCH_ROWS))
        return {"logits": np.vstack(list(map(self._worst_defeats, margins)))}

    def _scores(self, state: State, X: np.ndarray) -> np.ndarray:
        return state["logits"][X[:, 0].astype(int)]


def _scale(X: np.ndarray) -> float:
    """One over the total variance, which is the width of standardised rows, but not after PCA."""
    variance = float(_squared_norms(X).mean() - np.square(X.mean(axis=0)).sum())
    return 1 / variance if variance > 0 else 1.0


def _to_distances(
    products: np.ndarray, left: np.ndarray, right: np.ndarray, factor: float
) -> np.ndarray:
    """In place, from two sets of rows' products to a multiple of their squared distances."""
    products *= -2
    products += _squared_norms(left)[:, None]
    products += _squared_norms(right)
    products *= factor
    return products


def _squared_norms(X: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", X, X)


def _bell(exponents: np.ndarray) -> np.ndarray:
    return np.exp(exponents.clip(LEAST_EXPONENT, 0, out=exponents), out=exponents)
