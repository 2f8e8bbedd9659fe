"""A mask that was cropped to its extent, as 3D Slicer saves them, put back on its image's grid."""

from dataclasses import replace

import numpy as np

from featurebank.data.pixels.stack import Stack, check_fits_in_memory

_TOLERANCE = 0.2  # voxels


def uncropped(mask: Stack, image: Stack, is_slicer: bool) -> Stack | None:
    """With the image's shape and axes, if the mask's voxels are a box among the image's."""
    if mask.directions is None or image.directions is None:
        return None
    if mask.centre is None or image.centre is None:
        return None
    if not (mask.evenly_spaced and image.evenly_spaced):
        return None
    steps = image.directions if image.spacing is None else image.directions * image.spacing[:, None]
    if not (np.isfinite(steps).all() and np.linalg.det(steps)):
        return None
    cosines = _unit(steps) @ _unit(mask.directions).T
    order = np.abs(cosines).argmax(axis=1)
    signs = np.sign(cosines[range(3), order])
    size, to_voxels = np.array(mask.shape)[order], np.linalg.inv(steps)
    drift = (mask.directions[order] * signs[:, None] @ to_voxels - np.eye(3)) * (size[:, None] - 1)
    corner = (mask.centre - image.centre) @ to_voxels + (image.shape - size) / 2
    start = np.rint(corner).astype(int)
    stop = start + size
    is_on_grid = max(np.abs(drift).max(), np.abs(corner - start).max()) < _TOLERANCE
    if not (is_on_grid and len(set(order)) == 3 and min(*start, *(image.shape - stop)) >= 0):
        return None
    # A mask that was resized, and saved with a copy of the image's affine, starts where it does.
    if not is_slicer and (order == range(3)).all() and (signs > 0).all() and not start.any():
        return None
    check_fits_in_memory(image.shape)
    voxels = np.zeros(image.shape, bool)
    flipped = tuple(np.flatnonzero(signs < 0).tolist())
    voxels[tuple(map(slice, start, stop))] = np.flip(mask.load().transpose(order), flipped)
    return replace(image, read=lambda numbers: (voxels[number] for number in numbers))


def _unit(directions: np.ndarray) -> np.ndarray:
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)
