"""The kinds of value that filters take. `read` raises ValueError for anything but `allowed`."""

from dataclasses import dataclass

import numpy as np

Rectangle = tuple[tuple[float, float], tuple[float, float]]  # (left, right), (top, bottom)


@dataclass(frozen=True)
class Number:
    default: float
    low: float
    high: float
    noun = "a number"

    @property
    def allowed(self) -> str:
        return f"{self.noun} from {self.low:g} to {self.high:g}"

    def read(self, text: str) -> float:
        value = float(text)
        if not self.low <= value <= self.high:
            raise ValueError(text)
        return value

    def write(self, value: float) -> str:
        return np.format_float_positional(float(value), trim="-")


class Whole(Number):
    noun = "a whole number"

    def read(self, text: str) -> int:
        value = super().read(text)
        if value % 1:
            raise ValueError(text)
        return int(value)


class Odd(Whole):
    noun = "an odd number"

    def read(self, text: str) -> int:
        value = super().read(text)
        if value % 2 == 0:
            raise ValueError(text)
        return value


@dataclass(frozen=True)
class Word:
    default: str
    choices: tuple[str, ...]

    @property
    def allowed(self) -> str:
        return " or ".join(self.choices)

    def read(self, text: str) -> str:
        if text not in self.choices:
            raise ValueError(text)
        return text

    def write(self, value: str) -> str:
        return value


class Rectangles:
    default: tuple[Rectangle, ...] = ()
    allowed = (
        "none, or LEFT-RIGHTxTOP-BOTTOM in shares of the width and height, "
        "such as 0-0.3x0-0.1 for a top left corner, with / between rectangles"
    )
    _share = Number(0, 0, 1)

    def read(self, text: str) -> tuple[Rectangle, ...]:
        return () if text == "none" else tuple(map(self._rectangle, text.split("/")))

    def write(self, value: tuple[Rectangle, ...]) -> str:
        return (
            "/".join(
                "x".join("-".join(map(self._share.write, span)) for span in rectangle)
                for rectangle in value
            )
            or "none"
        )

    def _rectangle(self, text: str) -> Rectangle:
        (left, right), (top, bottom) = (
            map(self._share.read, span.split("-")) for span in text.split("x")
        )
        if left >= right or top >= bottom:
            raise ValueError(text)
        return (left, right), (top, bottom)


Parameter = Number | Word | Rectangles
