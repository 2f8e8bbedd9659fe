"""Slice a volume in a plane, the way up that radiologists view it."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from featurebank.data.pixels.stack import Stack
from featurebank.errors import UnreadableError

# The way that frames, rows and columns advance, as (left, posterior, superior) of the patient.
_VIEWS = {
    "axial": np.array([(0, 0, 1), (0, 1, 0), (1, 0, 0)]),
    "coronal": np.array([(0, 1, 0), (0, 0, -1), (1, 0, 0)]),
    "sagittal": np.array([(-1, 0, 0), (0, 0, -1), (0, 1, 0)]),
}
PLANE_CHOICES = ("acquired", *_VIEWS)


def acquired_plane(stack: Stack) -> str:
    """The plane nearest to the one that was scanned, or just "acquired" if that is unknown."""
    if stack.directions is None:
        return "acquired"
    directions = stack.directions
    return next(plane for plane in _VIEWS if _axis_order(directions, plane)[0] == stack.slice_axis)


def in_plane(stack: Stack, plane: str) -> Stack:
    """Axes are swapped and flipped, never resampled: an oblique scan gives its nearest plane."""
    acquired = acquired_plane(stack)
    if stack.directions is None:
        if plane != "acquired":
            raise UnreadableError(
                f"it does not record its orientation, so the {plane} plane is unknown; "
                "leave out --plane"
            )
        return stack
    plane = acquired if plane == "acquired" else plane
    if plane != acquired and (stack.shape[stack.slice_axis] == 1 or not stack.evenly_spaced):
        raise UnreadableError(
            f"it is {acquired} and not an evenly spaced volume, so it has no {plane} plane"
        )
    order = _axis_order(stack.directions, plane)
    agreement = (stack.directions[order] * _VIEWS[plane]).sum(axis=1)
    frame_step, row_step, column_step = (1 if value >= 0 else -1 for value in agreement)
    count, height, width = (stack.shape[axis] for axis in order)
    volume = functools.cache(lambda: np.moveaxis(stack.load(), order, (0, 1, 2)))

    def read(numbers: Sequence[int]) -> Iterator[np.ndarray]:
        stored = [number if frame_step > 0 else count - 1 - number for number in numbers]
        if order[0] == 0:  # the formats that record an orientation can all read backwards
            frames = (frame.swapaxes(0, order[1] - 1) for frame in stack.read(stored))
        else:
            frames = (volume()[number] for number in stored)
        return (frame[::row_step, ::column_step] for frame in frames)

    return replace(
        stack,
        shape=(count, height, width),
        read=read,
        directions=_VIEWS[plane],
        spacing=None if stack.spacing is None else stack.spacing[order],
        slice_axis=order.index(stack.slice_axis),
    )


def unit(directions: np.ndarray) -> np.ndarray:
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def _axis_order(directions: np.ndarray, plane: str) -> list[int]:
    """Which stored axes serve as the plane's frames, rows and columns."""
    cosines = np.abs(unit(directions))
    by_patient_axis = max(
        itertools.permutations(range(3)), key=lambda axes: cosines[list(axes)].trace()
    )
    return [by_patient_axis[axis] for axis in np.abs(_VIEWS[plane]).argmax(axis=1)]
