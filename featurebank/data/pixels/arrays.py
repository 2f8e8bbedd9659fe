"""NumPy's arrays, which do not say what their axes are."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from featurebank.data.pixels.stack import Stack, check_count, check_size, without_alpha
from featurebank.errors import UnreadableError

FIRST, LAST = "slices first", "slices last"
_CHANNELS = (1, 3, 4)
_SMALLEST_FRAME = 16  # two shorter axes may be equal by chance

Shape = tuple[int, ...]


def load_array(path: Path) -> np.ndarray:
    """Mapped, which fails if the file is shorter than its header states."""
    array = np.lib.format.open_memmap(path, mode="r")
    _check_type(array)
    return array


def open_array(array: np.ndarray, order: str = "", in_doubt: str = "") -> list[Stack]:
    """`order` is FIRST or LAST, and overrules the shape. `in_doubt` only settles a close call."""
    _check_type(array)
    if not array.size:
        raise UnreadableError("it holds no pixels")
    has_channels = array.ndim > 2 and array.shape[-1] in _CHANNELS
    if has_channels and array.shape[-1] == 4 and array.dtype != np.uint8:  # not RGBA
        if array.ndim == 3:
            raise UnreadableError("it has 4 channels; save it as grey or RGB")
        has_channels = False
    shape = array.shape[: array.ndim - has_channels]
    if len(shape) == 2:
        volumes, order = array[None, None], FIRST
    elif len(shape) == 3 and has_channels:
        volumes, order = array[None], order or guessed_order(array.shape)
    elif len(shape) == 3:
        volumes, order = array[None], order or guessed_order(shape) or in_doubt
    elif len(shape) == 4:
        axis, order = _layout(shape)
        volumes = np.moveaxis(array, axis, 0)
    else:
        raise UnreadableError(f"an array of shape {array.shape} is not a picture or a volume")
    if not order:
        raise UnreadableError(
            f"its shape, {shape}, does not show whether its slices come first or last; "
            "save it as (slices, height, width, 1), or as NIfTI"
        )
    if order == LAST:
        volumes = np.moveaxis(volumes, 3, 1)
    count, height, width = volumes.shape[1:4]
    check_size(count, height, width)
    check_count(len(volumes), "volumes")

    def read(volume: int, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        return (without_alpha(np.array(volumes[volume, number])) for number in numbers)

    return [
        Stack(
            (count, height, width),
            functools.partial(read, volume),
            is_volume=count > 1,
            misread="arrays with their slices last" if order == LAST else "",
            slices_last=order == LAST,
        )
        for volume in range(len(volumes))
    ]


def stack_shape(array: np.ndarray) -> Shape | None:
    """Its shape, if it is one grey volume, whose slices may be at either end."""
    is_stack = array.shape[3:] == (1,) or (array.ndim == 3 and array.shape[2] not in _CHANNELS)
    return array.shape if is_stack and array.size else None


def _check_type(array: np.ndarray) -> None:
    if array.dtype.kind not in "buif":
        raise UnreadableError(f"its values are of type {array.dtype}, not real numbers")


def guessed_order(shape: Shape) -> str:
    """Slices come first, unless frames are squarer the other way. Empty if that is too close."""
    first, middle, last, *channels = shape
    if channels:
        is_last = channels == [1] and last < middle and guessed_order(shape[:3]) == LAST
        return LAST if is_last else FIRST
    if first == 1 or middle == last:
        return FIRST
    if first == middle:
        return LAST
    if last >= min(first, middle) or _oblong(first, middle) >= _oblong(middle, last):
        return FIRST
    return LAST if is_clear(shape) else ""


def is_clear(shape: Shape) -> bool:
    """Whether the shortest axis is an end, and frames are far squarer without it."""
    first, middle, last = shape[:3]
    odds = _oblong(middle, last) / _oblong(first, middle)
    return (odds >= 2 and last == min(shape)) or (odds <= 1 / 2 and first == min(shape))


def _oblong(one: int, other: int) -> float:
    return max(one, other) / min(one, other)


def _layout(shape: Shape) -> tuple[int, str]:
    """Of four axes, the one that counts volumes, and the order of the other three."""

    def likeness(axis: int) -> tuple[bool, int]:
        height, width = shape[axis : axis + 2]
        return height == width >= _SMALLEST_FRAME, min(height, width)

    match max((2, 1, 0), key=likeness):  # where the frames begin
        case 2:
            return 0, FIRST
        case 0:
            return 3, LAST
    return (0, LAST) if shape[0] < shape[3] else (3, FIRST)
