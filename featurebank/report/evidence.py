"""Pictures of where a model found its evidence. Only what speaks for its answer is marked."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from featurebank.report.fonts import Pen

SHORTEST, LONGEST = 448, 1024  # the longer side of a picture, in pixels
GLOW, OPACITY = (0, 230, 90), 0.65  # green shows on grey scans and on pink stains alike
TILE, GAP, BARS, LINE = 224, 8, 90, 22
ACCENT, MUTED = "#d97706", "#9ca3af"


def with_map(pixels: np.ndarray, support: np.ndarray, centres: np.ndarray) -> Image.Image:
    """The patches' `centres` are (x, y) from 0 to 1, for a square grid, row after row."""
    longer = max(pixels.shape[:2])
    image = _scaled(pixels, min(max(longer, SHORTEST), LONGEST))
    side, points = math.isqrt(len(support)), centres * image.size
    half = (points[-1] - points[0]) / (2 * (side - 1)) if side > 1 else points[0]
    (left, top), (right, bottom) = (
        np.rint([points[0] - half, points[-1] + half]).astype(int).tolist()
    )
    strength = support.clip(0) / max(support.max(), 1e-12)
    cells = Image.fromarray((255 * OPACITY * strength).astype(np.uint8).reshape(side, side))
    size = max(1, right - left), max(1, bottom - top)
    image.paste(GLOW, (left, top), cells.resize(size, Image.Resampling.BILINEAR))
    draw, radius = ImageDraw.Draw(image), max(image.size) / 28
    for colour, inset, width in (("black", 0, 4), ("white", 1, 2)):  # shows on any ground
        draw.circle(points[support.argmax()].tolist(), radius - inset, outline=colour, width=width)
    return image


def frame_strip(
    frames: Sequence[tuple[str, np.ndarray]], support: np.ndarray, ends: tuple[str, str], pen: Pen
) -> Image.Image:
    """The frames that counted most, each with its name, over a bar for every frame in order."""
    width = GAP + max(len(frames), 2) * (TILE + GAP)
    image = Image.new("RGB", (width, GAP + TILE + LINE + BARS + LINE), "white")
    draw = ImageDraw.Draw(image)
    for number, (name, pixels) in enumerate(frames):
        tile, left = _scaled(pixels, TILE), GAP + number * (TILE + GAP)
        image.paste(tile, (left + (TILE - tile.width) // 2, GAP + (TILE - tile.height) // 2))
        pen.write(draw, left, GAP + TILE + 2, name, ACCENT)
    low, high = min(support.min(), 0), max(support.max(), 1e-12)
    top, step = GAP + TILE + LINE + GAP, (width - 2 * GAP) / len(support)
    zero, *heights = top + (BARS - GAP) * (high - np.r_[0, support]) / (high - low)
    shown = np.argsort(-support, kind="stable")[: len(frames)]
    for number, height in enumerate(heights):
        x, colour = GAP + number * step, ACCENT if number in shown else MUTED
        draw.rectangle((x, min(zero, height), x + 0.8 * step, max(zero, height)), colour)
    pen.write(draw, GAP, image.height - LINE + 2, ends[0], "#444")
    pen.write(draw, width - GAP - pen.length(ends[1]), image.height - LINE + 2, ends[1], "#444")
    return image


def captioned(image: Image.Image, text: str, pen: Pen) -> Image.Image:
    width = max(image.width, int(pen.length(text)) + 2 * GAP)
    sheet = Image.new("RGB", (width, image.height + LINE + GAP), "white")
    sheet.paste(image)
    pen.write(ImageDraw.Draw(sheet), GAP, image.height + GAP // 2 + 2, text, "black")
    return sheet


def side_by_side(images: Sequence[Image.Image]) -> Image.Image:
    lefts = np.cumsum([0, *(image.width + GAP for image in images)]).tolist()
    sheet = Image.new("RGB", (lefts[-1] - GAP, max(image.height for image in images)), "white")
    for image, left in zip(images, lefts, strict=False):
        sheet.paste(image, (left, 0))
    return sheet


def _scaled(pixels: np.ndarray, longer: int) -> Image.Image:
    image = Image.fromarray(pixels).convert("RGB")
    size = [max(1, round(side * longer / max(image.size))) for side in image.size]
    return image.resize((size[0], size[1]), Image.Resampling.BICUBIC)
