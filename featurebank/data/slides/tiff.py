"""Plain and OME TIFF, through tifffile: OpenSlide reads no strips, SubIFDs or OME names."""

import re
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from featurebank.data.pixels import stack
from featurebank.data.pixels.failures import decoding
from featurebank.data.slides.segments import level_of
from featurebank.data.slides.slide import COARSEST, FINEST, NOT_RGB, Pyramid
from featurebank.errors import UnreadableError, notice

_NOT_TISSUE = re.compile(r"(?<![a-z])(label|macro|overview|thumbnail)(?![a-z])", re.IGNORECASE)
_FIRST_PAGES = 8  # the scan comes after a few such pictures at most
_LARGEST_TILE = 1024  # pixels; a tiled picture up to this size was cut from a slide
_TIFF_UNITS = {2: 25_400, 3: 10_000, 4: 1_000, 5: 1}  # in µm
_NAMED_UNITS = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6} | dict.fromkeys(
    ("µm", "\u03bcm", "um", "micron", "microns", r"\u00B5m"), 1.0
)


def has_slide_header(path: Path) -> bool:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        if _is_from_scanner(tiff):
            return _is_rgb(tiff.pages.first)
        # This spares ordinary pictures and long stacks the search for series.
        if not any(map(_may_be_whole, islice(tiff.pages, _FIRST_PAGES))):
            return False
        base, *smaller = _scans(tiff)[0]
        is_tiled_scan = (
            _area(base) > _LARGEST_TILE**2 and FINEST <= _stated(tiff, base)[0] <= COARSEST
        )
        return bool(smaller) or is_tiled_scan or _area(base) > stack.MAX_PIXELS


def has_asides(path: Path) -> bool:
    """Whether it is a TIFF that holds anything but one scan, such as a label."""
    import tifffile

    with suppress(UnreadableError), decoding(path), tifffile.TiffFile(path) as tiff:
        return len(tiff.series) > 1
    return False


def is_from_scanner(path: Path) -> bool:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        return _is_from_scanner(tiff)


def open_pyramid(path: Path, opened: ExitStack) -> Pyramid:
    import tifffile

    tiff = opened.enter_context(tifffile.TiffFile(path))
    pages, *others = _scans(tiff)
    if any(len(levels) > 1 for levels in others):
        notice("Some slides hold several scans. Only the largest is read of each.")
    base = pages[0]
    levels = [level_of(page, _downsample(base, page)) for page in pages]
    return Pyramid((base.imagewidth, base.imagelength), levels, _stated(tiff, base))


def _is_from_scanner(tiff: Any) -> bool:
    first = tiff.pages.first
    is_known = first.is_svs or first.is_scn or first.is_bif or first.is_philips
    # A snapshot keeps the scanner's description, but is not tiled. MedScan is Trestle's.
    is_tiled_scan = (is_known or first.software.startswith("MedScan")) and first.is_tiled
    return first.is_ndpi or first.is_bif or is_tiled_scan


def _scans(tiff: Any) -> list[list[Any]]:
    """Each scan's levels, the largest first. A label may come first, and may be the larger."""
    scans = []
    for series in tiff.series:
        base, *smaller = (level.keyframe for level in series.levels)
        if base.parent is tiff and _is_scanned(base, series.name):
            levels = [p for p in smaller if _is_scanned(p) and p.is_tiled == base.is_tiled]
            scans.append([base, *sorted(levels, key=_area, reverse=True)])
    if not scans:
        is_rgb = _is_rgb(tiff.pages.first)
        raise UnreadableError("it holds only a label or an overview" if is_rgb else NOT_RGB)
    return sorted(scans, key=lambda pages: (_may_be_whole(pages[0]), _area(pages[0])), reverse=True)


def _may_be_whole(page: Any) -> bool:
    return _is_rgb(page) and (page.is_tiled or _area(page) > stack.MAX_PIXELS)


def _is_scanned(page: Any, name: str = "") -> bool:
    names = name, "" if page.is_ome else page.description, page.tags.valueof("PageName", "")
    # No label is that large, and a scan may be named after a file with any name.
    is_aside = _area(page) <= stack.MAX_PIXELS and any(map(_is_named_aside, names))
    return _is_rgb(page) and not is_aside


def _is_named_aside(name: str) -> bool:
    """Only the last words count: a long description may mention a label in passing."""
    return bool(_NOT_TISSUE.search(" ".join(name.split()[-2:])[-40:]))


def _is_rgb(page: Any) -> bool:
    from tifffile import COMPRESSION, PHOTOMETRIC

    is_converted = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    is_colour = page.photometric == PHOTOMETRIC.RGB or is_converted
    return is_colour and page.dtype == "u1" and page.samplesperpixel in (3, 4)


def _area(page: Any) -> int:
    return page.imagewidth * page.imagelength


def _downsample(base: Any, page: Any) -> float:
    """A level's size is rounded, so the ratio of sizes is a little off the true factor."""
    ratio = base.imagewidth / page.imagewidth
    return round(ratio) if abs(base.imagewidth / round(ratio) - page.imagewidth) < 1 else ratio


def _stated(tiff: Any, page: Any) -> tuple[float, float]:
    if tiff.is_ome:
        for pixels in ElementTree.fromstring(tiff.ome_metadata).iterfind(".//{*}Pixels"):
            size = int(pixels.get("SizeX", 0)), int(pixels.get("SizeY", 0))
            if size == (page.imagewidth, page.imagelength) and pixels.get("PhysicalSizeX"):
                across, down = (
                    float(pixels.get(key, 0)) * _NAMED_UNITS.get(pixels.get(f"{key}Unit", "µm"), 0)
                    for key in ("PhysicalSizeX", "PhysicalSizeY")
                )
                return across, down
    named = _NAMED_UNITS.get((tiff.imagej_metadata or {}).get("unit", ""), 0)
    unit = named or _TIFF_UNITS.get(page.resolutionunit, 0)
    across, down = (unit / count if count else 0 for count in page.resolution)
    return across, down
