"""The samples among a folder's DICOM files: pictures, series of slices, and parts of files."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from featurebank.data.pixels.dicom import headers
from featurebank.data.pixels.dicom.enhanced import parts_of
from featurebank.data.pixels.dicom.geometry import Placement, are_regular, by_orientation, depths_of
from featurebank.data.pixels.dicom.localisers import LONGEST_LOCALISER, Role, role_of
from featurebank.data.pixels.dicom.mosaics import is_mosaic
from featurebank.data.pixels.dicom.repeats import Slice, by_kind, by_position, by_repeat, grouped
from featurebank.data.pixels.failures import decoding
from featurebank.data.slides import is_slide_header
from featurebank.errors import UnreadableError, log, some

_LAYOUT = ("Modality", "Rows", "Columns", "PhotometricInterpretation", "SeriesNumber")

OF_SLIDE = "part of a slide"  # in place of a reason

_LeftOut = list[tuple[Path, str]]  # each with the reason


@dataclass(frozen=True)
class Series:
    files: tuple[Path, ...]  # in slice order
    patient_id: str
    part: str = ""  # which of an enhanced file's volumes
    study: str = ""
    role: Role = "scan"
    is_damaged: bool = False
    # The first name in each run of classic slices of one image type. Ids are numbered by these.
    runs: tuple[str, ...] = field(default=(), compare=False)

    @property
    def gives_way_to(self) -> tuple[Role, ...]:
        """It is left out if its study has a series in one of these roles."""
        if self.role == "aside" or (self.role == "named" and len(self.files) <= LONGEST_LOCALISER):
            return "scan", "picture"
        # Pictures that were converted to DICOM are secondary captures too, and belong to no study.
        return ("scan",) if self.role == "capture" and (self.patient_id or self.study) else ()


class _SliceFile(Slice):
    """A file of one slice. `alone` is the sample that it is if it joins no others."""

    def __init__(self, frame: headers.StoredFrame, placement: Placement, alone: Series) -> None:
        super().__init__(frame, placement)
        header, self.alone = frame.header, alone
        self.series_uid = str(header.get("SeriesInstanceUID") or "")
        self.instance_uid = str(header.get("SOPInstanceUID") or "")
        self.series = alone.patient_id, self.series_uid
        stated = (str(header.get(name)) for name in _LAYOUT)
        self.layout = alone.patient_id, alone.study, alone.role, *stated  # equal throughout a stack
        self.is_classic = "ImagePositionPatient" in header


def find_series(files: Sequence[Path]) -> tuple[list[Series], _LeftOut]:
    """The samples among one folder's DICOM files, and why the other files are not samples."""
    found: list[Series] = []
    left_out: _LeftOut = []
    slices: list[_SliceFile] = []
    damaged: list[Path] = []
    for path in sorted(files):
        try:
            identity = _identify(path)
        except UnreadableError:
            damaged.append(path)
            continue
        if isinstance(identity, _SliceFile):
            slices.append(identity)
        elif isinstance(identity, str):
            left_out.append((path, identity))
        else:
            found += identity

    stacks = [
        stack
        for alike in grouped(slices, lambda one: one.layout)
        for parallel in by_orientation(alike)
        for stack in _stacks(parallel, left_out)
    ]
    stacked = {stack[0].series for stack in stacks if len(stack) > 2 and stack[0].series_uid}
    for stack in stacks:
        # A reformat's series opens with a picture of where its slices were cut.
        is_key = len(stack) == 1 and stack[0].series in stacked and "DERIVED" in stack[0].kind
        found.append(replace(stack[0].alone, role="aside") if is_key else _joined(stack))
    if damaged and any(len(series.files) > 1 for series in found):
        log.warning(
            "A series in the folder %s may lack slices, because these files are damaged: %s.",
            damaged[0].parent.name,
            some(path.name for path in damaged),
        )
    # What a damaged file shows is unknown, so it is a study of its own.
    found += [Series((path,), "", study=str(path), is_damaged=True) for path in damaged]
    return sorted(found, key=lambda series: min(series.files)), left_out


def _identify(path: Path) -> _SliceFile | list[Series] | str:
    """A possible slice, the samples that the file is on its own, or the reason that it is none."""
    with decoding(path):
        header = headers.read_header(path)
        if reason := headers.why_not_a_scan(header):
            return reason
        if is_slide_header(header):
            return OF_SLIDE
        frame = headers.StoredFrame(path, header)
        patient_id = str(header.get("PatientID") or "").strip()
        study = str(header.get("StudyInstanceUID") or "")
        alone = Series((path,), patient_id, study=study, role=role_of(frame))
        if parts := parts_of(path, header):
            return [replace(alone, part=n, role=role_of(p.frames[0])) for n, p in parts.items()]
        if (
            (placement := frame.placement()) is None
            or headers.frame_count(header) > 1
            or header.get("Modality") in headers.PROJECTIONS
            or any("LOCALIZER" in term for term in frame.kind())
            or is_mosaic(header)
        ):
            return [alone]
        return _SliceFile(frame, placement, alone)


def _stacks(parallel: list[_SliceFile], left_out: _LeftOut) -> list[list[_SliceFile]]:
    stacks = []
    loose = []
    for series in grouped(parallel, lambda one: one.series_uid):
        for kind in by_kind(series) if series[0].series_uid else [series]:
            if kind[0].series_uid and len(kind) > 1:
                stacks += _acquisitions(kind, left_out)
            else:
                loose += kind
    # Anonymising may blank the series UID, or give every file a new one. Geometry must then tell.
    for kind in [loose] if are_regular(loose) else grouped(loose, lambda one: one.kind):
        stacks += [kind] if are_regular(kind) else [[one] for one in kind]
    return stacks


def _acquisitions(series: list[_SliceFile], left_out: _LeftOut) -> list[list[_SliceFile]]:
    positions = by_position(series)
    if len(positions) == 1:
        return [[one] for one in series]
    for position in positions:
        for first, *copies in grouped(position, lambda one: (one.instance_uid, one.repeat)):
            for copy in copies:
                if copy.path.read_bytes() == first.path.read_bytes():
                    position.remove(copy)
                    left_out.append((copy.path, f"a copy of {first.path.name}"))
    return by_repeat(positions)


def _joined(stack: list[_SliceFile]) -> Series:
    runs = grouped((one for one in stack if one.is_classic), lambda one: one.kind)
    return replace(
        stack[0].alone,
        files=tuple(stack[number].path for number in depths_of(stack).argsort()),
        runs=tuple(min(one.path.name for one in run) for run in runs if len(run) > 1),
    )
