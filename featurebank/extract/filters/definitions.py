"""The filters. Images are float32 in [0, 1], grey or RGB, and borders are reflected."""

import functools
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from featurebank.extract.filters.parameters import RECTANGLES, Parameter, Rectangle, number, word

Operation = Callable[..., np.ndarray]


@dataclass(frozen=True)
class Filter:
    summary: str
    parameters: Mapping[str, Parameter]
    operation: Operation  # image to image or, if `masks`, image and mask to mask
    masks: bool

    @property
    def defaults(self) -> dict[str, str]:
        """Each parameter's default, as a user would type it."""
        return {name: kind.write(kind.default) for name, kind in self.parameters.items()}


FILTERS: dict[str, Filter] = {}


def _filter(
    name: str, summary: str, *, masks: bool = False, **parameters: Parameter
) -> Callable[[Operation], Operation]:
    def register(operation: Operation) -> Operation:
        FILTERS[name] = Filter(summary, parameters, operation, masks)
        return operation

    return register


def _per_channel(operation: Operation) -> Operation:
    @functools.wraps(operation)
    def on_each(image: np.ndarray, **settings: Any) -> np.ndarray:
        if image.ndim == 2:
            return operation(image, **settings)
        channels = np.ascontiguousarray(np.moveaxis(image, 2, 0))
        return np.dstack([operation(channel, **settings) for channel in channels])

    return on_each


def to_levels(image: np.ndarray) -> np.ndarray:
    return np.rint(np.clip(image, 0, 1) * 255).astype(np.uint8)


@_filter("grey", "Luminance in place of colour")
def luminance(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else image @ np.array([0.299, 0.587, 0.114], np.float32)


@_filter("gaussian", "Gaussian blur", sigma=number(1, 0.1, 50))
def gaussian(image: np.ndarray, sigma: float) -> np.ndarray:
    import cv2

    side = 2 * int(4 * sigma + 0.5) + 1
    return cv2.GaussianBlur(image, (side, side), sigma, borderType=cv2.BORDER_REFLECT)


@_filter("median", "Median of each square, against specks", size=number(3, 3, 31, step=2))
@_per_channel
def median(image: np.ndarray, size: int) -> np.ndarray:
    if size > 5:  # OpenCV is far quicker, but takes floats only up to this size
        from scipy import ndimage

        return ndimage.median_filter(image, size)
    import cv2

    rim = size // 2
    return cv2.medianBlur(np.pad(image, rim, "symmetric"), size)[rim:-rim, rim:-rim]


@_filter(
    "bilateral",
    "Blur that spares edges",
    sigma=number(2, 0.1, 50),
    contrast=number(0.1, 0.001, 1),
    size=number(9, 3, 51, step=2),
)
@_per_channel
def bilateral(image: np.ndarray, sigma: float, contrast: float, size: int) -> np.ndarray:
    import cv2

    return cv2.bilateralFilter(image, size, contrast, sigma, borderType=cv2.BORDER_REFLECT)


@_filter(
    "perona-malik",
    "Diffusion that stops at edges, against speckle",
    iterations=number(10, 1, 1000, step=1),
    contrast=number(0.1, 0.001, 1),
    step=number(0.2, 0.001, 0.25),  # unstable beyond
)
def perona_malik(image: np.ndarray, iterations: int, contrast: float, step: float) -> np.ndarray:
    image = image.copy()
    for _ in range(iterations):
        down, right = (
            step * d * np.exp(-np.square(d / contrast))
            for d in (np.diff(image, axis=0), np.diff(image, axis=1))
        )
        image[:-1] += down
        image[1:] -= down
        image[:, :-1] += right
        image[:, 1:] -= right
    return image


@_filter(
    "wang-mendel", "Fuzzy denoising by rules learned from the image", sets=number(16, 2, 64, step=1)
)
@_per_channel
def wang_mendel(image: np.ndarray, sets: int) -> np.ndarray:
    import cv2

    low, spacing = image.min(), np.ptp(image) / (sets - 1)
    if spacing == 0:
        return image
    # On this scale the centre of triangular set k lies at k.
    own = (image - low) / spacing
    inputs = [median(own, size=3), cv2.blur(own, (3, 3), borderType=cv2.BORDER_REFLECT)]

    # Every pixel votes for a rule: (set of its median, set of its mean) -> its own set.
    examples = np.reshape([*inputs, own], (3, -1))
    strongest = np.rint(examples)
    degrees = np.prod(1 - np.abs(examples - strongest), axis=0)
    rules = np.ravel_multi_index(tuple(strongest.astype(int)), (sets,) * 3)
    votes = np.bincount(rules, degrees, sets**3).reshape((sets,) * 3)
    learned, output = votes.any(axis=2), votes.argmax(axis=2)

    # Each input belongs to two sets, so up to four rules fire. A pixel's own rule always does.
    below = np.minimum(examples[:2].astype(int), sets - 2)
    above = (examples[:2] - below).astype(np.float32)
    memberships = (1 - above, above)
    total, weights = np.zeros((2, image.size), np.float32)
    for a, b in itertools.product((0, 1), repeat=2):
        rule = (below[0] + a) * sets + below[1] + b
        weight = memberships[a][0] * memberships[b][1] * learned.take(rule)
        total += weight * output.take(rule)
        weights += weight
    return low + spacing * (total / weights).reshape(image.shape)


@_filter(
    "stretch", "Stretch contrast, saturating a percentage at each end", percent=number(1, 0, 49)
)
def stretch(image: np.ndarray, percent: float) -> np.ndarray:
    low, high = np.percentile(image, [percent, 100 - percent]).tolist()
    # Rounding noise from an earlier filter is no contrast.
    return np.clip((image - low) / (high - low), 0, 1) if high - low > 1e-5 else image


@_filter("bbhe", "Histogram equalisation on each side of the mean, keeping brightness")
def bbhe(image: np.ndarray) -> np.ndarray:
    return rmshe(image, depth=1)


@_filter(
    "rmshe", "As bbhe, but splitting each side again at its own mean", depth=number(2, 1, 7, step=1)
)
@_per_channel
def rmshe(image: np.ndarray, depth: int) -> np.ndarray:
    levels = to_levels(image)
    histogram = np.bincount(levels.ravel(), minlength=256)

    def equalised(part: np.ndarray, depth: int) -> np.ndarray:
        counts = histogram[part]
        if np.count_nonzero(counts) < 2:
            return part
        if depth == 0:
            return part[0] + np.floor((len(part) - 1) * counts.cumsum() / counts.sum() + 0.5)
        mean = part @ counts // counts.sum()
        halves = part[part <= mean], part[part > mean]
        return np.concatenate([equalised(half, depth - 1) for half in halves])

    return (equalised(np.arange(256), depth) / 255).astype(np.float32).take(levels)


@_filter(
    "log",
    "Sharpen with the Laplacian of Gaussian, or show its response",
    sigma=number(2, 0.8, 50),  # a narrower kernel is too coarsely sampled to sum to zero
    output=word("sharpened", "response"),
)
def laplacian_of_gaussian(image: np.ndarray, sigma: float, output: str) -> np.ndarray:
    from scipy import ndimage

    response = sigma**2 * ndimage.gaussian_laplace(image, sigma, axes=(0, 1), truncate=5)
    if output == "sharpened":
        return np.clip(image - response, 0, 1)
    # Zero is mid-grey, and a response fainter than one grey level stays faint.
    return 0.5 + response / (2 * max(np.abs(response).max(), 1 / 255))


@_filter(
    "remove-labels",
    "Blank text and marks outside the largest bright region",
    threshold=number(0.05, 0, 1),
    blank=RECTANGLES,
)
def remove_labels(image: np.ndarray, threshold: float, blank: tuple[Rectangle, ...]) -> np.ndarray:
    from scipy import ndimage

    image = image.copy()
    height, width = image.shape[:2]
    for (left, right), (top, bottom) in blank:
        rows = slice(round(top * height), round(bottom * height))
        image[rows, round(left * width) : round(right * width)] = 0
    # The brightest channel counts, since Doppler blue has little luminance.
    regions, count = ndimage.label(np.atleast_3d(image).max(axis=2) > threshold)
    if count:
        largest = 1 + np.bincount(regions.ravel())[1:].argmax()
        image[~ndimage.binary_fill_holes(regions == largest)] = 0
    return image


@_filter("otsu", "Mask all but the pixels above Otsu's threshold", masks=True)
def otsu(image: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    import cv2

    levels = to_levels(luminance(image))
    if mask is None:
        mask = np.ones(levels.shape, bool)
    inside = levels[mask]
    if not inside.size or inside.min() == inside.max():
        return mask
    threshold, _ = cv2.threshold(inside, 0, 255, cv2.THRESH_OTSU)
    return mask & (levels > threshold)
