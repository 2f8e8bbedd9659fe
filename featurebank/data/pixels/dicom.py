"""DICOM images, series and multi-frame files, through pydicom."""

import functools
import itertools
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from featurebank.data.pixels import dicom_values, geometry, mosaics
from featurebank.data.pixels.dicom_codecs import decode_frames
from featurebank.data.pixels.dicom_headers import (
    TOMOGRAPHIC,
    StoredFrame,
    frame_count,
    read_header,
    why_not_a_scan,
)
from featurebank.data.pixels.dicom_tables import Table
from featurebank.data.pixels.enhanced import Part, parts_of
from featurebank.data.pixels.failures import decoding
from featurebank.data.pixels.stack import TILE_FIRST, Stack, check_size
from featurebank.errors import Notice, UnreadableError

if TYPE_CHECKING:
    from pydicom import Dataset

_WHOLE_SLIDE = "1.2.840.10008.5.1.4.1.1.77.1.6"
_SCALING = "PixelValueTransformationSequence"


@dataclass(frozen=True)
class _Slice:
    frame: StoredFrame
    placement: geometry.Placement | None
    tile: tuple[slice, slice] | None = None  # the part of the frame that it is, in a mosaic

    @property
    def size(self) -> tuple[int, int]:
        if self.tile is None:
            return self.frame.header.Rows, self.frame.header.Columns
        rows, columns = self.tile
        return rows.stop - rows.start, columns.stop - columns.start


def open_dicom(files: Sequence[Path], part: str = "") -> Stack:
    slices = _series_slices(files) if len(files) > 1 else _file_slices(files[0], part)
    header = slices[0].frame.header
    modality = str(header.get("Modality") or "OT")
    placements = _placements(slices)
    directions, spacing, centre, even = None, None, None, True
    if placements:
        depths = geometry.depths_of(placements)
        slices = [slices[number] for number in depths.argsort()]
        first = placements[0]
        directions = np.array([first.normal, first.down, first.across])
        between = np.ptp(depths) / (len(depths) - 1) if len(depths) > 1 else 1
        spacing = np.array([between, *(slices[0].frame.spacing() or (np.nan, np.nan))])
        centre = _centre(slices[0], placements)
        if not (even := geometry.are_evenly_spaced(depths)):
            text = "Some DICOM series are unevenly spaced. Check that no slices are missing."
            warnings.warn(text, Notice, stacklevel=1)
    elif len(files) > 1:
        raise UnreadableError(
            "its slices do not form one stack: some positions repeat or are missing; "
            "put each acquisition in a folder of its own"
        )

    is_volume = len(slices) > 1 and (bool(placements) or modality in TOMOGRAPHIC)
    # The windows in a tomographic volume's headers change from slice to slice and site to site.
    own_window = not (is_volume and modality in TOMOGRAPHIC)
    middle = slices[len(slices) // 2].frame
    display, scaling = middle.holder("FrameVOILUTSequence"), middle.holder(_SCALING)
    table = dicom_values.display_table(middle.header, scaling, display) if own_window else None
    lookup = dicom_values.lookup_of(display, table) if own_window else None
    padding = [end for one in slices for end in dicom_values.padding_of(one.frame)]
    return Stack(
        (len(slices), *slices[0].size),
        lambda numbers: _read([slices[number] for number in numbers], files),
        is_volume=is_volume,
        modality=modality,
        window=dicom_values.window_of(display) if own_window and not lookup else None,
        lookup=lookup,
        presentation=dicom_values.presentation_of(header),
        inverted=dicom_values.is_inverted(header),
        padding=(min(padding), max(padding)) if padding else None,
        misread=_misread(slices, part, table, dicom_values.modality_table(middle.header, scaling)),
        directions=directions,
        spacing=spacing,
        centre=centre,
        evenly_spaced=even,
    )


def _read(slices: list[_Slice], files: Sequence[Path]) -> Iterator[np.ndarray]:
    for path, run in itertools.groupby(slices, lambda one: one.frame.path):
        wanted = list(run)
        header = wanted[0].frame.header
        with _blaming(path, files):
            if wanted[0].tile:
                [sheet] = decode_frames(path, header, [0])
                stored = iter([sheet[one.tile] for one in wanted])
            else:
                stored = decode_frames(path, header, [one.frame.index for one in wanted])
            for one, pixels in zip(wanted, stored, strict=True):
                yield dicom_values.values_of(pixels, header, one.frame.holder(_SCALING))


def _series_slices(files: Sequence[Path]) -> list[_Slice]:
    frames: list[StoredFrame] = []
    for path in files:
        with _blaming(path, files):
            frames += _frames(path, _scan_header(path))
    return [_Slice(frame, frame.placement()) for frame in frames]


def _file_slices(path: Path, part: str) -> list[_Slice]:
    with decoding(path):
        status = path.stat()
        version = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        header, parts = _remembered(path, version) if part else _contents(path)
        if (parts or part) and part not in parts:
            raise UnreadableError(
                f"it holds {max(1, len(parts))} volumes, which are not those asked for; "
                "save the one that is meant as a file of its own"
            )
        if parts and parts[part].is_tangled:
            raise UnreadableError(
                "its frames do not form whole volumes: some positions repeat more than others; "
                "export each acquisition as a file of its own"
            )
        frames = parts[part].frames if parts else _frames(path, header)
        if mosaics.is_mosaic(header):
            tiles = mosaics.tiles_of(frames[0])
            return [_Slice(frames[0], t.placement, (t.rows, t.columns)) for t in tiles]
        return [_Slice(frame, frame.placement()) for frame in frames]


def _contents(path: Path) -> tuple["Dataset", dict[str, Part]]:
    header = _scan_header(path)
    return header, parts_of(path, header)


@functools.lru_cache(maxsize=1)
def _remembered(path: Path, version: object) -> tuple["Dataset", dict[str, Part]]:
    """A file's parts are opened one after another, and each needs all of its long header."""
    return _contents(path)


def _scan_header(path: Path) -> "Dataset":
    header = read_header(path)
    if reason := why_not_a_scan(header):
        raise UnreadableError(reason)
    if header.get("SOPClassUID") == _WHOLE_SLIDE:
        raise UnreadableError(f"it is a whole-slide image; {TILE_FIRST}")
    check_size(frame_count(header), header.Rows, header.Columns)
    return header


def _frames(path: Path, header: "Dataset") -> list[StoredFrame]:
    return [StoredFrame(path, header, index) for index in range(frame_count(header))]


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
    placements = [one.placement for one in slices if one.placement]
    is_stack = len(placements) == len(slices) and geometry.form_a_stack(placements)
    return placements if is_stack else []


def _centre(one: _Slice, placements: list[geometry.Placement]) -> np.ndarray | None:
    if not (spacing := one.frame.spacing()):
        return None
    down, across = (np.array(one.size) - 1) * spacing / 2
    corner = np.mean([placement.position for placement in placements], axis=0)
    return corner + down * placements[0].down + across * placements[0].across


def _misread(slices: list[_Slice], part: str, *tables: Table | None) -> str:
    header = slices[0].frame.header
    if slices[0].tile:
        return "mosaics"
    if part:
        return "enhanced files with several volumes"
    if slices[0].frame.path != slices[-1].frame.path:
        if "ImagePositionPatient" not in header:
            return "series of enhanced files"
        if len({one.frame.kind() for one in slices}) > 1:
            return "series whose image type changes"
    if dicom_values.is_inverted(header) and header.PhotometricInterpretation == "MONOCHROME2":
        return "images with an inverse presentation"
    if dicom_values.presentation_of(header) is not None:
        return "images with a presentation table"
    if any(table and table.misdescribed for table in tables):
        return "images with a misdescribed lookup table"
    return ""
