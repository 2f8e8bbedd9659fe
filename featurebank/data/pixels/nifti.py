"""NIfTI-1 and NIfTI-2 volumes, through nibabel."""

import functools
import gzip
import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from featurebank.data.pixels.stack import Stack, check_fits_in_memory, without_alpha
from featurebank.errors import Notice, UnreadableError

_TO_DICOM_AXES = (-1, -1, 1)  # NIfTI's x and y point right and anterior


def open_nifti(path: Path) -> Stack:
    """The stack's axes are the file's in reverse: (k, j, i)."""
    import nibabel

    image: Any = nibabel.load(path)
    if len(image.shape) < 2:
        raise UnreadableError(f"an array of shape {image.shape} is not a picture or a volume")
    width, height, depth, times = (*image.shape, 1, 1)[:4]
    is_clip = depth == 1 and times > 1
    kept_axes = 4 if is_clip else 3
    shape = (times if is_clip else depth, height, width)
    check_fits_in_memory(shape)
    if np.prod(image.shape[kept_axes:]) > 1:
        text = "Some NIfTI files hold several volumes. Only the first of each is read."
        warnings.warn(text, Notice, stacklevel=1)

    @functools.cache
    def voxels() -> np.ndarray:
        first = tuple(slice(None) if axis < kept_axes else 0 for axis in range(len(image.shape)))
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            # Not mapped: frames would keep the file open, and Windows could not replace it.
            opened = image.from_file_map(image.make_file_map({"image": file}), mmap=False)
            values = opened.dataobj[first].T.reshape(shape)
            file.seek(0, io.SEEK_END)  # gzip only notices damage at the end
        if values.dtype.names:
            return structured_to_unstructured(values)
        return np.abs(values) if values.dtype.kind == "c" else values

    directions = _directions(image)
    return Stack(
        shape,
        lambda numbers: (without_alpha(voxels()[number]) for number in numbers),
        is_volume=shape[0] > 1,
        directions=directions,
        centre=None if directions is None else _centre(image, (width, height, depth)),
        slice_axis=0 if is_clip or directions is None else _slice_axis(image, shape, directions),
        evenly_spaced=not is_clip,
    )


def _directions(image: Any) -> np.ndarray | None:
    if not (image.header["sform_code"] or image.header["qform_code"]):
        return None  # nibabel would make up an affine
    steps = image.affine[:3, 2::-1].T * _TO_DICOM_AXES
    return steps if np.isfinite(steps).all() and np.linalg.det(steps) else None


def _centre(image: Any, size: tuple[int, int, int]) -> np.ndarray:
    middle = (np.array(size) - 1) / 2
    return (image.affine @ [*middle, 1])[:3] * _TO_DICOM_AXES


def _slice_axis(image: Any, shape: tuple[int, int, int], directions: np.ndarray) -> int:
    """NIfTI seldom records how it was acquired, but pixels are usually square within a slice."""
    if 1 in shape:
        return shape.index(1)
    if (stated := image.header.get_dim_info()[2]) is not None:
        return 2 - stated
    spacing = np.linalg.norm(directions, axis=1)
    finest, middle, coarsest = np.sort(spacing)
    if coarsest > 1.01 * middle:
        return int(spacing.argmax())
    if middle > 1.01 * finest:
        return int(spacing.argmin())
    return int(np.abs(directions[:, 2]).argmax())  # cubic voxels: axial
