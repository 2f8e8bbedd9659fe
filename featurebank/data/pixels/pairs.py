"""The two halves of an Analyze or NIfTI pair, among other files with their extensions."""

import gzip
import zlib
from contextlib import suppress
from pathlib import Path

from featurebank.data.extensions import PAIR_DATA, PAIR_HEADERS, extension_of

_HEADER_SIZES = [size.to_bytes(4, order) for size in (348, 540) for order in ("little", "big")]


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
    return header_start(path)[:4] in _HEADER_SIZES


def pair_header(path: Path) -> Path:
    """The header, given either half. Any other file stands for itself."""
    is_data = extension_of(path.name) in PAIR_DATA and is_paired(path)
    return (is_data and sibling(path, PAIR_HEADERS)) or path
