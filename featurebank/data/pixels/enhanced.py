"""The volumes in an enhanced multi-frame DICOM file."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from featurebank.data.pixels import geometry, repeats
from featurebank.data.pixels.dicom_headers import PROJECTIONS, StoredFrame, frame_count, numbers

if TYPE_CHECKING:
    from pydicom import Dataset


@dataclass(frozen=True, eq=False)
class _Slice(repeats.Slice):
    frame: StoredFrame
    stack: str


@dataclass(frozen=True)
class Part:
    frames: list[StoredFrame]
    is_tangled: bool = False  # its positions repeat unequally, so it is neither volume nor clip


def parts_of(path: Path, header: "Dataset") -> dict[str, Part]:
    """By the name that `Source.part` gives them. Empty if the file is one volume or one clip."""
    count = len(header.get("PerFrameFunctionalGroupsSequence") or ())
    if count < 2 or count != frame_count(header) or header.get("Modality") in PROJECTIONS:
        return {}
    frames = [StoredFrame(path, header, index) for index in range(count)]
    placements = [placement for frame in frames if (placement := frame.placement())]
    if len(placements) < count:
        return {}
    stacks = [str(frame.holder("FrameContentSequence").get("StackID") or "") for frame in frames]
    has_stacks = sum(size > 1 for size in Counter(stacks).values()) > 1
    if geometry.form_a_stack(placements) and (not has_stacks or geometry.are_regular(placements)):
        return {}
    slices = [
        _Slice(placement, frame.spacing(), frame.kind(), repeats.repeat_of(frame), frame, stack)
        for frame, placement, stack in zip(frames, placements, stacks, strict=True)
    ]
    parts = _split(slices)
    if len(parts) == 1:
        return {"": parts[0]} if parts[0].is_tangled else {}
    if 2 * len(parts) > count and len(repeats.grouped(slices, lambda one: one.kind)) == 1:
        return {}  # a view that turns from frame to frame
    return {f"series{number}": part for number, part in enumerate(parts, 1)}


def _split(slices: list[_Slice]) -> list[Part]:
    stacks = repeats.grouped(slices, lambda one: one.stack)
    if all(len(repeats.by_position(stack)) == 1 for stack in stacks):
        stacks = [slices]  # some writers number slices or time points as stacks
    views = [view for stack in stacks for view in repeats.by_orientation(stack)]
    parts = []
    for view in sorted(views, key=_rank):
        for kind in repeats.by_kind(view):
            positions = repeats.by_position(kind)
            for stack in [kind] if len(positions) == 1 else repeats.by_repeat(positions):
                parts.append(Part([one.frame for one in stack], 1 < len(positions) < len(stack)))
    return parts


def _rank(view: list[_Slice]) -> tuple[object, ...]:
    """By stack, then axial, coronal and sagittal, however the frames are stored."""
    stack, normal = min(one.stack for one in view), view[0].placement.normal
    return numbers(stack), stack, -abs(normal).argmax(), *normal.round(2)
