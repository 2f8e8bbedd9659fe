"""What a file's values say about their scale, and which scale a data set's files can share."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from featurebank.data.pixels.stack import Stack, evenly_spaced
from featurebank.errors import UnreadableError

Limits = tuple[float, float]  # the values shown as black and white

CT_OFFSET = 1024  # what scanners add to Hounsfield units, to store them without a sign
BELOW_AIR = -1100  # in CT, what lies lower only fills the corners

_SURVEYED_FRAMES = 32
_SURVEYED_PIXELS = 250_000  # per frame, roughly
_FULL_SCALES = (65535, 16383, 4095, 1023, 255, 1)


@dataclass(frozen=True)
class Levels:
    """The values of one file that states no modality and has more than 8 bits."""

    low: float
    high: float
    is_scan: bool  # a volume from a scanner, as opposed to the work of a camera
    is_ct: bool
    is_not_ct: bool
    is_like_tissue: bool  # as a piece of CT is that holds no air
    is_like_mr: bool
    is_broad: bool  # unlike fluorescence, which is mostly dark
    depth: int | None  # the white of the bit depth that it surely fills


def sampled_values(stack: Stack) -> np.ndarray:
    """Values from all over the stack, whichever frames were asked for."""
    step = math.ceil(math.sqrt(stack.shape[1] * stack.shape[2] / _SURVEYED_PIXELS))
    frames = stack.read(evenly_spaced(stack.count, _SURVEYED_FRAMES))
    return np.concatenate([frame[::step, ::step].flatten() for frame in frames])


def image_values(values: np.ndarray, padding: Limits | None = None) -> np.ndarray:
    values = values[np.isfinite(values)].astype(np.float64)
    if not values.size:
        raise UnreadableError("it holds no finite values")
    inside = values[(values < padding[0]) | (values > padding[1])] if padding else values
    return inside if inside.size else values


def levels_of(values: np.ndarray, is_scan: bool) -> Levels:
    values = image_values(values, (-math.inf, BELOW_AIR) if is_scan else None)
    # A few bright spots are all the signal of some stains; three hot pixels are none.
    top = min(99.99, max(99, 100 - 300 / values.size))
    low, median, high = np.percentile(values, (0.1, 50, top))
    depth, is_broad = full_scale(values), median - low > 0.1 * (high - low)
    if depth and not _is_widened(values, depth):
        depth = depth if high >= depth * (0.8 if is_broad else 0.99) else None
    is_tissue = median < 200 and high - low > 10 and not _starts_at_zero(values)
    is_ct, is_not_ct = looks_like_ct(values), cannot_be_ct(values)
    return Levels(
        low, high, is_scan, is_ct, is_not_ct, is_tissue, _looks_like_mr(values), is_broad, depth
    )


def common_scale(files: Sequence[Levels]) -> Limits | None:
    """One black and white for these files, unless their values are not comparable."""
    are_scans = np.mean([file.is_scan for file in files]) > 0.5
    files = [file for file in files if file.is_scan == are_scans]
    low = float(np.percentile([file.low for file in files], 5, method="nearest"))
    faint, high = np.percentile([file.high for file in files], (5, 95), method="nearest").tolist()
    if are_scans:
        # The units of MR and the like change with every scan.
        comparable = np.mean([file.is_like_tissue for file in files]) >= 0.75
        return _rounded(low, high) if comparable else None
    depths = Counter(file.depth for file in files if file.depth)
    if depths.total() >= 0.6 * len(files):
        (usual, _), *others = depths.most_common()
        if any(count >= 0.1 * len(files) for _, count in others):
            return None  # exports of several depths, each of which fills its own
        if low >= 0 and high <= usual:
            return 0, usual
    if np.mean([file.is_like_mr for file in files]) > 0.4:
        return None
    if np.mean([file.is_broad for file in files]) > 0.9 and high > 3.8 * faint > 0:
        return None  # radiographs or bright fields, from detectors that are two bits or more apart
    return _rounded(low, high)


def looks_like_ct(values: np.ndarray) -> bool:
    """Only Hounsfield units put much of an image near -1000 (air) and much near 0 (tissue)."""
    air, tissue = np.mean(np.abs(values + 975) < 75), np.mean(np.abs(values) < 150)
    return bool(air > 0.05 and tissue > 0.05)


def cannot_be_ct(values: np.ndarray) -> bool:
    is_normalised, is_too_bright = np.abs(values).max() < 20, np.median(values) > 800
    return bool(is_normalised or is_too_bright or (values.min() >= 0 and _starts_at_zero(values)))


def full_scale(values: np.ndarray) -> int | None:
    """The white of the bit depth that a picture was evidently made for.

    Using it, where there is one, makes a deep picture look like its 8-bit copy.
    """
    low, high = values.min(), values.max()
    for top in _FULL_SCALES:
        if low < 0 or high > top:
            break
        if high - low >= top / 2 or _is_widened(values, top):
            return top
    return None


def _is_widened(values: np.ndarray, top: int) -> bool:
    """Whether the values are 8-bit levels, multiplied up to reach `top`."""
    if top < 255 or values.max() <= 1:
        return False
    offsets, step = values - values.min(), top // 255
    return not (offsets[:1000] % step).any() and not (offsets % step).any()


def _starts_at_zero(values: np.ndarray) -> bool:
    """As an MR image does, whose background has no signal."""
    darkest, dark, bright = np.percentile(values, (1, 10, 99))
    return bool(abs(darkest) <= 0.02 * bright and dark <= 0.05 * bright)


def spans_a_depth_by_chance(values: np.ndarray) -> bool:
    """As a slice of MR may, whose gain would then show."""
    levels = levels_of(values[:: 1 + values.size // _SURVEYED_PIXELS], is_scan=False)
    return levels.is_like_mr and not levels.depth


def _looks_like_mr(values: np.ndarray) -> bool:
    """A large body on no signal. A camera's background is not zero, and CT's body is all alike."""
    body = values[values > 0.2 * np.percentile(values, 99)]
    is_large = body.size > 0.2 * values.size
    return is_large and _starts_at_zero(values) and np.mean(np.abs(body - CT_OFFSET) < 130) < 0.5


def _rounded(low: float, high: float) -> Limits | None:
    """Outwards, to numbers that can be typed."""
    if high <= low:
        return None
    step = 10 ** (math.floor(math.log10(high - low)) - 1)
    return math.floor(low / step) * step, math.ceil(high / step) * step
