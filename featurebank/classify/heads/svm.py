"""A support vector machine whose kernel is computed by BLAS, which is far quicker than libsvm."""

from collections.abc import Callable
from itertools import combinations
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from scipy.linalg import eigh
from scipy.spatial.distance import squareform
from sklearn import config_context
from sklearn.svm import SVC, SVR
from sklearn.utils import gen_batches

from featurebank.classify.features import Fold
from featurebank.classify.heads.base import State, registered
from featurebank.classify.heads.classical import ClassicalHead
from featurebank.classify.heads.linear import blockwise_ridge
from featurebank.classify.heads.space import Choice, Real
from featurebank.errors import unknown
from featurebank.targets.lesson import Lesson

KERNELS = ("rbf", "linear")
SOLVERS = ("auto", "exact", "landmarks")
EXACT_ROWS = 5000  # libsvm needs the whole kernel in float64: 200 MB at this size
LANDMARKS = 2000
BATCH_ROWS = 1024
TRIAL_TOLERANCE = 0.02  # of a margin of 1: enough to compare trials, in two thirds of the steps
KEPT_BYTES = 128 * 10**6  # of folds' distances, which a search comes back to in every round
TUBE = 0.05  # standard deviations: smaller errors in a value cost nothing
LEAST_EXPONENT = -60  # further down lie denormal numbers, which are slow

Machines = tuple[np.ndarray, np.ndarray]  # a column of weights for each, and their intercepts
Solver = Callable[[Any], Machines]


@registered
class SVM(ClassicalHead):
    """One machine per pair of classes. A class's logit is the margin of its worst defeat.

    A table gets a machine per column. They all share one kernel and one set of vectors.
    """

    name = "svm"
    summary = "Support vector machine with an RBF or linear kernel"
    lift = 0.2
    at_once = "all"
    rowless = {"kernel": "linear"}
    space = {
        "kernel": Choice(KERNELS),
        "C": Real(0.01, 1000, log=True),
        "gamma": Real(0.01, 100, log=True),
    }

    kernel: str = "rbf"
    C: float = 10.0
    gamma: float = 0.3
    solver: str = "auto"

    @property
    def idle(self) -> tuple[str, ...]:
        return ("gamma",) if self.kernel == "linear" else ()

    def settled(self, rows: int) -> dict[str, Any]:
        if self.solver != "auto":
            return {"solver": self.solver}
        return {"solver": "exact" if rows <= EXACT_ROWS else "landmarks"}

    def _train(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        def by_pairs(block_of: Callable[[slice], np.ndarray]) -> Machines:
            members = np.eye(len(self.classes_), dtype=np.float32)[codes]
            slopes, intercept = blockwise_ridge(block_of, members, weights, 1 / self.C)
            first, second = np.triu_indices(len(self.classes_), 1)
            return (slopes[first] - slopes[second]).T, intercept[first] - intercept[second]

        return self._machines(
            X, weights, lambda kernel: self._solve(kernel, codes, weights), by_pairs
        )

    def _train_columns(self, X: np.ndarray, y: np.ndarray, marks: bool) -> State:
        lesson = Lesson("marks" if marks else "values", y, np.zeros(len(y), int))

        def by_columns(block_of: Callable[[slice], np.ndarray]) -> Machines:
            blocks = [columns for _, columns in lesson.blocks()]
            solved = [  # a row that is not known weighs nothing
                blockwise_ridge(block_of, np.nan_to_num(own), 1.0 - np.isnan(own[:, 0]), 1 / self.C)
                for own in (y[:, columns] for columns in blocks)
            ]
            order = np.argsort(np.concatenate(blocks))
            slopes, intercepts = (np.concatenate(each)[order] for each in zip(*solved, strict=True))
            return slopes.T, intercepts

        return self._machines(
            X, np.ones(len(y)), lambda k: self._solve_columns(k, lesson), by_columns
        )

    def _machines(self, X: np.ndarray, weights: np.ndarray, solve: Solver, fit: Solver) -> State:
        """`solve` gets the whole kernel, and `fit` a function from rows to Nystroem features."""
        if self.solver not in SOLVERS:
            raise unknown("solver", self.solver, SOLVERS)
        scale, exact = _scale(X), self.settled(len(X))["solver"] == "exact"
        state = self._exact(X, scale, solve) if exact else self._approximate(X, weights, scale, fit)
        if self._is_linear():  # its vectors add up to a weight per column and pair
            state["weights"] = scale * state.pop("vectors").T @ state.pop("dual").astype(float)
        return state | {"scale": np.array([scale]), "approximate": np.array([not exact], np.uint8)}

    def _exact(self, X: np.ndarray, scale: float, solve: Solver) -> State:
        kernel = np.empty((len(X), len(X)))
        for rows in gen_batches(len(X), BATCH_ROWS // 4):  # half of the work: it is symmetric
            kernel[rows, : rows.stop] = self._kernel(X[rows], X[: rows.stop], scale)
            kernel[: rows.start, rows] = kernel[rows, : rows.start].T
        dual, intercept = solve(kernel)
        support = dual.any(axis=1)
        return {"vectors": X[support], "dual": dual[support], "intercept": intercept}

    def _solve(
        self, kernel: np.ndarray, codes: np.ndarray, weights: np.ndarray, tolerance: float = 1e-3
    ) -> Machines:
        """Each row's weight in each pair's machine, and the machines' intercepts."""
        with config_context(assume_finite=True):
            machine = SVC(kernel="precomputed", C=self.C, tol=tolerance)
            machine.fit(kernel, codes, sample_weight=weights)
        count, support = len(self.classes_), machine.support_
        sign = -1 if count == 2 else 1  # scikit-learn flips the sign for two classes
        # libsvm gives each row a weight against each of the other classes in turn.
        pairs = squareform(np.arange(len(machine.intercept_)))[~np.eye(count, dtype=bool)]
        own_pairs = pairs.reshape(count, -1)[codes[support]]
        dual = np.zeros((len(codes), len(machine.intercept_)), np.float32)
        dual[support[:, None], own_pairs] = sign * machine.dual_coef_.T
        return dual, sign * machine.intercept_

    def _solve_columns(self, kernel: np.ndarray, lesson: Lesson) -> Machines:
        dual, intercept = np.zeros(lesson.y.shape, np.float32), np.zeros(lesson.y.shape[1])
        for column, y in enumerate(lesson.y.T):
            rows = lesson.known(column)
            machine = SVC() if lesson.form == "marks" else SVR(epsilon=TUBE)
            with config_context(assume_finite=True):
                machine.set_params(kernel="precomputed", C=self.C).fit(
                    kernel[rows][:, rows], y[rows]
                )
            dual[np.arange(len(y))[rows][machine.support_], column] = machine.dual_coef_[0]
            [intercept[column]] = machine.intercept_
        return dual, intercept

    def _approximate(self, X: np.ndarray, weights: np.ndarray, scale: float, fit: Solver) -> State:
        """A least-squares SVM on Nystroem features, whose cost is linear in the rows."""
        rng = np.random.default_rng(self.random_state)
        count = min(LANDMARKS, len(X))
        landmarks = X[rng.choice(len(X), count, replace=False, p=weights / weights.sum())]
        values, axes = eigh(self._kernel(landmarks, landmarks, scale), driver="evd")
        sound = values > 1e-6 * values[-1]  # the rest is rounding error
        whiten = axes[:, sound] / np.sqrt(values[sound])
        slopes, intercept = fit(lambda rows: self._kernel(X[rows], landmarks, scale) @ whiten)
        return {"vectors": landmarks, "dual": whiten @ slopes, "intercept": intercept}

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
        logits = []
        for rows in gen_batches(len(X), BATCH_ROWS):
            if "weights" in state:
                margins = X[rows] @ state["weights"]
            else:
                kernel = self._kernel(X[rows], state["vectors"], state["scale"].item())
                margins = kernel @ state["dual"]
            margins = margins + state["intercept"]
            logits.append(margins if "columns" in state else self._worst_defeats(margins))
        return np.vstack(logits, dtype=np.float64)

    def _worst_defeats(self, margins: np.ndarray) -> np.ndarray:
        logits = np.zeros((len(self.classes_), len(margins)))
        pairs = combinations(logits, 2)
        for margin, (first, second) in zip(margins.T, pairs, strict=True):
            np.minimum(first, margin, out=first)
            np.minimum(second, -margin, out=second)
        return logits.T

    @property
    def note(self) -> str:
        if self._flagged("approximate"):
            return f"An approximate SVM: least squares on up to {LANDMARKS:,} landmark rows."
        return ""

    @property
    def tried_together(self) -> bool:
        return self.solver == "exact"

    def trial(self, fold: Fold) -> np.ndarray:
        """All settings share the distances between a fold's rows."""
        if not self.tried_together or len(fold.y) > EXACT_ROWS:
            return super().trial(fold)
        # A product is minus half of a squared distance, but for terms that the intercept absorbs.
        distances = _fold_distances(fold)
        kernel = distances / -2 if self._is_linear() else _bell(distances * -self.gamma)
        if (lesson := fold.task.target.lesson(fold.y)).form != "classes":
            lesson, back, centre = lesson.standardised()
            dual, intercept = self._solve_columns(kernel[: len(fold.y)], lesson)
            return (kernel[len(fold.y) :] @ dual + intercept) @ back + centre
        codes, weights = self._weighed(fold.y)
        dual, intercept = self._solve(kernel[: len(codes)], codes, weights, TRIAL_TOLERANCE)
        margins = (kernel[rows] @ dual + intercept for rows in gen_batches(len(kernel), BATCH_ROWS))
        logits = np.vstack(list(map(self._worst_defeats, margins)))
        return logits[len(codes) :] + self._offsets(lambda rows: logits[rows], codes, weights)


@cached(LRUCache(KEPT_BYTES, lambda distances: distances.nbytes), lambda fold: fold.key, Lock())
def _fold_distances(fold: Fold) -> np.ndarray:
    """Squared and scaled, from the training rows and then the held-out ones to the former."""
    train, scale = fold.train, _scale(fold.train)
    return np.vstack([_to_distances(X @ train.T, X, train, scale) for X in (train, fold.held_out)])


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
