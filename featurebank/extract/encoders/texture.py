"""Statistics of the grey-level co-occurrence matrix (Haralick, 1973), as IBSI defines them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from featurebank.data.sample import Frame
from featurebank.errors import notice
from featurebank.extract.encoders.base import Encoder
from featurebank.extract.inputs import resized, variants
from featurebank.extract.runtimes import Pending, Runtime
from featurebank.spec import Texture

NAMES = (
    # mahotas's thirteen, in its order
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
    # and three that it lacks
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

    def prepare(self, frame: Frame, seed: int) -> np.ndarray:
        if not self.spec.filters:  # nothing needs colour, and one channel resizes sooner
            frame = Frame(frame.grey, frame.mask)
        frames = variants(resized(frame, self.spec.size, crop=False), self.spec, seed)
        columns = [NAMES.index(name) for name in self.names()]
        return np.stack([texture_features(each, self.settings)[columns] for each in frames])

    @cached_property
    def runtime(self) -> Runtime:
        return _Unchanged()

    def names(self) -> list[str]:
        return list(self.settings.features or NAMES)


class _Unchanged(Runtime):
    description, batch_size, widths = "cpu, mahotas, fp32", 64, ()

    def start(self, images: np.ndarray, patches: bool = False) -> Pending:
        return lambda: images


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

    A joint histogram of the image and its shifted self is quicker than mahotas's own counting.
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
    """One row of features for each matrix."""
    from mahotas.features.texture import haralick_features

    # mahotas's default difference variance is not IBSI's.
    haralick = haralick_features(matrices, use_x_minus_y_variance=True)
    counts = np.reshape(matrices, (len(matrices), -1))
    p = counts / counts.sum(axis=1, keepdims=True)
    i, j = np.indices(matrices[0].shape, float).reshape(2, -1)
    offset = i + j - haralick[:, NAMES.index("sum_average"), None]
    cubes = p * offset * offset * offset
    return np.column_stack([haralick, p @ (i * j), cubes.sum(1), (cubes * offset).sum(1)])
