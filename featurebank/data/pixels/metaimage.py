"""MetaImage, whose header is lines of `key = value`.

ITK's reader is the reference in the tests. It is not used here, because it prints to stderr and
decompresses all the volumes at once.
"""

from pathlib import Path

import numpy as np

from featurebank.data.pixels.detached import header_lines, locate_all, named_files
from featurebank.data.pixels.grids import Grid, is_colour
from featurebank.data.pixels.streams import AT_THE_END, Encoding, Storage
from featurebank.errors import UnreadableError

_INTEGERS = {"CHAR": 1, "SHORT": 2, "INT": 4, "LONG": 4, "LONG_LONG": 8}
_TYPES = {
    **{f"MET_{name}": f"i{size}" for name, size in _INTEGERS.items()},
    **{f"MET_U{name}": f"u{size}" for name, size in _INTEGERS.items()},
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}
_SYNONYMS = {
    "Position": "Offset",
    "Origin": "Offset",
    "Orientation": "TransformMatrix",
    "Rotation": "TransformMatrix",
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}


def metaimage_data_names(path: Path) -> list[str]:
    return _header(path)[1]


def metaimage_grid(path: Path) -> Grid:
    header, names, end = _header(path)

    def says(key: str, default: str = "False") -> bool:
        return header.get(key, default).startswith(("T", "t", "1"))

    if not (code := _TYPES.get(header["ElementType"].removesuffix("_ARRAY"))):
        raise UnreadableError(f"its values are of type {header['ElementType']}, not real numbers")
    dtype = np.dtype(("<", ">")[says("BinaryDataByteOrderMSB")] + code)
    sizes = [int(size) for size in header["DimSize"].split()]
    sizes = sizes[: int(header.get("NDims", len(sizes)))]
    channels = int(header.get("ElementNumberOfChannels", 1))
    encoding: Encoding = "deflate" if says("CompressedData") else "raw"
    encoding = encoding if says("BinaryData", "True") else "text"
    start = int(header.get("HeaderSize", 0))
    is_last = start == AT_THE_END and encoding == "raw"
    start = start if start > 0 else 0 if names else end
    return Grid(
        Storage(locate_all(path, names), encoding, start, AT_THE_END if is_last else 0),
        dtype,
        (channels, *sizes),
        (1, 2, 3)[: len(sizes)],
        time=4 if len(sizes) > 3 else None,
        colour=0 if is_colour(channels, dtype, sizes[2:3] in ([], [1])) else None,
        steps=_steps(header, len(sizes)),
        origin=_numbers(header.get("Offset", "0 0 0"))[:3] if len(sizes) > 2 else None,
    )


def _header(path: Path) -> tuple[dict[str, str], list[str], int]:
    """Its fields, the names of its data files, and where it ends."""
    header = {}
    with path.open("rb") as file:
        for line in (lines := header_lines(file)):
            key, _, value = (part.strip() for part in line.partition("="))
            header[_SYNONYMS.get(key, key)] = value
            if key == "ElementDataFile" and {"DimSize", "ElementType"} <= header.keys():
                names = [] if value.upper() == "LOCAL" else named_files(value, lines)
                return header, names, file.tell()
    raise UnreadableError("it is damaged, or not the MetaImage file that its name suggests")


def _steps(header: dict[str, str], dimensions: int) -> np.ndarray | None:
    """The format's space is DICOM's. As in ITK, AnatomicalOrientation is only a remark."""
    if dimensions < 2 or not {"TransformMatrix", "Offset"} & header.keys():
        return None
    matrix = np.eye(count := min(dimensions, 3))
    if "TransformMatrix" in header:
        matrix = _numbers(header["TransformMatrix"]).reshape(dimensions, -1)[:count, :count]
    spacing = _numbers(header.get("ElementSpacing") or header.get("ElementSize") or "1 1 1")
    return np.pad(matrix * spacing[:count, None], ((0, 0), (0, 3 - count)))


def _numbers(text: str) -> np.ndarray:
    return np.array(text.split(), float)
