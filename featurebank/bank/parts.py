"""A sample's parts: a picture's patches, the frames of a volume or clip, or a slide's tiles."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from featurebank.bank.file import BankFile
from featurebank.bank.layout import PartKind

# A place: the view's and the frame's number, and the centre from 0 to 1 across the whole frame.
VIEW, FRAME, X, Y = range(4)


@dataclass(frozen=True)
class Parts:
    """In 8 bits, with a scale per column that spans this sample's own values."""

    kind: PartKind  # patches fill a square grid, row after row
    codes: np.ndarray  # uint8 (parts, width)
    scale: np.ndarray  # (2, width): a value is scale[0] + code * scale[1]
    places: np.ndarray  # (parts, 4)

    @classmethod
    def of(cls, kind: PartKind, values: np.ndarray, places: np.ndarray) -> "Parts":
        return cls(kind, *rounded(values), places.astype(np.float32))

    @classmethod
    def joined(cls, runs: Sequence["Parts"]) -> "Parts":
        """On one scale, without ever holding all their values."""
        low = np.min([run.scale[0] for run in runs], axis=0)
        high = np.max([run.scale[0] + 255 * run.scale[1] for run in runs], axis=0)
        scale = np.array([low, (high - low) / 255], np.float32)
        codes = np.vstack([_coded(run.values, scale) for run in runs])
        return cls(runs[0].kind, codes, scale, np.vstack([run.places for run in runs]))

    def take(self, which: slice | np.ndarray) -> "Parts":
        return Parts(self.kind, self.codes[which], self.scale, self.places[which])

    @property
    def values(self) -> np.ndarray:
        return self.scale[0] + self.codes * self.scale[1]


@np.errstate(invalid="ignore")  # a sample with values that are no numbers is skipped later
def rounded(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes and the scale of a sample's parts."""
    low = values.min(axis=0)
    scale = np.array([low, (values.max(axis=0) - low) / 255], np.float32)
    return _coded(values, scale), scale


def _coded(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    codes = values - scale[0]
    codes /= np.where(scale[1] > 0, scale[1], 1)
    return np.rint(codes, out=codes).clip(0, 255, out=codes).astype(np.uint8)


class ManyParts(ABC):
    """The parts of several samples. Going through them holds one sample at a time."""

    counts: np.ndarray  # of each sample

    @abstractmethod
    def take(self, rows: np.ndarray) -> "ManyParts": ...

    @abstractmethod
    def __iter__(self) -> Iterator[Parts]: ...

    def __len__(self) -> int:
        return len(self.counts)


class HeldParts(ManyParts):
    def __init__(self, samples: list[Parts]) -> None:
        self.samples, self.counts = samples, np.array([len(parts.codes) for parts in samples])

    def take(self, rows: np.ndarray) -> "HeldParts":
        return HeldParts([self.samples[row] for row in rows])

    def __iter__(self) -> Iterator[Parts]:
        return iter(self.samples)


@dataclass(frozen=True)
class StoredParts(ManyParts):
    """Says only where they lie, so it is cheap to send to a worker, and tells it no label."""

    file: BankFile
    name: str
    kind: PartKind
    rows: np.ndarray
    starts: np.ndarray
    counts: np.ndarray

    def take(self, rows: np.ndarray) -> "StoredParts":
        return replace(
            self, rows=self.rows[rows], starts=self.starts[rows], counts=self.counts[rows]
        )

    def __iter__(self) -> Iterator[Parts]:
        with self.file.open() as file:
            group = file["features"][self.name]["parts"]
            codes, scales, places = (group[name] for name in ("codes", "scales", "places"))
            for row, start, count in zip(self.rows, self.starts, self.counts, strict=True):
                own = slice(start, start + count)
                yield Parts(self.kind, codes[own], scales[row], places[own])
