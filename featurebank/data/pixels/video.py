"""Clips, through PyAV. One frame is in memory at a time."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from featurebank.data.pixels.stack import Stack, check_size, without_alpha
from featurebank.errors import Notice, UnreadableError

if TYPE_CHECKING:
    from av import VideoFrame

# Named, so that a playlist under a clip's name cannot make FFmpeg open other files or addresses.
_CONTAINERS = "mov,avi,mpeg,mpegts,mpegvideo,matroska,asf,ogg,gif"


def open_video(path: Path) -> Stack:
    # Headers promise frames that do not decode, so the only true count is a pass through the clip.
    count = height = width = turns = 0
    for count, frame in enumerate(_decode(path), start=1):
        if count == 1:
            height, width, turns = frame.height, frame.width, round(frame.rotation / 90)
        check_size(count, frame.height, frame.width)
    if not count:
        raise UnreadableError("damaged or cut short (no frame of the clip decodes)")

    def read(numbers: Sequence[int]) -> Iterator[np.ndarray]:
        wanted = set(numbers)
        for number, frame in zip(range(numbers[-1] + 1), _decode(path), strict=False):
            if number in wanted:
                has_alpha = any(part.is_alpha for part in frame.format.components)
                layout = "rgba" if has_alpha else "rgb24"
                pixels = frame.to_ndarray(format=layout, width=width, height=height)
                yield np.rot90(without_alpha(pixels), turns)

    return Stack((count, width, height) if turns % 2 else (count, height, width), read)


def _decode(path: Path) -> Iterator["VideoFrame"]:
    import av

    options = {"format_whitelist": _CONTAINERS}
    with (
        path.open("rb") as file,
        av.open(file, "r", container_options=options, metadata_errors="ignore") as container,
    ):
        if not container.streams.video:
            raise UnreadableError("it has no video track")
        stream = container.streams.video[0]
        if stream.codec_context is None:
            raise UnreadableError("its video codec is unknown; convert it to H.264")
        check_size(stream.frames or 1, stream.height or 1, stream.width or 1)
        stream.codec_context.thread_count = 1  # the caller divides the cores
        for packet in container.demux(stream):
            try:
                yield from stream.decode(packet)
            except av.FFmpegError:
                text = "Some clips have damaged frames. The frames that decode were used."
                warnings.warn(text, Notice, stacklevel=1)
