"""scikit-learn's tree ensembles, kept as plain arrays and evaluated from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.utils import gen_batches

from featurebank.classify.heads.base import State, registered
from featurebank.classify.heads.classical import BoostedHead, ClassicalHead
from featurebank.classify.heads.space import Integer
from featurebank.compute.devices import allowed_threads

ROWS_PER_TREE = 10_000  # bounds the time to grow a tree, and the size of a saved forest


def flatten(trees: Sequence[Any], values: Sequence[np.ndarray], sampled: bool) -> State:
    """All trees' nodes in one table. A leaf is its own child, so a walk can overshoot it."""
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
    children = []
    for root, tree in zip(roots, trees, strict=True):
        both = np.column_stack([tree.children_left, tree.children_right])
        children.append(root + np.where(both < 0, np.arange(len(both))[:, None], both))
    return {
        "roots": roots,
        "depth": np.array([max(tree.max_depth for tree in trees)]),
        "children": np.concatenate(children, dtype=np.int32),
        "column": np.concatenate([tree.feature.clip(0) for tree in trees], dtype=np.int32),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "value": np.concatenate(values, dtype=np.float32),
        "sampled": np.array([sampled], dtype=np.uint8),
    }


def sum_of_leaves(state: State, X: np.ndarray) -> np.ndarray:
    total = np.empty((len(X), state["value"].shape[1]))
    for batch in gen_batches(len(X), 256):
        rows = X[batch]
        nodes = np.tile(state["roots"], (len(rows), 1))
        for _ in range(state["depth"].item()):
            seen = np.take_along_axis(rows, state["column"][nodes], axis=1)
            nodes = state["children"][nodes, (seen > state["threshold"][nodes]).astype(np.intp)]
        total[batch] = state["value"][nodes].sum(axis=1, dtype=np.float64)
    return total


class TreeHead(ClassicalHead):
    @property
    def note(self) -> str:
        sampled = self._flagged("sampled")
        return f"each tree saw a sample of {ROWS_PER_TREE:,} rows" if sampled else ""


@registered
class RandomForest(TreeHead):
    name = "random-forest"
    summary = "Deep trees on resampled rows, averaged"
    lift = 0.5
    space = {
        "trees": Integer(100, 500),
        "depth": Integer(3, 30),
        "min_leaf": Integer(1, 10),
    }

    trees: int = 200
    depth: int = 30
    min_leaf: int = 1

    def _train(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        trees = self._grow(ensemble.RandomForestClassifier, X, codes, weights)
        return flatten(trees, [tree.value[:, 0] for tree in trees], len(X) > ROWS_PER_TREE)

    def _train_columns(self, X: np.ndarray, y: np.ndarray, marks: bool) -> State:
        trees = self._grow(ensemble.RandomForestRegressor, X, y.squeeze(), None)
        state = flatten(trees, [tree.value[..., 0] for tree in trees], len(X) > ROWS_PER_TREE)
        return state | {"marks": np.array([marks], np.uint8)}

    def _grow(self, kind: type, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> list:
        forest = kind(
            self.trees,
            max_features="sqrt",
            max_depth=self.depth,
            min_samples_leaf=self.min_leaf,
            max_samples=min(len(X), ROWS_PER_TREE),
            n_jobs=allowed_threads(),
            random_state=self.random_state,
        ).fit(X, y, sample_weight=weights)
        return [member.tree_ for member in forest.estimators_]

    def _scores(self, state: State, X: np.ndarray) -> np.ndarray:
        votes, trees = sum_of_leaves(state, X), len(state["roots"])
        if "marks" not in state:
            return np.log(votes + 0.5)  # half a vote each keeps them finite
        return np.log((votes + 0.5) / (trees - votes + 0.5)) if state["marks"] else votes / trees


@registered
class GradientBoosting(TreeHead, BoostedHead):
    name = "gradient-boosting"
    summary = "scikit-learn's boosted trees"
    lift = 2.0

    def _boost(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, classes: int) -> State:
        kind = (
            ensemble.GradientBoostingClassifier if classes else ensemble.GradientBoostingRegressor
        )
        model = kind(
            n_estimators=self.trees,
            learning_rate=self.rate,
            max_depth=self.depth,
            max_features="sqrt",
            # These trees have no other brake on memorising the rows of a rare class.
            min_samples_leaf=int(np.clip(len(X) // 10, 1, 30)),
            subsample=min(0.5, ROWS_PER_TREE / len(X)),
            init="zero",
            random_state=self.random_state,
        ).fit(X, y, sample_weight=weights)
        # A round grows a tree per class, which adds to that class's score alone.
        steps = self.rate * np.eye(model.n_trees_per_iteration_)
        trees = [member.tree_ for member in model.estimators_.ravel()]
        values = [tree.value[:, 0] * steps[i % len(steps)] for i, tree in enumerate(trees)]
        return flatten(trees, values, model.subsample < 0.5)

    def _scores(self, state: State, X: np.ndarray) -> np.ndarray:
        return sum_of_leaves(state, X)
