"""Clips, through PyAV. One frame is in memory at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from featurebank.data.pixels.stack import SIDEWAYS, Stack, check_size, upright, without_alpha
from featurebank.errors import UnreadableError, notice, optional_module

if TYPE_CHECKING:
    from av import VideoFrame

# Named, so that a playlist under a clip's name cannot make FFmpeg open other files or addresses.
_CONTAINERS = "mov,avi,mpeg,mpegts,mpegvideo,matroska,asf,ogg,gif"
_FLIPS = ((False, False), (True, False), (True, True), (False, True))  # (across, down), as in EXIF


def open_video(path: Path) -> Stack:
    # Headers promise frames that do not decode, so the only true count is a pass through the clip.
    count = height = width = orientation = 0
    for count, frame in enumerate(_decode(path), start=1):
        if count == 1:
            height, width, orientation = frame.height, frame.width, _orientation(frame)
        check_size(count, frame.height, frame.width)
    if not count:
        raise UnreadableError("damaged or cut short (no frame of the clip decodes)")

    def read(numbers: Sequence[int]) -> Iterator[np.ndarray]:
        wanted = set(numbers)
        for number, frame in zip(range(numbers[-1] + 1), _decode(path), strict=False):
            if number in wanted:
                layout = _layout(frame)
                pixels = frame.to_ndarray(format=layout, width=width, height=height, threads=1)
                yield upright(without_alpha(pixels), orientation)

    shape = (count, width, height) if orientation in SIDEWAYS else (count, height, width)
    return Stack(shape, read)


def _orientation(frame: "VideoFrame") -> int:
    """EXIF's number for the display matrix. PyAV's `rotation` takes a mirror for a turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5]
    first, across, down = (5, c, b) if abs(b) > abs(a) else (1, a, d)
    return first + _FLIPS.index((across < 0, down < 0))


def _layout(frame: "VideoFrame") -> str:
    first, *others = frame.format.components
    if first.bits > 8 and not others:  # rgb24 keeps the high byte: 12-bit data would be black
        return "gray16le"
    return "rgba" if any(part.is_alpha for part in others) else "rgb24"


def _decode(path: Path) -> Iterator["VideoFrame"]:
    av = optional_module("av", "video")
    options = {"format_whitelist": _CONTAINERS}
    # PyAV 18, the last for Python 3.11, fails on tags that are not UTF-8. 19 has no such option.
    lenient = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    with (
        path.open("rb") as file,
        av.open(file, "r", container_options=options, **lenient) as container,
    ):
        if not container.streams.video:
            raise UnreadableError("it has no video track")
        stream = container.streams.video[0]
        codec = stream.codec_context
        if codec is None:
            raise UnreadableError("its video codec is unknown; convert it to H.264")
        check_size(stream.frames or 1, codec.height or 1, codec.width or 1)
        codec.thread_count = 1  # the caller divides the cores
        for packet in container.demux(stream):
            try:
                yield from stream.decode(packet)
            except av.FFmpegError:
                notice("Some clips have damaged frames. The frames that decode were used.")
