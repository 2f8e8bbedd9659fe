"""Headers in text, and the data files that they name."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from featurebank.data.pixels.stack import MAX_FRAMES
from featurebank.errors import UnreadableError

_LONGEST_HEADER = 2**23
_NUMBERED = re.compile(r"([^%]*%\d{0,2}[diu][^%]*?)\s+(-?\d+)\s+(-?\d+)(?:\s+(-?\d+))?(?:\s+\d)?")


def header_lines(file: BinaryIO) -> Iterator[str]:
    while line := file.readline(_LONGEST_HEADER):
        if file.tell() >= _LONGEST_HEADER:
            raise UnreadableError("damaged (its header does not end); export it again")
        yield line.decode(errors="surrogateescape").strip()


def named_files(value: str, rest: Iterator[str]) -> list[str]:
    """NRRD and MetaImage both name one file, a numbered range, or a LIST on the lines after."""
    if re.fullmatch(r"LIST(\s+\dD?)?", value, re.IGNORECASE):
        names = filter(None, rest)
    elif numbered := _NUMBERED.fullmatch(value):
        first, last, step = (int(number or 1) for number in numbered.groups()[1:])
        numbers = range(first, last + (1 if step > 0 else -1), step)
        names = filter(None, (numbered[1] % number for number in numbers))
    else:
        return [value]
    if not 0 < len(listed := list(islice(names, MAX_FRAMES + 1))) <= MAX_FRAMES:
        raise UnreadableError(f"its header should name from 1 to {MAX_FRAMES:,} data files")
    return listed


def locate(header: Path, name: str) -> Path:
    """A header may come from anyone, so it only reaches plain files in or under its folder."""
    written = PureWindowsPath(name)  # which takes either separator
    folder = header.parent
    inside = Path(os.path.normpath(folder.absolute().joinpath(name.replace("\\", "/"))))
    if inside.is_relative_to(top := os.path.normpath(folder.absolute())) and not written.drive:
        path = folder / inside.relative_to(top)
    elif not (written.anchor and (path := folder / written.name).is_file()):  # both were moved
        raise UnreadableError(
            f"its data file {written.name} lies outside its folder; "
            "put it beside the header, and name it there without a path"
        )
    if not path.exists():
        raise UnreadableError(f"its data file {written.name} is missing; put it beside the header")
    if not (path.is_file() and path.stat().st_size):
        raise UnreadableError(
            f"its data file {written.name} is empty or not a plain file; copy it again"
        )
    return path


def locate_all(header: Path, names: Sequence[str]) -> tuple[Path, ...]:
    """The files that hold the voxels: the header's own, if it names none."""
    return tuple(locate(header, name) for name in names) or (header,)
