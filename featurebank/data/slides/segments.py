"""Part of a TIFF page, from only the tiles or strips that it touches."""

import functools
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from PIL import Image

from featurebank.data.pixels import stack
from featurebank.data.pixels.failures import cut_short
from featurebank.data.slides.slide import TOO_LARGE, Level, on_glass
from featurebank.errors import UnreadableError

_KEPT_BYTES = 2**24  # of decoded tiles, since neighbouring reads share them
_KEPT_STRIP_BYTES = 2**28  # a row of tiles needs the same strips, each as wide as the slide


def level_of(page: Any, downsample: float) -> Level:
    is_raw = page.is_final and not page.is_tiled  # often a single strip, of any size
    tall, wide = (1, page.imagewidth) if is_raw else _segment_shape(page)
    ends = np.add(page.dataoffsets, page.databytecounts)
    if ends.max() > page.parent.filehandle.size:
        raise cut_short(int(np.sum(page.databytecounts)))
    if tall * wide > stack.MAX_PIXELS:
        raise UnreadableError(TOO_LARGE)
    kept = (_KEPT_BYTES if page.is_tiled else _KEPT_STRIP_BYTES) // (tall * wide * 3)
    segment = functools.lru_cache(max(2, kept))(_decoder(page, tall, wide, is_raw))

    def read(left: int, top: int, width: int, height: int) -> np.ndarray:
        left, top = round(left / downsample), round(top / downsample)
        right, bottom = min(left + width, page.imagewidth), min(top + height, page.imagelength)
        pixels = np.full((height, width, 3), 255, np.uint8)
        rows = range(max(top, 0) // tall * tall, bottom, tall)
        for y, x in product(rows, range(max(left, 0) // wide * wide, right, wide)):
            y0, y1, x0, x1 = max(y, top), min(y + tall, bottom), max(x, left), min(x + wide, right)
            if x0 < x1 and y0 < y1:
                part = segment(y // tall, x // wide)[y0 - y : y1 - y, x0 - x : x1 - x]
                pixels[y0 - top : y1 - top, x0 - left : x1 - left] = part
        return pixels

    return Level(downsample, read, is_stripped=not page.is_tiled)


def _segment_shape(page: Any) -> tuple[int, int]:
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return page.rowsperstrip, page.imagewidth


def _decoder(page: Any, tall: int, wide: int, is_raw: bool) -> Callable[[int, int], np.ndarray]:
    file, planes, samples = page.parent.filehandle, page.shaped[0], page.shaped[-1]
    rows, columns = -(-page.imagelength // tall), -(-page.imagewidth // wide)

    def stored(index: int) -> np.ndarray:
        if is_raw:
            file.seek(page.dataoffsets[0] + index * wide * samples)
            return np.frombuffer(file.read(wide * samples), np.uint8).reshape(1, wide, samples)
        if not page.databytecounts[index]:  # scanners leave out empty glass
            return np.full((tall, wide, samples), 255, np.uint8)
        file.seek(page.dataoffsets[index])
        data = file.read(page.databytecounts[index])
        return page.decode(data, index, jpegtables=page.jpegtables)[0][0]

    def decode(row: int, column: int) -> np.ndarray:
        parts = [stored((plane * rows + row) * columns + column) for plane in range(planes)]
        pixels = np.dstack(parts) if planes > 1 else parts[0]
        has_alpha = pixels.shape[2] == 4 and any(page.extrasamples)
        return on_glass(Image.fromarray(pixels)) if has_alpha else pixels[..., :3]

    return decode
