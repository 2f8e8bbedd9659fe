"""Search spaces, and their map onto the box [-1, 1] in which optimisers move."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Real:
    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError(f"{self} is not a usable range")

    def value_at(self, share: float) -> float:
        if self.log:
            value = self.low * (self.high / self.low) ** share
        else:
            value = self.low + (self.high - self.low) * share
        # Three figures are all that matter, and let near-identical candidates share one fit.
        return float(f"{value:.3g}")

    def share_of(self, value: float) -> float:
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}" + (", log" if self.log else "")


class Integer(Real):
    def value_at(self, share: float) -> int:
        return round(super().value_at(share))


@dataclass(frozen=True)
class Choice:
    values: tuple[Any, ...]

    def value_at(self, share: float) -> Any:
        return self.values[min(int(share * len(self.values)), len(self.values) - 1)]

    def share_of(self, value: Any) -> float:
        return (self.values.index(value) + 0.5) / len(self.values)

    def __str__(self) -> str:
        return " or ".join(map(str, self.values))


Space = Mapping[str, Real | Choice]


def decode(space: Space, point: Sequence[float]) -> dict[str, Any]:
    return {
        name: space[name].value_at((float(x) + 1) / 2) for name, x in zip(space, point, strict=True)
    }


def encode(space: Space, params: Mapping[str, Any]) -> list[float]:
    return [2 * axis.share_of(params[name]) - 1 for name, axis in space.items()]
