"""Open a DICOM image, series or multi-frame file as a stack."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydicom import uid

from featurebank.data.pixels.dicom import geometry, headers, mosaics, values
from featurebank.data.pixels.dicom.decoders import decode_frames
from featurebank.data.pixels.dicom.enhanced import FilePart, parts_of
from featurebank.data.pixels.dicom.headers import StoredFrame
from featurebank.data.pixels.failures import decoding
from featurebank.data.pixels.stack import TILE_FIRST, TOMOGRAPHIC, Stack, check_size
from featurebank.errors import UnreadableError, notice
from featurebank.support.files import stamp_of


def open_dicom(files: Sequence[Path], part: str = "") -> Stack:
    slices, placements = _slices(files, part)
    header = slices[0].header
    modality = str(header.get("Modality") or "OT")
    is_stack = len(placements) == len(slices) and geometry.form_a_stack(placements)
    directions, spacing, centre, even = None, None, None, True
    if is_stack:
        depths = geometry.depths_of(placements)
        slices = [slices[number] for number in depths.argsort()]
        first = placements[0]
        directions = np.array([first.normal, first.down, first.across])
        between = np.ptp(depths) / (len(depths) - 1) if len(depths) > 1 else 1
        spacing = np.array([between, *(slices[0].spacing() or (np.nan, np.nan))])
        centre = _centre(slices[0], placements)
        if not (even := geometry.are_evenly_spaced(depths)):
            notice("Some DICOM series are unevenly spaced. Check that no slices are missing.")
    elif len(files) > 1:
        raise UnreadableError(
            "its slices do not form one stack: some positions repeat or are missing; "
            "put each acquisition in a folder of its own"
        )

    is_volume = len(slices) > 1 and (is_stack or modality in TOMOGRAPHIC)
    # The windows in a tomographic volume's headers change from slice to slice and site to site.
    own_window = not (is_volume and modality in TOMOGRAPHIC)
    middle = slices[len(slices) // 2]
    lookup = values.lookup_of(middle) if own_window else None
    tables = values.modality_table(middle), (values.display_table(middle) if own_window else None)
    padding = [end for frame in slices for end in values.padding_of(frame)]
    return Stack(
        (len(slices), *slices[0].size),
        lambda numbers: _read([slices[number] for number in numbers], files),
        is_volume=is_volume,
        modality=modality,
        window=values.window_of(middle) if own_window and not lookup else None,
        lookup=lookup,
        presentation=values.presentation_of(header),
        inverted=values.is_inverted(header),
        padding=(min(padding), max(padding)) if padding else None,
        misread=_misread(slices, part, *tables),
        directions=directions,
        spacing=spacing,
        centre=centre,
        evenly_spaced=even,
    )


def _read(slices: list[StoredFrame], files: Sequence[Path]) -> Iterator[np.ndarray]:
    for path, run in itertools.groupby(slices, lambda frame: frame.path):
        wanted = list(run)
        with _blaming(path, files):
            if wanted[0].tile:
                [sheet] = decode_frames(path, wanted[0].header, [0])
                stored = iter([sheet[frame.tile] for frame in wanted])
            else:
                stored = decode_frames(path, wanted[0].header, [frame.index for frame in wanted])
            for frame, pixels in zip(wanted, stored, strict=True):
                yield values.values_of(pixels, frame)


def _slices(files: Sequence[Path], part: str) -> tuple[list[StoredFrame], list[geometry.Placement]]:
    """As they are stored, with the placements of those that have one."""
    frames: list[StoredFrame] = []
    for path in files:
        with _blaming(path, files):
            frames += _frames_in(path, part)
            if len(files) == 1 and mosaics.is_mosaic(frames[0].header):
                return mosaics.tiles_of(frames[0])
    return frames, [placement for frame in frames if (placement := frame.placement())]


def _frames_in(path: Path, part: str) -> list[StoredFrame]:
    parts = _remembered(path, stamp_of(path)) if part else _contents(path)
    if part not in parts:
        raise UnreadableError(
            f"it holds {len(parts)} volumes, which are not those asked for; "
            "save the one that is meant as a file of its own"
        )
    if parts[part].is_tangled:
        raise UnreadableError(
            "its frames do not form whole volumes: some positions repeat more than others; "
            "export each acquisition as a file of its own"
        )
    return parts[part].frames


@functools.lru_cache(maxsize=1)
def _remembered(path: Path, stamp: object) -> dict[str, FilePart]:
    """A file's parts are opened one after another, and each needs all of its long header."""
    return _contents(path)


def _contents(path: Path) -> dict[str, FilePart]:
    header = headers.read_header(path)
    if reason := headers.why_not_a_scan(header):
        raise UnreadableError(reason)
    if header.get("SOPClassUID") == uid.VLWholeSlideMicroscopyImageStorage:
        raise UnreadableError(f"it is a whole-slide image; {TILE_FIRST}")
    check_size(count := headers.frame_count(header), header.Rows, header.Columns)
    frames = [StoredFrame(path, header, index) for index in range(count)]
    return parts_of(path, header) or {"": FilePart(frames)}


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


def _centre(frame: StoredFrame, placements: list[geometry.Placement]) -> np.ndarray | None:
    if not (spacing := frame.spacing()):
        return None
    down, across = (np.array(frame.size) - 1) * spacing / 2
    corner = np.mean([placement.position for placement in placements], axis=0)
    return corner + down * placements[0].down + across * placements[0].across


def _misread(slices: list[StoredFrame], part: str, *tables: values.LookupTable | None) -> str:
    header = slices[0].header
    if slices[0].tile:
        return "mosaics"
    if part:
        return "enhanced files with several volumes"
    if slices[0].path != slices[-1].path:
        if "ImagePositionPatient" not in header:
            return "series of enhanced files"
        if len({frame.kind() for frame in slices}) > 1:
            return "series whose image type changes"
    if values.is_inverted(header) and header.PhotometricInterpretation == "MONOCHROME2":
        return "images with an inverse presentation"
    if values.presentation_of(header) is not None:
        return "images with a presentation table"
    if any(table and table.misdescribed for table in tables):
        return "images with a misdescribed lookup table"
    return ""
