"""Where DICOM slices lie in the patient."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

SAME_POSITION = 0.01  # mm


@dataclass(eq=False)
class Placement:
    """Vectors are (left, posterior, superior) of the patient."""

    position: np.ndarray  # of the first pixel, in mm
    down: np.ndarray  # the way that rows advance
    across: np.ndarray  # the way that columns advance

    @property
    def normal(self) -> np.ndarray:
        return np.cross(self.across, self.down)


P = TypeVar("P", bound=Placement)


def placement_of(position: Any, orientation: Any) -> Placement | None:
    """From the header's two values, unless they are missing or anonymising has blanked them."""
    try:
        origin = np.array(position, float).reshape(3)
        across, down = np.array(orientation, float).reshape(2, 3)
    except (TypeError, ValueError):
        return None
    if not (np.isfinite(origin).all() and 0.9 < np.linalg.norm(np.cross(across, down)) < 1.1):
        return None
    return Placement(origin, down / np.linalg.norm(down), across / np.linalg.norm(across))


def depths_of(placements: Sequence[Placement]) -> np.ndarray:
    """Each slice's position along the normal."""
    return np.array([placement.position for placement in placements]) @ placements[0].normal


def are_distinct(depths: np.ndarray) -> bool:
    return bool((np.diff(np.sort(depths)) > SAME_POSITION).all())


def are_evenly_spaced(depths: np.ndarray) -> bool:
    steps = np.diff(np.sort(depths))
    return not steps.size or bool(steps.max() <= 1.25 * steps.min())


def are_regular(placements: Sequence[Placement]) -> bool:
    """Whether three or more slices lie in line at equal steps."""
    if len(placements) < 3:
        return False
    depths = depths_of(placements)
    steps = np.diff([placements[number].position for number in depths.argsort()], axis=0)
    return are_distinct(depths) and bool(np.ptp(steps, axis=0).max() < 0.1)


def by_orientation(placements: Sequence[P]) -> list[list[P]]:
    """Those that are parallel. Scanners round the orientation from slice to slice."""
    axes = np.array([(placement.down, placement.across) for placement in placements])
    sets, rest = [], np.arange(len(placements))
    while rest.size:
        alike = ((axes[rest] * axes[rest[0]]).sum(axis=2) > 0.9999).all(axis=1)
        sets.append([placements[number] for number in rest[alike]])
        rest = rest[~alike]
    return sets


def form_a_stack(placements: Sequence[Placement]) -> bool:
    """Whether the slices are parallel, and each has a position of its own."""
    return are_distinct(depths_of(placements)) and len(by_orientation(placements)) == 1
