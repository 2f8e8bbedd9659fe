"""Heads that are one weight per column and class."""

import warnings
from typing import ClassVar

import numpy as np
from scipy.linalg import solve
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.preprocessing import label_binarize
from sklearn.utils import gen_batches

from featurebank.classify.heads.base import State
from featurebank.classify.heads.classical import ClassicalHead, per_class
from featurebank.classify.space import Real, Space
from featurebank.errors import Notice

MAX_ITERATIONS = 500
BLOCK_ROWS = 4096


class LinearHead(ClassicalHead):
    def _scores(self, state: State, X: np.ndarray) -> np.ndarray:
        return per_class(X @ state["weights"].T + state["intercept"])


class Logistic(LinearHead):
    name = "logistic"
    summary = "Multinomial logistic regression"
    lift = 0.5
    space: ClassVar[Space] = {"C": Real(0.001, 1000, log=True)}

    def __init__(
        self, C: float = 0.1, class_weight: str | None = "balanced", random_state: int | None = 0
    ) -> None:
        self.C = C
        self.class_weight = class_weight
        self.random_state = random_state

    def _train(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        model = LogisticRegression(C=self.C, max_iter=MAX_ITERATIONS)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(X, codes, sample_weight=weights)
        if model.n_iter_.max() >= MAX_ITERATIONS:
            message = f"Logistic regression stopped after {MAX_ITERATIONS} steps, unconverged."
            warnings.warn(message, Notice, stacklevel=2)
        return {"weights": model.coef_, "intercept": model.intercept_}


class Ridge(LinearHead):
    name = "ridge"
    summary = "Least squares with a weight penalty, solved in one step"
    lift = 0.15
    space: ClassVar[Space] = {"penalty": Real(0.001, 100, log=True)}

    def __init__(
        self,
        penalty: float = 0.3,
        class_weight: str | None = "balanced",
        random_state: int | None = 0,
    ) -> None:
        self.penalty = penalty
        self.class_weight = class_weight
        self.random_state = random_state

    def _train(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        # A penalty per column suits nine columns as well as thousands.
        alpha = self.penalty * X.shape[1]
        if len(X) > max(BLOCK_ROWS, X.shape[1]):
            return _long_ridge(X, codes, weights, alpha)
        model = RidgeClassifier(alpha=alpha, solver="cholesky").fit(X, codes, sample_weight=weights)
        return {"weights": np.atleast_2d(model.coef_), "intercept": np.atleast_1d(model.intercept_)}


def _long_ridge(X: np.ndarray, codes: np.ndarray, weights: np.ndarray, alpha: float) -> State:
    """The same solution, a block of rows at a time: scikit-learn would copy the table twice."""
    targets = label_binarize(codes, classes=np.unique(codes), neg_label=-1)
    shares = weights / weights.sum()
    blocks = list(gen_batches(len(X), BLOCK_ROWS))
    centre = np.sum([shares[rows] @ X[rows] for rows in blocks], axis=0)
    gram, moments = alpha * np.eye(X.shape[1]), np.zeros((X.shape[1], targets.shape[1]))
    for rows in blocks:
        root = np.sqrt(weights[rows, None], dtype=np.float32)
        block = (X[rows] - centre.astype(np.float32)) * root
        gram += block.T @ block
        moments += block.T @ (targets[rows].astype(np.float32) * root)
    solution = solve(gram, moments, assume_a="pos")
    return {
        "weights": solution.T.astype(np.float32),
        "intercept": shares @ targets - centre @ solution,
    }
