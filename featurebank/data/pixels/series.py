"""Which of a folder's DICOM files are slices of one volume."""

import logging
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from featurebank.data.pixels import geometry
from featurebank.data.pixels.dicom import frame_count, read_header, why_not_a_scan
from featurebank.data.pixels.dicom_values import first_number
from featurebank.data.pixels.failures import decoding
from featurebank.errors import UnreadableError, some

logger = logging.getLogger(__name__)

_PROJECTIONS = ("CR", "DX", "MG", "US", "XA", "RF", "IO", "PX")
_LAYOUT = (
    "StudyInstanceUID",
    "Modality",
    "Rows",
    "Columns",
    "PhotometricInterpretation",
    "SeriesNumber",
)
# What tells apart the acquisitions that a series holds for one position, most telling first.
_REPEATS = (
    "EchoNumbers",
    "EchoTime",
    "DiffusionBValue",
    "TemporalPositionIdentifier",
    "AcquisitionNumber",
    "TriggerTime",
    "InstanceNumber",
)


@dataclass(frozen=True)
class Series:
    files: tuple[Path, ...]  # in slice order
    patient_id: str


@dataclass(frozen=True, eq=False)
class _Slice:
    path: Path
    patient_id: str
    series_uid: str
    instance_uid: str
    layout: tuple[str, ...]  # equal throughout a stack
    repeat: tuple[float, ...]
    placement: geometry.Placement


def find_series(files: Sequence[Path]) -> tuple[list[Series], list[tuple[Path, str]]]:
    """The samples among one folder's DICOM files, and why the other files are not samples."""
    found: list[Series] = []
    left_out: list[tuple[Path, str]] = []
    slices: list[_Slice] = []
    damaged: list[Path] = []
    for path in sorted(files):
        try:
            identity = _identify(path)
        except UnreadableError:
            damaged.append(path)
            continue
        if isinstance(identity, _Slice):
            slices.append(identity)
        elif isinstance(identity, Series):
            found.append(identity)
        else:
            left_out.append((path, identity))

    for alike in _grouped(slices, lambda one: (one.patient_id, one.layout)):
        for parallel in _by_orientation(alike):
            for stack in _stacks(parallel, left_out):
                paths = tuple(stack[number].path for number in _depths(stack).argsort())
                found.append(Series(paths, stack[0].patient_id))
    if damaged and any(len(series.files) > 1 for series in found):
        logger.warning(
            "A series in the folder %s may lack slices, because these files are damaged: %s.",
            damaged[0].parent.name,
            some(path.name for path in damaged),
        )
    found += [Series((path,), "") for path in damaged]
    return sorted(found, key=lambda series: min(series.files)), left_out


def _identify(path: Path) -> _Slice | Series | str:
    """A possible slice, a sample on its own, or the reason that it is neither."""
    with decoding(path):
        header = read_header(path)
        if reason := why_not_a_scan(header):
            return reason
        patient_id = str(header.get("PatientID") or "").strip()
        placement = geometry.placement_of(
            header.get("ImagePositionPatient"), header.get("ImageOrientationPatient")
        )
        image_type = str(header.get("ImageType") or "")
        if (
            placement is None
            or frame_count(header) > 1
            or header.get("Modality") in _PROJECTIONS
            or "LOCALIZER" in image_type
        ):
            return Series((path,), patient_id)
        return _Slice(
            path,
            patient_id,
            series_uid=str(header.get("SeriesInstanceUID") or ""),
            instance_uid=str(header.get("SOPInstanceUID") or ""),
            layout=(image_type, *(str(header.get(keyword)) for keyword in _LAYOUT)),
            repeat=tuple(first_number(header.get(keyword)) or 0 for keyword in _REPEATS),
            placement=placement,
        )


def _stacks(parallel: list[_Slice], left_out: list[tuple[Path, str]]) -> list[list[_Slice]]:
    stacks = []
    loose = []
    for series in _grouped(parallel, lambda one: one.series_uid):
        if series[0].series_uid and len(series) > 1:
            stacks += _acquisitions(series, left_out)
        else:
            loose += series
    # Anonymising may blank the series UID, or give every file a new one. Geometry must then tell.
    return stacks + ([loose] if _is_regular_stack(loose) else [[one] for one in loose])


def _acquisitions(series: list[_Slice], left_out: list[tuple[Path, str]]) -> list[list[_Slice]]:
    """A stack for each echo or time point."""
    positions = _by_position(series)
    if len(positions) == 1:
        return [[one] for one in series]
    for position in positions:
        for first, *copies in _grouped(position, lambda one: (one.instance_uid, one.repeat)):
            for copy in copies:
                if copy.path.read_bytes() == first.path.read_bytes():
                    position.remove(copy)
                    left_out.append((copy.path, f"a copy of {first.path.name}"))
        position.sort(key=lambda one: one.repeat)
    repeats = len(positions[0])
    if all(len({one.repeat for one in at}) == len(at) == repeats for at in positions):
        return [list(stack) for stack in zip(*positions, strict=True)]
    # Any split would be a guess. Reading this fails, and says why.
    return [[one for position in positions for one in position]]


def _is_regular_stack(slices: list[_Slice]) -> bool:
    if len(slices) < 3:
        return False
    depths = _depths(slices)
    steps = np.diff([slices[number].placement.position for number in depths.argsort()], axis=0)
    return geometry.are_distinct(depths) and bool(np.ptp(steps, axis=0).max() < 0.1)


def _by_position(slices: list[_Slice]) -> list[list[_Slice]]:
    depths = _depths(slices)
    order = depths.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(depths[order]) > geometry.SAME_POSITION) + 1
    return [[slices[number] for number in sorted(run)] for run in np.split(order, starts)]


def _by_orientation(slices: list[_Slice]) -> list[list[_Slice]]:
    groups: list[list[_Slice]] = []
    for one in slices:
        for group in groups:
            if one.placement.is_parallel_to(group[0].placement):
                group.append(one)
                break
        else:
            groups.append([one])
    return groups


def _grouped(slices: Iterable[_Slice], key: Callable[[_Slice], Hashable]) -> list[list[_Slice]]:
    groups = defaultdict(list)
    for one in slices:
        groups[key(one)].append(one)
    return list(groups.values())


def _depths(slices: list[_Slice]) -> np.ndarray:
    return geometry.depths_of([one.placement for one in slices])
