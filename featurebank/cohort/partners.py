"""Propose, by their outlines, the few thumbnails that may be copies of each thumbnail."""

from math import isqrt

import numpy as np

from featurebank.cohort import alignment
from featurebank.cohort.alignment import TURNS, batches, unit

# The search tries these crops along each axis. The first is no crop.
_SPANS = np.array([(0, 1), (0.04, 0.96), (0.08, 0.92), (0, 0.92), (0.08, 1)], np.float32)
_WINDOWS = np.array([(down, across) for down in _SPANS for across in _SPANS])
_FREQUENCIES = 8
_MIN_ROWS_PER_CELL = 256
_CELLS_PER_ROW = 6
_PARTNERS = 3
_MIN_LIKENESS = 0.5


class Search:
    """Each image is filed under its few nearest pivots; each window looks under its nearest only.

    Both are first turned to face the pivot, so one comparison stands for all eight turns.
    """

    def __init__(self, images: np.ndarray) -> None:
        self._outlines = _outlines(images)
        self._turning = _turning(images.shape[-1])
        count, _, width = self._outlines.shape
        # The square root balances the work of choosing a cell against that of searching it.
        cells = min(count // _MIN_ROWS_PER_CELL + 1, isqrt(count))
        wholes = self._outlines[:, 0]
        pivots = np.random.default_rng(0).choice(wholes, cells, replace=False)
        self._pivots = np.einsum("tij,pj->ipt", self._turning, pivots).reshape(width, -1)
        homes = np.empty((count, _CELLS_PER_ROW), int)
        for batch in batches(count):
            ranked = np.argpartition(wholes[batch] @ self._pivots, -_CELLS_PER_ROW)
            homes[batch] = ranked[:, -_CELLS_PER_ROW:]
        cell, turn = np.divmod(homes.ravel(), TURNS)
        self._cells = [(places // _CELLS_PER_ROW, turn[places]) for places in _grouped(cell, cells)]

    def propose(
        self, rows: np.ndarray, cluster: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pair rows with images of other clusters; return the pairs, their turns and windows."""
        partner, turn, likeness = (x.reshape(len(rows), -1) for x in self._nearest(rows, cluster))
        theirs = cluster[partner]
        proposals = []
        for _ in range(_PARTNERS):
            window = likeness.argmax(axis=1)
            best = np.arange(len(rows)), window
            close = likeness[best] > _MIN_LIKENESS
            proposals.append(np.array([rows, partner[best], turn[best], window])[:, close])
            likeness[theirs == theirs[best][:, None]] = -1
        first, second, turn, window = np.hstack(proposals)
        return np.array([first, second]), turn, _WINDOWS[window]

    def _nearest(
        self, rows: np.ndarray, cluster: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For every window of the rows, find the most similar image, its turn and the cosine."""
        _, windows, width = self._outlines.shape
        queries = (self._outlines[rows[b]].reshape(-1, width) for b in batches(len(rows)))
        blocks = (some[b] for some in queries for b in batches(len(some)))
        asked = np.hstack([(block @ self._pivots).argmax(axis=1) for block in blocks])
        partner, turn = np.zeros(len(asked), np.int32), np.zeros(len(asked), np.int8)
        likeness = np.full(len(asked), -1, np.float32)
        crowds = _grouped(asked // TURNS, len(self._cells))
        for (members, facing), visitors in zip(self._cells, crowds, strict=True):
            if not len(members):
                continue
            filed, theirs = self._faced(members, 0, facing).T, cluster[members]
            row, window = np.divmod(visitors, windows)
            row, own = rows[row], asked[visitors] % TURNS
            faced = self._faced(row, window, own)
            for batch in batches(len(visitors)):
                these = visitors[batch]
                cosine = faced[batch] @ filed
                cosine[cluster[row[batch], None] == theirs] = -1
                best = cosine.argmax(axis=1)
                partner[these], likeness[these] = members[best], cosine[np.arange(len(best)), best]
                turn[these] = alignment.combined(facing[best], alignment.UNDOING[own[batch]])
        return partner, turn, likeness

    def _faced(self, rows: np.ndarray, windows: np.ndarray | int, turns: np.ndarray) -> np.ndarray:
        outlines = self._outlines[rows, windows].astype(np.float32)
        for turn in range(1, TURNS):
            outlines[turns == turn] @= self._turning[turn]
        # Half precision leaves lengths uneven enough to rank a look-alike above an exact copy.
        return unit(outlines[:, None])[:, 0]


def _outlines(images: np.ndarray) -> np.ndarray:
    """Describe every window of every image by its lowest frequencies: (images, windows, values)."""
    count, side, _ = images.shape
    frequency = np.arange(_FREQUENCIES, dtype=np.float32)
    basis = (_cosines(side) @ alignment.sampler(_SPANS, side, side, blur=0.6)).reshape(-1, side)
    # Drops brightness, and stops the broad shading that all images share from drowning the rest.
    weight = np.hypot(frequency, frequency[:, None])
    outlines = np.empty((count, len(_WINDOWS), weight.size), np.float16)
    for batch in batches(count):
        spectra = basis @ images[batch].astype(np.float32) @ basis.T
        spectra = spectra.reshape(-1, len(_SPANS), _FREQUENCIES, len(_SPANS), _FREQUENCIES)
        spectra = unit(spectra.swapaxes(2, 3) * weight)
        outlines[batch] = spectra.reshape(-1, *outlines.shape[1:])
    return outlines


def _turning(side: int) -> np.ndarray:
    """Return, for each turn, the matrix that does to an outline what the turn does to its image."""
    cosines = _cosines(side)
    waves = unit(cosines[:, None, :, None] * cosines[:, None]).reshape(-1, side, side)
    moved = np.array([alignment.turned(waves, turn) for turn in range(TURNS)])
    return np.rint(np.tensordot(moved, waves, ((2, 3), (1, 2))))


def _cosines(side: int) -> np.ndarray:
    return np.cos(
        np.pi * np.outer(np.arange(_FREQUENCIES, dtype=np.float32), alignment.centres(side))
    )


def _grouped(keys: np.ndarray, count: int) -> list[np.ndarray]:
    """Return, for each key below `count`, the indices at which it occurs."""
    ends = np.bincount(keys, minlength=count).cumsum()
    return np.split(np.argsort(keys, kind="stable"), ends[:-1])
