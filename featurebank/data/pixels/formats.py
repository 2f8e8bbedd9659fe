"""Which reader a file belongs to."""

from contextlib import suppress
from pathlib import Path

from featurebank.data.extensions import (
    KINDS,
    METAIMAGE,
    NRRD,
    PAIR_DATA,
    PAIR_HEADERS,
    SLIDES,
    Kind,
    extension_of,
)
from featurebank.data.pixels.archives import is_deep_archive, open_archive_item
from featurebank.data.pixels.arrays import is_deep, load_array, open_array
from featurebank.data.pixels.detached import locate, read_header
from featurebank.data.pixels.dicom import open_dicom
from featurebank.data.pixels.dicom_headers import looks_like_dicom
from featurebank.data.pixels.failures import decoding
from featurebank.data.pixels.itk import open_itk
from featurebank.data.pixels.nifti import open_nifti, pair_data_names
from featurebank.data.pixels.pairs import is_paired, pair_header
from featurebank.data.pixels.pictures import is_deep_picture, open_picture
from featurebank.data.pixels.stack import TILE_FIRST, Stack
from featurebank.data.pixels.tiff import is_deep_tiff, is_tiff, open_tiff
from featurebank.data.pixels.video import open_video
from featurebank.errors import UnreadableError

_ITK = (*NRRD, *METAIMAGE)


def kind_of(path: Path) -> Kind | None:
    """By extension. A file is only opened if its extension says nothing, or too little."""
    extension = extension_of(path.name)
    is_doubtful = extension in (*PAIR_HEADERS, *PAIR_DATA) and not is_paired(path)
    kind = None if is_doubtful else KINDS.get(extension)
    return kind or ("dicom" if looks_like_dicom(path) else None)


def data_files(path: Path) -> tuple[Path, ...]:
    """The other files that a header needs. One that is missing is reported when it is read."""
    found, extension = [], extension_of(path.name)
    if extension in (*_ITK, *PAIR_HEADERS) and kind_of(path) == "volume":
        with suppress(UnreadableError), decoding(path):
            names = read_header(path).names if extension in _ITK else pair_data_names(path)
            for name in dict.fromkeys(names):
                with suppress(UnreadableError):
                    found.append(locate(path, name))
    return tuple(file for file in found if file != path)


def open_volumes(files: tuple[Path, ...], part: str = "", in_doubt: str = "") -> list[Stack]:
    """One stack, or one for each volume of a 4-D file. They share a shape and a position."""
    path = files[0]
    match kind_of(path):
        case "picture" if extension_of(path.name) in SLIDES:
            raise UnreadableError(f"it is a whole-slide image; {TILE_FIRST}")
        case "picture":
            return [open_tiff(path) if is_tiff(path) else open_picture(path)]
        case "dicom":
            return [open_dicom(files, part)]
        case "volume" if extension_of(path.name) in _ITK:
            return open_itk(path)
        case "volume":
            return open_nifti(pair_header(path))
        case "video":
            return [open_video(path)]
        case "array":
            return open_array(load_array(path), part, in_doubt)
        case "archive":
            return open_archive_item(path, part, in_doubt)
    raise UnreadableError("it is not in a known image format")


def may_be_deep(path: Path) -> bool:
    """Whether a picture, array or volume may have more than 8 bits. Only its header is read."""
    with suppress(UnreadableError), decoding(path):
        match kind_of(path):
            case "picture" if extension_of(path.name) not in SLIDES:
                return is_deep_tiff(path) if is_tiff(path) else is_deep_picture(path)
            case "volume":
                return bool(open_volumes((path,)))
            case "array":
                return is_deep(load_array(path).dtype)
            case "archive":
                return is_deep_archive(path)
    return False
