"""Masks: line them up with their image, and crop around them."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from featurebank.data.pixels.failures import decoding
from featurebank.data.pixels.formats import kind_of, open_volumes
from featurebank.data.pixels.planes import acquired_plane, in_plane
from featurebank.data.pixels.stack import Stack
from featurebank.data.sample import Frame, Source
from featurebank.errors import UnreadableError
from featurebank.spec import Reading

_MARGIN = 0.2  # of the region's longer side, on each side
_SMALLEST_CROP = 32
_SAME_PLACE = 2  # mm


def read_region(source: Source, image: Stack, reading: Reading) -> np.ndarray:
    """The union of the masks: bool, with the shape of `image` in the plane asked for."""
    plane = reading.plane
    if not source.masks:
        raise UnreadableError("it has no mask")
    masks = (_read_mask(path, source, image, plane) for path in source.masks)
    region = functools.reduce(np.logical_or, masks)
    if not region.any():
        raise UnreadableError("its mask is empty")
    return np.broadcast_to(region, in_plane(image, plane).shape)


def crop_to_mask(frame: Frame) -> Frame:
    """A square around the region and a margin of its surroundings, as far as the frame allows."""
    if frame.mask is None:
        return frame
    rows, columns = np.flatnonzero(frame.mask.any(axis=1)), np.flatnonzero(frame.mask.any(axis=0))
    longer = max(rows[-1] - rows[0], columns[-1] - columns[0]) + 1
    side = max(round(longer * (1 + 2 * _MARGIN)), _SMALLEST_CROP)
    box = _around(rows, side, frame.mask.shape[0]), _around(columns, side, frame.mask.shape[1])
    return Frame(frame.pixels[box], frame.mask[box])


def _around(occupied: np.ndarray, side: int, length: int) -> slice:
    start = max(0, min((occupied[0] + occupied[-1] + 1 - side) // 2, length - side))
    return slice(start, start + side)


def _read_mask(path: Path, source: Source, image: Stack, plane: str) -> np.ndarray:
    try:
        with decoding(path):
            mask = _binary(open_volumes((path,))[0], lossy=path.suffix.lower() in (".jpg", ".jpeg"))
            if {kind_of(path), kind_of(source.files[0])} == {"nifti", "array"}:
                mask = _in_reverse_axis_order(mask)
            return _line_up(mask, image, plane)
    except UnreadableError as error:
        raise UnreadableError(f"its mask {path.name} cannot be used: {error}") from error


def _line_up(mask: Stack, image: Stack, plane: str) -> np.ndarray:
    """By the patient's axes where both files record them, otherwise voxel for stored voxel."""
    if mask.directions is not None and image.directions is not None:
        plane = acquired_plane(image) if plane == "acquired" else plane
        mask, image = in_plane(mask, plane), in_plane(image, plane)
    covers_a_clip = not image.is_volume and mask.shape == (1, *image.shape[1:])
    if mask.shape != image.shape and not covers_a_clip:
        raise UnreadableError(
            f"it has {_describe(mask.shape)}, but the image has {_describe(image.shape)}"
        )
    if mask.centre is not None and image.centre is not None:
        # A mask saved with a made-up affine would otherwise be mirrored without a word.
        offset = np.linalg.norm(mask.centre - image.centre)
        if offset > _SAME_PLACE:
            raise UnreadableError(
                f"its header places it {offset:.0f} mm from the image; "
                "save it with the image's affine"
            )
    return in_plane(replace(image, shape=mask.shape, read=mask.read), plane).load()


def _binary(mask: Stack, lossy: bool) -> Stack:
    def read(numbers: Sequence[int]) -> Iterator[np.ndarray]:
        for frame in mask.read(numbers):
            levels = np.nan_to_num(np.atleast_3d(frame))
            # JPEG surrounds a region with faint ripples.
            yield (levels > levels.max() / 2 if lossy else levels != 0).any(axis=2)

    return replace(mask, read=read)


def _in_reverse_axis_order(mask: Stack) -> Stack:
    """An array that goes with a NIfTI file is indexed as nibabel indexes that file."""
    voxels = mask.load()
    voxels = voxels[0].T[None] if mask.count == 1 else voxels.T
    return Stack(voxels.shape, lambda numbers: (voxels[number] for number in numbers))


def _describe(shape: tuple[int, int, int]) -> str:
    count, height, width = shape
    return f"{count} frames of " * (count > 1) + f"{width} x {height} pixels"
