"""The contact sheet that `preview` draws. Pixels are pasted as they are, with no resampling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from featurebank.files import replacing

COLUMNS = 8
GAP, HEADING, CAPTION = 8, 40, 38


@dataclass(frozen=True)
class Tile:
    name: str
    detail: str
    steps: list[np.ndarray]  # square RGB images, one per step


def draw_sheet(sections: Mapping[str, Sequence[Tile]], steps: Sequence[str], path: Path) -> None:
    font_file = Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf"
    large, small = ImageFont.truetype(font_file, 20), ImageFont.truetype(font_file, 13)
    side = len(next(iter(sections.values()))[0].steps[0])
    left = GAP + (int(max(map(small.getlength, steps))) + GAP if len(steps) > 1 else 0)
    row_height = len(steps) * (side + GAP) + CAPTION
    rows = sum(-(-len(tiles) // COLUMNS) for tiles in sections.values())
    width = left + min(COLUMNS, max(map(len, sections.values()))) * (side + GAP)
    sheet = Image.new("RGB", (width, len(sections) * HEADING + rows * row_height), "white")
    draw, top = ImageDraw.Draw(sheet), 0

    for heading, tiles in sections.items():
        draw.text((left, top + GAP), heading, "black", large)
        top += HEADING
        remaining = iter(tiles)
        while row := list(islice(remaining, COLUMNS)):
            for number, step in enumerate(steps):
                y = top + number * (side + GAP)
                if len(steps) > 1:
                    draw.text((left - GAP, y + side // 2), step, "black", small, anchor="rm")
                for column, tile in enumerate(row):
                    sheet.paste(
                        Image.fromarray(tile.steps[number]), (left + column * (side + GAP), y)
                    )
            top += row_height
            for column, tile in enumerate(row):
                name = tile.name[-60:]
                while small.getlength(name) > side:
                    name = "…" + name[2:]
                place = (left + column * (side + GAP), top - CAPTION - GAP // 2)
                draw.text(place, f"{name}\n{tile.detail}", "#444", small)
    with replacing(path) as draft:
        sheet.save(draft, "PNG")
