"""What every slide format is opened as: levels of pixels, read a piece at a time."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from featurebank.data.pixels.failures import decoding

NOT_RGB = "it is not an 8-bit RGB image, as a brightfield slide is"
TOO_LARGE = "it is too large to decode in one piece; save it as a tiled TIFF"
FINEST, COARSEST = 0.05, 10.0  # µm a pixel; a screen's or a printer's dpi is far coarser

_PIECE = 2048  # the side of the largest square that is decoded at once
_SLACK = 1.05  # a level this much coarser than was asked for still serves


@dataclass(frozen=True)
class Level:
    downsample: float
    # RGB from a left and top in level-0 pixels, and a width and height in its own.
    read: Callable[[int, int, int, int], np.ndarray]
    is_stripped: bool = False  # no pixel can be decoded without the rest of its row


@dataclass(frozen=True)
class Pyramid:
    size: tuple[int, int]
    levels: Sequence[Level]  # the finest first
    stated: tuple[float, float] = (0, 0)  # µm across and down a pixel, by the file's word
    origin: tuple[int, int] = (0, 0)


class Slide:
    """Places count from the corner of the scanned area, as in QuPath. Not for several threads."""

    def __init__(self, path: Path, pyramid: Pyramid, microns: float, opened: ExitStack) -> None:
        self.size = pyramid.size  # width and height at level 0
        self.microns = microns  # per pixel of level 0
        self.origin = pyramid.origin  # where OpenSlide has that corner
        self._path, self._levels, self._opened = path, pyramid.levels, opened

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._opened.close()

    def read(self, left: int, top: int, side: int, out: int) -> np.ndarray:
        """A square of `side` level-0 pixels, as (out, out, 3). What was not scanned is white."""
        return self._region(int(left), int(top), (int(side), int(side)), (out, out))

    def overview(self, longest: int) -> np.ndarray:
        """The whole slide, never enlarged."""
        return self._region(0, 0, self.size, fitted(self.size, longest))

    def _region(
        self, left: int, top: int, size: tuple[int, int], out: tuple[int, int]
    ) -> np.ndarray:
        coarsest = max(1, _SLACK * max(size) / max(out))
        level = [level for level in self._levels if level.downsample <= coarsest][-1]
        scale = level.downsample
        width, height = (max(1, round(length / scale)) for length in size)
        across = width if level.is_stripped else min(width, _PIECE)
        rows, columns = _cuts(height, out[1], _PIECE**2 // across), _cuts(width, out[0], across)
        pixels = np.empty((out[1], out[0], 3), np.uint8)
        with decoding(self._path):
            for (y, tall, down), (x, wide, along) in product(rows, columns):
                piece = level.read(left + round(x * scale), top + round(y * scale), wide, tall)
                pixels[down, along] = resized(piece, pixels[down, along].shape[1::-1])
        return pixels


def fitted(size: Sequence[int], longest: float) -> tuple[int, int]:
    scale = min(1, longest / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def resized(pixels: np.ndarray, size: Sequence[int]) -> np.ndarray:
    import cv2

    if pixels.shape[1::-1] == tuple(size):
        return pixels
    shrinks = size[0] * size[1] < pixels.shape[0] * pixels.shape[1]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


def on_glass(image: Image.Image) -> np.ndarray:
    """RGB from RGBA, with transparent parts white."""
    glass = Image.new("RGB", image.size, "white")
    glass.paste(image, mask=image)
    return np.asarray(glass)


def _cuts(length: int, out: int, most: int) -> list[tuple[int, int, slice]]:
    """Each piece's start and length in a level, and its place in the result."""
    edges = [*range(0, out, max(1, most * out // length)), out]
    starts = [(round(edge * length / out), edge) for edge in edges]
    return [(a, max(1, b - a), slice(start, stop)) for (a, start), (b, stop) in pairwise(starts)]
