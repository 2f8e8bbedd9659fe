"""What the classical heads share: keeping rare classes from being drowned."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from featurebank.classify.heads.base import Head, State
from featurebank.classify.heads.space import Integer, Real

ROWS_CHECKED = 50  # of each class
UNSEPARATED_ERROR = 0.1  # at this training error, row weights need no help


class ClassicalHead(Head):
    """A head that adds an offset per class where row weights fail to balance it.

    Weights act through training errors. On a wide table a head makes none, whatever the weights,
    and then gives most new rows to the classes that it saw most of. So the logarithm of each
    class's weight is added to its logit, the more so the better the training rows were separated.
    """

    lift: ClassVar[float]  # the size of that offset in this head's own units, found by measurement

    @abstractmethod
    def _train(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        """Fit with row weights."""

    @abstractmethod
    def _scores(self, state: State, X: np.ndarray) -> np.ndarray:
        """The logits before the offsets."""

    def _learn(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        state = self._train(X, codes, weights)
        offsets = self._offsets(lambda rows: self._scores(state, X[rows]), codes, weights)
        return state | {"offsets": offsets}

    def _offsets(
        self, scores_of: Callable[[np.ndarray], np.ndarray], codes: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        rng = np.random.default_rng(self.random_state)
        members = [np.flatnonzero(codes == code) for code in range(len(self.classes_))]
        offsets = self.lift * np.log([weights[rows[0]] for rows in members])
        if np.ptp(offsets) > 0:
            rows = np.concatenate([rng.choice(rows, ROWS_CHECKED) for rows in members])
            scores = scores_of(rows)
            error = np.mean(scores.argmax(axis=1) != codes[rows])
            # A heavily penalised head has small logits, which the offsets must not swamp.
            margin = np.median(np.diff(np.sort(scores))[:, -1])
            offsets *= min(1, margin / 2 / np.ptp(offsets))
            offsets *= max(0, 1 - error / UNSEPARATED_ERROR)
        return offsets

    def _logits(self, X: np.ndarray) -> np.ndarray:
        return self._scores(self.state_, X) + self.state_["offsets"]


@dataclass(eq=False, repr=False)
class BoostedHead(ClassicalHead):
    space = {
        "trees": Integer(50, 500),
        "rate": Real(0.01, 0.3, log=True),
        "depth": Integer(2, 8),
    }

    trees: int = 100
    rate: float = 0.2
    depth: int = 3


def per_class(scores: np.ndarray) -> np.ndarray:
    """One column per class, from libraries that give two classes a single log-odds."""
    scores = scores.reshape(len(scores), -1)
    return np.hstack([-scores, scores]) / 2 if scores.shape[1] == 1 else scores
