"""TIFF, through tifffile: Pillow misreads deep colour, and opens few signed and float types."""

import functools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from featurebank.data.pixels import stack
from featurebank.data.pixels.failures import cut_short
from featurebank.errors import UnreadableError, notice

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MOST_SAMPLES = 5  # CMYK and alpha
_POLYNOMIALS = range(4)  # ImageJ's codes for a calibration of the first to the fourth degree


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


def is_deep_tiff(path: Path) -> bool:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        page = _main_pages(tiff)[0]
        is_palette = page.photometric == tifffile.PHOTOMETRIC.PALETTE
        return not is_palette and page.dtype not in (np.uint8, np.bool_)


def open_tiff(path: Path) -> stack.Stack:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        pages = _main_pages(tiff)
        first = pages[0]
        height, width, depth = first.imagelength, first.imagewidth, first.imagedepth
        runs = _runs(tiff, pages)
        stack.check_size(sum(runs) * depth, height, width)
        stack.check_fits_in_memory((depth, height, width))
        if _lacks_pages(tiff, sum(runs)):
            raise UnreadableError("damaged or cut short (it has fewer pages than it states)")
        for page, run in zip(pages, runs, strict=True):
            _check_data(page, run, tiff.filehandle.size)
        places = [(p.treeindex, n) for p, run in zip(pages, runs, strict=True) for n in range(run)]
        orientation = int(first.tags.valueof("Orientation", 1))
        calibration = _calibration(tiff.imagej_metadata or {}, first)
        faults = {
            "TIFF files that begin with a thumbnail": first.treeindex != (0,),
            "TIFF stacks with one directory": max(runs) > 1 and not tiff.is_imagej,
            "TIFF files with a calibration": bool(calibration),
        }
        if len(places) > 1 and (tiff.is_imagej or tiff.is_ome) and "C" in tiff.series[0].axes:
            notice("Some TIFF files keep channels on separate pages. Each page is read as a slice.")
        if any(_is_another_image(page.aspage(), first) for page in tiff.pages):
            notice("Some TIFF files hold images of several sizes. Only one size is read of each.")
        if tiff.is_shaped and first.shape[0] == first.samplesperpixel == 4 and first.dtype != "u1":
            raise UnreadableError(
                "its four planes are stored as colour and opacity; if they are slices, save it "
                "with photometric='minisblack'"
            )

    def read(numbers: Sequence[int]) -> Iterator[np.ndarray]:
        with tifffile.TiffFile(path) as tiff:
            decode = functools.lru_cache(maxsize=1)(functools.partial(_decode, tiff))
            for number in numbers:
                page, slices = decode(*places[number // depth])
                pixels = _pixels_of(page, slices[number % depth])
                if calibration:
                    pixels = np.polyval(calibration[::-1], pixels.astype(float)).astype(np.float32)
                yield stack.upright(pixels, orientation)

    count = len(places) * depth
    return stack.Stack(
        (count, width, height) if orientation in stack.SIDEWAYS else (count, height, width),
        read,
        is_volume=count > 1,
        inverted=first.photometric == tifffile.PHOTOMETRIC.MINISWHITE,
        misread=next((kind for kind, applies in faults.items() if applies), ""),
    )


def _main_pages(tiff: Any) -> list[Any]:
    """Pages of another size are thumbnails, labels or the levels of a pyramid."""
    if not tiff.pages:
        raise UnreadableError("damaged or cut short (it has no pages)")
    first = main = tiff.pages.first
    stack.check_size(len(tiff.pages), first.imagelength, first.imagewidth)
    pages = [page.aspage() for page in tiff.pages]
    if first.is_reduced:  # cameras keep the picture under its thumbnail
        pages += [page.aspage() for page in first.pages or ()]
    counts = Counter(page.shape for page in pages)

    def area(page: Any) -> int:
        return page.imagelength * page.imagewidth

    # Not every thumbnail is marked, but it is far smaller, and no slice has two.
    larger = [page for page in pages if area(page) > area(first) * (1 if first.is_reduced else 2)]
    if larger := [page for page in larger if counts[page.shape] >= counts[first.shape]]:
        main = max(larger, key=area)
    return [page for page in pages if page.shape == main.shape]


def _is_another_image(page: Any, main: Any) -> bool:
    """A thumbnail, or the next level of a pyramid, has at most a quarter of the pixels."""
    return page.shape != main.shape and not page.is_reduced and page.size > 0.3 * main.size


def _runs(tiff: Any, pages: list[Any]) -> list[int]:
    """How many images each directory stands for. One may describe all that follow it."""
    runs = {}
    if tiff.is_imagej and len(tiff.pages) == 1 and pages[0].is_final:
        runs[pages[0].offset] = max(1, tiff.imagej_metadata.get("images", 1))
    elif tiff.is_shaped or tiff.is_stk:
        # Other programs copy a stack's description to one of its slices, where it no longer fits.
        with suppress(Exception):
            for series in tiff.series:
                page = series.keyframe
                if series.is_truncated and page.is_final:
                    fits = page.dataoffsets[0] + series.nbytes <= tiff.filehandle.size
                    if fits or tiff.is_stk or '"truncated": true' in page.description:
                        runs[page.offset] = series.size // page.size
    return [runs.get(page.offset, 1) for page in pages]


def _lacks_pages(tiff: Any, found: int) -> bool:
    """tifffile stops quietly at a broken link between pages. A whole chain ends in zero."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    ends_in_zero = not any(tiff.filehandle.read(tiff.tiff.offsetsize))
    stated = (tiff.imagej_metadata or {}).get("images", 1)
    return max(len(tiff.pages), found) < stated or not ends_in_zero


def _check_data(page: Any, run: int, file_size: int) -> None:
    """tifffile makes room for whatever is stated, and fills what is missing with zeros."""
    if page.samplesperpixel > _MOST_SAMPLES:
        raise UnreadableError(f"it has {page.samplesperpixel} channels; save it as grey or RGB")
    if page.is_final:
        is_whole = page.dataoffsets[0] + run * page.nbytes <= file_size
    else:
        is_whole = page.is_contiguous or len(page.dataoffsets) >= math.prod(page.chunked)
    if not is_whole or max(page.dataoffsets) >= file_size:
        raise cut_short(run * page.nbytes)


def _calibration(imagej: dict[str, Any], page: Any) -> list[float]:
    """The coefficients from stored values to real ones, if they differ.

    ImageJ stores signed values as unsigned ones. An 8-bit picture is for viewing as it is.
    """
    function = imagej.get("cf", 0)
    if page.dtype != np.uint16 or page.samplesperpixel > 1 or function not in _POLYNOMIALS:
        return []
    if "c0" not in imagej:
        return []
    terms = [float(imagej.get(f"c{power}", power == 1)) for power in range(int(function) + 2)]
    return terms if any(terms[1:]) and terms != [0, 1] else []


def _decode(tiff: Any, index: tuple[int, ...], later: int) -> tuple[Any, np.ndarray]:
    """A directory, and the (depth, height, width, samples) of one of the images it stands for."""
    page = tiff.pages[index[0]].aspage()
    page = page.pages[index[1]].aspage() if index[1:] else page
    if later:
        start = page.dataoffsets[0] + later * page.nbytes
        values = tiff.filehandle.read_array(tiff.byteorder + page.dtype.char, page.size, start)
    else:
        values = page.asarray(maxworkers=1)
    values = np.moveaxis(values.reshape(page.shaped), 0, -1)
    return page, values.reshape(*page.shaped[1:4], -1)


def _pixels_of(page: Any, samples: np.ndarray) -> np.ndarray:
    """Grey or RGB at the file's own depth."""
    from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

    pixels = samples[..., 0] if samples.shape[2] == 1 else samples
    if EXTRASAMPLE.UNSPECIFIED in page.extrasamples and page.samplesperpixel != 3:
        raise UnreadableError(f"it has {page.samplesperpixel} channels; save it as grey or RGB")
    match page.photometric:
        case PHOTOMETRIC.MINISBLACK | PHOTOMETRIC.MINISWHITE | PHOTOMETRIC.RGB:
            if page.bitspersample in (2, 4):  # unpacked into bytes, but not scaled to fill them
                pixels = pixels * (255 // (2**page.bitspersample - 1))
            is_on_black = page.extrasamples == (EXTRASAMPLE.ASSOCALPHA,)
            return stack.without_alpha(pixels[..., :-1] if is_on_black else pixels)
        case PHOTOMETRIC.PALETTE:
            return stack.from_palette(pixels, page.colormap.T)
        case PHOTOMETRIC.YCBCR if page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
            return pixels  # the JPEG decoder has made it RGB
        case PHOTOMETRIC.YCBCR | PHOTOMETRIC.SEPARATED if pixels.dtype == np.uint8:
            mode = "YCbCr" if page.photometric == PHOTOMETRIC.YCBCR else "CMYK"
            image = Image.frombytes(mode, pixels.shape[1::-1], pixels[..., :4].tobytes())
            return np.asarray(image.convert("RGB"))
    raise UnreadableError("its colour space is not supported; save it as grey or RGB")
