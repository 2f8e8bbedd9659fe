"""Files in, upright 8-bit frames out. Each format's library is imported when it is first met."""

from featurebank.data.pixels.arrays import ArchiveItem, archive_items
from featurebank.data.pixels.formats import kind_of
from featurebank.data.pixels.frames import check_reading, frame_numbers, read_frames
from featurebank.data.pixels.planes import PLANES
from featurebank.data.pixels.regions import crop_to_mask
from featurebank.data.pixels.series import Series, find_series
from featurebank.data.pixels.windows import WINDOW_PRESETS

__all__ = [
    "PLANES",
    "WINDOW_PRESETS",
    "ArchiveItem",
    "Series",
    "archive_items",
    "check_reading",
    "crop_to_mask",
    "find_series",
    "frame_numbers",
    "kind_of",
    "read_frames",
]
