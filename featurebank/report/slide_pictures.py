"""A slide's tissue, tiles and evidence, drawn over its overview or written for QuPath.

`boxes` are the tiles' (left, top, right, bottom), from 0 to 1 of the slide.
"""

import json
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from featurebank.report.evidence import ACCENT, GAP, GLOW, LINE, OPACITY, SHORTEST, TILE
from featurebank.report.fonts import Pen

STRONGEST = 8  # tiles that are marked, where the caller shows none
_GRID, _GRID_OPACITY = (0, 40, 160), 150


def tissue_picture(overview: np.ndarray, tissue: np.ndarray, boxes: np.ndarray) -> Image.Image:
    from scipy.ndimage import binary_erosion

    image = _enlarged(overview)
    lines = Image.new("L", image.size)
    draw = ImageDraw.Draw(lines)
    for box in _in_pixels(boxes, image).tolist():
        draw.rectangle(box, outline=_GRID_OPACITY)
    image.paste(_GRID, mask=lines)
    inside = np.asarray(Image.fromarray(tissue).resize(image.size))
    image.paste(GLOW, mask=Image.fromarray(inside & ~binary_erosion(inside, iterations=2)))
    return image


def evidence_picture(
    overview: np.ndarray,
    boxes: np.ndarray,
    support: np.ndarray,
    strongest_tiles: Sequence[np.ndarray],
    pen: Pen | None,
) -> Image.Image:
    """`strongest_tiles` are the pixels of `strongest(support, count)`, in that order."""
    image = _enlarged(overview)
    places = _in_pixels(boxes, image)
    strength = (255 * OPACITY * support.clip(0) / max(support.max(), 1e-12)).astype(int)
    heat = Image.new("L", image.size)
    draw = ImageDraw.Draw(heat)
    order = np.argsort(strength)  # where tiles share a pixel, the stronger shows
    for box, value in zip(places[order].tolist(), strength[order].tolist(), strict=True):
        draw.rectangle(box, fill=value)
    image.paste(GLOW, mask=heat)

    draw = ImageDraw.Draw(image)
    marked = places[strongest(support, len(strongest_tiles) or 1)]
    for box in marked:
        for colour, margin, width in (("black", 5, 4), ("white", 4, 2)):  # shows on any ground
            draw.rectangle((box + margin * np.array([-1, -1, 1, 1])).tolist(), None, colour, width)
    if pen is None or not len(strongest_tiles):
        return image
    _number(image, marked, pen)
    return _over_tiles(image, strongest_tiles, pen)


def strongest(support: np.ndarray, count: int = STRONGEST) -> np.ndarray:
    return np.argsort(-support, kind="stable")[:count]


def geojson(corners: np.ndarray, side: int, support: np.ndarray, name: str) -> bytes:
    """Every tile with its evidence, then the strongest again, as annotations of class `name`."""

    def feature(left: int, top: int, value: float, properties: str) -> str:
        right, bottom = left + side, top + side
        # Formatted directly, since as many dictionaries take seconds and hundreds of megabytes.
        return (
            '{"type":"Feature","geometry":{"type":"Polygon","coordinates":'
            f"[[[{left},{top}],[{right},{top}],[{right},{bottom}],[{left},{bottom}],[{left},{top}]]]"
            f'}},"properties":{{{properties},"measurements":{{"Evidence":{value:.6g}}}}}}}'
        )

    tiles = list(zip(*corners.T.tolist(), np.nan_to_num(support).tolist(), strict=True))
    features = [feature(left, top, value, '"objectType":"tile"') for left, top, value in tiles]
    kind = json.dumps({"name": name, "color": GLOW})
    for rank, index in enumerate(strongest(support), 1):
        left, top, value = tiles[index]
        if value > 0:
            properties = f'"objectType":"annotation","name":"{rank}","classification":{kind}'
            features.append(feature(left, top, value, properties))
    return ('{"type":"FeatureCollection","features":[\n' + ",\n".join(features) + "\n]}\n").encode()


def _number(image: Image.Image, boxes: np.ndarray, pen: Pen) -> None:
    """The strongest tiles are often neighbours, so each number takes the nearest free spot."""
    draw, radius = ImageDraw.Draw(image), LINE // 2
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    steps = np.mgrid[-8:9, -8:9].reshape(2, -1).T * LINE
    steps = steps[np.argsort(np.hypot(*steps.T), kind="stable")]
    taken = list(centres)
    for centre in centres:
        spots = (centre + steps).clip(radius, np.subtract(image.size, radius))
        is_free = np.linalg.norm(spots[:, None] - taken, axis=2).min(axis=1) >= LINE
        taken.append(spots[is_free.argmax()])
        draw.line([*centre, *taken[-1]], "black", 2)
    for number, (x, y) in enumerate(taken[len(centres) :], 1):
        draw.circle((x, y), radius, "white", "black")
        draw.text((x, y), str(number), "black", pen.usual, anchor="mm")


def _over_tiles(image: Image.Image, tiles: Sequence[np.ndarray], pen: Pen) -> Image.Image:
    across = max(2, (image.width - GAP) // (TILE + GAP))
    rows, step = -(-len(tiles) // across), TILE + LINE + GAP
    width = max(image.width, GAP + across * (TILE + GAP))
    sheet = Image.new("RGB", (width, image.height + rows * step), "white")
    sheet.paste(image)
    for number, tile in enumerate(tiles):
        row, column = divmod(number, across)
        left, top = GAP + column * (TILE + GAP), image.height + GAP + row * step
        sheet.paste(Image.fromarray(tile).resize((TILE, TILE)), (left, top))
        pen.write(ImageDraw.Draw(sheet), left, top + TILE + 2, str(number + 1), ACCENT)
    return sheet


def _enlarged(overview: np.ndarray) -> Image.Image:
    image = Image.fromarray(overview)
    scale = max(1, SHORTEST / max(image.size))
    return image.resize((round(image.width * scale), round(image.height * scale)))


def _in_pixels(boxes: np.ndarray, image: Image.Image) -> np.ndarray:
    return np.rint(boxes * np.tile(image.size, 2)).astype(int)
