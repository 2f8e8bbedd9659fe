"""Fonts for names in any script: DejaVu Sans, and what the system has for the rest."""

import logging
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from PIL import ImageDraw, ImageFont

from featurebank.errors import log, some

DEFAULT = str(Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf")


class Pen:
    """Writes each run of characters in a font that has them, which Pillow leaves to its caller."""

    def __init__(self, files: Mapping[str, Iterable[str]], size: int) -> None:
        self.usual = ImageFont.truetype(DEFAULT, size)
        self.fonts: dict[str, ImageFont.FreeTypeFont] = {}
        for file, characters in files.items():
            self.fonts |= dict.fromkeys(characters, ImageFont.truetype(file, size))

    def length(self, text: str) -> float:
        return sum(font.getlength(run) for font, run in self._runs(text))

    def write(self, draw: ImageDraw.ImageDraw, x: float, y: int, text: str, colour: str) -> None:
        for font, run in self._runs(text):
            draw.text((x, y + self.usual.getmetrics()[0]), run, colour, font, anchor="ls")
            x += font.getlength(run)

    def _runs(self, text: str) -> list[tuple[ImageFont.FreeTypeFont, str]]:
        runs = groupby(composed(text), lambda c: self.fonts.get(c, self.usual))
        return [(font, "".join(run)) for font, run in runs]


def composed(text: str) -> str:
    """On one line. macOS stores Korean and Japanese file names with their characters in pieces."""
    return unicodedata.normalize("NFC", " ".join(text.splitlines()))


def fonts_for(texts: Iterable[str]) -> dict[str, set[str]]:
    """The files of the fonts that DejaVu Sans needs beside it, each with its characters."""
    lacking = {c for c in "".join(texts) if c.isprintable()}
    lacking -= _drawn_by(DEFAULT, lacking)
    # Not matplotlib's own list, which misses the fonts installed since it first ran.
    files = sorted(font_manager.findSystemFonts(), key=_plainest_first) if lacking else []
    offered = {file: _drawn_by(file, lacking) for file in files}
    chosen = {}
    while offered:
        file = max(offered, key=lambda file: len(offered[file] & lacking))
        if not (own := offered[file] & lacking):
            break
        chosen[file], lacking = own, lacking - own
    if lacking:
        log.warning(
            "No installed font can draw %s, so PNG pictures show boxes instead. Install one, such "
            "as Noto Sans for that script.",
            some(sorted(lacking)),
        )
    return chosen


def families_for(texts: Iterable[str]) -> list[str]:
    """A value for matplotlib's `font.family`, in which each font fills the gaps of those before."""
    # It would remark on every label for which such a font has no weight of the usual name.
    logging.getLogger(font_manager.__name__).setLevel(logging.ERROR)
    files = fonts_for(texts)
    for file in files:
        font_manager.fontManager.addfont(file)
    return ["sans-serif", *(FT2Font(file).family_name for file in files)]


def text_width(text: str) -> int:
    """In Latin letters. A Chinese, Japanese or Korean character is as wide as two."""
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _drawn_by(file: str, characters: set[str]) -> set[str]:
    with suppress(OSError, RuntimeError):  # damaged, or made of bitmaps
        font = FT2Font(file)
        # A font of last resort has a box for every character.
        if font.scalable and "lastresort" not in font.family_name.lower().replace(" ", ""):
            return {c for c in characters if font.get_char_index(ord(c))}
    return set()


def _plainest_first(file: str) -> tuple[bool, bool, str]:
    name = Path(file).stem.lower()
    styled = ("bold", "black", "light", "thin", "medium", "italic", "oblique", "mono")
    return any(style in name for style in styled), "sans" not in name, file
