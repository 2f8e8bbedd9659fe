"""The kinds of value that filters take. `read` raises ValueError for anything but `allowed`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Rectangle = tuple[tuple[float, float], tuple[float, float]]  # (left, right), (top, bottom)


@dataclass(frozen=True)
class Parameter:
    default: Any
    allowed: str
    read: Callable[[str], Any]
    write: Callable[[Any], str] = str


def number(default: float, low: float, high: float, step: int = 0) -> Parameter:
    """With a `step` of 1 it must be whole, and with one of 2, odd."""

    def read(text: str) -> float:
        if not low <= (value := float(text)) <= high or (step and (value - 1) % step):
            raise ValueError(text)
        return int(value) if step else value

    kind = ("a number", "a whole number", "an odd number")[step]
    return Parameter(default, f"{kind} from {low:g} to {high:g}", read, _write_number)


def word(*choices: str) -> Parameter:
    return Parameter(choices[0], " or ".join(choices), lambda text: choices[choices.index(text)])


def _write_number(value: float) -> str:
    return np.format_float_positional(float(value), trim="-")


def _read_rectangle(text: str) -> Rectangle:
    share = number(0, 0, 1).read
    (left, right), (top, bottom) = (map(share, span.split("-")) for span in text.split("x"))
    if left >= right or top >= bottom:
        raise ValueError(text)
    return (left, right), (top, bottom)


def _write_rectangle(rectangle: Rectangle) -> str:
    return "x".join("-".join(map(_write_number, span)) for span in rectangle)


RECTANGLES = Parameter(
    default=(),
    allowed="none, or LEFT-RIGHTxTOP-BOTTOM in shares of the width and height, "
    "such as 0-0.3x0-0.1 for a top left corner, with / between rectangles",
    read=lambda text: () if text == "none" else tuple(map(_read_rectangle, text.split("/"))),
    write=lambda rectangles: "/".join(map(_write_rectangle, rectangles)) or "none",
)
