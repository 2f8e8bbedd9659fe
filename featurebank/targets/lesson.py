"""What a head is taught. Every kind of question comes down to classes, marks or values."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

KINDS = ("classes", "grades", "number", "multilabel")  # of question


@dataclass(frozen=True)
class Lesson:
    """`y` is a class number per row, or else a table with NaN where nothing is known.

    A table of marks holds 0 and 1, and each of its columns is a question of its own.
    """

    form: Literal["classes", "marks", "values"]
    y: np.ndarray
    strata: np.ndarray

    @property
    def outputs(self) -> int:
        return int(self.y.max()) + 1 if self.form == "classes" else self.y.shape[1]

    @property
    def varies(self) -> bool:
        return bool(np.any(np.fmax.reduce(self.y) > np.fmin.reduce(self.y)))

    def blocks(self) -> list[tuple[np.ndarray | slice, np.ndarray]]:
        """The columns that are known for the same rows, each time after those rows."""
        known = ~np.isnan(self.y)
        alike: dict[bytes, list[int]] = {}
        for column, rows in enumerate(known.T):
            alike.setdefault(rows.tobytes(), []).append(column)
        return [(self.known(columns[0]), np.array(columns)) for columns in alike.values()]

    def known(self, column: int) -> np.ndarray | slice:
        """All rows come as a slice, which copies no features."""
        unknown = np.isnan(self.y[:, column])
        return np.flatnonzero(~unknown) if unknown.any() else slice(None)

    def as_table(self) -> "Lesson":
        """For least squares: each class becomes a mark. Of two, one is the other's mirror image."""
        if self.form != "classes":
            return self.standardised()[0]
        present = np.unique(self.y)
        marks = self.y[:, None] == present[int(len(present) == 2) :]
        return Lesson("marks", 1.0 * marks, self.strata).standardised()[0]

    def standardised(self) -> tuple["Lesson", np.ndarray, np.ndarray]:
        """The columns that vary, with values as standard scores; and a matrix and offsets back."""
        varying = np.flatnonzero(np.fmax.reduce(self.y) > np.fmin.reduce(self.y))
        if not len(varying):
            raise ValueError("The training rows all have the same label.")
        y, width = self.y[:, varying], self.y.shape[1]
        back, centre = np.eye(width)[varying], np.zeros(width)
        if self.form == "values":
            centre[varying], spread = np.nanmean(y, axis=0), np.nanstd(y, axis=0)
            y, back = (y - centre[varying]) / spread, back * spread[:, None]
        return Lesson(self.form, y.astype(np.float32), self.strata), back, centre
