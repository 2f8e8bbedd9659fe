"""From an encoder's outputs to a sample's parts, each with its place in the original."""

import numpy as np

from featurebank.bank.layout import PartKind
from featurebank.bank.parts import Parts
from featurebank.data.pixels import crop_box
from featurebank.data.sample import Frame


def outline(view: int, frame: Frame) -> tuple[float, ...]:
    """Which frame it is, and the left, top, right and bottom of what a network sees of it."""
    (height, width), (rows, columns) = frame.pixels.shape[:2], crop_box(frame)
    edges = columns.start / width, rows.start / height, columns.stop / width, rows.stop / height
    return view, frame.number, *edges


def frame_parts(kind: PartKind, rows: np.ndarray, outlines: np.ndarray) -> Parts:
    centres = (outlines[:, 2:4] + outlines[:, 4:]) / 2
    return Parts.of(kind, rows, np.hstack([outlines[:, :2], centres]))


def patch_parts(patches: np.ndarray, outline: np.ndarray) -> Parts:
    """`patches` are (side, side, channels)."""
    side, (view, number, left, top, right, bottom) = len(patches), outline
    steps = (np.arange(side) + 0.5) / side
    grid = np.meshgrid(left + steps * (right - left), top + steps * (bottom - top))
    places = np.stack(np.broadcast_arrays(view, number, *grid), axis=-1).reshape(-1, 4)
    return Parts.of("patches", patches.reshape(side * side, -1), places)
