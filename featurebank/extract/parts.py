"""From an encoder's outputs to a sample's parts, each with its place in the original."""

import math

import numpy as np

from featurebank.bank.layout import PartKind
from featurebank.bank.parts import FRAME, VIEW, Parts, X, Y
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


def patch_parts(codes: np.ndarray, scale: np.ndarray, outline: np.ndarray) -> Parts:
    """The patches fill a square grid, row after row."""
    side, (view, number, left, top, right, bottom) = math.isqrt(len(codes)), outline
    steps = (np.arange(side) + 0.5) / side
    places = np.empty((side, side, 4), np.float32)
    places[..., VIEW], places[..., FRAME] = view, number
    places[..., X] = left + steps * (right - left)
    places[..., Y] = top + steps[:, None] * (bottom - top)
    return Parts("patches", codes, scale, places.reshape(-1, 4))
