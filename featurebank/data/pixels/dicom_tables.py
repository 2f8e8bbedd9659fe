"""DICOM's grey lookup tables. pydicom cannot read packed ones, and wraps long 8-bit ones."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from featurebank.errors import UnreadableError

if TYPE_CHECKING:
    from pydicom import Dataset


@dataclass(frozen=True, eq=False)
class Table:
    first: int  # the value that the first entry is for
    entries: np.ndarray
    bits: int
    misdescribed: bool  # its descriptor, taken at its word, gives a flat picture

    def look_up(self, values: np.ndarray) -> np.ndarray:
        return self.entries.take(values.astype(np.int32) - self.first, mode="clip")


def read_table(item: "Dataset", header: "Dataset", signed: bool) -> Table:
    """`signed` says whether the values to be looked up can be negative."""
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
    return Table(first - 2**16 if lost_sign else first, entries, bits, too_deep or lost_sign)
