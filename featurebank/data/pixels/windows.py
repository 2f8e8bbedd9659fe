"""From a file's own values to 8 bits. One window serves all the frames of a sample."""

import functools
import math
import warnings
from collections.abc import Callable

import numpy as np

from featurebank.data.pixels.stack import Stack, evenly_spaced
from featurebank.errors import Notice, UnreadableError, UsageError, unknown

# Centre and width in Hounsfield units.
WINDOW_PRESETS: dict[str, tuple[float, float]] = {
    "brain": (40, 80),
    "subdural": (75, 215),
    "stroke": (40, 40),
    "soft-tissue": (40, 400),
    "abdomen": (40, 400),
    "mediastinum": (50, 350),
    "liver": (60, 160),
    "lung": (-600, 1500),
    "bone": (400, 1800),
    "wide": (0, 2000),
}

Limits = tuple[float, float]  # the values shown as black and white

_PERCENTILES = (0.1, 99.9)
_SURVEYED_FRAMES = 32
_SURVEYED_PIXELS = 250_000  # per frame, roughly
_FULL_SCALES = (65535, 16383, 4095, 1023, 255, 1)
_UNBOUNDED_MODALITIES = ("MR", "PT", "NM")  # their values have nothing to do with the bit depth


def check_window(window: str) -> str:
    """The canonical spelling."""
    name = window.strip().lower().replace("_", "-").replace(" ", "-")
    if name == "auto" or name in WINDOW_PRESETS:
        return name
    if not any(character.isdigit() for character in name):
        raise unknown("window", window, ["auto", *WINDOW_PRESETS])
    advice = f"Window '{window}' should be a centre and a positive width, such as 40,400."
    try:
        centre, width = map(float, window.split(","))
    except ValueError:
        raise UsageError(advice) from None
    if not (math.isfinite(centre + width) and width > 0):
        raise UsageError(advice)
    return f"{centre:.12g},{width:.12g}"


def windower(stack: Stack, window: str) -> Callable[[np.ndarray], np.ndarray]:
    """The function that turns each frame of `stack`, in whatever plane, into 8 bits."""
    chosen = None if window == "auto" else _limits_of(window)
    surveyed = functools.cache(lambda: _default_limits(stack, _survey(stack)))

    def grey_levels(frame: np.ndarray) -> np.ndarray:
        is_8_bit = frame.dtype == np.uint8
        if window in WINDOW_PRESETS and (is_8_bit or stack.modality not in ("", "CT")):
            text = f"The {window} window is in Hounsfield units, but some files are not."
            warnings.warn(text, Notice, stacklevel=1)
        if is_8_bit and frame.ndim == 3:
            return frame
        if limits := chosen or stack.window:
            return _scale(frame, limits)
        if stack.lookup:
            return _scale(stack.lookup(frame), (0, 1))
        if is_8_bit:
            return frame
        return _scale(frame, _default_limits(stack, frame) if stack.count == 1 else surveyed())

    return (lambda frame: 255 - grey_levels(frame)) if stack.inverted else grey_levels


def _limits_of(window: str) -> Limits:
    centre, width = WINDOW_PRESETS.get(window) or map(float, window.split(","))
    return centre - width / 2, centre + width / 2


def _scale(frame: np.ndarray, limits: Limits) -> np.ndarray:
    black, white = limits
    levels = np.clip(frame, black, white, dtype=np.float64)
    levels -= black
    levels *= 255 / (white - black)
    return np.rint(np.nan_to_num(levels, copy=False), out=levels).astype(np.uint8)


def _survey(stack: Stack) -> np.ndarray:
    """Values from all over the stack, whichever frames were asked for."""
    step = math.ceil(math.sqrt(stack.shape[1] * stack.shape[2] / _SURVEYED_PIXELS))
    frames = stack.read(evenly_spaced(stack.count, _SURVEYED_FRAMES))
    return np.concatenate([frame[::step, ::step].flatten() for frame in frames])


def _default_limits(stack: Stack, values: np.ndarray) -> Limits:
    values = values[np.isfinite(values)].astype(np.float64)
    if not values.size:
        raise UnreadableError("it holds no finite values")
    if stack.modality == "CT" or (not stack.modality and _looks_like_ct(values)):
        return _limits_of("wide")
    is_picture = not stack.is_volume and stack.modality not in _UNBOUNDED_MODALITIES
    if is_picture and (top := _full_scale(values)):
        return 0, top
    black, white = np.percentile(values, _PERCENTILES)
    if black == white:  # nearly all background
        black, white = values.min(), values.max()
    return black, (white if white > black else black + max(1, abs(black)))


def _looks_like_ct(values: np.ndarray) -> bool:
    """Only Hounsfield units put much of an image near -1000 (air) and much near 0 (tissue)."""
    air, tissue = np.mean(np.abs(values + 975) < 75), np.mean(np.abs(values) < 150)
    return bool(air > 0.05 and tissue > 0.05)


def _full_scale(values: np.ndarray) -> int | None:
    """The white of the bit depth that a picture was evidently made for.

    Using it, where there is one, makes a deep picture look like its 8-bit copy.
    """
    low, high = values.min(), values.max()
    for top in _FULL_SCALES:
        if low < 0 or high > top:
            break
        fills_the_range = high - low >= top / 2
        if fills_the_range or (top >= 255 and high > 1 and _is_widened(values - low, top)):
            return top
    return None


def _is_widened(offsets: np.ndarray, top: int) -> bool:
    """Whether the values are 8-bit levels, multiplied up to reach `top`."""
    step = top // 255
    return not (offsets[:1000] % step).any() and not (offsets % step).any()
