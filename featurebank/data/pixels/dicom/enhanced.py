"""The volumes in an enhanced multi-frame DICOM file."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset

from featurebank.data.pixels.dicom import geometry
from featurebank.data.pixels.dicom.headers import PROJECTIONS, StoredFrame, frame_count, numbers
from featurebank.data.pixels.dicom.repeats import Slice, by_kind, by_position, by_repeat, grouped


@dataclass(frozen=True)
class FilePart:
    """The frames of a file that make one sample."""

    frames: list[StoredFrame]
    is_tangled: bool = False  # its positions repeat unequally, so it is neither volume nor clip


def parts_of(path: Path, header: Dataset) -> dict[str, FilePart]:
    """By the name that `Source.part` gives them. Empty if the file is one volume or one clip."""
    count = len(header.get("PerFrameFunctionalGroupsSequence") or ())
    if count < 2 or count != frame_count(header) or header.get("Modality") in PROJECTIONS:
        return {}
    frames = [StoredFrame(path, header, index) for index in range(count)]
    placements = [placement for frame in frames if (placement := frame.placement())]
    if len(placements) < count:
        return {}
    ids = [str(frame.holder("FrameContentSequence").get("StackID") or "") for frame in frames]
    has_stacks = sum(size > 1 for size in Counter(ids).values()) > 1
    if geometry.form_a_stack(placements) and (not has_stacks or geometry.are_regular(placements)):
        return {}
    slices = [Slice(*pair) for pair in zip(frames, placements, strict=True)]
    parts = [
        FilePart([frames[one.index] for one in stack], is_tangled)
        for stack, is_tangled in _split(slices, ids)
    ]
    if len(parts) == 1:
        return {"": parts[0]} if parts[0].is_tangled else {}
    if 2 * len(parts) > count and len(grouped(slices, lambda one: one.kind)) == 1:
        return {}  # a view that turns from frame to frame
    return {f"series{number}": part for number, part in enumerate(parts, 1)}


def _split(slices: list[Slice], stack_ids: list[str]) -> Iterator[tuple[list[Slice], bool]]:
    """Each volume's slices, and whether they are tangled."""

    def rank(view: list[Slice]) -> tuple[object, ...]:
        """By stack, then axial, coronal and sagittal, however the frames are stored."""
        stack, normal = min(stack_ids[one.index] for one in view), view[0].normal
        return numbers(stack), stack, -abs(normal).argmax(), *normal.round(2)

    stacks = grouped(slices, lambda one: stack_ids[one.index])
    if all(len(by_position(stack)) == 1 for stack in stacks):
        stacks = [slices]  # some writers number slices or time points as stacks
    views = [view for stack in stacks for view in geometry.by_orientation(stack)]
    for view in sorted(views, key=rank):
        for kind in by_kind(view):
            positions = by_position(kind)
            for stack in [kind] if len(positions) == 1 else by_repeat(positions):
                yield stack, 1 < len(positions) < len(stack)
