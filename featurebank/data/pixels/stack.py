"""What every format is opened as: frames that are decoded on demand."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from featurebank.errors import UnreadableError

MAX_PIXELS = 80_000_000  # per frame; a large mammogram has about a third of this
MAX_FRAMES = 100_000
MAX_VOXELS = 1_000_000_000  # for a volume that has to be held in memory
TILE_FIRST = "slides need --tile-microns, in a feature set of their own"
TOMOGRAPHIC = ("CT", "MR", "PT", "NM")
SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap height and width


@dataclass(frozen=True)
class Stack:
    """A picture, volume or clip in the file's physical units."""

    shape: tuple[int, int, int]  # frames, height, width
    read: Callable[[Sequence[int]], Iterator[np.ndarray]]  # takes ascending frame numbers
    is_volume: bool = False
    modality: str = ""  # DICOM's code, where the file states one
    window: tuple[float, float] | None = None  # the file's own black and white
    lookup: Callable[[np.ndarray], np.ndarray] | None = None  # or its own curve, onto 0 to 1
    presentation: np.ndarray | None = None  # what each of the window's 256 levels becomes
    inverted: bool = False  # the lowest value is white
    padding: tuple[float, float] | None = None  # the lowest and highest value that is no image
    misread: str = ""  # its kind, in the plural, if version 1 of the formats got its pixels wrong
    # A row per axis of `shape`: the way it runs, as (left, posterior, superior) of the patient.
    directions: np.ndarray | None = None
    spacing: np.ndarray | None = None  # mm along each axis, where the rows are not steps in mm
    centre: np.ndarray | None = None  # where its middle lies on those axes, in mm
    slices_last: bool = False  # it is an array that was stored as (height, width, slices)
    slice_axis: int = 0  # the axis along which slices were acquired
    evenly_spaced: bool = True

    def __post_init__(self) -> None:
        check_size(*self.shape)

    @property
    def count(self) -> int:
        return self.shape[0]

    def load(self) -> np.ndarray:
        check_fits_in_memory(self.shape)
        return np.stack(list(self.read(range(self.count))))


def check_size(frames: int, height: int, width: int) -> None:
    if min(frames, height, width) < 1:
        raise UnreadableError("it holds no pixels")
    if height * width > MAX_PIXELS:
        raise UnreadableError(
            f"{width:,} x {height:,} pixels is over the limit of {MAX_PIXELS:,} per frame; "
            + TILE_FIRST
        )
    check_count(frames, "frames")


def check_count(count: int, things: str) -> None:
    if count > MAX_FRAMES:
        raise UnreadableError(f"it is over the limit of {MAX_FRAMES:,} {things}; cut it into parts")


def check_fits_in_memory(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_VOXELS:
        raise UnreadableError(f"it is over the limit of {MAX_VOXELS:,} voxels; crop or resample it")


def evenly_spaced(count: int, wanted: int) -> list[int]:
    """The middles of `wanted` equal parts, so that a few frames are not spent on the empty ends."""
    wanted = min(wanted, count)
    return [(2 * part + 1) * count // (2 * wanted) for part in range(wanted)]


def from_palette(indices: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """8-bit RGB. Some writers put 8-bit colours in a table of 16-bit entries."""
    colours = palette >> 8 if palette.max() > 255 else palette
    return colours.astype(np.uint8).take(indices, axis=0, mode="clip")


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation."""
    if orientation in SIDEWAYS:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


def without_alpha(pixels: np.ndarray) -> np.ndarray:
    """Grey or RGB from one to four channels, with transparent parts on black."""
    if pixels.ndim == 2 or pixels.shape[2] == 3:
        return pixels
    if pixels.shape[2] > 4:
        raise UnreadableError(f"it has {pixels.shape[2]} channels; save it as grey or RGB")
    if pixels.shape[2] == 1:
        return pixels[..., 0]
    colour, alpha = pixels[..., :-1], pixels[..., -1:]
    if pixels.dtype.kind in "ui":
        opacity = alpha / np.float32(np.iinfo(pixels.dtype).max)
        return without_alpha(np.rint(colour * opacity).astype(pixels.dtype))
    return without_alpha(colour * alpha)
