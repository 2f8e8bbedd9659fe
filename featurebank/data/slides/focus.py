"""Blur, which only a tile's own pixels show: on a small level, it looks like smooth tissue."""

import numpy as np

from featurebank.data.slides.slide import fitted, resized

_JUDGED_MICRONS = 2.0  # coarse enough to average out most noise, fine enough to show nuclei
_NOISE = 2.5  # what JPEG and rounding add to the fine detail
_LEAST_DETAIL = 0.6  # of the coarse detail; sharp tissue has 3 or more
_LEAST_CONTRAST, _FEWEST_PIXELS = 6, 16  # below these, there is nothing to judge by


def is_sharp(tile: np.ndarray, microns_per_pixel: float, scanned_microns: float = 0) -> bool:
    """False for an RGB tile so blurred that nuclei run together.

    `scanned_microns` is the slide's own pixel size: no detail as fine as that is expected.
    """
    import cv2

    longest = len(tile) * microns_per_pixel / max(_JUDGED_MICRONS, 2 * scanned_microns)
    grey = cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY).astype(np.float32)
    grey = resized(grey, fitted(grey.shape[::-1], longest))
    if len(grey) < _FEWEST_PIXELS or grey.std() < _LEAST_CONTRAST:
        return True
    fine, coarse = (
        np.abs(cv2.Laplacian(image, -1))[1:-1, 1:-1].mean()
        for image in (grey, cv2.GaussianBlur(grey, (0, 0), 1))
    )
    return bool(fine - _NOISE >= _LEAST_DETAIL * coarse)
