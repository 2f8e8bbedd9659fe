"""Volumes that Siemens and UIH scanners store as one sheet of tiles."""

import math
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.values import convert_SQ

from featurebank.data.pixels.dicom import geometry
from featurebank.data.pixels.dicom.decoders import decode_frames
from featurebank.data.pixels.dicom.headers import StoredFrame, frame_count, numbers, terms
from featurebank.data.pixels.stack import check_count
from featurebank.errors import UnreadableError, notice

_SMALLEST_TILE = 4
_ADVICE = "export it with its private tags, or as single slices"


def is_mosaic(header: Dataset) -> bool:
    is_marked = bool({"MOSAIC", "VFRAME"} & set(terms(header.get("ImageType"))))
    is_one_slice = _side_by_matrix(header) == 1
    if frame_count(header) > 1 or (is_one_slice and not is_marked):
        return False
    count = _uih_count(header) or _siemens_count(header)
    # Slices that have been cut out of a mosaic may keep the rest of its header.
    return bool(count and _grid(header, count)) or (bool(count or is_marked) and not is_one_slice)


def tiles_of(sheet: StoredFrame) -> tuple[list[StoredFrame], list[geometry.Placement]]:
    """The slices, and where they lie if that is known."""
    header = sheet.header
    count = _uih_count(header) or _siemens_count(header) or _guess_count(sheet)
    if not (grid := _grid(header, count)):
        raise UnreadableError(f"it is a mosaic whose {count:,} slices do not fit it; {_ADVICE}")
    check_count(count, "frames")
    height, width = header.Rows // grid[0], header.Columns // grid[1]
    if _uih_count(header):
        placements = _uih_placements(header, count)
    else:
        placements = _siemens_placements(sheet, count, (height, width))
    corners = ((n // grid[1] * height, n % grid[1] * width) for n in range(count))
    boxes = ((slice(top, top + height), slice(left, left + width)) for top, left in corners)
    return [replace(sheet, tile=box) for box in boxes], placements


def _grid(header: Dataset, count: int) -> tuple[int, int] | None:
    """Tiles down and across, if they divide the sheet. UIH leaves out an empty last row."""
    across = math.ceil(math.sqrt(count))
    down = math.ceil(count / across) if _uih_count(header) else across
    sides = (header.Rows / down, header.Columns / across)
    return (down, across) if all(s.is_integer() and s >= _SMALLEST_TILE for s in sides) else None


def _siemens_count(header: Dataset) -> int:
    stated = _private(header, 0x19, 0x0A, "SIEMENS MR HEADER")
    if isinstance(stated, bytes):  # its type was lost
        stated = int.from_bytes(stated[:2], "little")
    return _count(stated) or _count(_csa(header, "NumberOfImagesInMosaic"))


def _uih_count(header: Dataset) -> int:
    return _count(_private(header, 0x65, 0x50, "Image Private Header"))


def _count(value: Any) -> int:
    return next((int(number) for number in numbers(value) if 1 < number < math.inf), 0)


def _siemens_placements(
    sheet: StoredFrame, count: int, tile: tuple[int, int]
) -> list[geometry.Placement]:
    header, whole = sheet.header, sheet.placement()
    if whole is None:
        return []
    # The stated position is that of a slice as large as the sheet, with the first tile's centre.
    margins = (np.array([header.Rows, header.Columns]) - tile) / 2 * (sheet.spacing() or 0)
    first = whole.position + margins @ [whole.down, whole.across]
    stated = _csa(header, "SliceNormalVector")
    # Unless told otherwise, Siemens counts towards the patient's left, back or head.
    way = whole.normal @ stated if len(stated) == 3 else max(whole.normal, key=abs)
    gaps = numbers(header.get("SpacingBetweenSlices")) + numbers(header.get("SliceThickness"))
    step = whole.normal * math.copysign(next(filter(None, gaps), 1), way)
    return [replace(whole, position=first + number * step) for number in range(count)]


def _uih_placements(header: Dataset, count: int) -> list[geometry.Placement]:
    items = _private(header, 0x65, 0x51, "Image Private Header") or ()
    if isinstance(items, bytes):  # its type was lost
        items = convert_SQ(items, is_implicit_VR=True, is_little_endian=True)
    shared = header.get("ImageOrientationPatient")
    stated = (
        (i.get("ImagePositionPatient"), i.get("ImageOrientationPatient", shared)) for i in items
    )
    placements = [placement for values in stated if (placement := geometry.placement_of(*values))]
    return placements if len(placements) == count else []


def _guess_count(sheet: StoredFrame) -> int:
    """For a Siemens mosaic without private tags: its grid, less the blank tiles at the end."""
    header = sheet.header
    side = _side_by_matrix(header)
    if "MOSAIC" in terms(header.get("ImageType")) and side and _grid(header, side**2):
        [pixels] = decode_frames(sheet.path, header, [0])
        tiles = _cut(pixels, side)
        # Interpolated slices are twice as large as their matrix, which would cut them in four.
        if side % 2 == 0 < side - 2 and _change(_cut(pixels, side // 2)) < 0.75 * _change(tiles):
            tiles, side = _cut(pixels, side // 2), side // 2
        if (side - 1) ** 2 < len(tiles):
            notice(
                "Some mosaics lack their private tags, so their slices were inferred from the "
                "matrix size. Check them with preview."
            )
            return len(tiles)
    raise UnreadableError(f"it is a mosaic that does not say how many slices it has; {_ADVICE}")


def _side_by_matrix(header: Dataset) -> int:
    """Tiles to a side, by the read-out's length: 1 if no two would fit, 0 if it is unknown."""
    across, down, *_ = (*numbers(header.get("AcquisitionMatrix")), 0, 0)
    side = header.Columns / across if across else header.Rows / down if down else 0.0
    return int(side) if side.is_integer() else int(side < 2)


def _cut(pixels: np.ndarray, side: int) -> np.ndarray:
    """A row of values for each tile, up to the last that is not blank."""
    tiles = pixels.reshape(side, len(pixels) // side, side, -1).swapaxes(1, 2).reshape(side**2, -1)
    return tiles[: np.flatnonzero(tiles.any(axis=1)).max(initial=0) + 1]


def _change(tiles: np.ndarray) -> float:
    """How much each tile differs from the one before."""
    return float(np.abs(np.diff(tiles.astype(np.float32), axis=0)).sum() / tiles.size)


def _private(header: Dataset, group: int, element: int, creator: str) -> Any:
    # Finding the creator is slow, and few files have the group at all.
    if (group, 0x10) in header:
        with suppress(KeyError):
            return header.get_private_item(group, element, creator).value
    return None


def _csa(header: Dataset, name: str) -> list[float]:
    """A value in Siemens' own header. Parsing is slow, so first see whether it has any items."""
    data = _private(header, 0x29, 0x10, "SIEMENS CSA HEADER")
    start = data.find(name.encode() + b"\0") if isinstance(data, bytes) else -1
    if start >= 0 and any(data[start + 76 : start + 80]):
        with suppress(Exception):  # anonymisers write over parts of it
            with warnings.catch_warnings(action="ignore"):  # the package calls itself experimental
                from nibabel.nicom import csareader
            return list(numbers(csareader.read(data)["tags"][name]["items"]))
    return []
