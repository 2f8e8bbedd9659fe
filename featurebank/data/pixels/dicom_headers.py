"""A DICOM file's header, and what it says of each frame."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from featurebank.data.pixels import geometry
from featurebank.errors import UnreadableError

if TYPE_CHECKING:
    from pydicom import Dataset

TOMOGRAPHIC = ("CT", "MR", "PT", "NM")
PROJECTIONS = ("CR", "DX", "MG", "US", "XA", "RF", "IO", "PX")

_NOT_SCANS = {"SEG": "a DICOM segmentation", "RTDOSE": "a radiotherapy dose map"}


def looks_like_dicom(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(132)
    except OSError:
        return False
    # Old archives leave out the preamble, and begin with an early element of group 2 or 8.
    bare = start[:2] in (b"\2\0", b"\10\0") and start[2:4] <= b"\x16\0" and start[3:4] == b"\0"
    return start[128:] == b"DICM" or (bare and len(start) == 132)


def read_header(path: Path) -> "Dataset":
    """Everything before the pixels. `pixels_start` is where in the file their element begins."""
    import pydicom

    with path.open("rb") as file:
        if not looks_like_dicom(path):
            raise UnreadableError("it is damaged, or not the DICOM file that its name suggests")
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        header.pixels_start = file.tell()
    return header


def why_not_a_scan(header: "Dataset") -> str:
    """Empty for an image. Raises for a file that ends before it has said what it holds."""
    from pydicom import uid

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


def frame_count(header: "Dataset") -> int:
    return int(header.get("NumberOfFrames") or 1)


def terms(value: Any) -> tuple[str, ...]:
    """A text that may be absent, single or several."""
    values = value.split("\\") if isinstance(value, str) else value or ()
    return tuple(str(term).strip().upper() for term in values)


@dataclass(frozen=True, eq=False)
class StoredFrame:
    """One frame of one file."""

    path: Path
    header: "Dataset"
    index: int = 0

    def holder(self, *names: str) -> "Dataset":
        """Enhanced files move some values into a group, which frames have each or share."""
        own = self.header.get("PerFrameFunctionalGroupsSequence") or []
        shared = self.header.get("SharedFunctionalGroupsSequence") or []
        mine = [own[self.index]] if self.index < len(own) else []
        for groups in (*mine, *shared):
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
