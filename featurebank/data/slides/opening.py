"""Which files are slides, which reader each belongs to, and how large its pixels are."""

import math
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from PIL import Image

from featurebank.data.pixels import stack
from featurebank.data.pixels.dicom import looks_like_dicom
from featurebank.data.pixels.failures import decoding
from featurebank.data.pixels.tiff import is_tiff
from featurebank.data.slides.scanners import open_scanned
from featurebank.data.slides.slide import (
    COARSEST,
    FINEST,
    NOT_RGB,
    TOO_LARGE,
    Level,
    Pyramid,
    Slide,
    on_glass,
)
from featurebank.data.slides.tiff import has_slide_header, is_from_scanner, open_pyramid
from featurebank.errors import UnreadableError
from featurebank.support.extensions import SLIDES, TIFF, extension_of

_PICTURES = ("PNG", "JPEG", "BMP", "WEBP", "JPEG2000")


def is_slide(path: Path) -> bool:
    """By extension, or for a TIFF by its header."""
    extension = extension_of(path.name)
    if extension in TIFF:
        with suppress(UnreadableError), decoding(path):
            return has_slide_header(path)
    return extension in SLIDES


def companions(path: Path) -> tuple[Path, ...]:
    """The other files of a slide that is stored in several. Some show its label."""
    extension = extension_of(path.name)
    with suppress(OSError):
        if extension == "mrxs":
            return tuple(sorted(filter(Path.is_file, path.with_suffix("").iterdir())))
        if extension in ("vms", "vmu"):
            lines = path.read_text(errors="replace").splitlines()
            names = {line.partition("=")[2].strip() for line in lines} - {path.name}
            return tuple(sorted(file for file in path.parent.iterdir() if file.name in names))
    return ()


def open_slide(files: tuple[Path, ...], pixel_microns: float | None) -> Slide:
    """`pixel_microns` counts only if the slide states no size of its own."""
    path = files[0]
    with decoding(path), ExitStack() as opened:
        pyramid = _pyramid(path, opened)
        return Slide(path, pyramid, _microns(*pyramid.stated, pixel_microns), opened.pop_all())


def _pyramid(path: Path, opened: ExitStack) -> Pyramid:
    extension = extension_of(path.name)
    is_dicom = extension not in TIFF and looks_like_dicom(path)  # a file can be both
    if is_tiff(path) and not is_dicom:
        return (open_scanned if is_from_scanner(path) else open_pyramid)(path, opened)
    # An .mrxs is a JPEG of the whole glass, so no slide may fall through to the picture reader.
    return open_scanned(path, opened) if is_dicom or extension in SLIDES else _open_picture(path)


def _open_picture(path: Path) -> Pyramid:
    try:
        image = Image.open(path, formats=_PICTURES)
    except Image.DecompressionBombError as error:
        raise UnreadableError(TOO_LARGE) from error
    with image:
        if image.width * image.height > stack.MAX_PIXELS:
            raise UnreadableError(TOO_LARGE)
        if image.mode not in ("RGB", "RGBA", "P"):
            raise UnreadableError(NOT_RGB)
        whole = image.convert("RGBA")
    across, down = (25_400 / dpi if dpi else 0 for dpi in whole.info.get("dpi", (0, 0)))

    def read(left: int, top: int, width: int, height: int) -> np.ndarray:
        return on_glass(whole.crop((left, top, left + width, top + height)))

    return Pyramid(whole.size, [Level(1, read)], (across, down))


def _microns(across: float, down: float, supplied: float | None) -> float:
    if FINEST <= across <= COARSEST:
        if down and not math.isclose(across, down, rel_tol=0.05):
            raise UnreadableError(
                f"its pixels are not square ({across:.3g} x {down:.3g} µm); resample it"
            )
        return across
    if supplied is None:
        raise UnreadableError(
            "it states no pixel size; give one with --pixel-microns "
            "(about 0.5 for a 20x scan, 0.25 for 40x)"
        )
    return supplied
