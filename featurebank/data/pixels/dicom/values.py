"""What a DICOM file's stored values mean: colours, physical units, and how they are shown."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut

from featurebank.data.pixels.dicom.headers import StoredFrame, numbers
from featurebank.data.pixels.stack import from_palette
from featurebank.errors import UnreadableError

# pydicom makes RGB of these, and hands over any other colour space as it is stored.
_DECODED_AS_RGB = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")
_SCALING = "PixelValueTransformationSequence"
_DISPLAY = "FrameVOILUTSequence"
_PADDING = [
    f"{precision}PixelPadding{end}"
    for precision in ("", "Float", "DoubleFloat")
    for end in ("Value", "RangeLimit")
]


@dataclass(frozen=True, eq=False)
class LookupTable:
    first: int  # the value that the first entry is for
    entries: np.ndarray
    bits: int
    misdescribed: bool  # its descriptor, taken at its word, gives a flat picture

    def look_up(self, values: np.ndarray) -> np.ndarray:
        return self.entries.take(values.astype(np.int32) - self.first, mode="clip")


def values_of(stored: np.ndarray, frame: StoredFrame) -> np.ndarray:
    """RGB, or grey in physical units."""
    header, scaling = frame.header, frame.holder(_SCALING)
    space = header.get("PhotometricInterpretation")
    if space == "PALETTE COLOR":
        first = header.RedPaletteColorLookupTableDescriptor[1]
        return from_palette(stored.astype(np.int32) - first, _palette(header))
    if stored.ndim == 3:
        if space not in _DECODED_AS_RGB:
            raise UnreadableError(f"its colour space, {space}, is not supported; export it as RGB")
        return stored
    if table := modality_table(frame):
        return table.look_up(stored)
    slope = _first_number(scaling.get("RescaleSlope")) or 1
    intercept = _first_number(scaling.get("RescaleIntercept")) or 0
    if (slope, intercept) == (1, 0):
        return stored
    return stored * np.float32(slope) + np.float32(intercept)


def _palette(header: Dataset) -> np.ndarray:
    """A row of RGB per entry. pydicom ignores byte order, and wraps 8-bit tables at 256 entries."""
    count, first, _ = header.RedPaletteColorLookupTableDescriptor
    count = count or 2**16
    if "RedPaletteColorLookupTableData" not in header:  # it is stored in segments
        return apply_color_lut(first + np.arange(count), header)[:, :3]
    tables = [header[f"{c}PaletteColorLookupTableData"].value for c in ("Red", "Green", "Blue")]
    entry = f"{'<' if header.original_encoding[1] else '>'}u{len(tables[0]) // count}"
    return np.column_stack([np.frombuffer(table, entry, count) for table in tables])


def window_of(frame: StoredFrame) -> tuple[float, float] | None:
    display = frame.holder(_DISPLAY)
    centre = _first_number(display.get("WindowCenter"))
    width = _first_number(display.get("WindowWidth"))
    if centre is None or not width or width <= 0:
        return None
    if display.get("VOILUTFunction") == "LINEAR_EXACT" or width <= 1:
        return centre - width / 2, centre + width / 2
    return centre - width / 2, centre + width / 2 - 1  # DICOM's linear window counts whole values


def lookup_of(frame: StoredFrame) -> Callable[[np.ndarray], np.ndarray] | None:
    """The table or sigmoid that radiographs and mammograms may carry in place of a ramp."""
    if table := display_table(frame):
        return lambda values: table.look_up(np.rint(values)) / (2**table.bits - 1)
    if frame.holder(_DISPLAY).get("VOILUTFunction") == "SIGMOID" and (window := window_of(frame)):
        centre, width = (window[0] + window[1] + 1) / 2, window[1] - window[0] + 1
        return lambda values: (1 + np.tanh(2 * (values - centre) / width)) / 2
    return None


def modality_table(frame: StoredFrame) -> LookupTable | None:
    header, items = frame.header, frame.holder(_SCALING).get("ModalityLUTSequence")
    return _read_table(items[0], header, bool(header.get("PixelRepresentation"))) if items else None


def display_table(frame: StoredFrame) -> LookupTable | None:
    if not (items := frame.holder(_DISPLAY).get("VOILUTSequence")):
        return None
    ends = np.array(_stored_range(frame.header))
    signed = _is_grey(frame.header) and values_of(ends, frame).min() < 0
    return _read_table(items[0], frame.header, signed)


def _read_table(item: Dataset, header: Dataset, signed: bool) -> LookupTable:
    """pydicom cannot read packed tables, and wraps long 8-bit ones.

    `signed` says whether the values to be looked up can be negative.
    """
    count, first, bits = item.LUTDescriptor
    count = count % 2**16 or 2**16
    data = item["LUTData"]
    if isinstance(data.value, bytes):
        little_endian = header.original_encoding[1] or data.VR == "OB"
        entries = np.frombuffer(data.value, "<u2" if little_endian else ">u2")
    else:
        entries = np.ravel(data.value)
    entries = entries.astype("<u2")
    if bits <= 8 and len(entries) == (count + 1) // 2:  # two to a word, the first in its low byte
        entries = entries.view(np.uint8)
    if len(entries) < count or not 1 <= bits <= 16:
        raise UnreadableError("its lookup table is damaged; export it again")
    entries = entries[:count]
    too_deep = bits <= 8 and bool(entries.max() > 255)
    lost_sign = signed and first >= 2**15  # it was written, or had to be read, as unsigned
    bits = 16 if too_deep else bits
    entries = entries.astype(np.uint8 if bits <= 8 else np.uint16)
    return LookupTable(first - 2**16 if lost_sign else first, entries, bits, too_deep or lost_sign)


def presentation_of(header: Dataset) -> np.ndarray | None:
    """A presentation table spans the window's output, however many entries it has."""
    if not (_is_grey(header) and (items := header.get("PresentationLUTSequence"))):
        return None
    table = _read_table(items[0], header, signed=False)
    places = np.rint(np.linspace(0, len(table.entries) - 1, 256)).astype(int)
    curve = np.rint(np.minimum(table.entries[places] / (2**table.bits - 1), 1) * 255)
    return None if np.abs(curve - np.arange(256)).max() <= 1 else curve.astype(np.uint8)


def is_inverted(header: Dataset) -> bool:
    """INVERSE, or a falling table, is how the standard restates MONOCHROME1: they never cancel."""
    if (curve := presentation_of(header)) is not None and curve[0] > curve[-1]:
        return False
    space = header.get("PhotometricInterpretation")
    shape = header.get("PresentationLUTShape")
    return space == "MONOCHROME1" or (space == "MONOCHROME2" and shape == "INVERSE")


def padding_of(frame: StoredFrame) -> tuple[float, ...]:
    """The lowest and highest value that is no image, as `values_of` gives them. Or nothing."""
    header = frame.header
    ends = [end for name in _PADDING for end in numbers(header.get(name))]
    if not ends or not np.isfinite(ends).all() or not _is_grey(header):
        return ()
    if "BitsStored" not in header:  # floating point
        stored = np.array(ends, f"f{header.BitsAllocated // 8}")
    else:
        # Writers confuse US and SS, and decoding drops the bits that are not stored.
        sign = "i" if header.get("PixelRepresentation") else "u"
        stored = np.array(ends, int).astype(f"{sign}2").astype(int)
        low, high = _stored_range(header)
        if stored.min() == stored.max():
            stored = (stored - low) % (high - low + 1) + low
        stored = np.arange(max(low, stored.min()), min(high, stored.max()) + 1)
        stored = stored.astype(f"{sign}{max(1, header.BitsAllocated // 8)}")
    values = values_of(stored, frame)
    return (float(values.min()), float(values.max())) if values.size else ()


def _stored_range(header: Dataset) -> tuple[int, int]:
    count = 2 ** min(header.get("BitsStored") or header.BitsAllocated, 32)
    low = -count // 2 if header.get("PixelRepresentation") else 0
    return low, low + count - 1


def _is_grey(header: Dataset) -> bool:
    return header.get("PhotometricInterpretation") in ("MONOCHROME1", "MONOCHROME2")


def _first_number(value: Any) -> float | None:
    """A header number that may be absent, empty or one of several."""
    return None if value in (None, "") else float(np.ravel(value)[0])
