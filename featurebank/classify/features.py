"""What heads learn from: features, and the part of them that one fit may see."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from featurebank.bank.parts import StoredParts
from featurebank.classify.transform import Transform
from featurebank.targets import Target


@dataclass(frozen=True)
class Features:
    """One choice of feature sets, with an entry for each sample of the bank."""

    rows: np.ndarray  # (samples, width)
    augmentations: np.ndarray  # (samples, augmentations, width), for training only
    gaps: np.ndarray  # as in a Transform
    parts: StoredParts | None = None  # of a single set that has them; they stay on disk
    sets: np.ndarray = field(default_factory=lambda: np.zeros(1, int))  # each column's, by number
    flags_count: bool = False  # whether heads may know that a value is missing

    def without_gaps(self, source: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """These rows, with each gap filled from another of them. A tree would know the mean."""
        filled, rng = source[rows], np.random.default_rng(0)
        for flag in np.unique(self.gaps[:, 1]):
            missing, columns = filled[:, flag] > 0, self.gaps[self.gaps[:, 1] == flag, 0]
            if not missing.all():
                donors = rng.choice(np.flatnonzero(~missing), missing.sum())
                filled[np.ix_(missing, columns)] = filled[np.ix_(donors, columns)]
                filled[:, flag] = 0
        return filled


@dataclass(frozen=True)
class Task:
    """A split as a worker gets it: without the labels of the held-out rows."""

    train: np.ndarray
    y: np.ndarray  # of the training rows
    held_out: np.ndarray
    target: Target
    device: str = "auto"  # for a neural head


@dataclass(frozen=True)
class Prepared:
    """A training fold's scaling, selection and oversampling, which all heads share."""

    transform: Transform
    select_seconds: float
    notes: tuple[str, ...]
    synthetic: np.ndarray
    synthetic_y: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    shares: tuple[float, ...] = ()  # of joined sets


@dataclass
class Fold:
    """A head's inputs. They are made on first use, so a head that has seen `key` need not ask."""

    features: Features
    prepared: Prepared
    task: Task
    key: str = ""  # differs whenever the inputs do
    linear: bool = False  # the head cannot tell a gap that holds the mean from a value

    @cached_property
    def y(self) -> np.ndarray:
        versions = 1 + self.features.augmentations.shape[1]
        made = [self.prepared.synthetic_y] * bool(len(self.prepared.synthetic))
        return np.concatenate([self.task.y] * versions + made)

    @cached_property
    def train(self) -> np.ndarray:
        """The training rows, then their augmentations, then any synthetic rows."""
        transform, count = self.prepared.transform, len(self.task.train)
        sources = [self.features.rows, *self.features.augmentations.swapaxes(0, 1)]
        rows = np.empty((len(self.y), transform.width), np.float32)
        hidden = len(self.features.gaps) and not (self.linear or self.features.flags_count)
        for number, source in enumerate(sources):
            out = rows[number * count :][:count]
            if hidden:
                transform.apply(self.features.without_gaps(source, self.task.train), out=out)
            else:
                transform.apply(source, self.task.train, out=out)
        rows[len(sources) * count :] = self.prepared.synthetic
        return rows

    @cached_property
    def held_out(self) -> np.ndarray:
        return self.prepared.transform.apply(self.features.rows, self.task.held_out)
