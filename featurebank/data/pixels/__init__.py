"""Files in, upright 8-bit frames out. Each format's library is imported when it is first met."""

from featurebank.data.pixels.archives import ArchiveItem, archive_items
from featurebank.data.pixels.arrays import slice_orders
from featurebank.data.pixels.formats import data_files, kind_of, may_be_deep
from featurebank.data.pixels.frames import check_reading, frame_numbers, read_frames
from featurebank.data.pixels.pairs import pair_header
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
    "data_files",
    "find_series",
    "frame_numbers",
    "kind_of",
    "may_be_deep",
    "pair_header",
    "read_frames",
    "slice_orders",
]
