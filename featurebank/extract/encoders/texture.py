"""Statistics of the grey-level co-occurrence matrix (Haralick, 1973), as IBSI defines them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from featurebank.data.sample import Frame
from featurebank.errors import notice
from featurebank.extract.encoders.base import Encoder
from featurebank.extract.inputs import resized, variants
from featurebank.extract.runtimes import Outputs, Pending, Runtime
from featurebank.spec import Texture

NAMES = (
    "angular_second_moment",
    "contrast",
    "correlation",
    "variance",
    "homogeneity",
    "sum_average",
    "sum_variance",
    "sum_entropy",
    "entropy",
    "difference_variance",
    "difference_entropy",
    "information_correlation_1",
    "information_correlation_2",
    "autocorrelation",
    "cluster_shade",
    "cluster_prominence",
)

FETAL_HEART_NAMES = (
    "contrast",
    "correlation",
    "entropy",
    "homogeneity",
    "sum_average",
    "sum_entropy",
    "autocorrelation",
    "cluster_shade",
    "cluster_prominence",
)

_EMPTY_MASK = (
    "A mask holds no two neighbouring pixels, so texture was measured on the whole image. "
    "Check the masks with `featurebank preview`."
)
_ONE_LEVEL = (
    "An image or its masked region has a single grey level after binning, so it has no texture. "
    "If its range is narrow, try --window or --preprocess stretch."
)


@dataclass
class TextureEncoder(Encoder):
    """The decoding workers do all of the work, so the inputs are the features already."""

    settings: Texture

    def prepare(self, frame: Frame, seed: int, whole: bool = False) -> list[np.ndarray]:
        if not self.spec.filters:  # nothing needs colour, and one channel resizes sooner
            frame = Frame(frame.grey, frame.mask)
        frames = variants(resized(frame, self.spec.size, crop=False), self.spec, seed)
        columns = [NAMES.index(name) for name in self.names()]
        return [texture_features(each, self.settings)[columns] for each in frames]

    @cached_property
    def runtime(self) -> Runtime:
        return _Unchanged()

    def names(self) -> list[str]:
        return list(self.settings.features or NAMES)


class _Unchanged(Runtime):
    description, batch_size, widths = "cpu, NumPy, fp32", 64, ()

    def start(self, images: Sequence[np.ndarray], patches: bool = False) -> Pending:
        return lambda: Outputs(np.array(images))


def texture_features(frame: Frame, settings: Texture) -> np.ndarray:
    """The features in `NAMES`, averaged over the four directions."""
    levels = _quantised(frame.grey, settings.levels)
    matrices = _matrices(levels if frame.mask is None else levels * frame.mask, settings)
    if not matrices:
        notice(_EMPTY_MASK)
        matrices = _matrices(levels, settings)
    if np.count_nonzero(np.sum(matrices, axis=0)) == 1:
        notice(_ONE_LEVEL)
    return _statistics(matrices).mean(axis=0).astype(np.float32)


def _quantised(grey: np.ndarray, levels: int) -> np.ndarray:
    """Equal bins from black to white, numbered from 1 so that 0 can mean "outside the mask"."""
    import cv2

    bins = np.minimum(np.arange(256) * levels // 255, levels - 1) + 1
    return cv2.LUT(np.ascontiguousarray(grey), bins.astype(np.min_scalar_type(levels)))


def _matrices(levels: np.ndarray, settings: Texture) -> list[np.ndarray]:
    """Symmetric counts of pairs, for each direction that has any.

    A joint histogram of the image and its shifted self is the quickest way to count them.
    """
    import cv2

    near, far, every = slice(-settings.distance), slice(settings.distance, None), slice(None)
    neighbours = (
        [levels[every, near], levels[every, far]],
        [levels[near, near], levels[far, far]],
        [levels[near, every], levels[far, every]],
        [levels[near, far], levels[far, near]],
    )
    size = settings.levels + 1
    matrices = np.zeros((4, size, size), np.int32)
    for counts, pair in zip(matrices, neighbours, strict=True):
        if pair[0].size:
            counts[1:, 1:] = cv2.calcHist(pair, [0, 1], None, [size - 1] * 2, [1, size] * 2)
    return [counts + counts.T for counts in matrices if counts.any()]


def _statistics(matrices: list[np.ndarray]) -> np.ndarray:
    """One row of features for each matrix. As they are symmetric, their two margins are equal."""
    counts = np.array(matrices, float)
    p, size = counts / counts.sum(axis=(1, 2), keepdims=True), len(counts[0])
    margin, flat, levels = p.sum(axis=1), p.reshape(len(p), -1), np.arange(size)
    by_sum, by_difference = np.hsplit(flat @ _diagonals(size), [2 * size])
    mean, contrast = margin @ levels, by_difference @ levels**2
    variance, autocorrelation = margin @ levels**2 - mean**2, p @ levels @ levels
    offsets = np.arange(2 * size) - 2 * mean[:, None]
    squares = by_sum * offsets * offsets
    joint, single = _entropy(flat), _entropy(margin)
    shared = 2 * single - joint  # the information that neighbours have of each other
    varies = np.count_nonzero(margin, axis=1) > 1
    return np.column_stack(
        [
            np.square(flat).sum(axis=1),
            contrast,
            np.where(varies, (autocorrelation - mean**2) / np.where(varies, variance, 1), 1),
            variance,
            by_difference @ (1 / (1 + levels**2)),
            2 * mean,
            squares.sum(axis=1),
            _entropy(by_sum),
            joint,
            contrast - (by_difference @ levels) ** 2,
            _entropy(by_difference),
            -shared / np.where(varies, single, 1),
            np.sqrt((1 - np.exp(-2 * shared)).clip(0)),
            autocorrelation,
            (squares * offsets).sum(axis=1),
            (squares * offsets * offsets).sum(axis=1),
        ]
    )


def _entropy(p: np.ndarray) -> np.ndarray:
    return -(p * np.log2(p + (p == 0))).sum(axis=1)


@cache
def _diagonals(size: int) -> np.ndarray:
    """For each cell of a matrix, which sum and then which difference its two levels have."""
    i, j = np.indices((size, size)).reshape(2, -1, 1)
    return 1.0 * np.hstack([i + j == np.arange(2 * size), abs(i - j) == np.arange(size)])
