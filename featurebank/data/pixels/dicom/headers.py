"""A DICOM file's header, and what it says of each frame."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, dcmread, uid

from featurebank.data.pixels.dicom import geometry, starts_like_dicom
from featurebank.errors import UnreadableError

PROJECTIONS = ("CR", "DX", "MG", "US", "XA", "RF", "IO", "PX")

_NOT_SCANS = {"SEG": "a DICOM segmentation", "RTDOSE": "a radiotherapy dose map"}


def read_header(path: Path) -> Dataset:
    """Everything before the pixels. `pixels_start` is where in the file their element begins."""
    with path.open("rb") as file:
        if not starts_like_dicom(file.peek()):
            raise UnreadableError("it is damaged, or not the DICOM file that its name suggests")
        header = dcmread(file, stop_before_pixels=True, force=True)
        header.pixels_start = file.tell()
    return header


def why_not_a_scan(header: Dataset) -> str:
    """Empty for an image. Raises for a file that ends before it has said what it holds."""
    kind = uid.UID(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID", ""))
    if kind == uid.MediaStorageDirectoryStorage:
        return "a DICOMDIR index, with no pixel data"
    if header.get("Modality") in _NOT_SCANS:
        return f"{_NOT_SCANS[header.Modality]}, not a scan"
    if header.get("Rows") and header.get("Columns") and "BitsAllocated" in header:
        return ""
    if not kind.is_valid or "Image" in kind.name or "SOPClassUID" not in header:
        raise UnreadableError("damaged or cut short (it ends before its pixel data)")
    return "no pixel data" + (f" ({kind.name})" if kind.keyword else "")


def frame_count(header: Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def terms(value: Any) -> tuple[str, ...]:
    """A text that may be absent, single or several."""
    values = value.split("\\") if isinstance(value, str) else value or ()
    return tuple(str(term).strip().upper() for term in values)


@dataclass(frozen=True, eq=False)
class StoredFrame:
    """One frame of one file, or one tile of it."""

    path: Path
    header: Dataset
    index: int = 0
    tile: tuple[slice, slice] | None = None  # its rows and columns, in a mosaic

    @property
    def size(self) -> tuple[int, int]:
        if self.tile is None:
            return self.header.Rows, self.header.Columns
        rows, columns = self.tile
        return rows.stop - rows.start, columns.stop - columns.start

    @cached_property
    def _groups(self) -> list[Dataset]:
        own = self.header.get("PerFrameFunctionalGroupsSequence") or []
        shared = self.header.get("SharedFunctionalGroupsSequence") or []
        return [*([own[self.index]] if self.index < len(own) else []), *shared]

    def holder(self, *names: str) -> Dataset:
        """Enhanced files move some values into a group, which frames have each or share."""
        for groups in self._groups:
            for name in names:
                if items := groups.get(name):
                    return items[0]
        return self.header

    def placement(self) -> geometry.Placement | None:
        return geometry.placement_of(
            self.holder("PlanePositionSequence").get("ImagePositionPatient"),
            self.holder("PlaneOrientationSequence").get("ImageOrientationPatient"),
        )

    def spacing(self) -> tuple[float, ...]:
        """In mm, from row to row and from column to column. Empty if unknown."""
        pair = numbers(self.holder("PixelMeasuresSequence").get("PixelSpacing"))
        return pair if len(pair) == 2 else ()

    def kind(self) -> tuple[str, ...]:
        """Its image type, which tells magnitude from phase, or water from fat."""
        holder = self.holder(
            "MRImageFrameTypeSequence",
            "CTImageFrameTypeSequence",
            "PETFrameTypeSequence",
            "XRay3DFrameTypeSequence",
            "ParametricMapFrameTypeSequence",
        )
        stated = terms(holder.get("FrameType") or self.header.get("ImageType"))
        return stated + terms(holder.get("ComplexImageComponent"))


def numbers(value: Any) -> tuple[float, ...]:
    """Header numbers that may be absent, single or several, or spoilt by anonymising."""
    try:
        return () if value is None else tuple(np.array(value, float).ravel().tolist())
    except (TypeError, ValueError):
        return ()
