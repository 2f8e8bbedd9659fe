"""How a feature set is made. The bank stores it, the model copies it and `predict` replays it."""

from dataclasses import dataclass
from typing import Literal

import msgspec

Readout = Literal["depths", "final", "logits"]
Pool = Literal["mean", "max"]
Volumes = Literal["all", "first"]

MISSING = " is missing"  # ends the name of the column that is 1 where another has a gap, held as 0


@dataclass(frozen=True)
class Reading:
    """How files become frames."""

    window: str = "auto"  # "auto", a CT preset's name, or "CENTRE,WIDTH"
    plane: str = "acquired"  # or "axial", "coronal", "sagittal"
    frames: int | None = None  # evenly spaced; None takes them all, up to a limit
    per_frame: bool = False
    masks: bool = False
    volumes: Volumes = "all"  # of a 4-D file


@dataclass(frozen=True)
class Network:
    """A frozen network, and the input that its weights expect."""

    backbone: str
    readout: Readout
    weights: str  # the published tag, or "file"
    sha256: str  # of the weights file
    mean: tuple[float, ...]
    std: tuple[float, ...]


@dataclass(frozen=True)
class Texture:
    """Grey-level co-occurrence statistics."""

    levels: int = 32
    distance: int = 1
    features: tuple[str, ...] = ()  # some of the 16; empty for all


@dataclass(frozen=True)
class FeatureSpec:
    """Everything that decides a row's values. Exactly one of `network` and `texture` is set."""

    size: int  # the whole frame is resized to this square
    network: Network | None = None
    texture: Texture | None = None
    reading: Reading = Reading()
    filters: tuple[str, ...] = ()  # each with all its parameters spelled out
    pool: Pool = "max"
    views: tuple[str, ...] = ("",)  # the planes whose features lie side by side
    augment: int = 0

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str) -> "FeatureSpec":
        return msgspec.json.decode(text, type=cls)


def spec_differences(first: FeatureSpec | None, second: FeatureSpec | None) -> str:
    """For a message: "window: lung against auto"."""

    def flat(spec: FeatureSpec | None) -> dict[str, object]:
        fields = msgspec.to_builtins(spec) or {}
        nested = [fields.pop(part, None) or {} for part in ("network", "texture", "reading")]
        return {name: value for part in (*nested, fields) for name, value in part.items()}

    one, other = flat(first), flat(second)
    return "; ".join(
        f"{name}: {one.get(name)!s:.40} against {other.get(name)!s:.40}"
        for name in one | other
        if one.get(name) != other.get(name)
    )
