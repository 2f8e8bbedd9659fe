"""What ITK does not tell of a NRRD or MetaImage header: its data files, and which fields it has."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path, PureWindowsPath

from featurebank.data.extensions import NRRD, extension_of
from featurebank.data.pixels.stack import MAX_FRAMES
from featurebank.errors import UnreadableError

_LONGEST_HEADER = 2**23
_FIELD = re.compile(r"([^:=]*?)\s*(:=|[:=])\s*(.*)")
_NUMBERED = re.compile(r"([^%]*%\d{0,2}[diu][^%]*?)\s+(-?\d+)\s+(-?\d+)(?:\s+(-?\d+))?(?:\s+\d)?")


@dataclass
class Header:
    is_nrrd: bool
    fields: dict[str, str] = field(default_factory=dict)  # by their names in lower case
    names: list[str] = field(default_factory=list)  # none if the data follows the header
    is_split: bool = False  # the names come from a list or a range
    start: int = 0  # of the data, in its file


def read_header(path: Path) -> Header:
    header = Header(extension_of(path.name) in NRRD)
    # Latin-1 decodes anything and keeps the count of bytes.
    with path.open(encoding="latin-1", newline="") as file:

        def lines() -> Iterator[str]:
            while line := file.readline(_LONGEST_HEADER):
                header.start += len(line)
                if header.start >= _LONGEST_HEADER:
                    raise UnreadableError("damaged (its header does not end); export it again")
                if header.is_nrrd and not line.strip("\r\n"):
                    return
                if header.is_nrrd and line.startswith("data") and line[-1] not in "\r\n":
                    raise UnreadableError("its header's last line does not end; add a line break")
                yield line.encode("latin-1").strip().decode(errors="surrogateescape")

        for match in filter(None, map(_FIELD.match, rest := lines())):
            key, mark, value = match.groups()
            key = key.lower() + (mark if header.is_nrrd and mark == ":=" else "")  # free text
            header.fields[key] = value
            is_last = not header.is_nrrd and match[1] == "ElementDataFile"
            if key in ("data file", "datafile") if header.is_nrrd else is_last:
                header.names += _named_files(header, value, rest)
            if is_last:
                break
    if not header.fields.keys() & {"sizes", "elementdatafile"}:
        raise UnreadableError("it is damaged, or not in the format that its name suggests")
    return replace(header, start=0) if header.names else header


def _named_files(header: Header, value: str, rest: Iterator[str]) -> list[str]:
    """Both formats name one file, a numbered range, or a LIST on the lines after."""
    if not header.is_nrrd and value in ("LOCAL", "Local", "local"):
        return []
    if value.startswith("LIST"):
        names = filter(None, rest)
    elif numbered := _NUMBERED.fullmatch(value):
        first, last, step = (int(number or 1) for number in numbered.groups()[1:])
        numbers = range(first, last + (1 if step > 0 else -1), step)
        names = filter(None, (numbered[1] % number for number in numbers))
    elif "%" in value:  # ITK would take it for a range
        raise UnreadableError("the name of its data file has a %; rename it, in the header too")
    else:
        return [value]
    if not 0 < len(listed := list(islice(names, MAX_FRAMES + 1))) <= MAX_FRAMES:
        raise UnreadableError(f"its header should name from 1 to {MAX_FRAMES:,} data files")
    header.is_split = True
    return listed


def locate(header: Path, name: str) -> Path:
    """A header may come from anyone, so it only reaches plain files in or under its folder."""
    written, top = PureWindowsPath(name), os.path.normpath(header.parent.absolute())
    inside = Path(top, name)
    advice = "put it beside the header, and name it there without a path"
    if ".." in written.parts or not inside.is_relative_to(top):
        raise UnreadableError(f"its data file {written.name} lies outside its folder; {advice}")
    if not (path := header.parent / inside.relative_to(top)).exists():
        raise UnreadableError(f"its data file {written.name} is missing; {advice}")
    if not (path.is_file() and path.stat().st_size):
        raise UnreadableError(
            f"its data file {written.name} is empty or not a plain file; copy it again"
        )
    return path
