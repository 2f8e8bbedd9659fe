"""NRRD and MetaImage, through SimpleITK."""

import functools
import math
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from featurebank.data.pixels.detached import ItkHeader, locate, read_itk_header
from featurebank.data.pixels.failures import check_holds, cut_short
from featurebank.data.pixels.grids import is_colour, open_grid
from featurebank.data.pixels.stack import Stack, check_fits_in_memory
from featurebank.errors import UnreadableError

# ITK makes up a geometry for a header that has none of these.
_NRRD_AXES = {"space directions"}
_METAIMAGE_AXES = {"transformmatrix", "orientation", "rotation", "offset", "position", "origin"}
_TRUE = ("T", "t", "1")
_VARIANT = (
    "ITK does not read its compression or its axes; "
    "save it with gzip and with 'list' as the kind of a fourth axis, or as NIfTI"
)


def open_itk(path: Path) -> list[Stack]:
    import SimpleITK as sitk

    header = read_itk_header(path)
    files = [locate(path, name) for name in header.names] or [path]
    if re.search("[\ud800-\udfff]", str(path)):  # SimpleITK would end the process
        raise UnreadableError("its path is not valid Unicode; rename it or its folder")
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    reader: Any = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if header.is_nrrd else "MetaImageIO")
    reader.SetFileName(str(path))
    reader.SetNumberOfThreads(1)
    _attempt(reader.ReadImageInformation)
    size, components, fields = reader.GetSize(), reader.GetNumberOfComponents(), header.fields
    dtype = sitk.GetArrayFromImage(sitk.Image([1, 1], reader.GetPixelID())).dtype
    components = 1 if dtype.kind == "c" else components
    check_fits_in_memory((components, *size))
    stated = components * math.prod(size) * dtype.itemsize
    is_deflated = fields.get("compresseddata", "").startswith(_TRUE)
    is_raw = fields.get("encoding", "raw") == "raw" and fields.get("binarydata", "T")[:1] in _TRUE
    check_holds(files, header.start, stated, is_deflated or not is_raw)
    if not header.is_nrrd and header.is_split and len(files) != math.prod(size[2:]):
        raise UnreadableError("its header should name a file for each slice; export it again")

    kinds = fields.get("kinds", "").lower().split()
    is_bare = header.is_nrrd and not (kinds or _NRRD_AXES & fields.keys())
    is_clip = kinds[2:] == ["time"] and len(size) == 3
    if is_clip:
        size = (*size[:2], 1, size[2])
    elif "time" in kinds[:3]:  # ITK would take it for an axis of space
        raise UnreadableError(_VARIANT)
    elif is_bare and dtype == np.uint8 and len(size) > 2 and size[0] == 3:
        components, size = 3, size[1:]  # colour, as pynrrd saves it
    has_colour = bool({"rgb-color", "rgba-color", "3-color"} & set(kinds)) or (
        "list" not in kinds and is_colour(components, dtype, size[2:3] in ((), (1,)))
    )
    # 3D Slicer lists both the moments of a sequence and the layers of a segmentation.
    is_sequence = "list" in kinds and not any(key.startswith("segment0_") for key in fields)
    padded, axis = (*size, 1, 1, 1)[: max(4, len(size))], 3 if is_sequence else 4

    @functools.cache
    def voxels() -> np.ndarray:
        if is_deflated:
            _check_deflated(header, files, stated // len(files))
        values = sitk.GetArrayFromImage(_attempt(reader.Execute))
        return np.moveaxis(values.reshape(*padded[::-1], components).T, 0, axis)

    sizes = (*padded[:axis], components, *padded[axis:]) if len(size) > 1 else size
    steps, origin = (None, None) if is_clip else _geometry(reader, header)
    return open_grid(sizes, lambda index: voxels()[index], has_colour, steps, origin)


def _geometry(reader: Any, header: ItkHeader) -> tuple[np.ndarray | None, np.ndarray | None]:
    count = reader.GetDimension()
    if count < 2 or not header.fields.keys() & (_NRRD_AXES if header.is_nrrd else _METAIMAGE_AXES):
        return None, None
    # ITK converts to DICOM's axes, except from a space that includes time.
    space = reader.GetMetaData("NRRD_space") if reader.HasMetaDataKey("NRRD_space") else ""
    signs = np.array([-1 if side in space else 1 for side in ("right", "anterior", "inferior")])
    matrix = (np.reshape(reader.GetDirection(), (count, count)) * reader.GetSpacing()).T
    steps = np.pad(matrix, ((0, 0), (0, 1)))[:3, :3] * signs
    is_placed = count > 2 and ("space origin" in header.fields or not header.is_nrrd)
    return steps, reader.GetOrigin()[:3] * signs if is_placed else None


def _attempt(step: Callable[[], Any]) -> Any:
    """ITK's own messages are about its source code."""
    try:
        return step()
    except RuntimeError as error:
        if re.search("Failure to allocate|bad.alloc", str(error)):
            raise MemoryError from error
        if re.search("not available|not supported", str(error)):
            raise UnreadableError(_VARIANT) from error
        raise UnreadableError("damaged or cut short; copy or export it again") from error


def _check_deflated(header: ItkHeader, files: list[Path], stated: int) -> None:
    """Where a MetaImage fails to inflate, ITK returns whatever was in memory."""
    length = int(header.fields.get("compresseddatasize", 0))
    if not (length or header.names):
        raise UnreadableError("its header lacks CompressedDataSize; save it again, or uncompressed")
    start = max(int(header.fields.get("headersize", 0)), header.start)
    for file in files:
        decoder = zlib.decompressobj(zlib.MAX_WBITS | 32)  # zlib or gzip
        data = np.fromfile(file, np.uint8, offset=start)[: length or None]
        if len(decoder.decompress(data.data, stated + 1)) != stated or not decoder.eof:
            raise cut_short(stated)
