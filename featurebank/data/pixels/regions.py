"""Masks: line them up with their image, and crop around them."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from featurebank.data.pixels.arrays import FIRST, load_array
from featurebank.data.pixels.detached import data_files
from featurebank.data.pixels.failures import decoding
from featurebank.data.pixels.formats import kind_of, open_volumes
from featurebank.data.pixels.planes import acquired_plane, in_plane, unit
from featurebank.data.pixels.stack import Stack, check_fits_in_memory
from featurebank.data.sample import Frame, Source
from featurebank.errors import UnreadableError, notice
from featurebank.spec import Reading
from featurebank.support.extensions import NIFTI, extension_of, is_slicer_segmentation

_MARGIN = 0.2  # of the region's longer side, on each side
_SMALLEST_CROP = 32
_SAME_PLACE = 2  # mm
_ON_GRID = 0.2  # voxels


def read_region(source: Source, image: Stack, reading: Reading) -> np.ndarray:
    """The union of the masks: bool, with the shape of `image` in the plane asked for."""
    plane = reading.plane
    if not source.masks:
        raise UnreadableError("it has no mask")
    data = {file for path in source.masks for file in data_files(path)}
    masks = (_read_mask(path, source, image, reading) for path in source.masks if path not in data)
    region = functools.reduce(np.logical_or, masks)
    if not region.any():
        raise UnreadableError("its mask is empty")
    return np.broadcast_to(region, in_plane(image, plane).shape)


def crop_to_mask(frame: Frame) -> Frame:
    box = crop_box(frame)
    return frame if frame.mask is None else Frame(frame.pixels[box], frame.mask[box])


def crop_box(frame: Frame) -> tuple[slice, slice]:
    """A square around the region and a margin of its surroundings, as far as the frame allows."""
    height, width = frame.pixels.shape[:2]
    if frame.mask is None:
        return slice(0, height), slice(0, width)
    rows, columns = np.flatnonzero(frame.mask.any(axis=1)), np.flatnonzero(frame.mask.any(axis=0))
    longer = max(rows[-1] - rows[0], columns[-1] - columns[0]) + 1
    side = max(round(longer * (1 + 2 * _MARGIN)), _SMALLEST_CROP)
    return _around(rows, side, height), _around(columns, side, width)


def _around(occupied: np.ndarray, side: int, length: int) -> slice:
    start = max(0, min((occupied[0] + occupied[-1] + 1 - side) // 2, length - side))
    return slice(start, min(start + side, length))


def _read_mask(path: Path, source: Source, image: Stack, reading: Reading) -> np.ndarray:
    try:
        with decoding(path):
            kinds = kind_of(path), kind_of(source.files[0])
            array = load_array(path) if kinds[0] == "array" and image.is_volume else np.empty(0)
            if array.ndim == 3 or array.shape[3:] == (1,):
                check_fits_in_memory(shape := array.shape[:3])
                voxels = np.nan_to_num(array).reshape(shape) != 0
                mask = _indexed_like(voxels, image, source.files[0])
            else:
                volumes = open_volumes((path,), FIRST if kinds[0] == "array" else "")
                lossy = path.suffix.lower() in (".jpg", ".jpeg")
                mask = _union(volumes[:1] if reading.volumes == "first" else volumes, lossy)
                if set(kinds) == {"volume", "array"} or mask.slices_last:
                    mask = _reindexed(mask, image, source.files[0], kinds[0] == "volume")
            if sorted(mask.shape) != sorted(image.shape):
                mask = _uncropped(mask, image, is_slicer_segmentation(path.name))
            elif kinds[0] == "volume" and (kinds[1] == "volume" or image.count == 1):
                mask = _without_assumed_axes(mask, image, kinds[1] == "volume")
            return _line_up(mask, image, reading.plane)
    except UnreadableError as error:
        raise UnreadableError(f"its mask {path.name} cannot be used: {error}") from error


def _uncropped(mask: Stack, image: Stack, is_slicer: bool) -> Stack:
    """A mask that was cropped to its extent, as 3D Slicer does, put back on its image's grid."""
    if mask.directions is None or image.directions is None:
        return mask
    if mask.centre is None or image.centre is None:
        return mask
    if not (mask.evenly_spaced and image.evenly_spaced):
        return mask
    steps = image.directions if image.spacing is None else image.directions * image.spacing[:, None]
    if not (np.isfinite(steps).all() and np.linalg.det(steps)):
        return mask
    cosines = unit(steps) @ unit(mask.directions).T
    order = np.abs(cosines).argmax(axis=1)
    signs = np.sign(cosines[range(3), order])
    size, to_voxels = np.array(mask.shape)[order], np.linalg.inv(steps)
    drift = (mask.directions[order] * signs[:, None] @ to_voxels - np.eye(3)) * (size[:, None] - 1)
    corner = (mask.centre - image.centre) @ to_voxels + (image.shape - size) / 2
    start = np.rint(corner).astype(int)
    stop = start + size
    is_on_grid = max(np.abs(drift).max(), np.abs(corner - start).max()) < _ON_GRID
    if not (is_on_grid and len(set(order)) == 3 and min(*start, *(image.shape - stop)) >= 0):
        return mask
    # A mask that was resized, and saved with a copy of the image's affine, starts where it does.
    if not is_slicer and (order == range(3)).all() and (signs > 0).all() and not start.any():
        return mask
    check_fits_in_memory(image.shape)
    voxels = np.zeros(image.shape, bool)
    flipped = tuple(np.flatnonzero(signs < 0).tolist())
    voxels[tuple(map(slice, start, stop))] = np.flip(mask.load().transpose(order), flipped)
    return replace(image, read=lambda numbers: (voxels[number] for number in numbers))


def _without_assumed_axes(mask: Stack, image: Stack, both_may_assume: bool) -> Stack:
    """Analyze only has axes by convention, and programs save a mask in its image's order."""
    if mask.directions is None or image.directions is None or mask.shape != image.shape:
        return mask
    if mask.centre is not None and (image.centre is not None or not both_may_assume):
        return mask
    if image.is_volume and ((mask.directions * image.directions).sum(axis=1) <= 0).any():
        notice(
            "Some masks or their images do not record their orientation, as in Analyze files, "
            "so they are matched voxel for stored voxel. Check them with `preview`."
        )
    return replace(mask, directions=None)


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


def _union(volumes: Sequence[Stack], lossy: bool) -> Stack:
    def marked(frame: np.ndarray) -> np.ndarray:
        levels = np.nan_to_num(np.atleast_3d(frame))
        # JPEG surrounds a region with faint ripples.
        return (levels > levels.max() / 2 if lossy else levels != 0).any(axis=2)

    @functools.cache
    def voxels() -> np.ndarray:
        check_fits_in_memory(volumes[0].shape)
        union = np.zeros(volumes[0].shape, bool)
        for volume in volumes:
            for number, frame in enumerate(volume.read(range(volume.count))):
                union[number] |= marked(frame)
        return union

    return replace(volumes[0], read=lambda numbers: (voxels()[number] for number in numbers))


def _reindexed(mask: Stack, image: Stack, image_file: Path, from_volume: bool) -> Stack:
    """An array that goes with a volume is indexed as nibabel and pynrrd index that volume."""
    voxels = mask.load()
    if mask.count == 1:
        return _as_stack(voxels[0].T[None])
    if from_volume:
        voxels = voxels.T
    elif mask.slices_last:
        voxels = np.moveaxis(voxels, 0, 2)
    return _indexed_like(voxels, image, image_file)


def _indexed_like(voxels: np.ndarray, image: Stack, image_file: Path) -> Stack:
    """An array takes its image's order of axes, or else the other usual order if only that fits."""
    last = np.moveaxis(voxels, 2, 0)
    if extension_of(image_file.name) in NIFTI:
        orders = [voxels.T]
    elif kind_of(image_file) == "volume":
        orders = [voxels.T, voxels]  # the second is SimpleITK's
    else:
        orders = [last, voxels] if image.slices_last else [voxels, last]
    return _as_stack(next((each for each in orders if each.shape == image.shape), orders[0]))


def _as_stack(voxels: np.ndarray) -> Stack:
    return Stack(voxels.shape, lambda numbers: (voxels[number] for number in numbers))


def _describe(shape: tuple[int, int, int]) -> str:
    count, height, width = shape
    return f"{count} frames of " * (count > 1) + f"{width} x {height} pixels"
