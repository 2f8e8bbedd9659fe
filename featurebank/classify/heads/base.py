"""The contract that every head keeps."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from featurebank.classify.features import Fold
from featurebank.classify.heads.space import Space
from featurebank.targets import Target
from featurebank.targets.lesson import Lesson

State = dict[str, np.ndarray]


@dataclass(eq=False, repr=False, kw_only=True)
class Head(ClassifierMixin, BaseEstimator, ABC):
    """A scikit-learn classifier of standardised features.

    All that a head learns is in `state_`, as plain numeric arrays, and it predicts from those and
    its parameters alone. So a saved model is the one that was scored, and holds no code.

    Every head takes `random_state` and `class_weight`: "balanced" makes the classes count
    equally in the decision, None makes the rows count equally.

    A head with more `targets` than classes can also be taught a table of marks or values. Its
    logits are then a score for each mark, or the values themselves.
    """

    name: ClassVar[str]
    linear: ClassVar[bool] = False
    summary: ClassVar[str]
    space: ClassVar[Space] = {}  # the settings that `tune` searches
    targets: ClassVar[tuple[str, ...]] = ("classes",)  # the kinds of question that it answers
    takes: ClassVar[Literal["rows", "parts"]] = "rows"
    rowless: ClassVar[dict[str, Any]] = {}  # the settings that keep training rows out of `state_`
    # If its space is one setting on a log scale, a search interpolates between so many fits.
    knots: ClassVar[int] = 0
    # These bring rival OpenMP runtimes, which crash on macOS if they meet in one process.
    openmp: ClassVar[Literal["", "torch", "booster"]] = ""

    class_weight: str | None = "balanced"
    random_state: int | None = 0

    @abstractmethod
    def _learn(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        """Fit to class numbers that count from 0, with row weights whose mean is 1."""

    @abstractmethod
    def _logits(self, X: np.ndarray) -> np.ndarray:
        """A finite score per row and class, whose softmax is the head's probability."""

    def _learn_table(self, X: Any, lesson: Lesson) -> State:
        """Fit to columns that all vary. `_logits` then gives a score per row and column."""
        raise NotImplementedError(f"{self.name} learns only classes")

    def suited(self, target: Target, rows: int) -> dict[str, Any]:
        """The defaults that it changes for this question and so many training samples."""
        return {}

    def settled(self, rows: int) -> dict[str, Any]:
        """What this head would choose for so many rows, as settings that bind its smaller fits.

        The folds' logits set the saved model's calibration and cut-offs, so all need one scale.
        """
        return {}

    @property
    def stores_rows(self) -> bool:
        """Whether training rows can be read back from `state_`."""
        return any(getattr(self, name) != value for name, value in self.rowless.items())

    @property
    def idle(self) -> tuple[str, ...]:
        """The settings of its space that its others leave without effect."""
        return ()

    @property
    def tried_together(self) -> bool:
        """Whether a search should send all of a fold's trials to one worker."""
        return False

    def size_share(self, n_features: int, n_classes: int) -> float | None:
        """The number of its parameters over that of the largest head in its space, if known."""
        return None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, labels = validate_data(self, X, y, dtype=np.float32)
        check_classification_targets(labels)
        self.state_ = self._learn(rows, *self._weighed(labels))
        return self

    def teach(self, X: Any, lesson: Lesson) -> Self:
        """`fit`, for any kind of question."""
        if lesson.form == "classes":
            return self.fit(X, lesson.y)
        standard, back, centre = lesson.standardised()
        state = self._learn_table(X, standard) | {"back": back, "centre": centre}
        return self.restore(state, np.arange(len(centre)), getattr(X, "shape", [0])[-1])

    def trial(self, fold: Fold) -> np.ndarray:
        """The held-out logits for a search, in which a head may take short cuts."""
        train, lesson, held_out = self.inputs(fold)
        return self.teach(train, lesson).logits(held_out)

    def path(self, fold: Fold) -> np.ndarray:
        """If it has `knots`: the held-out logits at each of them."""
        raise NotImplementedError

    def inputs(self, fold: Fold) -> tuple[Any, Lesson, Any]:
        """What it is fitted on, what it is to learn of that, and what it then answers."""
        return fold.train, fold.task.target.lesson(fold.y), fold.held_out

    def _weighed(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Learn the classes, and give each row's class number and weight."""
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("The training rows hold only one class.")
        return codes, compute_sample_weight(self.class_weight, codes)

    @property
    def settings(self) -> dict[str, Any]:
        """Its parameters, as plain values."""
        return self.get_params()

    def plain_state(self) -> State:
        """What `restore` takes."""
        return self.state_

    def restore(self, state: State, classes: np.ndarray, n_features: int) -> Self:
        """Become the fitted head that had this `state_`."""
        self.state_, self.classes_, self.n_features_in_ = state, classes, n_features
        return self

    def logits(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float32, reset=False)
        return self._rescaled(self._logits(rows).astype(np.float64)) + self.centre

    def completed(self, known: np.ndarray, width: int) -> np.ndarray:
        """Its logits among so many. A class that its fold lacked loses to all the others."""
        logits = np.empty((len(known), width), np.float32)
        logits[:] = known.min(axis=1, keepdims=True) - np.ptp(known) - 1e-3
        logits[:, slice(None) if known.shape == logits.shape else self.classes_] = known
        return logits

    def _rescaled(self, scores: np.ndarray) -> np.ndarray:
        return scores @ self.state_["back"] if "back" in self.state_ else scores

    @property
    def centre(self) -> np.ndarray | float:
        """The part of its logits that owes nothing to the sample."""
        return self.state_.get("centre", 0)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return softmax(self.logits(X), axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self.logits(X).argmax(axis=1)
        return self.classes_[best]

    @property
    def note(self) -> str:
        """What the leaderboard should say of this fit, such as that it is an approximation."""
        return ""


def under(folder: str, arrays: State) -> State:
    return {k.removeprefix(folder): array for k, array in arrays.items() if k.startswith(folder)}


HEADS: dict[str, type[Head]] = {}
AnyHead = TypeVar("AnyHead", bound=Head)


@dataclass_transform(eq_default=False)
def registered(head: type[AnyHead]) -> type[AnyHead]:
    """Make the head known by its name. Its annotated attributes become its settings."""
    HEADS[head.name] = dataclass(eq=False, repr=False)(head)
    return head
