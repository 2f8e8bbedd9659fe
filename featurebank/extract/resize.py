"""Pillow's bicubic resize, with the same result sooner for grey images."""

import numpy as np
from PIL import Image


def bicubic(pixels: np.ndarray, size: int) -> np.ndarray:
    height, width = pixels.shape[:2]
    # Pillow 13 does a tall image's two passes in the other order, which rounds differently.
    if pixels.ndim == 3 or height - size > 2 * (width - size):
        return np.asarray(Image.fromarray(pixels).resize((size, size), Image.Resampling.BICUBIC))
    import cv2

    return _to_height(cv2.transpose(_to_height(cv2.transpose(pixels), size)), size)


def _to_height(grey: np.ndarray, size: int) -> np.ndarray:
    """Four neighbours pass as one pixel's channels, which Pillow filters in one go."""
    import cv2

    height, width = grey.shape
    padded = cv2.copyMakeBorder(grey, 0, 0, 0, -width % 4, cv2.BORDER_CONSTANT)
    image = Image.frombuffer("CMYK", (padded.shape[1] // 4, height), padded, "raw", "CMYK", 0, 1)
    scaled = image.resize((image.width, size), Image.Resampling.BICUBIC)
    return np.asarray(scaled).reshape(size, -1)[:, :width]
