"""NRRD. pynrrd parses the header, but would decode all the volumes at once."""

import io
import re
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from featurebank.data.pixels.detached import header_lines, locate_all, named_files
from featurebank.data.pixels.grids import Grid, is_colour
from featurebank.data.pixels.streams import Encoding, Storage
from featurebank.errors import UnreadableError

_ENCODINGS: dict[str, Encoding] = {
    "raw": "raw",
    "gzip": "deflate",
    "gz": "deflate",
    "bzip2": "bzip2",
    "bz2": "bzip2",
    "ascii": "text",
    "text": "text",
    "txt": "text",
    "hex": "hex",
}
# ITK takes every other space for DICOM's, and names none when it writes 2-D or 4-D files.
_TO_DICOM_AXES = {
    "right-anterior-superior": (-1, -1, 1),
    "ras": (-1, -1, 1),
    "left-anterior-superior": (1, -1, 1),
    "las": (1, -1, 1),
}
_DOMAINS = ("domain", "space", "???", "none")
_COLOURS = ("rgb-color", "rgba-color", "3-color")


def nrrd_data_names(path: Path) -> list[str]:
    return _header(path)[1]


def nrrd_grid(path: Path) -> Grid:
    import nrrd

    lines, names, end = _header(path)
    # Pairs of key and value are free text, which pynrrd would take for fields.
    fields = [line for line in lines if not re.match(r"[^:]*:=", line)]
    header = nrrd.read_header(re.sub(r"(?<=[(,])\s+|\s+(?=[,)])", "", line) for line in fields)
    for field in ("type", "sizes", "encoding"):
        if field not in header:
            raise UnreadableError(f"damaged or cut short (its header states no {field})")
    if not (encoding := _ENCODINGS.get(header["encoding"].lower())):
        raise UnreadableError(f"its encoding, {header['encoding']}, is not read; save it with gzip")
    # pynrrd knows the many spellings of each type, and tells through an array of no values.
    typed = {"endian": "little"} | {k: header[k].lower() for k in ("type", "endian") if k in header}
    empty = typed | {"encoding": "raw", "dimension": 1, "sizes": np.zeros(1, int)}
    dtype = nrrd.read_data(empty, io.BytesIO()).dtype

    sizes = tuple(map(int, header["sizes"]))
    kinds = [kind.lower() for kind in header.get("kinds", ["none"] * len(sizes))]
    vectors = list(header.get("space directions", []))
    placed = [n for n, row in enumerate(vectors) if row is not None and np.isfinite(row).all()]
    space = [n for n in placed if kinds[n] != "time"] or _domains(kinds, sizes, dtype)
    space = space[:3]
    others = [axis for axis in range(len(sizes)) if axis not in space]
    is_flat = len(space) == 2 or 1 in [sizes[axis] for axis in space]
    colours = [
        axis
        for axis in others
        if kinds[axis] in _COLOURS
        or (axis == 0 and kinds[0] not in ("list", "time") and is_colour(sizes[0], dtype, is_flat))
    ]
    times = [n for n in others if kinds[n] in (*_DOMAINS, "time", "list") and n not in colours]
    is_layered = any(line.startswith("Segment0_") for line in lines)  # 3D Slicer's segmentations

    steps = origin = None
    if placed and len(space) > 1:
        name = re.sub(r"-time$|(?<=as)t$", "", header.get("space", "").lower())
        signs = _TO_DICOM_AXES.get(name, (1, 1, 1))
        steps = np.array([[*vectors[axis], 0][:3] for axis in space]) * signs
        if len(header.get("space origin", ())) > 2:
            origin = header["space origin"][:3] * signs
    return Grid(
        _storage(locate_all(path, names), encoding, 0 if names else end, header),
        dtype,
        sizes,
        tuple(space),
        time=times[0] if times and not is_layered else None,
        colour=colours[0] if colours else None,
        steps=steps,
        origin=origin,
    )


def _header(path: Path) -> tuple[list[str], list[str], int]:
    """Its lines, the names of its data files, and where it ends."""
    with path.open("rb") as file:
        if file.read(4) != b"NRRD":
            raise UnreadableError("it is damaged, or not the NRRD file that its name suggests")
        file.seek(0)
        lines: list[str] = []
        names: list[str] = []
        for line in (rest := iter(header_lines(file).__next__, "")):
            if named := re.fullmatch(r"data ?file: +(.*)", line):
                names = named_files(named[1], rest)
            else:
                lines.append(line)
        return lines, names, file.tell()


def _domains(kinds: list[str], sizes: tuple[int, ...], dtype: np.dtype) -> list[int]:
    """The axes of space in a file that gives no directions."""
    axes = [axis for axis, kind in enumerate(kinds) if kind in _DOMAINS]
    has_channels = len(axes) > 2 and kinds[0] in ("???", "none") and sizes[0] == 3
    return axes[1:] if has_channels and dtype == np.uint8 else axes


def _storage(files: tuple[Path, ...], encoding: Encoding, start: int, header: Any) -> Storage:
    lines, skip = (header.get(f"{u} skip", header.get(f"{u}skip", 0)) for u in ("line", "byte"))
    if lines:
        with files[0].open("rb") as file:
            file.seek(start)
            list(islice(header_lines(file), lines))
            start = file.tell()
    if encoding in ("text", "hex"):  # only compressed data is skipped after decoding
        start, skip = start + skip, 0
    return Storage(files, encoding, start, skip)
