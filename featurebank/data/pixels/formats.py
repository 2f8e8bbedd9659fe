"""Which reader a file belongs to."""

from contextlib import suppress
from pathlib import Path

from featurebank.data.pixels.archives import open_archive_item
from featurebank.data.pixels.arrays import load_array, open_array
from featurebank.data.pixels.detached import is_paired, pair_header
from featurebank.data.pixels.dicom import looks_like_dicom
from featurebank.data.pixels.failures import decoding
from featurebank.data.pixels.itk import open_itk
from featurebank.data.pixels.nifti import open_nifti
from featurebank.data.pixels.pictures import is_deep_picture, open_picture
from featurebank.data.pixels.stack import TILE_FIRST, Stack
from featurebank.data.pixels.tiff import is_deep_tiff, is_tiff, open_tiff
from featurebank.data.pixels.video import open_video
from featurebank.errors import UnreadableError
from featurebank.support.extensions import ITK, KINDS, PAIRS, SLIDES, Kind, extension_of


def kind_of(path: Path | None) -> Kind | None:
    """By extension. A file is only opened if its extension says nothing, or too little."""
    if path is None:  # the pixels are in memory
        return "array"
    extension = extension_of(path.name)
    is_doubtful = extension in PAIRS and not is_paired(path)
    kind = None if is_doubtful else KINDS.get(extension)
    return kind or ("dicom" if looks_like_dicom(path) else None)


def open_volumes(files: tuple[Path, ...], part: str = "", in_doubt: str = "") -> list[Stack]:
    """One stack, or one for each volume of a 4-D file. They share a shape and a position."""
    path = files[0]
    match kind_of(path):
        case "picture" if extension_of(path.name) in SLIDES:
            raise UnreadableError(f"it is a whole-slide image; {TILE_FIRST}")
        case "picture":
            return [open_tiff(path) if is_tiff(path) else open_picture(path)]
        case "dicom":
            from featurebank.data.pixels.dicom.opening import open_dicom

            return [open_dicom(files, part)]
        case "volume" if extension_of(path.name) in ITK:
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
    """Whether a picture may have more than 8 bits. Only its header is read."""
    with suppress(UnreadableError), decoding(path):
        # A TIFF may be named like a PNG.
        return is_deep_tiff(path) if is_tiff(path) else is_deep_picture(path)
    return False
