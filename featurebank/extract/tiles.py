"""A slide's tiles, as worker processes find and read them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256

import numpy as np
from PIL import Image

from featurebank.data import slides
from featurebank.data.sample import Frame, Source
from featurebank.errors import UnreadableError
from featurebank.extract.signature import reduced, signature
from featurebank.spec import Reading
from featurebank.support.files import stamp_of


@dataclass(frozen=True)
class Tiles:
    """Some or all of one slide's."""

    side: int  # in the pixels of its finest level
    corners: np.ndarray  # (left, top)
    size: tuple[int, int]  # the slide's

    def __len__(self) -> int:
        return len(self.corners)

    def take(self, which: slice | np.ndarray) -> "Tiles":
        return Tiles(self.side, self.corners[which], self.size)

    @property
    def boxes(self) -> np.ndarray:
        """Left, top, right and bottom, from 0 to 1 of the slide."""
        return np.hstack([self.corners, self.corners + self.side]) / np.tile(self.size, 2)

    @classmethod
    def around(cls, centres: np.ndarray, slide: slides.Slide, reading: Reading) -> "Tiles":
        """From the places that a sample's parts have."""
        side = slides.side_of(slide, reading.tile_microns or 0)
        return cls(side, side * np.floor(centres * slide.size / side).astype(int), slide.size)


def opened(source: Source) -> slides.Slide:
    if not source.files:
        raise UnreadableError("a slide has to be a file")
    return slides.open_slide(source.files, source.microns)


def lay_out(slide: slides.Slide, reading: Reading) -> tuple[Tiles, slides.Tiling]:
    """The tiles that `reading` takes, and the tissue that they lie on."""
    tiling = slides.find_tiles(slide, reading.tile_microns or 0, is_sampled=bool(reading.tiles))
    # At random: even steps through a grid would fall into columns.
    chosen = np.random.default_rng(0).permutation(len(tiling.corners))[: reading.tiles]
    return Tiles(tiling.side, tiling.corners[np.sort(chosen)], slide.size), tiling


def facts_of(tiles: Tiles, tiling: slides.Tiling) -> dict[str, np.ndarray]:
    """By the tissue alone, so that two scans of one glass are seen to be copies."""
    picture = Image.fromarray(tiling.overview).crop(Image.fromarray(tiling.tissue).getbbox())
    return {
        "pixel_hash": np.frombuffer(sha256(picture.tobytes()).digest()[:8], "<u8")[0],
        "shape": np.array([*tiles.size[::-1], 3, len(tiles)], np.int32),
        "signature": signature([reduced(np.asarray(picture.convert("L")))]),
    }


def sharp_tiles(slide: slides.Slide, tiles: Tiles, size: int) -> Iterator[tuple[int, Frame]]:
    """Each with its place among the `tiles`."""
    for number, (left, top) in enumerate(tiles.corners.tolist()):
        pixels = slide.read(left, top, tiles.side, size)
        if slides.is_sharp(pixels, tiles.side * slide.microns / size, slide.microns):
            yield number, Frame(pixels)


def kept_open(source: Source) -> slides.Slide:
    """A worker reads many runs of one slide's tiles, and opening it can take a second."""
    try:
        return _kept(source, stamp_of(source.files[0]))
    except OSError as error:
        raise UnreadableError(f"the file cannot be opened ({error.strerror})") from error


@lru_cache(maxsize=1)
def _kept(source: Source, stamp: Sequence[int]) -> slides.Slide:
    return opened(source)
