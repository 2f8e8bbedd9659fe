"""Headers whose data may lie in other files: NRRD, MetaImage, and Analyze or NIfTI pairs."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path, PureWindowsPath

from featurebank.data.pixels.failures import decoding
from featurebank.data.pixels.stack import MAX_FRAMES
from featurebank.errors import UnreadableError
from featurebank.support.extensions import ITK, NRRD, PAIR_DATA, PAIR_HEADERS, extension_of

_LONGEST_HEADER = 2**23
_LARGEST_MATRIX_FILE = 2**20
_PAIR_STARTS = [size.to_bytes(4, order) for size in (348, 540) for order in ("little", "big")]
_FIELD = re.compile(r"([^:=]*?)\s*(:=|[:=])\s*(.*)")
_NUMBERED = re.compile(r"([^%]*%\d{0,2}[diu][^%]*?)\s+(-?\d+)\s+(-?\d+)(?:\s+(-?\d+))?(?:\s+\d)?")


@dataclass
class ItkHeader:
    """What ITK does not tell of a NRRD or MetaImage header: its data files, and its fields."""

    is_nrrd: bool
    fields: dict[str, str] = field(default_factory=dict)  # by their names in lower case
    names: list[str] = field(default_factory=list)  # none if the data follows the header
    is_split: bool = False  # the names come from a list or a range
    start: int = 0  # of the data, in its file


def data_files(path: Path) -> tuple[Path, ...]:
    """The other files that a header needs. One that is missing is reported when it is read."""
    found, extension = [], extension_of(path.name)
    if extension in ITK or (extension in PAIR_HEADERS and is_paired(path)):
        with suppress(UnreadableError), decoding(path):
            names = read_itk_header(path).names if extension in ITK else pair_data_names(path)
            for name in dict.fromkeys(names):
                with suppress(UnreadableError):
                    found.append(locate(path, name))
    return tuple(file for file in found if file != path)


def read_itk_header(path: Path) -> ItkHeader:
    header = ItkHeader(extension_of(path.name) in NRRD)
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


def _named_files(header: ItkHeader, value: str, rest: Iterator[str]) -> list[str]:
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


def sibling(path: Path, extensions: tuple[str, ...]) -> Path | None:
    """The file of the same name with one of these extensions."""
    base = path.name[: -len(extension_of(path.name))]
    spellings = [s for e in extensions for s in (e, e.upper(), e.upper().replace("GZ", "gz"))]
    # Its own case first, which is how it is listed on a system that ignores case.
    spellings.sort(key=lambda spelling: spelling[0].isupper() != path.name[len(base)].isupper())
    return next(filter(Path.is_file, (path.with_name(base + s) for s in spellings)), None)


def header_start(path: Path) -> bytes:
    """The first bytes of the .hdr that a file is or goes with. Empty if there are none."""
    header = sibling(path, PAIR_HEADERS) if extension_of(path.name) in PAIR_DATA else path
    with suppress(OSError, EOFError, zlib.error):
        if header and header.is_file():
            with (gzip.open if header.suffix.lower() == ".gz" else open)(header, "rb") as file:
                return file.read(540)
    return b""


def is_paired(path: Path) -> bool:
    return header_start(path)[:4] in _PAIR_STARTS


def pair_header(path: Path) -> Path:
    """The header, given either half. Any other file stands for itself."""
    is_data = extension_of(path.name) in PAIR_DATA and is_paired(path)
    return (is_data and sibling(path, PAIR_HEADERS)) or path


def pair_data_names(path: Path) -> list[str]:
    """The voxels, and then the matrix with which SPM places an Analyze volume."""
    data = sibling(path, PAIR_DATA)
    name = data.name if data else path.name[: -len(extension_of(path.name))] + "img"
    matrix = sibling(path, ("mat",))
    is_spm = matrix and matrix.stat().st_size < _LARGEST_MATRIX_FILE and not nifti_version(path)
    return [name, matrix.name] if matrix and is_spm else [name]


def nifti_version(path: Path) -> int:
    start = header_start(path)
    return 2 if start[4:7] in (b"ni2", b"n+2") else int(start[344:347] in (b"ni1", b"n+1"))
