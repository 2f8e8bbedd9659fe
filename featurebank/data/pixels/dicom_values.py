"""What a DICOM file's stored values mean: colours, physical units, and how they are shown."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from featurebank.data.pixels.stack import from_palette
from featurebank.errors import UnreadableError

if TYPE_CHECKING:
    from pydicom import Dataset

# pydicom makes RGB of these, and hands over any other colour space as it is stored.
_DECODED_AS_RGB = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")


def values_of(stored: np.ndarray, header: "Dataset", scaling: "Dataset") -> np.ndarray:
    """RGB, or grey in physical units."""
    from pydicom.pixels import apply_modality_lut

    space = header.get("PhotometricInterpretation")
    if space == "PALETTE COLOR":
        first = header.RedPaletteColorLookupTableDescriptor[1]
        return from_palette(stored.astype(np.int32) - first, _palette(header))
    if stored.ndim == 3:
        if space not in _DECODED_AS_RGB:
            raise UnreadableError(f"its colour space, {space}, is not supported; export it as RGB")
        return stored
    if scaling.get("ModalityLUTSequence"):
        # pydicom counts entries in the type that it is given, where they could overflow.
        return apply_modality_lut(stored.astype(np.int32), scaling)
    slope = first_number(scaling.get("RescaleSlope")) or 1
    intercept = first_number(scaling.get("RescaleIntercept")) or 0
    if (slope, intercept) == (1, 0):
        return stored
    return stored * np.float32(slope) + np.float32(intercept)


def _palette(header: "Dataset") -> np.ndarray:
    """A row of RGB per entry. pydicom ignores byte order, and wraps 8-bit tables at 256 entries."""
    from pydicom.pixels import apply_color_lut

    count, first, _ = header.RedPaletteColorLookupTableDescriptor
    count = count or 2**16
    if "RedPaletteColorLookupTableData" not in header:  # it is stored in segments
        return apply_color_lut(first + np.arange(count), header)[:, :3]
    tables = [header[f"{c}PaletteColorLookupTableData"].value for c in ("Red", "Green", "Blue")]
    entry = f"{'<' if header.original_encoding[1] else '>'}u{len(tables[0]) // count}"
    return np.column_stack([np.frombuffer(table, entry, count) for table in tables])


def window_of(display: "Dataset") -> tuple[float, float] | None:
    centre = first_number(display.get("WindowCenter"))
    width = first_number(display.get("WindowWidth"))
    if centre is None or not width or width <= 0:
        return None
    if display.get("VOILUTFunction") == "LINEAR_EXACT" or width <= 1:
        return centre - width / 2, centre + width / 2
    return centre - width / 2, centre + width / 2 - 1  # DICOM's linear window counts whole values


def lookup_of(display: "Dataset") -> Callable[[np.ndarray], np.ndarray] | None:
    """The table or sigmoid that radiographs and mammograms may carry in place of a ramp."""
    from pydicom.pixels import apply_voi

    if display.get("VOILUTSequence"):
        table = display.VOILUTSequence[0]
        count, first, bits = table.LUTDescriptor
        # pydicom counts entries in their own type, so it would wrap an 8-bit table at 256.
        table.LUTDescriptor = [count, first, 16]
        levels = apply_voi(first + np.arange(count or 2**16), display) / (2**bits - 1)
        return lambda values: levels.take(np.rint(values).astype(np.int32) - first, mode="clip")
    if display.get("VOILUTFunction") == "SIGMOID" and (window := window_of(display)):
        centre, width = (window[0] + window[1] + 1) / 2, window[1] - window[0] + 1
        return lambda values: (1 + np.tanh(2 * (values - centre) / width)) / 2
    return None


def first_number(value: Any) -> float | None:
    """A header number that may be absent, empty or one of several."""
    return None if value in (None, "") else float(np.ravel(value)[0])
