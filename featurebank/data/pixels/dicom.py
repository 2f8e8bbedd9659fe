"""DICOM images, series and multi-frame files, through pydicom."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from featurebank.data.pixels import geometry
from featurebank.data.pixels.dicom_codecs import decode_frames
from featurebank.data.pixels.dicom_values import lookup_of, values_of, window_of
from featurebank.data.pixels.failures import decoding
from featurebank.data.pixels.stack import TILE_FIRST, Stack, check_size
from featurebank.errors import Notice, UnreadableError

if TYPE_CHECKING:
    from pydicom import Dataset

_TOMOGRAPHIC = ("CT", "MR", "PT", "NM")
_NOT_SCANS = {"SEG": "a DICOM segmentation", "RTDOSE": "a radiotherapy dose map"}
_WHOLE_SLIDE = "1.2.840.10008.5.1.4.1.1.77.1.6"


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
    import pydicom

    if not looks_like_dicom(path):
        path.open("rb").close()  # if it cannot be opened, that is the reason
        raise UnreadableError("it is damaged, or not the DICOM file that its name suggests")
    return pydicom.dcmread(path, stop_before_pixels=True, force=True)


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


@dataclass(frozen=True)
class _Slice:
    """One frame of one file."""

    path: Path
    header: "Dataset"
    index: int

    def holder(self, group: str) -> "Dataset":
        """Enhanced files move some values into a group, which frames have each or share."""
        own = self.header.get("PerFrameFunctionalGroupsSequence") or []
        shared = self.header.get("SharedFunctionalGroupsSequence") or []
        for groups in (*own[self.index : self.index + 1], *shared):
            if groups.get(group):
                return groups.get(group)[0]
        return self.header

    def placement(self) -> geometry.Placement | None:
        return geometry.placement_of(
            self.holder("PlanePositionSequence").get("ImagePositionPatient"),
            self.holder("PlaneOrientationSequence").get("ImageOrientationPatient"),
        )


def open_dicom(files: Sequence[Path], part: str = "") -> Stack:
    slices = _slices(files)
    header = slices[0].header
    modality = str(header.get("Modality") or "OT")
    placements = _placements(slices)
    directions, centre, even = None, None, True
    if placements:
        depths = geometry.depths_of(placements)
        slices = [slices[number] for number in depths.argsort()]
        first = placements[0]
        directions = np.array([first.normal, first.down, first.across])
        centre = _centre(slices[0], placements)
        if not (even := geometry.are_evenly_spaced(depths)):
            text = "Some DICOM series are unevenly spaced. Check that no slices are missing."
            warnings.warn(text, Notice, stacklevel=1)
    elif len(files) > 1:
        raise UnreadableError(
            "its slices do not form one stack: some positions repeat or are missing; "
            "put each acquisition in a folder of its own"
        )

    def read(numbers: Sequence[int]) -> Iterator[np.ndarray]:
        for path, run in itertools.groupby((slices[n] for n in numbers), lambda one: one.path):
            wanted = list(run)
            frames = decode_frames(path, wanted[0].header, [one.index for one in wanted])
            with _blaming(path, files):
                for one, frame in zip(wanted, frames, strict=True):
                    scaling = one.holder("PixelValueTransformationSequence")
                    yield values_of(frame, one.header, scaling)

    is_volume = len(slices) > 1 and (bool(placements) or modality in _TOMOGRAPHIC)
    # The windows in a tomographic volume's headers change from slice to slice and site to site.
    own_window = not (is_volume and modality in _TOMOGRAPHIC)
    display = slices[len(slices) // 2].holder("FrameVOILUTSequence")
    lookup = lookup_of(display) if own_window else None
    return Stack(
        (len(slices), header.Rows, header.Columns),
        read,
        is_volume=is_volume,
        modality=modality,
        window=window_of(display) if own_window and not lookup else None,
        lookup=lookup,
        inverted=header.get("PhotometricInterpretation") == "MONOCHROME1",
        directions=directions,
        centre=centre,
        evenly_spaced=even,
    )


def _slices(files: Sequence[Path]) -> list[_Slice]:
    slices: list[_Slice] = []
    for path in files:
        with _blaming(path, files):
            header = read_header(path)
            if reason := why_not_a_scan(header):
                raise UnreadableError(reason)
            if header.get("SOPClassUID") == _WHOLE_SLIDE:
                raise UnreadableError(f"it is a whole-slide image; {TILE_FIRST}")
            check_size(frame_count(header), header.Rows, header.Columns)
        slices += [_Slice(path, header, index) for index in range(frame_count(header))]
    return slices


@contextmanager
def _blaming(path: Path, files: Sequence[Path]) -> Iterator[None]:
    """Say which slice of a series is at fault."""
    try:
        with decoding(path):
            yield
    except UnreadableError as error:
        if len(files) == 1:
            raise
        raise UnreadableError(f"slice {path.name}: {error}") from error


def _placements(slices: list[_Slice]) -> list[geometry.Placement]:
    """Empty unless the slices are parallel and each has a position of its own."""
    placements = [placement for one in slices if (placement := one.placement())]
    if len(placements) < len(slices) or not all(map(placements[0].is_parallel_to, placements)):
        return []
    return placements if geometry.are_distinct(geometry.depths_of(placements)) else []


def _centre(one: _Slice, placements: list[geometry.Placement]) -> np.ndarray | None:
    spacing = np.ravel(one.holder("PixelMeasuresSequence").get("PixelSpacing") or [])
    if len(spacing) != 2:
        return None
    down, across = spacing.astype(float) * (one.header.Rows - 1, one.header.Columns - 1) / 2
    corner = np.mean([placement.position for placement in placements], axis=0)
    return corner + down * placements[0].down + across * placements[0].across
