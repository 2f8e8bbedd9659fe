"""Files in, upright 8-bit frames out. Each format's library is imported when it is first met."""

from featurebank.data.pixels.archives import archive_items
from featurebank.data.pixels.detached import data_files, pair_header
from featurebank.data.pixels.formats import kind_of, may_be_deep
from featurebank.data.pixels.frames import check_reading, frame_numbers, read_frames
from featurebank.data.pixels.regions import crop_box, crop_to_mask
