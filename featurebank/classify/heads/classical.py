"""What the classical heads share: keeping rare classes afloat, and learning a table in pieces."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from featurebank.classify.heads.base import Head, State, under
from featurebank.classify.heads.space import Integer, Real
from featurebank.targets.lesson import KINDS, Lesson

ROWS_CHECKED = 50  # of each class
UNSEPARATED_ERROR = 0.1  # at this training error, row weights need no help


class ClassicalHead(Head):
    """A head that adds an offset per class where row weights fail to balance it.

    Weights act through training errors. On a wide table a head makes none, whatever the weights,
    and then gives most new rows to the classes that it saw most of. So the logarithm of each
    class's weight is added to its logit, the more so the better the training rows were separated.
    """

    targets = KINDS
    lift: ClassVar[float]  # the size of that offset in this head's own units, found by measurement
    # Of a table's columns: one, those that are known for the same rows, or all with their gaps.
    at_once: ClassVar[Literal["one", "alike", "all"]] = "alike"

    @abstractmethod
    def _train(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        """Fit with row weights."""

    @abstractmethod
    def _train_columns(self, X: np.ndarray, y: np.ndarray, marks: bool) -> State:
        """Fit to some columns of a table."""

    @abstractmethod
    def _scores(self, state: State, X: np.ndarray) -> np.ndarray:
        """The logits before the offsets. Two classes may share one column, of log-odds."""

    def _learn(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        state = self._train(X, codes, weights)
        offsets = self._offsets(
            lambda rows: per_class(self._scores(state, X[rows])), codes, weights
        )
        return state | {"offsets": offsets}

    def _learn_table(self, X: np.ndarray, lesson: Lesson) -> State:
        """Each piece's arrays lie under its number, beside the `columns` that it answers."""
        every, pieces = np.arange(lesson.y.shape[1]), lesson.blocks()
        if self.at_once == "one":
            pieces = [(lesson.known(column), every[[column]]) for column in every.tolist()]
        elif self.at_once == "all":
            pieces = [(slice(None), every)]
        state: State = {}
        for number, (rows, columns) in enumerate(pieces):
            own = self._train_columns(X[rows], lesson.y[rows][:, columns], lesson.form == "marks")
            state |= {f"{number}/{k}": array for k, array in (own | {"columns": columns}).items()}
        return state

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
        if "offsets" in self.state_:
            return per_class(self._scores(self.state_, X)) + self.state_["offsets"]
        logits = np.empty((len(X), len(self.state_["back"])))
        for key in filter(lambda key: key.endswith("/columns"), self.state_):
            piece = under(key.removesuffix("columns"), self.state_)
            logits[:, piece["columns"]] = self._scores(piece, X).reshape(len(X), -1)
        return logits

    def _flagged(self, name: str) -> bool:
        """Whether this array of one number is set, in any piece."""
        return any(own.item() for key, own in self.state_.items() if key.endswith(name))


@dataclass(eq=False, repr=False)
class BoostedHead(ClassicalHead):
    at_once = "one"
    space = {
        "trees": Integer(50, 500),
        "rate": Real(0.01, 0.3, log=True),
        "depth": Integer(2, 8),
    }

    trees: int = 100
    rate: float = 0.2
    depth: int = 3

    @abstractmethod
    def _boost(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, classes: int) -> State:
        """With no classes, `y` are values."""

    def _train(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        return self._boost(X, codes, weights, len(self.classes_))

    def _train_columns(self, X: np.ndarray, y: np.ndarray, marks: bool) -> State:
        return self._boost(X, y[:, 0], np.ones(len(y)), 2 * marks)


def per_class(scores: np.ndarray) -> np.ndarray:
    """One column per class, from libraries that give two classes a single log-odds."""
    scores = scores.reshape(len(scores), -1)
    return np.hstack([-scores, scores]) / 2 if scores.shape[1] == 1 else scores
