"""The grid of tiles over a slide's tissue."""

from dataclasses import dataclass

import numpy as np

from featurebank.data.slides.slide import Slide, fitted, resized
from featurebank.errors import UnreadableError

TILE_MICRONS = 112.0  # 224 pixels at about 20x
MOST_TILES = 200_000  # at that size, 25 cm² of tissue: more than an ordinary glass holds
_LEAST_TISSUE = 0.25  # of a tile
_SEARCH_MICRONS = 8.0  # tissue is sought at this pixel size, whatever the scanner's
_SHORTEST, _LONGEST = 1024, 2048  # the overview's longer side; no larger picture is searched


@dataclass(frozen=True, eq=False)
class Tiling:
    side: int  # in level-0 pixels
    corners: np.ndarray  # (left, top), row by row; the last tiles may overhang the slide
    overview: np.ndarray
    tissue: np.ndarray  # bool, for each pixel of the overview


def find_tiles(
    slide: Slide, tile_microns: float = TILE_MICRONS, is_sampled: bool = False
) -> Tiling:
    from featurebank.data.slides.tissue import find_tissue  # OpenCV is slow to import

    extent = max(slide.size) * slide.microns
    longest = min(extent / _SEARCH_MICRONS, _LONGEST)
    overview = slide.overview(max(round(longest), _SHORTEST))
    small = resized(overview, fitted(slide.size, longest))
    tissue = find_tissue(small, extent / max(small.shape[:2]))
    side = side_of(slide, tile_microns)
    shown = resized(tissue * np.uint8(255), overview.shape[1::-1]) > 127
    most = MOST_TILES * (20 if is_sampled else 1)  # places alone take little memory
    return Tiling(side, _corners(tissue, slide.size, side, most), overview, shown)


def side_of(slide: Slide, tile_microns: float) -> int:
    return max(1, round(tile_microns / slide.microns))


def _corners(tissue: np.ndarray, size: tuple[int, int], side: int, most: int) -> np.ndarray:
    """A row at a time, so that a tiny tile is refused before its grid fills the memory."""
    if not tissue.any():
        raise UnreadableError("no tissue was found on it")
    height, width = tissue.shape
    wide, tall = side * width / size[0], side * height / size[1]  # a tile, in the mask's pixels
    edges = np.arange(-(-size[0] // side) + 1) * wide
    corners, count = [], 0
    for row in range(-(-size[1] // side)):
        top, bottom = row * tall, (row + 1) * tall
        lines = np.arange(int(top), min(int(bottom) + 1, height))
        band = (np.minimum(lines + 1, bottom) - np.maximum(lines, top)) @ tissue[lines]
        if band.any():
            areas = np.diff(np.interp(edges, np.arange(width + 1), np.r_[0, band.cumsum()]))
            columns = np.flatnonzero(areas >= _LEAST_TISSUE * wide * tall)
            corners.append(side * np.column_stack([columns, np.full_like(columns, row)]))
            if (count := count + len(columns)) > most:
                raise UnreadableError(
                    f"it is over the limit of {most:,} tiles; raise --tile-microns"
                    + ", or sample some with --tiles" * (most == MOST_TILES)
                )
    if not count:
        raise UnreadableError("it has too little tissue for one tile; lower --tile-microns")
    return np.concatenate(corners)
