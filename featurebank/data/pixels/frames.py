"""Choose a sample's frames and deliver them upright, windowed and masked."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from featurebank.data.pixels.arrays import FIRST, open_array
from featurebank.data.pixels.failures import decoding
from featurebank.data.pixels.formats import kind_of, open_volumes
from featurebank.data.pixels.levels import Levels, levels_of, sampled_values
from featurebank.data.pixels.planes import PLANE_CHOICES, in_plane
from featurebank.data.pixels.regions import read_region
from featurebank.data.pixels.stack import MAX_FRAMES, Stack, evenly_spaced
from featurebank.data.pixels.windows import check_window, windower
from featurebank.data.sample import Frame, Source
from featurebank.errors import Notice, UnreadableError, UsageError, notice, unknown
from featurebank.spec import AUTO, Reading

DEFAULT_FRAMES = 256


@dataclass(frozen=True)
class Glance:
    """What a survey of a data set needs to know of one file."""

    frames: int
    modality: str
    levels: Levels | None
    misread: str


def check_reading(reading: Reading) -> Reading:
    """The same reading in its canonical spelling, so that equal readings make equal specs."""
    plane = reading.plane.strip().lower()
    if plane not in PLANE_CHOICES:
        raise unknown("plane", reading.plane, PLANE_CHOICES)
    if reading.frames is not None and not 1 <= reading.frames <= MAX_FRAMES:
        raise UsageError(
            f"--frames should be from 1 to {MAX_FRAMES:,}, not {reading.frames}. "
            f"Leave it out to take every frame, up to {DEFAULT_FRAMES}."
        )
    return replace(reading, plane=plane, window=check_window(reading.window))


def glance_at(source: Source, reading: Reading) -> Glance:
    with decoding(source.file), warnings.catch_warnings(action="ignore", category=Notice):
        _, volumes, region = _open(source, reading)
        stack, levels = volumes[0], None
        is_open = reading.window == AUTO and not stack.modality
        if is_open and next(stack.read([0])).dtype != np.uint8:
            from_camera = kind_of(source.file) in ("picture", "video")
            is_scan = not from_camera and (stack.is_volume or stack.directions is not None)
            levels = levels_of(sampled_values(stack), is_scan)
        return Glance(len(_choose(volumes, region, reading)), stack.modality, levels, stack.misread)


def frame_numbers(source: Source, reading: Reading) -> list[int]:
    """The frames that `read_frames` gives, from 0 in the plane asked for, volume after volume."""
    with decoding(source.file):
        _, volumes, region = _open(source, reading)
        return _choose(volumes, region, reading)


def read_frames(
    source: Source, reading: Reading, only: Sequence[int] | None = None
) -> Iterator[Frame]:
    """The frames that `reading` selects, or exactly those numbered in `only`."""
    with decoding(source.file):
        stored, volumes, region = _open(source, reading)
        numbers = _choose(volumes, region, reading) if only is None else list(only)
        count = volumes[0].count
        for number in numbers:
            if not 0 <= number < (total := count * len(volumes)):
                raise UnreadableError(f"it has no frame {number}; the last is {total - 1}")
            if region is not None and not region[number % count].any():
                raise UnreadableError(f"its mask is empty in frame {number}")
        is_acquired = reading.plane == "acquired"
        acquired = volumes if is_acquired else [in_plane(stack, "acquired") for stack in stored]
        to_8_bits = windower(acquired, reading.window)
        for volume, run in itertools.groupby(numbers, lambda number: number // count):
            slices = [number % count for number in run]
            stack = in_plane(stored[volume], reading.plane)  # anew: it may hold its voxels
            for number, values in zip(slices, _in_any_order(stack, slices), strict=True):
                pixels = np.ascontiguousarray(to_8_bits(volume, values))
                mask = None if region is None else region[number].copy()
                yield Frame(pixels, mask, volume * count + number)


def _open(source: Source, reading: Reading) -> tuple[list[Stack], list[Stack], np.ndarray | None]:
    """The volumes as stored, the same in the plane asked for, and their region in that plane."""
    may_be_version_1 = reading.volumes == "first"  # every spec of version 1 says so
    in_doubt = FIRST if may_be_version_1 else ""  # it knew no other order
    if source.array is None:
        stored = open_volumes(source.files, source.part, in_doubt)
    else:
        stored = open_array(source.array, source.part, FIRST)
    if may_be_version_1 and (misread := stored[0].misread):
        notice(f"featurebank 0.1 misread {misread}. Refit any model that it made of them.")
    if reading.volumes == "first" and len(stored) > 1:
        notice("Some files hold several volumes. This set reads only the first of each.")
        stored = stored[:1]
    volumes = [in_plane(stack, reading.plane) for stack in stored]
    return stored, volumes, read_region(source, stored[0], reading) if reading.masks else None


def _choose(volumes: list[Stack], region: np.ndarray | None, reading: Reading) -> list[int]:
    count = volumes[0].count
    usable = range(count) if region is None else np.flatnonzero(region.any(axis=(1, 2)))
    wanted = reading.frames or max(1, DEFAULT_FRAMES // len(volumes))
    slices = [int(usable[i]) for i in evenly_spaced(len(usable), wanted)]
    return [volume * count + number for volume in range(len(volumes)) for number in slices]


def _in_any_order(stack: Stack, numbers: list[int]) -> Iterator[np.ndarray]:
    """Readers only go forwards, so each step back starts a new pass."""
    starts = [i for i, number in enumerate(numbers) if i == 0 or number <= numbers[i - 1]]
    for start, stop in itertools.pairwise([*starts, len(numbers)]):
        yield from stack.read(numbers[start:stop])
