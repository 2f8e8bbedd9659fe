"""From what a NIfTI, NRRD or MetaImage header says to a stack for each of its volumes."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from featurebank.data.pixels.stack import (
    MAX_FRAMES,
    Stack,
    check_fits_in_memory,
    check_size,
    without_alpha,
)
from featurebank.data.pixels.streams import Storage, Stream
from featurebank.errors import UnreadableError

_INTERLEAVED_BYTES = 2**27


@dataclass(frozen=True)
class Grid:
    """Axes are numbered as the formats list them, from the one that varies fastest."""

    storage: Storage
    dtype: np.dtype
    sizes: tuple[int, ...]
    space: tuple[int, ...]  # the two or three axes that run through the patient
    time: int | None = None
    colour: int | None = None  # every other axis counts volumes
    # A row per axis of space: one step along it, as (left, posterior, superior) in mm.
    steps: np.ndarray | None = None
    origin: np.ndarray | None = None  # where the first voxel lies
    slice_axis: int | None = None  # among the axes of space, if the header states it
    scale: Callable[[np.ndarray], np.ndarray] = np.asarray
    misread: str = ""


def is_colour(components: int, dtype: np.dtype, is_flat: bool) -> bool:
    """ITK saves colour as plain vectors of bytes. Four of them in a volume are rather stains."""
    return dtype == np.uint8 and (components == 3 or (components == 4 and is_flat))


def check_volume_count(count: int) -> None:
    if count > MAX_FRAMES:
        raise UnreadableError(f"it is over the limit of {MAX_FRAMES:,} volumes; cut it into parts")


def open_grid(grid: Grid) -> list[Stack]:
    """A stack's axes are the file's in reverse: (k, j, i)."""
    if len(grid.space) < 2:
        raise UnreadableError(f"an array of shape {grid.sizes} is not a picture or a volume")
    if min(grid.sizes) < 1:
        raise UnreadableError("it holds no pixels")
    sizes = (*grid.sizes, 1)  # the last is the depth of a picture
    across, down, through = (*grid.space, len(grid.sizes))[:3]
    extent = sizes[through], sizes[down], sizes[across]
    is_clip = False
    if grid.time is not None and sizes[through] == 1 < sizes[grid.time]:
        is_clip, through = True, grid.time
    shape = sizes[through], sizes[down], sizes[across]
    others = [axis for axis in reversed(range(len(sizes))) if axis not in (through, down, across)]
    check_size(*shape)
    check_fits_in_memory(shape)
    check_volume_count(count := math.prod(sizes[axis] for axis in others))

    # A row for each volume, with the numbers of its colours.
    numbers = np.arange(count).reshape([sizes[axis] for axis in others])
    if grid.colour is None:
        numbers = numbers.reshape(-1, 1)
    else:
        numbers = np.moveaxis(numbers, others.index(grid.colour), -1)
        numbers = numbers.reshape(-1, sizes[grid.colour])
    component = _components(grid, sizes, (through, down, across))

    @functools.lru_cache(maxsize=1)  # one for the whole file
    def colours(volume: int) -> list[np.ndarray]:
        return [component(int(number)) for number in numbers[volume]]

    def read(volume: int, frames: Sequence[int]) -> Iterator[np.ndarray]:
        for frame in frames:
            # A copy, so that a frame that is kept does not keep its volume.
            values = np.stack([colour[frame] for colour in colours(volume)], axis=-1)
            if values.dtype.names:
                values = structured_to_unstructured(values[..., 0])
            values = grid.scale(values)
            yield without_alpha(np.abs(values) if values.dtype.kind == "c" else values)

    directions, centre, slice_axis = _directions(grid.steps), None, 0
    if directions is not None and grid.origin is not None:
        centre = grid.origin + (np.array(extent) - 1) / 2 @ directions
    if directions is not None and not is_clip:
        slice_axis = _slice_axis(grid.slice_axis, shape, directions)
    return [
        Stack(
            shape,
            functools.partial(read, volume),
            is_volume=shape[0] > 1,
            misread=grid.misread,
            directions=directions,
            centre=centre,
            slice_axis=slice_axis,
            evenly_spaced=not is_clip,
        )
        for volume in range(len(numbers))
    ]


def _components(
    grid: Grid, sizes: tuple[int, ...], axes: tuple[int, int, int]
) -> Callable[[int], np.ndarray]:
    """A reader of the arrays that span `axes`, which are numbered in the order of the file."""
    stream = Stream(grid.storage, grid.dtype, math.prod(sizes))
    top = max(axis for axis in axes if axis < len(grid.sizes))
    lower = [axis for axis in axes if axis < top]
    voxels, slab = math.prod(sizes[axis] for axis in axes), math.prod(sizes[:top])
    interleaved = slab * sizes[top] // voxels
    check_fits_in_memory([slab])
    # Each pass over interleaved volumes reads them all, so it keeps as many as it can afford.
    kept = max(1, _INTERLEAVED_BYTES // (voxels * grid.dtype.itemsize))
    stored = sorted(axes, key=lambda axis: (axis > top, -axis))

    @functools.lru_cache(maxsize=1)
    def batch(outer: int, first: int) -> np.ndarray:
        count = min(kept, interleaved - first)
        values = np.empty((count, sizes[top], voxels // sizes[top]), grid.dtype)
        ends = sorted(top - 1 - axis for axis in lower)
        for index in range(sizes[top]):
            part = stream.read((outer * sizes[top] + index) * slab, slab).reshape(sizes[:top][::-1])
            part = np.moveaxis(part, ends, range(-len(ends), 0)).reshape(interleaved, -1)
            values[:, index] = part[first : first + count]
        stream.check()
        return values.reshape(count, *(sizes[axis] for axis in stored))

    def component(number: int) -> np.ndarray:
        outer, inner = divmod(number, interleaved)
        values = batch(outer, inner - inner % kept)[inner % kept]
        return values.transpose([stored.index(axis) for axis in axes])

    return component


def _directions(steps: np.ndarray | None) -> np.ndarray | None:
    if steps is None or not np.isfinite(steps).all():
        return None
    if len(steps) == 2:
        steps = np.vstack([steps, np.cross(*steps)])
    return steps[::-1] if np.linalg.det(steps) else None


def _slice_axis(stated: int | None, shape: tuple[int, int, int], directions: np.ndarray) -> int:
    """These formats seldom record the acquisition, but pixels are usually square within a slice."""
    if 1 in shape:
        return shape.index(1)
    if stated is not None:
        return 2 - stated
    spacing = np.linalg.norm(directions, axis=1)
    finest, middle, coarsest = np.sort(spacing)
    if coarsest > 1.01 * middle:
        return int(spacing.argmax())
    if middle > 1.01 * finest:
        return int(spacing.argmin())
    return int(np.abs(directions[:, 2]).argmax())  # cubic voxels: axial
