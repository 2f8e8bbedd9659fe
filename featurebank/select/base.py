"""What the selectors share."""

from abc import abstractmethod
from numbers import Integral
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from featurebank.errors import UsageError, notice
from featurebank.targets.lesson import KINDS, Lesson


class Selector(BaseEstimator):
    """`keep` is the number of features to end with; None leaves that to the method."""

    name: ClassVar[str]
    summary: ClassVar[str]  # for the methods paragraph
    targets: ClassVar[tuple[str, ...]] = KINDS  # the kinds of question that it serves

    def __init__(self, keep: int | None = None, random_state: int = 0) -> None:
        self.keep = keep
        self.random_state = random_state

    def teach(self, X: np.ndarray, lesson: Lesson, groups: np.ndarray | None) -> Self:
        """`fit`, for any kind of question."""
        return self.fit(X, lesson.strata, groups)

    @abstractmethod
    def as_arrays(self) -> dict[str, np.ndarray]:
        """What it has learnt: the `columns` that it keeps, or a projection's `components`."""

    def _keep_within(self, available: int) -> int | None:
        if self.keep is None:
            return None
        if not isinstance(self.keep, Integral) or self.keep < 1:
            raise UsageError(f"--keep must be a whole number of at least 1, not {self.keep}.")
        if self.keep > available:
            notice(f"--keep {self.keep} asks for more features than there are; all are kept.")
        return min(self.keep, available)


class ColumnSelector(SelectorMixin, Selector):
    """Keeps some of the columns, unchanged, according to the labels."""

    @abstractmethod
    def _choose(
        self, X: np.ndarray, lesson: Lesson, groups: np.ndarray | None, keep: int | None
    ) -> np.ndarray:
        """The numbers of the columns to keep."""

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        rows, labels = validate_data(self, X, y, dtype=np.float32)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("The training rows hold only one class.")
        return self._select(rows, Lesson("classes", codes, codes), groups)

    def teach(self, X: np.ndarray, lesson: Lesson, groups: np.ndarray | None) -> Self:
        return self._select(X, lesson, groups)

    def _select(self, rows: np.ndarray, lesson: Lesson, groups: ArrayLike | None) -> Self:
        width = rows.shape[1]
        keep = self._keep_within(width)
        self.support_ = np.full(width, keep == width)
        if keep != width:
            units = None if groups is None else _units(np.asarray(groups))
            self.support_[self._choose(rows, lesson, units, keep)] = True
        return self

    def as_arrays(self) -> dict[str, np.ndarray]:
        return {"columns": self.get_support(indices=True)}

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _units(groups: np.ndarray) -> np.ndarray:
    """An empty name, which is how a bank says "unknown", ties no rows together."""
    codes = np.unique(groups, return_inverse=True)[1]
    return np.where(groups.astype(str) == "", len(groups) + np.arange(len(groups)), codes)
