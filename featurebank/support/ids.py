"""Where each frame is a row, its id ends in its number: clip.mp4#12."""

import re

_FRAME_SUFFIX = re.compile(r"#(\d+)$")


def exam_of(id: str) -> str:
    """The id without a frame's number."""
    return _FRAME_SUFFIX.sub("", id)


def frame_of(id: str) -> int | None:
    return int(suffix[1]) if (suffix := _FRAME_SUFFIX.search(id)) else None
