"""Heads that are one weight per column and class."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import eigh, solve
from scipy.optimize import minimize
from scipy.special import expit
from sklearn import config_context, linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import label_binarize
from sklearn.utils import gen_batches

from featurebank.classify.features import Fold
from featurebank.classify.heads.base import State, registered
from featurebank.classify.heads.classical import ClassicalHead
from featurebank.classify.heads.space import Real, decode
from featurebank.errors import notice

MAX_ITERATIONS = 500
UNCONVERGED = f"Logistic regression stopped after {MAX_ITERATIONS} steps, unconverged."
VALUE_PENALTY = 0.01  # per column: a number is fitted far more readily than a class
LONG_ROWS = 4096
BLOCK_ROWS = 2048  # at a time, since scikit-learn would copy a long table twice


class LinearHead(ClassicalHead):
    linear = True
    _shared: dict[bytes, Any] | None = None  # between the fits of one path

    def path(self, fold: Fold) -> np.ndarray:
        """Each fit starts from the one before, or shares its decomposition."""
        (train, lesson, held_out), self._shared = self.inputs(fold), {}
        settings = (decode(self.space, [at]) for at in np.linspace(-1, 1, self.knots).tolist())
        with config_context(assume_finite=True, skip_parameter_validation=True):
            return np.array(
                [self.set_params(**s).teach(train, lesson).logits(held_out) for s in settings]
            )

    def _scores(self, state: State, X: np.ndarray) -> np.ndarray:
        return X @ state["weights"].T + state["intercept"]


@registered
class Logistic(LinearHead):
    name = "logistic"
    summary = "Logistic regression; of a number, a linear fit that outliers sway less"
    at_once = "all"
    lift = 0.5
    space = {"C": Real(0.001, 1000, log=True)}
    knots = 10

    C: float = 0.1

    @property
    def _warm(self) -> dict[bytes, Any]:
        """Under a weak penalty a fit stops short, so its start would show in its answer."""
        return self._shared if self._shared is not None and self.C <= 1 else {}

    def _train(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        model = linear_model.LogisticRegression(max_iter=MAX_ITERATIONS, warm_start=True)
        model = self._warm.setdefault(b"", model).set_params(C=self.C)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(X, codes, sample_weight=weights)
        if model.n_iter_.max() >= MAX_ITERATIONS:
            notice(UNCONVERGED)
        return {"weights": model.coef_, "intercept": model.intercept_}

    def _train_columns(self, X: np.ndarray, y: np.ndarray, marks: bool) -> State:
        """All columns share each pass over the rows. Values are taken to have logistic errors."""
        known, y, shape = ~np.isnan(y), np.nan_to_num(y), (y.shape[1], X.shape[1] + 1)
        penalty = 1 / self.C if marks else VALUE_PENALTY * X.shape[1] / self.C

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            weights, intercept = np.hsplit(point.reshape(shape), [-1])
            scores = X @ weights.T.astype(np.float32) + intercept.T
            if marks:
                losses, slopes = np.logaddexp(0, scores) - y * scores, expit(scores) - y
            else:
                losses, slopes = np.logaddexp(scores - y, y - scores), np.tanh(scores - y)
            slopes = (slopes * known).T.astype(np.float32)
            slope = np.column_stack([slopes @ X + penalty * weights, slopes.sum(axis=1)])
            value = losses[known].sum() + penalty * np.square(weights).sum() / 2
            return value / len(X), slope.ravel() / len(X)

        limits = {"maxiter": MAX_ITERATIONS, "gtol": 1e-4}
        start = self._warm.get(b"", np.zeros(shape).ravel())
        best = minimize(loss, start, jac=True, method="L-BFGS-B", options=limits)
        self._warm[b""] = best.x
        if best.nit >= MAX_ITERATIONS:
            notice(UNCONVERGED)
        solution = best.x.reshape(shape).astype(np.float32)
        return {"weights": solution[:, :-1], "intercept": solution[:, -1]}


@registered
class Ridge(LinearHead):
    name = "ridge"
    summary = "Least squares with a weight penalty, solved in one step"
    lift = 0.15
    space = {"penalty": Real(0.001, 100, log=True)}
    knots = 16

    penalty: float = 0.3

    def _train(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        return self._solve(
            X, label_binarize(codes, classes=np.unique(codes), neg_label=-1), weights
        )

    def _train_columns(self, X: np.ndarray, y: np.ndarray, marks: bool) -> State:
        return self._solve(X, y, np.ones(len(y)))

    def _solve(self, X: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> State:
        # A penalty per column suits nine columns as well as thousands.
        alpha = self.penalty * X.shape[1]
        if self._shared is not None:
            if (key := X[:, 0].tobytes() + targets.tobytes()) not in self._shared:
                self._shared[key] = _for_any_penalty(X, targets, weights)
            return self._shared[key](alpha)
        if len(X) > max(LONG_ROWS, X.shape[1]):
            solution, intercept = blockwise_ridge(lambda rows: X[rows], targets, weights, alpha)
            return {"weights": solution, "intercept": intercept}
        model = linear_model.Ridge(alpha, solver="cholesky").fit(X, targets, sample_weight=weights)
        return {"weights": np.atleast_2d(model.coef_), "intercept": np.atleast_1d(model.intercept_)}


def _for_any_penalty(
    X: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> Callable[[float], State]:
    """From one decomposition, of the rows' or the columns' products, whichever are fewer."""
    shares, root = weights / weights.sum(), np.sqrt(weights[:, None], dtype=np.float32)
    mean, centre = shares.astype(np.float32) @ X, shares @ targets
    rows, wanted = X - mean, (targets - centre).astype(np.float32) * root
    rows *= root
    is_wide = len(rows) < rows.shape[1]
    values, axes = eigh(rows @ rows.T if is_wide else rows.T @ rows, driver="evd", overwrite_a=True)
    along = axes.T @ (wanted if is_wide else rows.T @ wanted)

    def solved(alpha: float) -> State:
        solution = (axes @ (along / (values.clip(0)[:, None] + np.float32(alpha)))).T
        solution = solution @ rows if is_wide else solution
        return {"weights": solution, "intercept": centre - solution @ mean}

    return solved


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
