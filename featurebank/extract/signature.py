"""The thumbnail that the bank keeps of each sample, from which stage two finds duplicates."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL import Image

from featurebank.extract.resizing import square

_SIDE = 48
SIGNATURE_SIZE = _SIDE * _SIDE

# Stretching fewer grey levels than this would turn rounding into a pattern.
_FLAT_RANGE = 3


def reduced(grey: np.ndarray) -> np.ndarray:
    """All that a signature needs of a frame, which is little enough to keep for a whole clip."""
    return square(grey, 128, Image.Resampling.BOX)


def signature(frames: Sequence[np.ndarray]) -> np.ndarray:
    """Return a square grey thumbnail, row by row, stretched to 0-255; all zero for a flat image.

    A volume or clip is three of its frames, blank ones aside, laid over each other. They keep the
    fine detail that tells patients apart, which the mean of all frames would smooth away.
    """
    shown = [frame for frame in frames if np.ptp(frame) >= _FLAT_RANGE] or frames
    chosen = {len(shown) * quarter // 4 for quarter in (1, 2, 3)}
    thumbnail = np.mean([_shrink(shown[index]) for index in sorted(chosen)], axis=0).ravel()
    spread = np.ptp(thumbnail)
    if spread < _FLAT_RANGE:
        return np.zeros(SIGNATURE_SIZE, np.uint8)
    return np.rint((thumbnail - thumbnail.min()) * (255 / spread)).astype(np.uint8)


def _shrink(frame: np.ndarray) -> np.ndarray:
    grey = frame if frame.ndim == 2 else np.asarray(Image.fromarray(frame).convert("F"))
    return _shrinking(len(grey)).T @ grey.astype(np.float32) @ _shrinking(grey.shape[1])


@lru_cache(maxsize=8)
def _shrinking(length: int) -> np.ndarray:
    """Pillow's bicubic filter as a matrix, which BLAS applies far sooner."""
    identity = Image.fromarray(np.eye(length, dtype=np.float32))
    return np.asarray(identity.resize((_SIDE, length), Image.Resampling.BICUBIC))
