"""Lay one thumbnail on another, and measure how well their fine detail agrees.

A turn is one of the eight symmetries of the square, numbered from 0, which changes nothing.
Thumbnails are squeezed square, so these also cover pictures of any other shape.

A window is ((top, bottom), (left, right)), in fractions of the image: the part of one image of a
pair that the other image shows.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

TURNS = 8
UNDOING = np.array([0, 3, 2, 1, 4, 5, 6, 7])  # The turn that undoes each turn.
WHOLE = np.array([(0, 1), (0, 1)], np.float32)

# Each step of alignment: its grid size, and the correlation that a pair needs to go on.
_ALIGNMENT_STEPS = ((12, 0.5), (12, 0.8), (24, 0.8), (24, 0.85))
_DAMPING = 0.1 * np.eye(4, dtype=np.float32)
_MAX_CROP = 0.15
_STEPS_PER_PIXEL = 32

_MIN_GRAINY_PIXELS = 100
_FAINTEST_GRAIN = 0.5  # In grey levels; anything weaker is rounding.

_BATCH = 256


def turned(images: np.ndarray, turn: int) -> np.ndarray:
    """Turn by quarters, after a mirroring for turns 4 to 7."""
    return np.rot90(images[..., ::-1] if turn >= 4 else images, turn, axes=(-2, -1))


def combined(first: np.ndarray, then: np.ndarray | int) -> np.ndarray:
    """Return the one turn that does the work of two."""
    return np.where(then >= 4, then - first, then + first) % 4 + (first ^ then) // 4 * 4


def agreements(
    images: np.ndarray, pairs: np.ndarray, turns: np.ndarray, windows: np.ndarray
) -> np.ndarray:
    """Compare the window of each pair's first image with its second image, turned.

    A score is up to 1, and 0 if the pair cannot be aligned or is too plain to judge.
    """
    scores = np.zeros(len(windows))
    for batch in batches(len(windows)):
        first, second = images[pairs[:, batch]]
        for turn in range(1, TURNS):
            these = turns[batch] == turn
            second[these] = turned(second[these], turn)
        first, second = first.astype(np.float32), second.astype(np.float32)
        kept, fitted = _align(first, second, windows[batch])
        scores[batch][kept] = _agreement(first[kept], second[kept], fitted)
        for plain in kept[scores[batch][kept] == 0]:
            scores[batch][plain] = _same_speckle(first[plain], second[plain])
    return scores


def _same_speckle(first: np.ndarray, second: np.ndarray) -> bool:
    """Grain too faint to correlate still proves a copy that is equal pixel for pixel.

    Drawings can be equal by chance, but they are mostly flat.
    """
    return (first == second).mean() > 0.99 and (np.diff(np.diff(first), axis=0) != 0).mean() > 0.5


def _align(
    first: np.ndarray, second: np.ndarray, windows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Refine windows by Gauss-Newton, coarse to fine; return the pairs that fit, and theirs."""
    kept = np.arange(len(windows))
    for size, needed in _ALIGNMENT_STEPS:
        mask = _overlap(windows, size)
        a = unit(_sketch(first[kept], windows, size) * mask)
        b = unit(_sketch(second[kept], WHOLE, size) * mask)

        # How the picture changes as each of the window's four edges moves.
        slope = np.asarray(np.gradient(np.eye(size), 1 / size, axis=0), np.float32)
        mean, x = (a + b) / 2, centres(size)
        down, across, y = slope @ mean * mask, mean @ slope.T * mask, x[:, None]
        moves = np.stack([down * (1 - y), down * y, across * (1 - x), across * x], axis=1)
        moves, residual = moves.reshape(-1, 4, size**2), (b - a).reshape(-1, size**2, 1)

        pull = moves @ residual
        step = np.linalg.solve(moves @ moves.swapaxes(1, 2) + _DAMPING, pull)
        correlation = 1 - ((residual**2).sum(axis=(1, 2)) - (step * pull).sum(axis=(1, 2))) / 2
        # Finite differences understate slopes, so a full step would overshoot.
        windows = windows + 0.75 * step.reshape(-1, 2, 2)
        fits = (correlation > needed) & (abs(windows - WHOLE).max(axis=(1, 2)) < _MAX_CROP)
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
        for images, window in ((first, windows), (second, WHOLE))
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
    inside = np.maximum(abs(_positions(windows, size) - 0.5), abs(centres(size) - 0.5)) < 0.48
    return inside[:, 0, :, None] & inside[:, 1, None, :]


def _blur(images: np.ndarray, blur: float) -> np.ndarray:
    return _view(images, WHOLE, images.shape[-1], blur)


def _view(images: np.ndarray, windows: np.ndarray, size: int, blur: float) -> np.ndarray:
    """Blur each image and sample its window on a square grid, by two matrix products."""
    down, across = np.moveaxis(sampler(windows, size, images.shape[-1], blur), -3, 0)
    return down @ images @ across.swapaxes(-1, -2)


def sampler(spans: np.ndarray, size: int, side: int, blur: float) -> np.ndarray:
    """Return, for each span, the matrix that takes `side` pixels to `size` points along it."""
    steps = _positions(spans, size).clip(0, 1) * side * _STEPS_PER_PIXEL
    return _gaussians(side, blur)[np.rint(steps).astype(int)]


@cache
def _gaussians(side: int, blur: float) -> np.ndarray:
    offsets = np.linspace(0, 1, side * _STEPS_PER_PIXEL + 1)[:, None] - centres(side)
    weights = np.exp(-0.5 * (offsets * side / blur) ** 2)
    weights[weights < 1e-6] = 0  # Denormal numbers are slow.
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _positions(spans: np.ndarray, size: int) -> np.ndarray:
    return spans[..., :1] + np.diff(spans) * centres(size)


def centres(size: int) -> np.ndarray:
    return (np.arange(size, dtype=np.float32) + 0.5) / size


def unit(images: np.ndarray) -> np.ndarray:
    return images / (np.linalg.norm(images, axis=(-2, -1), keepdims=True) + 1e-6)


def batches(count: int) -> Iterator[slice]:
    return (slice(start, start + _BATCH) for start in range(0, count, _BATCH))
