"""Tell apart the volumes among slices, be they a series' files or an enhanced file's frames."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from featurebank.data.pixels.dicom import geometry
from featurebank.data.pixels.dicom.headers import StoredFrame, numbers

_CONTENT = "FrameContentSequence"
_CONVERTED = "UnassignedPerFrameConvertedAttributesSequence"  # what the classic files had
_CLASSIC = (
    "EchoNumbers",
    "EchoTime",
    "DiffusionBValue",
    "TemporalPositionIdentifier",
    "AcquisitionNumber",
    "TriggerTime",
    "InstanceNumber",
)
_ENHANCED = {
    "MREchoSequence": ("EffectiveEchoTime",),
    "MRDiffusionSequence": ("DiffusionBValue",),
    _CONTENT: ("TemporalPositionIndex", "DimensionIndexValues"),
    "TemporalPositionSequence": ("TemporalPositionTimeOffset",),
    "CardiacSynchronizationSequence": (
        "NominalPercentageOfCardiacPhase",
        "NominalCardiacTriggerDelayTime",
    ),
    "RespiratorySynchronizationSequence": ("NominalPercentageOfRespiratoryPhase",),
    "MRModifierSequence": ("InversionTimes",),
    "MRTimingAndRelatedParametersSequence": ("FlipAngle",),
}


class Slice(geometry.Placement):
    """As much of a frame's header as sorting needs. A folder's headers are too large to keep."""

    def __init__(self, frame: StoredFrame, placement: geometry.Placement) -> None:
        super().__init__(placement.position, placement.down, placement.across)
        self.path, self.index = frame.path, frame.index
        self.spacing, self.kind = frame.spacing(), frame.kind()
        self.repeat = _repeat_of(frame)


S = TypeVar("S", bound=Slice)


def _repeat_of(frame: StoredFrame) -> tuple[object, ...]:
    """What tells apart the acquisitions at one position, most telling first."""
    converted = frame.holder(_CONVERTED)
    classic = tuple(numbers(converted.get(name))[:1] or (0,) for name in _CLASSIC)
    if "PerFrameFunctionalGroupsSequence" not in frame.header:
        return (), classic
    holders = ((frame.holder(group), names) for group, names in _ENHANCED.items())
    content = frame.holder(_CONTENT)
    gradients = frame.holder("MRDiffusionSequence").get("DiffusionGradientDirectionSequence") or ()
    enhanced = (
        *(numbers(holder.get(name)) for holder, names in holders for name in names),
        numbers(content.get("FrameAcquisitionNumber")),
        str(content.get("FrameReferenceDateTime") or content.get("FrameAcquisitionDateTime") or ""),
        tuple(numbers(gradient.get("DiffusionGradientOrientation")) for gradient in gradients),
    )
    return enhanced, classic, frame.index


def by_kind(parallel: Sequence[S]) -> list[list[S]]:
    """Apart by image type, except where types continue one stack. Magnitude comes first."""
    kinds = grouped(parallel, lambda one: one.kind)
    spacings = {one.spacing for one in parallel}
    if len(kinds) == 1 or (len(spacings) == 1 and geometry.are_regular(parallel)):
        return [list(parallel)]
    kinds.sort(key=lambda slices: _rank(slices[0].kind))
    joined: list[list[S]] = []
    for kind in kinds:
        fitting = [other for other in joined if _continue_each_other(other, kind)]
        if fitting:
            # Phase that changes its type carries on from phase, not from magnitude.
            min(fitting, key=lambda other: len({*other[0].kind} ^ {*kind[0].kind})).extend(kind)
        else:
            joined.append(kind)
    return joined


def _rank(kind: tuple[str, ...]) -> tuple[object, ...]:
    return "DERIVED" in kind, not {"M", "MAGNITUDE"} & set(kind), kind


def _continue_each_other(first: list[S], second: list[S]) -> bool:
    first, second = ([at[0] for at in by_position(slices)] for slices in (first, second))
    both = first + second
    if first[0].spacing != second[0].spacing or not geometry.are_distinct(geometry.depths_of(both)):
        return False
    origins = {first[0].kind[:1], second[0].kind[:1]}
    # A lone derived picture is more likely to show where the others were cut than to be a slice.
    is_plain = origins == {("ORIGINAL",)} or (len(origins) == 1 < min(len(first), len(second)))
    return is_plain or geometry.are_regular(both)


def by_repeat(positions: list[list[S]]) -> list[list[S]]:
    """A stack for each echo or time point."""
    positions = [sorted(at, key=lambda one: one.repeat) for at in positions]
    repeats = len(positions[0])
    if all(len({one.repeat for one in at}) == len(at) == repeats for at in positions):
        return [list(stack) for stack in zip(*positions, strict=True)]
    # Any split would be a guess. Reading this fails, and says why.
    return [list(itertools.chain(*positions))]


def by_position(slices: Sequence[S]) -> list[list[S]]:
    along = geometry.depths_of(slices)
    order = along.argsort(kind="stable")
    # Repeats may differ in the last digit, and no slice is a tenth of a pixel thick.
    apart = max(geometry.SAME_POSITION, min(slices[0].spacing or [0]) / 10)
    starts = np.flatnonzero(np.diff(along[order]) > apart) + 1
    return [[slices[number] for number in sorted(run)] for run in np.split(order, starts)]


def grouped(slices: Iterable[S], key: Callable[[S], Hashable]) -> list[list[S]]:
    groups = defaultdict(list)
    for one in slices:
        groups[key(one)].append(one)
    return list(groups.values())
