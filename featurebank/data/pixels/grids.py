"""From a NIfTI, NRRD or MetaImage file to a stack for each of its volumes."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from featurebank.data.pixels.stack import Stack, check_count, check_fits_in_memory, without_alpha
from featurebank.errors import UnreadableError


def is_colour(components: int, dtype: np.dtype, is_flat: bool) -> bool:
    """ITK saves colour as plain vectors of bytes. Four of them in a volume are rather stains."""
    return dtype == np.uint8 and (components == 3 or (components == 4 and is_flat))


def open_grid(
    sizes: tuple[int, ...],  # in NIfTI's order: three axes of space, time, components
    voxels: Callable[[tuple], np.ndarray],  # indexes an array of those sizes
    has_colour: bool,
    steps: np.ndarray | None,  # a row per axis of space, as (left, posterior, superior) in mm
    origin: np.ndarray | None,  # where the first voxel lies
    stated_slice_axis: int | None = None,
    misread: str = "",
) -> list[Stack]:
    """A stack's axes are the file's in reverse: (k, j, i)."""
    if len(sizes) < 2:
        raise UnreadableError(f"an array of shape {sizes} is not a picture or a volume")
    if min(sizes) < 1:
        raise UnreadableError("it holds no pixels")
    width, height, depth, times = (*sizes, 1, 1)[:4]
    is_clip = depth == 1 < times
    shape = (times if is_clip else depth, height, width)
    counting = [n for n in range(3, len(sizes)) if not {3: is_clip, 4: has_colour}.get(n)]
    check_fits_in_memory(shape)
    counts = [sizes[axis] for axis in counting]
    check_count(count := math.prod(counts), "volumes")

    @functools.lru_cache(maxsize=1)  # one for the whole file
    def frames(volume: int) -> np.ndarray:
        at = dict(zip(counting, map(int, np.unravel_index(volume, counts, "F")), strict=True))
        values = voxels(tuple(at.get(axis, slice(None)) for axis in range(len(sizes))))
        values = np.moveaxis(values.T.reshape(-1, *shape), 0, -1)
        if values.dtype.names:
            return structured_to_unstructured(values[..., 0])
        return np.abs(values) if values.dtype.kind == "c" else values

    def read(volume: int, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        # A copy, so that a frame that is kept does not keep its volume.
        return (without_alpha(frames(volume)[number].copy()) for number in numbers)

    directions, centre, slice_axis = _directions(steps), None, 0
    if directions is not None and origin is not None:
        centre = origin + (np.array([depth, height, width]) - 1) / 2 @ directions
    if directions is not None and not is_clip:
        slice_axis = _slice_axis(stated_slice_axis, shape, directions)
    return [
        Stack(
            shape,
            functools.partial(read, volume),
            is_volume=shape[0] > 1,
            misread=misread,
            directions=directions,
            centre=centre,
            slice_axis=slice_axis,
            evenly_spaced=not is_clip,
        )
        for volume in range(count)
    ]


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
