"""The contact sheet that `preview` draws. Pixels are pasted as they are, with no resampling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from featurebank.report import fonts
from featurebank.support.files import replacing

_MAKER = "featurebank preview"
COLUMNS = 8
GAP, HEADING, CAPTION, LINE = 8, 40, 38, 17


@dataclass(frozen=True)
class Tile:
    name: str
    detail: str
    steps: list[np.ndarray]  # square RGB images, one per step


def draw_sheet(sections: Mapping[str, Sequence[Tile]], steps: Sequence[str], path: Path) -> None:
    names = [tile.name[-60:] for tiles in sections.values() for tile in tiles]
    files = fonts.fonts_for(map(fonts.composed, [*sections, *names]))
    large, small = fonts.Pen(files, 20), fonts.Pen(files, 13)
    side = len(next(iter(sections.values()))[0].steps[0])
    left = GAP + (int(max(map(small.length, steps))) + GAP if len(steps) > 1 else 0)
    row_height = len(steps) * (side + GAP) + CAPTION
    rows = sum(-(-len(tiles) // COLUMNS) for tiles in sections.values())
    width = left + min(COLUMNS, max(map(len, sections.values()))) * (side + GAP)
    sheet = Image.new("RGB", (width, len(sections) * HEADING + rows * row_height), "white")
    draw, top = ImageDraw.Draw(sheet), 0

    for heading, tiles in sections.items():
        large.write(draw, left, top + GAP, heading, "black")
        top += HEADING
        for start in range(0, len(tiles), COLUMNS):
            tops = [top + number * (side + GAP) for number in range(len(steps))]
            top += row_height
            if len(steps) > 1:
                for y, step in zip(tops, steps, strict=True):
                    draw.text((left - GAP, y + side // 2), step, "black", small.usual, anchor="rm")
            for column, tile in enumerate(tiles[start : start + COLUMNS]):
                x, name = left + column * (side + GAP), tile.name[-60:]
                for y, image in zip(tops, tile.steps, strict=True):
                    sheet.paste(Image.fromarray(image), (x, y))
                while small.length(name) > side:
                    name = "…" + name[2:]
                small.write(draw, x, top - CAPTION - GAP // 2, name, "#444")
                small.write(draw, x, top - CAPTION - GAP // 2 + LINE, tile.detail, "#444")
    (notes := PngImagePlugin.PngInfo()).add_text("Software", _MAKER)
    with replacing(path) as draft:
        sheet.save(draft, "PNG", pnginfo=notes)


def is_sheet(path: Path) -> bool:
    with path.open("rb") as file:
        return _MAKER.encode() in file.read(128)
