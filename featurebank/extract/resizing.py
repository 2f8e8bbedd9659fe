"""Pillow's resizing of 8-bit frames, to the bit and in under half its time.

It is much of a decoder's work. As a sparse product, the filter runs along whole rows at once.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image
from PIL.Image import Resampling

_BITS = 22  # of Pillow's weights
_SIDES = range(128, 2049)  # a smaller frame takes no time, and a larger one would take memory


def square(pixels: np.ndarray, side: int, kind: Resampling = Resampling.BICUBIC) -> np.ndarray:
    """`pixels` are grey or RGB."""
    height, width = pixels.shape[:2]
    is_tall = height - side >= 2 * (width - side)  # Pillow 13 resizes those downwards first
    if is_tall or not all(length in _SIDES for length in (height, width, side)):
        return np.asarray(Image.fromarray(pixels).resize((side, side), kind))
    import cv2

    for _ in "across", "down":
        turned = cv2.transpose(pixels)
        sums = _weights(len(turned), side, kind) @ turned.reshape(len(turned), -1).astype(np.int32)
        sums += 1 << (_BITS - 1)
        sums >>= _BITS
        pixels = sums.clip(0, 255, out=sums).astype(np.uint8).reshape(side, *turned.shape[1:])
    return pixels


@lru_cache(maxsize=256)
def _weights(length: int, side: int, kind: Resampling) -> Any:
    """Pillow shows them by resizing impulses, each too far from the next to share an output."""
    from scipy.sparse import csr_array

    period = 4 * math.ceil(length / side) + 4
    impulses = (np.arange(length)[:, None] % period == np.arange(period)).astype(np.int32) << _BITS
    weights = np.asarray(Image.fromarray(impulses).resize((period, side), kind))
    rows, phases = weights.nonzero()
    first = ((rows + 0.5) * length / side).astype(int) - period // 2
    columns = first + (phases - first) % period
    return csr_array((weights[rows, phases], (rows, columns)), shape=(side, length))
