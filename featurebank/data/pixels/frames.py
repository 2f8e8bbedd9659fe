"""Choose a sample's frames and deliver them upright, windowed and masked."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from featurebank.data.pixels.failures import decoding
from featurebank.data.pixels.formats import open_volumes
from featurebank.data.pixels.planes import PLANES, in_plane
from featurebank.data.pixels.regions import read_region
from featurebank.data.pixels.stack import MAX_FRAMES, Stack, evenly_spaced
from featurebank.data.pixels.windows import check_window, windower
from featurebank.data.sample import Frame, Source
from featurebank.errors import UnreadableError, UsageError, unknown
from featurebank.spec import Reading

DEFAULT_FRAMES = 256


def check_reading(reading: Reading) -> Reading:
    """The same reading in its canonical spelling, so that equal readings make equal specs."""
    plane = reading.plane.strip().lower()
    if plane not in PLANES:
        raise unknown("plane", reading.plane, PLANES)
    if reading.frames is not None and not 1 <= reading.frames <= MAX_FRAMES:
        raise UsageError(
            f"--frames should be from 1 to {MAX_FRAMES:,}, not {reading.frames}. "
            f"Leave it out to take every frame, up to {DEFAULT_FRAMES}."
        )
    return replace(reading, plane=plane, window=check_window(reading.window))


def frame_numbers(source: Source, reading: Reading) -> list[int]:
    """The frames that `read_frames` gives, counted from 0 in the plane asked for."""
    with decoding(source.files[0]):
        _, stack, region = _open(source, reading)
        return _choose(stack, region, reading)


def read_frames(
    source: Source, reading: Reading, only: Sequence[int] | None = None
) -> Iterator[Frame]:
    """The frames that `reading` selects, or exactly those numbered in `only`."""
    with decoding(source.files[0]):
        stored, stack, region = _open(source, reading)
        numbers = _choose(stack, region, reading) if only is None else list(only)
        for number in numbers:
            if not 0 <= number < stack.count:
                raise UnreadableError(f"it has no frame {number}; the last is {stack.count - 1}")
            if region is not None and not region[number].any():
                raise UnreadableError(f"its mask is empty in frame {number}")
        acquired = stack if reading.plane == "acquired" else in_plane(stored, "acquired")
        to_8_bits = windower(acquired, reading.window)
        for number, values in zip(numbers, _in_any_order(stack, numbers), strict=True):
            pixels = np.ascontiguousarray(to_8_bits(values))
            yield Frame(pixels, None if region is None else region[number].copy())


def _open(source: Source, reading: Reading) -> tuple[Stack, Stack, np.ndarray | None]:
    """The sample as stored, the sample in the plane asked for, and its region in that plane."""
    stored = open_volumes(source.files, source.part)[0]
    stack = in_plane(stored, reading.plane)
    return stored, stack, read_region(source, stored, reading) if reading.masks else None


def _choose(stack: Stack, region: np.ndarray | None, reading: Reading) -> list[int]:
    usable = range(stack.count) if region is None else np.flatnonzero(region.any(axis=(1, 2)))
    return [int(usable[i]) for i in evenly_spaced(len(usable), reading.frames or DEFAULT_FRAMES)]


def _in_any_order(stack: Stack, numbers: list[int]) -> Iterator[np.ndarray]:
    """Readers only go forwards, so each step back starts a new pass."""
    starts = [i for i, number in enumerate(numbers) if i == 0 or number <= numbers[i - 1]]
    for start, stop in itertools.pairwise([*starts, len(numbers)]):
        yield from stack.read(numbers[start:stop])
