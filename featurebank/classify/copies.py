"""Find exact and near copies among samples, from the square thumbnails that the bank keeps.

A coarse search proposes a few partners for each thumbnail. Each pair is aligned, and joined only
if its fine detail agrees: look-alikes share their outline, but only copies share their grain.

A window is ((top, bottom), (left, right)), in fractions of the image: the part of one image of a
pair that the other image shows.
"""

import logging
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from math import isqrt

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

logger = logging.getLogger(__name__)

# The search tries these crops along each axis. The first is no crop.
_SPANS = np.array([(0, 1), (0.04, 0.96), (0.08, 0.92), (0, 0.92), (0.08, 1)], np.float32)
_WINDOWS = np.array([(down, across) for down in _SPANS for across in _SPANS])
_WHOLE = _WINDOWS[0]
_FREQUENCIES = 8
_ROWS_PER_CELL = 256
_CELLS_PER_ROW = 4
_PARTNERS = 3
_MIN_LIKENESS = 0.5

# Each step of alignment: its grid size, and the correlation that a pair needs to go on.
_ALIGNMENT_STEPS = ((12, 0.5), (12, 0.8), (24, 0.8), (24, 0.85))
_DAMPING = 0.1 * np.eye(4, dtype=np.float32)
_MAX_CROP = 0.15
_STEPS_PER_PIXEL = 32

_MIN_AGREEMENT = 0.88
_MIN_GRAINY_PIXELS = 100
_FAINTEST_GRAIN = 0.5  # In grey levels; anything weaker is rounding.
_RIVAL_MARGIN = 5
_LONGEST_CHAIN = 50

_BATCH = 256


def find_copies(signatures: np.ndarray, pixel_hashes: np.ndarray) -> np.ndarray:
    """Return a cluster number per row, from 0 in order of appearance; -1 where there is no copy."""
    count = len(signatures)
    if count < 2:
        return np.full(count, -1)
    rows = np.flatnonzero(np.ptp(signatures, axis=1) > 0)
    hashed = np.array([row for row in rows if pixel_hashes[row]], int)
    same_pixels = np.array([hashed, hashed[_first_equal(pixel_hashes[hashed])]])

    # Only one row of each distinct thumbnail is searched, so repeats cost nothing.
    side = isqrt(signatures.shape[1])
    images = signatures.reshape(count, side, side)
    first = rows[_first_equal(signatures[row].tobytes() for row in rows)]
    distinct, repeats = np.unique(first, return_counts=True)
    near = distinct[_near_pairs(images[distinct])]

    # Plain drawings can have equal thumbnails by chance, so these must show some grain too.
    repeated = distinct[repeats > 1]
    windows = np.tile(_WHOLE, (len(repeated), 1, 1))
    grainy = repeated[_scores(images, np.array([repeated, repeated]), windows) > 0]
    same_thumbnail = np.array([rows, first])[:, np.isin(first, grainy)]

    component = _components(np.hstack([same_pixels, same_thumbnail, near]), count)
    shared = np.bincount(component) > 1
    return np.where(shared, np.cumsum(shared) - 1, -1)[component]


def _near_pairs(images: np.ndarray) -> np.ndarray:
    """Return the indices of near copies, a pair per column."""
    count = len(images)
    if count < 2:
        return np.empty((2, 0), int)
    proposed, windows = _candidates(images)
    pairs, which = np.unique(np.sort(proposed, axis=0), axis=1, return_inverse=True)
    scores = np.zeros(pairs.shape[1])
    np.maximum.at(scores, which, _scores(images, proposed, windows))

    # Where a mere look-alike comes close, agreeing well is no proof: a copy must do far better.
    passed = scores >= _MIN_AGREEMENT
    rival = np.zeros(count)
    for end in pairs:
        np.maximum.at(rival, end[~passed], scores[~passed])
    pairs = pairs[:, passed & (_RIVAL_MARGIN * (1 - scores) < 1 - rival[pairs].max(axis=0))]

    component = _components(pairs, count)
    chained = np.bincount(component)[component] > _LONGEST_CHAIN
    if chained.any():
        logger.warning(
            "%d images are so alike that near copies among them cannot be told from look-alikes; "
            "only identical ones are kept together. If they share patients or clips, say which "
            "with --group-column or --group-pattern.",
            chained.sum(),
        )
    return pairs[:, ~chained[pairs[0]]]


def _candidates(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Propose pairs, each with the window of its first image that looks like its second."""
    partner, likeness = _nearest(_outlines(images))
    rows = np.arange(len(images))
    proposals = []
    for _ in range(_PARTNERS):
        window = likeness.argmax(axis=1)
        other = partner[rows, window]
        close = likeness[rows, window] > _MIN_LIKENESS
        proposals.append(np.array([rows, other, window])[:, close])
        likeness[partner == other[:, None]] = -1
    first, second, window = np.hstack(proposals)
    return np.array([first, second]), _WINDOWS[window]


def _outlines(images: np.ndarray) -> np.ndarray:
    """Describe every window of every image by its lowest frequencies: (images, windows, values)."""
    count, side, _ = images.shape
    frequency = np.arange(_FREQUENCIES, dtype=np.float32)
    cosines = np.cos(np.pi * np.outer(frequency, _centres(side)))
    basis = (cosines @ _sampler(_SPANS, side, side, blur=0.6)).reshape(-1, side)
    # Drops brightness, and stops the broad shading that all images share from drowning the rest.
    weight = np.hypot(frequency, frequency[:, None])
    outlines = np.empty((count, len(_WINDOWS), weight.size), np.float16)
    for batch in _batches(count):
        spectra = basis @ images[batch].astype(np.float32) @ basis.T
        spectra = spectra.reshape(-1, len(_SPANS), _FREQUENCIES, len(_SPANS), _FREQUENCIES)
        spectra = _unit(spectra.swapaxes(2, 3) * weight)
        outlines[batch] = spectra.reshape(-1, *outlines.shape[1:])
    return outlines


def _nearest(outlines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For every window of every image, find the most similar other image, and the cosine.

    Each image is filed under its few nearest pivots, and each window looks under its nearest only.
    """
    count, windows, width = outlines.shape
    wholes, queries = outlines[:, 0].astype(np.float32), outlines.reshape(-1, width)
    cells = count // _ROWS_PER_CELL if count > 2 * _CELLS_PER_ROW * _ROWS_PER_CELL else 1
    pivots = np.random.default_rng(0).choice(wholes, cells, replace=False).T
    homes = np.vstack(
        [
            np.argsort(-wholes[batch] @ pivots)[:, :_CELLS_PER_ROW].copy()
            for batch in _batches(count)
        ]
    )
    asked = np.hstack([(queries[b] @ pivots).argmax(axis=1) for b in _batches(len(queries))])

    partner, likeness = np.zeros(len(queries), int), np.full(len(queries), -1.0)
    for cell in np.unique(homes):
        members, visitors = np.nonzero(homes == cell)[0], np.flatnonzero(asked == cell)
        filed = wholes[members].T
        for batch in _batches(len(visitors)):
            these = visitors[batch]
            cosine = queries[these].astype(np.float32) @ filed
            cosine[these[:, None] // windows == members] = -1
            partner[these], likeness[these] = members[cosine.argmax(axis=1)], cosine.max(axis=1)
    return partner.reshape(count, windows), likeness.reshape(count, windows)


def _scores(images: np.ndarray, pairs: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Return each pair's agreement, up to 1; 0 if it cannot be aligned or is too plain to judge."""
    scores = np.zeros(len(windows))
    for batch in _batches(len(windows)):
        first, second = images[pairs[:, batch]].astype(np.float32)
        kept, fitted = _align(first, second, windows[batch])
        scores[batch][kept] = _agreement(first[kept], second[kept], fitted)
    return scores


def _align(
    first: np.ndarray, second: np.ndarray, windows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Refine windows by Gauss-Newton, coarse to fine; return the pairs that fit, and theirs."""
    kept = np.arange(len(windows))
    for size, needed in _ALIGNMENT_STEPS:
        mask = _overlap(windows, size)
        a = _unit(_sketch(first[kept], windows, size) * mask)
        b = _unit(_sketch(second[kept], _WHOLE, size) * mask)

        # How the picture changes as each of the window's four edges moves.
        slope = np.asarray(np.gradient(np.eye(size), 1 / size, axis=0), np.float32)
        mean, x = (a + b) / 2, _centres(size)
        down, across, y = slope @ mean * mask, mean @ slope.T * mask, x[:, None]
        moves = np.stack([down * (1 - y), down * y, across * (1 - x), across * x], axis=1)
        moves, residual = moves.reshape(-1, 4, size**2), (b - a).reshape(-1, size**2, 1)

        pull = moves @ residual
        step = np.linalg.solve(moves @ moves.swapaxes(1, 2) + _DAMPING, pull)
        correlation = 1 - ((residual**2).sum(axis=(1, 2)) - (step * pull).sum(axis=(1, 2))) / 2
        # Finite differences understate slopes, so a full step would overshoot.
        windows = windows + 0.75 * step.reshape(-1, 2, 2)
        fits = (correlation > needed) & (abs(windows - _WHOLE).max(axis=(1, 2)) < _MAX_CROP)
        kept, windows = kept[fits], windows[fits]
    return kept, windows


def _sketch(images: np.ndarray, windows: np.ndarray, size: int) -> np.ndarray:
    """Shrink each window to `size` pixels a side, without its shading."""
    small = _view(images, windows, size, blur=0.55 * images.shape[-1] / size)
    return small - _blur(small, 1.5)


def _agreement(first: np.ndarray, second: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Correlate fine detail, with faint grain counting as much as bold, and edges not at all."""
    side = first.shape[-1]
    a, b = (
        _view(images, window, side, blur=0.7) - _view(images, window, side, blur=1.2)
        for images, window in ((first, windows), (second, _WHOLE))
    )
    mask = _overlap(windows, side) & _varies_both_ways(a + b)
    a, b = (mask * x / np.sqrt(_blur(x**2, 1.5) + _FAINTEST_GRAIN**2) for x in (a, b))
    grainy_pixels = (a**2 + b**2).sum(axis=(1, 2)) / 2
    agreement = (a * b).sum(axis=(1, 2)) / grainy_pixels.clip(min=1)
    return np.where(grainy_pixels >= _MIN_GRAINY_PIXELS, agreement, 0)


def _varies_both_ways(detail: np.ndarray) -> np.ndarray:
    """Mark the pixels whose structure tensor is round, as on grain and not along an edge."""
    y, x = np.gradient(detail, axis=(1, 2))
    xx, yy, xy = (_blur(product, 1.0) for product in (x * x, y * y, x * y))
    return 4 * (xx * yy - xy**2) > 0.6 * (xx + yy) ** 2


def _overlap(windows: np.ndarray, size: int) -> np.ndarray:
    """Mark the points of a grid that lie in both images, clear of their borders."""
    inside = np.maximum(abs(_positions(windows, size) - 0.5), abs(_centres(size) - 0.5)) < 0.48
    return inside[:, 0, :, None] & inside[:, 1, None, :]


def _blur(images: np.ndarray, blur: float) -> np.ndarray:
    return _view(images, _WHOLE, images.shape[-1], blur)


def _view(images: np.ndarray, windows: np.ndarray, size: int, blur: float) -> np.ndarray:
    """Blur each image and sample its window on a square grid, by two matrix products."""
    down, across = np.moveaxis(_sampler(windows, size, images.shape[-1], blur), -3, 0)
    return down @ images @ across.swapaxes(-1, -2)


def _sampler(spans: np.ndarray, size: int, side: int, blur: float) -> np.ndarray:
    """Return, for each span, the matrix that takes `side` pixels to `size` points along it."""
    steps = _positions(spans, size).clip(0, 1) * side * _STEPS_PER_PIXEL
    return _gaussians(side, blur)[np.rint(steps).astype(int)]


@cache
def _gaussians(side: int, blur: float) -> np.ndarray:
    offsets = np.linspace(0, 1, side * _STEPS_PER_PIXEL + 1)[:, None] - _centres(side)
    weights = np.exp(-0.5 * (offsets * side / blur) ** 2)
    weights[weights < 1e-6] = 0  # Denormal numbers are slow.
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _positions(spans: np.ndarray, size: int) -> np.ndarray:
    return spans[..., :1] + np.diff(spans) * _centres(size)


def _centres(size: int) -> np.ndarray:
    return (np.arange(size, dtype=np.float32) + 0.5) / size


def _unit(images: np.ndarray) -> np.ndarray:
    return images / (np.linalg.norm(images, axis=(-2, -1), keepdims=True) + 1e-6)


def _components(pairs: np.ndarray, count: int) -> np.ndarray:
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _first_equal(keys: Iterable[Hashable]) -> np.ndarray:
    """Return, for each key, the index at which it first occurs."""
    first: dict[Hashable, int] = {}
    return np.array([first.setdefault(key, index) for index, key in enumerate(keys)], int)


def _batches(count: int) -> Iterator[slice]:
    return (slice(start, start + _BATCH) for start in range(0, count, _BATCH))
