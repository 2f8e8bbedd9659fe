"""Seeded random variations of a frame, to enlarge a training set."""

from dataclasses import dataclass

import numpy as np

from featurebank.data.sample import Frame


@dataclass(frozen=True)
class Ranges:
    """The largest change of each kind."""

    rotation: float = 15  # degrees either way
    shift: float = 0.1  # share of the width, left or right
    crop: float = 0.2  # share of the area that is cut away
    brightness: float = 0.2  # a factor of 1 plus or minus this
    contrast: float = 0.2  # likewise, about mid-grey


RANGES = Ranges()


def augmented(frame: Frame, seed: int, ranges: Ranges = RANGES) -> Frame:
    """The size stays. The seed alone decides the change, so a volume moves as one."""
    import cv2

    rng = np.random.default_rng(seed)
    height, width = frame.pixels.shape[:2]
    motion = _motion(rng, ranges, width, height)

    def moved(image: np.ndarray, interpolation: int) -> np.ndarray:
        # Black corners would be a sight that no held-out image offers.
        return cv2.warpAffine(
            image, motion, (width, height), flags=interpolation, borderMode=cv2.BORDER_REFLECT
        )

    pixels = _tones(rng, ranges).take(moved(frame.pixels, cv2.INTER_LINEAR))
    if frame.mask is None:
        return Frame(pixels)
    return Frame(pixels, moved(frame.mask.astype(np.uint8), cv2.INTER_NEAREST).astype(bool))


def _motion(rng: np.random.Generator, ranges: Ranges, width: int, height: int) -> np.ndarray:
    """Rotation, shift and crop as one affine map, so that pixels are resampled once."""
    import cv2

    zoom = rng.uniform(1 - ranges.crop, 1) ** -0.5
    angle = rng.uniform(-ranges.rotation, ranges.rotation)
    motion = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, zoom)
    motion[0, 2] += rng.uniform(-ranges.shift, ranges.shift) * width * zoom
    motion[:, 2] += rng.uniform(-1, 1, 2) * (width, height) * (zoom - 1) / 2  # where the crop lies
    return motion


def _tones(rng: np.random.Generator, ranges: Ranges) -> np.ndarray:
    """The new value of each of the 256 levels."""
    brightness = 1 + rng.uniform(-ranges.brightness, ranges.brightness)
    contrast = 1 + rng.uniform(-ranges.contrast, ranges.contrast)
    tones = (np.arange(256) * brightness - 127.5) * contrast + 127.5
    return np.rint(np.clip(tones, 0, 255)).astype(np.uint8)
