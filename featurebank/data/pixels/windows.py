"""From a file's own values to 8 bits. One window serves all the frames of a volume or clip."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from featurebank.data.pixels import levels
from featurebank.data.pixels.levels import Limits
from featurebank.data.pixels.stack import TOMOGRAPHIC, Stack
from featurebank.errors import UsageError, notice, unknown
from featurebank.spec import AUTO, CT, FIRST_WINDOW, PER_FILE, SHARED, is_automatic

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

_NAMED = (AUTO, PER_FILE, CT, FIRST_WINDOW, *WINDOW_PRESETS)
_PERCENTILES = (0.1, 99.9)
_UNBOUNDED_MODALITIES = ("MR", "PT", "NM")  # their values have nothing to do with the bit depth
_FAINT = 1 / 8  # of a 4-D file's range: a volume with less is another kind of image


def check_window(window: str) -> str:
    """The canonical spelling."""
    name = window.strip().lower().replace("_", "-").replace(" ", "-")
    if name in _NAMED:
        return name
    if not any(character.isdigit() for character in name):
        raise unknown("window", window, _NAMED)
    prefix = SHARED * name.startswith(SHARED)
    advice = f"Window '{window}' should be a centre and a positive width, such as {prefix}40,400."
    try:
        centre, width = map(float, window.strip()[len(prefix) :].split(","))
    except ValueError:
        raise UsageError(advice) from None
    if not (math.isfinite(centre + width) and width > 0):
        raise UsageError(advice)
    return f"{prefix}{centre:.12g},{width:.12g}"


def shared_window(limits: Limits) -> str:
    black, white = limits
    return check_window(f"{SHARED}{(black + white) / 2},{white - black}")


def windower(volumes: Sequence[Stack], window: str) -> Callable[[int, np.ndarray], np.ndarray]:
    """The function that turns a frame of the numbered volume, in whatever plane, into 8 bits."""
    stack = volumes[0]
    chosen = None if is_automatic(window) else _limits_of(window)
    shared = _limits_of(window) if window.startswith(SHARED) else None
    # In CT, MR and the like, a header's window is only the taste of a site or of the last viewer.
    trusted = window == FIRST_WINDOW or stack.modality not in TOMOGRAPHIC
    padding = None if chosen or window == FIRST_WINDOW else stack.padding

    @functools.cache
    def surveyed() -> list[Limits]:
        if len(volumes) == 1 and _is_signed_ct(stack, padding):
            return [_limits_of("wide")]
        own = [_default_limits(one, levels.sampled_values(one), window, padding) for one in volumes]
        black, white = min(low for low, _ in own), max(high for _, high in own)
        return [(a, b) if b - a < _FAINT * (white - black) else (black, white) for a, b in own]

    @functools.cache
    def can_share() -> bool:
        if stack.modality or stack.directions is None:
            return not stack.modality
        return not levels.cannot_be_ct(levels.image_values(levels.sampled_values(stack)))

    def grey_levels(volume: int, frame: np.ndarray) -> np.ndarray:
        is_8_bit = frame.dtype == np.uint8
        if window in WINDOW_PRESETS and (is_8_bit or stack.modality not in ("", "CT")):
            notice(f"The {window} window is in Hounsfield units, but some files are not.")
        if is_8_bit and shared and shared[0]:
            notice("Some files have only 8 bits, and are not on the scale that the others share.")
        if is_8_bit and frame.ndim == 3:
            return frame
        if limits := chosen or (stack.window if trusted else None):
            return _scale(frame, limits)
        if stack.lookup and trusted:
            return _scale(stack.lookup(frame), (0, 1))
        if is_8_bit:
            return frame
        if shared and can_share():
            return _on_shared_scale(frame, shared)
        if stack.count == len(volumes) == 1:
            return _scale(frame, _default_limits(stack, frame, window, padding))
        return _scale(frame, surveyed()[volume])

    def shown(volume: int, frame: np.ndarray) -> np.ndarray:
        pixels = grey_levels(volume, frame)
        pixels = pixels if stack.presentation is None else stack.presentation[pixels]
        pixels = 255 - pixels if stack.inverted else pixels
        if padding:  # where it is grey, a careless header has named a value of the image itself
            return pixels * ~((pixels == 255) & (padding[0] <= frame) & (frame <= padding[1]))
        return pixels

    return shown


def _limits_of(window: str) -> Limits:
    centre, width = WINDOW_PRESETS.get(window) or map(float, window.removeprefix(SHARED).split(","))
    return centre - width / 2, centre + width / 2


def _scale(frame: np.ndarray, limits: Limits) -> np.ndarray:
    black, white = limits
    grey = np.clip(frame, black, white, dtype=np.float64)
    grey -= black
    grey *= 255 / (white - black)
    grey[np.isnan(grey)] = 0
    return np.rint(grey, out=grey).astype(np.uint8)


def _on_shared_scale(frame: np.ndarray, limits: Limits) -> np.ndarray:
    black, white = limits
    is_filling = (frame == 0) | (frame < levels.BELOW_AIR)
    if np.mean(frame > white) > 0.25 or np.mean((frame < black) & ~is_filling) > 0.75:
        notice("Some files lie far outside the scale that this set took from its first files.")
    return _scale(frame, limits)


def _is_signed_ct(stack: Stack, padding: Limits | None) -> bool:
    """One slice with air in it settles the window, where a survey would decode dozens."""
    if stack.modality != "CT":
        return False
    [frame] = stack.read([stack.count // 2])
    negative = frame[frame < 0]
    return bool(((negative < padding[0]) | (negative > padding[1]) if padding else negative).any())


def _default_limits(
    stack: Stack, values: np.ndarray, window: str, padding: Limits | None
) -> Limits:
    values = levels.image_values(values, padding)
    is_unsigned_ct = stack.modality == "CT" and window != FIRST_WINDOW and values.min() >= 0
    air, bone = wide = _limits_of("wide")
    if is_unsigned_ct and levels.looks_like_ct(values - levels.CT_OFFSET):  # its intercept is lost
        return air + levels.CT_OFFSET, bone + levels.CT_OFFSET
    if stack.modality == "CT" or (
        not stack.modality
        and (levels.looks_like_ct(values) or (window == CT and not levels.cannot_be_ct(values)))
    ):
        return wide
    is_picture = not stack.is_volume and stack.modality not in _UNBOUNDED_MODALITIES
    top = levels.full_scale(values) if is_picture else None
    is_trusted = window == FIRST_WINDOW or stack.modality
    if top and (is_trusted or not levels.spans_a_depth_by_chance(values)):
        return 0, top
    black, white = np.percentile(values, _PERCENTILES)
    if black == white:  # nearly all background
        black, white = values.min(), values.max()
    return black, (white if white > black else black + max(1, abs(black)))
