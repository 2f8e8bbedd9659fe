"""TIFF, through tifffile: Pillow misreads deep colour, and opens few signed and float types."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from featurebank.data.pixels.stack import (
    SIDEWAYS,
    Stack,
    check_size,
    from_palette,
    upright,
    without_alpha,
)
from featurebank.errors import Notice, UnreadableError


def open_tiff(path: Path) -> Stack:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        if not tiff.pages:
            raise UnreadableError("damaged or cut short (it has no pages)")
        first = tiff.pages.first
        height, width = first.imagelength, first.imagewidth
        check_size(len(tiff.pages), height, width)
        # Pages of another size are thumbnails or the levels of a pyramid.
        pages = [number for number, page in enumerate(tiff.pages) if page.shape == first.shape]
        if _lacks_pages(tiff):
            raise UnreadableError("damaged or cut short (it has fewer pages than it states)")
        orientation = int(first.tags.valueof("Orientation", 1))
        if len(pages) > 1 and (tiff.is_imagej or tiff.is_ome) and "C" in tiff.series[0].axes:
            text = "Some TIFF files keep channels on separate pages. Each page is read as a slice."
            warnings.warn(text, Notice, stacklevel=1)

    def read(numbers: Sequence[int]) -> Iterator[np.ndarray]:
        with tifffile.TiffFile(path) as tiff:
            for number in numbers:
                yield upright(_pixels_of(tiff.pages[pages[number]]), orientation)

    return Stack(
        (len(pages), width, height) if orientation in SIDEWAYS else (len(pages), height, width),
        read,
        is_volume=len(pages) > 1,
        inverted=first.photometric == tifffile.PHOTOMETRIC.MINISWHITE,
    )


def _lacks_pages(tiff: Any) -> bool:
    """tifffile stops quietly at a broken link between pages. A whole chain ends in zero."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    ends_in_zero = not any(tiff.filehandle.read(tiff.tiff.offsetsize))
    stated = (tiff.imagej_metadata or {}).get("images", 1)
    return len(tiff.pages) < stated or not ends_in_zero


def _pixels_of(page: Any) -> np.ndarray:
    """Grey or RGB at the file's own depth."""
    from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

    pixels = page.asarray(maxworkers=1)
    if page.axes.startswith("S"):
        pixels = np.moveaxis(pixels, 0, -1)
    if EXTRASAMPLE.UNSPECIFIED in page.extrasamples and page.samplesperpixel != 3:
        raise UnreadableError(f"it has {page.samplesperpixel} channels; save it as grey or RGB")
    match page.photometric:
        case PHOTOMETRIC.MINISBLACK | PHOTOMETRIC.MINISWHITE | PHOTOMETRIC.RGB:
            if page.bitspersample in (2, 4):  # unpacked into bytes, but not scaled to fill them
                pixels = pixels * (255 // (2**page.bitspersample - 1))
            is_on_black = page.extrasamples == (EXTRASAMPLE.ASSOCALPHA,)
            return without_alpha(pixels[..., :-1] if is_on_black else pixels)
        case PHOTOMETRIC.PALETTE:
            return from_palette(pixels, page.colormap.T)
        case PHOTOMETRIC.YCBCR if page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
            return pixels  # the JPEG decoder has made it RGB
        case PHOTOMETRIC.YCBCR | PHOTOMETRIC.SEPARATED if pixels.dtype == np.uint8:
            mode = "YCbCr" if page.photometric == PHOTOMETRIC.YCBCR else "CMYK"
            image = Image.frombytes(mode, pixels.shape[1::-1], pixels[..., :4].tobytes())
            return np.asarray(image.convert("RGB"))
    raise UnreadableError("its colour space is not supported; save it as grey or RGB")
