"""Find exact and near copies among samples, from the square thumbnails that the bank keeps.

A coarse search proposes a few partners for each row. Each pair is then aligned, and joined only
if its fine detail agrees: look-alikes share their outline, but only copies share their grain.
"""

from collections.abc import Iterator
from functools import cache
from math import isqrt

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

# Where a cropped copy may start and end along one axis of its original. The first is no crop.
_SPANS = np.array([(0, 1), (0.04, 0.96), (0.08, 0.92), (0, 0.92), (0.08, 1)], np.float32)
_WINDOWS = np.array([(down, across) for down in _SPANS for across in _SPANS])
_FREQUENCIES = 8
_ROWS_PER_CELL = 256
_CELLS_PER_ROW = 4
_PARTNERS = 3

# Grid size, and the correlation that a pair needs there to go on.
_ALIGNMENT_STEPS = ((12, 0.5), (12, 0.8), (24, 0.8), (24, 0.85))
_MIN_AGREEMENT = 0.85
_GRAIN = 0.7
_STEPS_PER_PIXEL = 32


def find_copies(signatures: np.ndarray, pixel_hashes: np.ndarray) -> np.ndarray:
    """Return a cluster number per row, counted in order of appearance; -1 where there is no copy."""
    count = len(signatures)
    if count < 2:
        return np.full(count, -1)
    rows = np.flatnonzero(np.ptp(signatures, axis=1) > 0)
    hashed = rows[np.asarray(pixel_hashes, str)[rows] != ""]
    same_pixels = _first_equal(np.asarray(pixel_hashes, str)[hashed].tolist())
    same_thumbnail = _first_equal([signatures[row].tobytes() for row in rows])
    distinct = rows[np.unique(same_thumbnail)]
    side = isqrt(signatures.shape[1])
    near = _near_pairs(signatures[distinct].reshape(-1, side, side))
    links = np.hstack([[hashed, hashed[same_pixels]], [rows, rows[same_thumbnail]], distinct[near]])
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(count, count))
    component = connected_components(graph, directed=False)[1]
    shared = np.bincount(component) > 1
    return np.where(shared, np.cumsum(shared) - 1, -1)[component]


def _first_equal(keys: list) -> np.ndarray:
    first: dict = {}
    return np.array([first.setdefault(key, index) for index, key in enumerate(keys)], int)


def _batches(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def _near_pairs(images: np.ndarray) -> np.ndarray:
    if len(images) < 2:
        return np.empty((2, 0), int)
    pairs, windows = _candidates(images)
    return pairs[:, _scores(images, pairs, windows) >= _MIN_AGREEMENT]


def _scores(images: np.ndarray, pairs: np.ndarray, windows: np.ndarray) -> np.ndarray:
    scores = np.zeros(len(windows))
    for batch in _batches(len(windows), 256):
        whole, part = images[pairs[:, batch]].astype(np.float32)
        kept, fitted = _align(whole, part, windows[batch])
        scores[batch][kept] = _agreement(whole[kept], part[kept], fitted)
    return scores


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-6)


def _outlines(images: np.ndarray) -> np.ndarray:
    """Describe each window of each image by its lowest frequencies: (images, windows, values)."""
    count, side, _ = images.shape
    frequency = np.arange(_FREQUENCIES, dtype=np.float32)
    cosines = np.cos(np.pi * np.outer(frequency, _centres(side)))
    basis = (cosines @ _sampler(_SPANS, side, side, 0.6)).reshape(-1, side)
    outlines = np.empty((count, len(_WINDOWS), _FREQUENCIES**2), np.float32)
    for batch in _batches(count, 256):
        spectra = basis @ images[batch].astype(np.float32) @ basis.T
        spectra = spectra.reshape(-1, len(_SPANS), _FREQUENCIES, len(_SPANS), _FREQUENCIES)
        spectra = spectra.swapaxes(2, 3) * np.hypot(frequency, frequency[:, None])
        outlines[batch] = _unit(spectra.reshape(-1, *outlines.shape[1:]))
    return outlines


def _candidates(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    outlines = _outlines(images)
    count = len(images)
    wholes = outlines[:, 0]
    queries = outlines.reshape(-1, outlines.shape[2])
    pivots = wholes[np.random.default_rng(0).permutation(count)[::_ROWS_PER_CELL]]
    if len(pivots) <= 2 * _CELLS_PER_ROW:
        pivots = pivots[:1]
    homes = np.vstack(
        [np.argsort(-wholes[b] @ pivots.T)[:, :_CELLS_PER_ROW] for b in _batches(count, 1024)]
    )
    asked = np.hstack([(queries[b] @ pivots.T).argmax(1) for b in _batches(len(queries), 1024)])
    partner = np.zeros(len(queries), int)
    likeness = np.full(len(queries), -2.0)
    for cell in range(len(pivots)):
        members = np.flatnonzero((homes == cell).any(1))
        visitors = np.flatnonzero(asked == cell)
        for batch in _batches(len(visitors), 256):
            these = visitors[batch]
            cosine = queries[these] @ wholes[members].T
            cosine[(these // len(_WINDOWS))[:, None] == members] = -2
            best = cosine.argmax(1)
            partner[these], likeness[these] = members[best], cosine[np.arange(len(best)), best]
    partner, likeness = partner.reshape(count, -1), likeness.reshape(count, -1)
    rows = np.arange(count)
    found = []
    for _ in range(_PARTNERS):
        window = likeness.argmax(1)
        other = partner[rows, window]
        found.append(np.array([rows, other, window])[:, likeness[rows, window] > 0.5])
        likeness[partner == other[:, None]] = -2
    proposals = np.hstack(found)
    return proposals[:2], _WINDOWS[proposals[2]]


def _centres(size: int) -> np.ndarray:
    return (np.arange(size, dtype=np.float32) + 0.5) / size


def _positions(spans: np.ndarray, size: int) -> np.ndarray:
    return spans[..., :1] + (spans[..., 1:] - spans[..., :1]) * _centres(size)


@cache
def _gaussians(side: int, blur: float) -> np.ndarray:
    offsets = np.linspace(0, 1, side * _STEPS_PER_PIXEL + 1)[:, None] - _centres(side)
    weights = np.exp(-0.5 * (offsets * side / blur) ** 2)
    weights[weights < 1e-6] = 0  # Denormal numbers are slow.
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def _sampler(spans: np.ndarray, size: int, side: int, blur: float) -> np.ndarray:
    steps = np.rint(_positions(spans, size).clip(0, 1) * side * _STEPS_PER_PIXEL).astype(int)
    return _gaussians(side, blur)[steps]


def _view(images: np.ndarray, windows: np.ndarray, size: int, blur: float) -> np.ndarray:
    samplers = _sampler(windows, size, images.shape[-1], blur)
    return samplers[..., 0, :, :] @ images @ samplers[..., 1, :, :].swapaxes(-1, -2)


def _overlap(windows: np.ndarray, size: int) -> np.ndarray:
    inside = (abs(_positions(windows, size) - 0.5) < 0.48) & (abs(_centres(size) - 0.5) < 0.48)
    return inside[:, 0, :, None] & inside[:, 1, None, :]


def _align(
    whole: np.ndarray, part: np.ndarray, windows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    kept = np.arange(len(windows))
    side = whole.shape[-1]
    for size, needed in _ALIGNMENT_STEPS:
        blur = 0.55 * side / size
        smooth = _sampler(_SPANS[0], size, size, 1.5)
        a = _view(whole[kept], windows, size, blur)
        b = _view(part[kept], _WINDOWS[0], size, blur)
        a, b = (x - smooth @ x @ smooth.T for x in (a, b))
        mask = _overlap(windows, size)
        a, b = (_unit((x * mask).reshape(-1, size * size)).reshape(x.shape) for x in (a, b))
        slope = np.gradient(np.eye(size, dtype=np.float32), axis=0) * (size / 2)
        down, across = slope @ (a + b) * mask, (a + b) @ slope.T * mask
        t = _centres(size)
        moves = np.stack(
            [down * (1 - t)[:, None], down * t[:, None], across * (1 - t), across * t], 1
        )
        moves = moves.reshape(-1, 4, size * size)
        residual = (b - a).reshape(-1, size * size, 1)
        pull = moves @ residual
        step = np.linalg.solve(
            moves @ moves.swapaxes(1, 2) + np.eye(4, dtype=np.float32) * 0.1, pull
        )
        left = (residual**2).sum((1, 2)) - (step * pull).sum((1, 2))
        windows = windows + 0.75 * step.reshape(-1, 2, 2)
        good = (1 - left / 2 > needed) & (abs(windows - _WINDOWS[0]).max((1, 2)) < 0.15)
        kept, windows = kept[good], windows[good]
    return kept, windows


def _detail(images: np.ndarray, windows: np.ndarray) -> np.ndarray:
    side = images.shape[-1]
    detail = _view(images, windows, side, 0.7) - _view(images, windows, side, 1.2)
    return detail / np.sqrt(_view(detail**2, _WINDOWS[0], side, 1.5) + _GRAIN**2)


def _agreement(whole: np.ndarray, part: np.ndarray, windows: np.ndarray) -> np.ndarray:
    mask = _overlap(windows, whole.shape[-1])
    a, b = _detail(whole, windows) * mask, _detail(part, _WINDOWS[0]) * mask
    return 2 * (a * b).sum((1, 2)) / ((a * a + b * b).sum((1, 2)) + 1)
