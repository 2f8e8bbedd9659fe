"""TIFF of any depth, with one page or many."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from featurebank.data.pixels import pictures
from featurebank.data.pixels.stack import Stack, check_size, without_alpha
from featurebank.errors import UnreadableError

_WHITE_IS_ZERO = 0


def open_tiff(path: Path) -> Stack:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        if not tiff.pages:
            raise UnreadableError("damaged or cut short (it has no pages)")
        first = tiff.pages.first
        check_size(len(tiff.pages), first.imagelength, first.imagewidth)
        # Pages of another size are thumbnails or the levels of a pyramid.
        pages = [number for number, page in enumerate(tiff.pages) if page.shape == first.shape]
        size = pictures.upright_size(first.imagelength, first.imagewidth, _orientation(first))
        plain = first.bitspersample <= 8 and first.sampleformat == tifffile.SAMPLEFORMAT.UINT

    def read_plain(numbers: Sequence[int]) -> Iterator[np.ndarray]:
        with pictures.open_image(path) as image:
            for number in numbers:
                image.seek(pages[number])
                yield pictures.pixels_of(image)  # Pillow turns a TIFF upright itself

    def read_deep(numbers: Sequence[int]) -> Iterator[np.ndarray]:
        with tifffile.TiffFile(path) as tiff:
            for number in numbers:
                yield _deep_pixels(path, tiff.pages[pages[number]])

    return Stack(
        (len(pages), *size),
        read_plain if plain else read_deep,
        is_volume=len(pages) > 1,
        inverted=not plain and first.photometric == _WHITE_IS_ZERO,
    )


def _deep_pixels(path: Path, page: Any) -> np.ndarray:
    """Pillow drops the low byte of deep colour, and opens few of the signed and float types."""
    import tifffile

    planar = page.axes.startswith("S")
    if page.compression in tifffile.TIFF.DECOMPRESSORS and page.predictor in (1, 2):
        pixels = np.moveaxis(page.asarray(), 0, -1) if planar else page.asarray()
        return pictures.upright(without_alpha(pixels), _orientation(page))
    if planar:  # OpenCV would scramble the channels
        raise UnreadableError("this kind of TIFF needs a codec: pip install imagecodecs")
    return pictures.decode_with_opencv(path, page.index)


def _orientation(page: Any) -> int:
    return int(page.tags.valueof("Orientation", 1))
