"""NIfTI-1 and NIfTI-2, their ancestor Analyze, and FreeSurfer's MGH, through nibabel."""

import functools
import gzip
import io
import math
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from featurebank.data.pixels.detached import locate, nifti_version, pair_data_names
from featurebank.data.pixels.failures import check_holds
from featurebank.data.pixels.grids import is_colour, open_grid
from featurebank.data.pixels.stack import Stack
from featurebank.support.extensions import PAIR_HEADERS, extension_of

_TO_DICOM_AXES = (-1, -1, 1)  # NIfTI's x and y point right and anterior
_COLOUR_INTENTS = {(2003, 3), (2004, 4)}  # with their number of components


def open_nifti(path: Path) -> list[Stack]:
    import nibabel

    image: Any
    if extension_of(path.name) in PAIR_HEADERS:
        image, data = _load_pair(path)
    else:
        image, data = nibabel.load(path), path
    header, voxels = image.header, image.dataobj
    # Some writers of Analyze leave the size of an unused axis at 0.
    sizes = tuple(int(size or axis > 2) for axis, size in enumerate(image.shape))
    is_nifti = isinstance(header, nibabel.Nifti1Header)
    has_colour = (
        is_nifti
        and len(sizes) > 4
        and (
            (int(header["intent_code"]), sizes[4]) in _COLOUR_INTENTS
            or is_colour(sizes[4], voxels.dtype, sizes[2] == 1)
        )
    )
    if is_nifti:  # without either code, nibabel makes up an affine
        is_placed = is_oriented = bool(header["sform_code"] or header["qform_code"])
    elif isinstance(header, nibabel.AnalyzeHeader):
        # Analyze is taken as SPM and FSL take it: towards the left, the front and the head.
        is_placed = not np.allclose(image.affine, image.extra["unplaced"])
        is_oriented = is_placed or header["orient"].item() in (b"", b"0")  # transverse, unflipped
    else:
        is_placed = is_oriented = True
    return open_grid(
        sizes,
        _reader(data, sizes, voxels),
        has_colour,
        steps=image.affine[:3, :3].T * _TO_DICOM_AXES if is_oriented else None,
        origin=image.affine[:3, 3] * _TO_DICOM_AXES if is_placed else None,
        stated_slice_axis=header.get_dim_info()[2] if is_nifti else None,
        misread="NIfTI files in colour" if has_colour else "",
    )


def _reader(path: Path, sizes: tuple[int, ...], stored: Any) -> Callable[[tuple], np.ndarray]:
    """The file stays open while its stacks live, so that a gzip is not begun anew for each."""
    from nibabel.arrayproxy import ArrayProxy

    is_packed = path.suffix.lower() in (".gz", ".mgz")
    check_holds([path], stored.offset, math.prod(sizes) * stored.dtype.itemsize, is_packed)
    file: Any = gzip.GzipFile(path) if is_packed else path.open("rb")
    layout = sizes, stored.dtype, stored.offset, stored.slope, stored.inter
    voxels = ArrayProxy(file, layout, mmap=False)
    weakref.finalize(voxels, file.close)
    check_once = functools.cache(lambda: file.seek(0, io.SEEK_END))  # gzip's checksum comes last

    def read(index: tuple) -> np.ndarray:
        values = voxels[index]
        check_once()
        return values

    return read


def _load_pair(path: Path) -> tuple[Any, Path]:
    """File by file, because nibabel expects both halves to be compressed and spelt alike."""
    import nibabel

    name, *matrices = pair_data_names(path)
    data = locate(path, name)
    kinds = nibabel.Spm2AnalyzeImage, nibabel.Nifti1Pair, nibabel.Nifti2Pair
    kind: Any = kinds[nifti_version(path)]

    def load(matrix: bytes) -> Any:
        files = {"header": str(path), "image": str(data), "mat": io.BytesIO(matrix)}
        return kind.from_file_map(kind.make_file_map(files))

    image = load(b"")
    unplaced = image.affine
    for matrix in matrices:
        with suppress(Exception):  # a .mat of the same name may hold anything
            image = load(path.with_name(matrix).read_bytes())
    image.extra["unplaced"] = unplaced
    return image, data
