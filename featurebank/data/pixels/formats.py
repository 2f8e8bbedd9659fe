"""Which reader a file belongs to."""

from pathlib import Path
from typing import Literal

from featurebank.data.pixels.arrays import open_archive_item, open_array
from featurebank.data.pixels.dicom import looks_like_dicom, open_dicom
from featurebank.data.pixels.nifti import open_nifti
from featurebank.data.pixels.pictures import open_picture
from featurebank.data.pixels.stack import TILE_FIRST, Stack
from featurebank.data.pixels.tiff import open_tiff
from featurebank.data.pixels.video import open_video
from featurebank.errors import UnreadableError

Kind = Literal["picture", "dicom", "nifti", "video", "array", "archive"]

_SLIDES = ("svs", "ndpi", "mrxs", "scn", "bif", "vms", "vmu", "svslide", "isyntax", "qptiff")
_PICTURES = ("png", "jpg", "jpeg", "jpe", "jfif", "bmp", "tif", "tiff", "webp", "avif", "jp2")
_EXTENSIONS: dict[Kind, tuple[str, ...]] = {
    "picture": (*_PICTURES, "j2k", "gif", "pgm", "ppm", "pbm", "pnm", *_SLIDES),
    "dicom": ("dcm", "dicom", "dic", "ima"),
    "nifti": ("nii",),
    "video": ("mp4", "m4v", "avi", "mov", "mpg", "mpeg", "mkv", "webm", "wmv", "ogv"),
    "array": ("npy",),
    "archive": ("npz",),
}
_KINDS = {extension: kind for kind, known in _EXTENSIONS.items() for extension in known}
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def kind_of(path: Path) -> Kind | None:
    """By extension. Only a file whose extension says nothing is opened, to see if it is DICOM."""
    if path.name.lower().endswith(".nii.gz"):
        return "nifti"
    return _KINDS.get(_extension(path)) or ("dicom" if looks_like_dicom(path) else None)


def open_volumes(files: tuple[Path, ...], part: str = "") -> list[Stack]:
    """One stack, or one for each volume of a 4-D file. They share a shape and a position."""
    path = files[0]
    match kind_of(path):
        case "picture" if _extension(path) in _SLIDES:
            raise UnreadableError(f"it is a whole-slide image; {TILE_FIRST}")
        case "picture":
            with path.open("rb") as file:
                is_tiff = file.read(4) in _TIFF_SIGNATURES
            return [open_tiff(path) if is_tiff else open_picture(path)]
        case "dicom":
            return [open_dicom(files, part)]
        case "nifti":
            return [open_nifti(path)]
        case "video":
            return [open_video(path)]
        case "array":
            return [open_array(path)]
        case "archive":
            return [open_archive_item(path, part)]
    raise UnreadableError("it is not in a known image format")


def _extension(path: Path) -> str:
    return path.suffix[1:].lower()
