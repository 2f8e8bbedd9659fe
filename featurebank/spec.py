"""How a feature set is made. The bank stores it, the model copies it and `predict` replays it."""

from dataclasses import dataclass, field, replace
from typing import Literal

import msgspec

Readout = Literal["depths", "final", "logits"]
# fp32 and fp16 are "full". Version 1 could extend bf16 rows with others, which made them "mixed".
Precision = Literal["full", "bf16", "int8", "mixed"]
Volumes = Literal["all", "first"]
Slicings = tuple[tuple[str, int, int], ...]  # arrays' orders, each with a frame's height and width

# A survey of the data replaces AUTO, unless it finds only 8-bit pictures, which need no choice.
AUTO = "auto"
PER_FILE = "per-file"  # DICOM's own evidence aside, each file's values are scaled by themselves
CT = "ct"  # the same, but files that state no modality are in Hounsfield units
SHARED = "shared:"  # before the CENTRE,WIDTH of all deep files that state no modality
FIRST_WINDOW = "version-1"  # what "auto" meant in version 1 of the formats
EVEN = "even:"  # before the number of frames that every sample's maximum is taken over

FROM_FILE, FROM_MODULE = "file", "module"

MISSING = " is missing"  # ends the name of the column that is 1 where another has a gap, held as 0


@dataclass(frozen=True)
class Reading:
    """How files become frames."""

    window: str = AUTO  # or one of the values above, a CT preset's name, or "CENTRE,WIDTH"
    plane: str = "acquired"  # or "axial", "coronal", "sagittal"
    frames: int | None = None  # evenly spaced; None takes them all, up to a limit
    per_frame: bool = False
    masks: bool = False
    volumes: Volumes = "all"  # of a 4-D file
    tile_microns: float | None = 0  # a slide's tiles; 0 if there are none, None until that is known
    tiles: int | None = None  # so many of them, at random; None takes them all
    slicings: Slicings = field(default=(), compare=False)  # for a lone array of unclear shape

    @property
    def is_tiled(self) -> bool:
        return bool(self.tile_microns)


@dataclass(frozen=True)
class Network:
    """A frozen network, and the input that its weights expect."""

    backbone: str
    readout: Readout
    weights: str  # the published tag or repository, FROM_FILE or FROM_MODULE
    sha256: str  # of the weights file
    mean: tuple[float, ...]  # for each channel that it takes: three, or one
    std: tuple[float, ...]
    layout: str = ""  # as JSON, the config that builds it, unless its name is enough
    revision: str = field(default="", compare=False)  # the commit to fetch; the hash says the rest
    precision: Precision = "full"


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
    pool: str = AUTO  # or "even:N", "max" or "mean"
    views: tuple[str, ...] = ("",)  # the planes whose features lie side by side
    augment: int = 0

    def migrated(self, format_version: int) -> "FeatureSpec":
        """A spec that was stored in this version of the formats, with the meaning that it had."""
        if format_version > 1:
            return self
        window = FIRST_WINDOW if self.reading.window == AUTO else self.reading.window
        return replace(self, reading=replace(self.reading, window=window, volumes="first"))

    def computed_on(self, runtimes: tuple[str, ...]) -> "FeatureSpec":
        """Version 1 held a set's precision only in the names of its runtimes."""
        halved = [runtime.endswith("bf16") for runtime in runtimes]
        if not (self.network and self.network.precision == "full" and any(halved)):
            return self
        return replace(
            self, network=replace(self.network, precision="bf16" if all(halved) else "mixed")
        )

    def following(self, other: "FeatureSpec | None") -> "FeatureSpec":
        """This spec, with the other's choices where it has left them open."""
        if other is None:
            return self
        reading, pool = self.reading, self.pool
        if reading.window == AUTO and is_automatic(other.reading.window):
            reading = replace(reading, window=other.reading.window)
        if pool == AUTO and other.pool != "mean":
            pool = other.pool
        if reading.volumes == "all":
            reading = replace(reading, volumes=other.reading.volumes)
        return replace(self, reading=reading, pool=pool)

    @property
    def is_from_module(self) -> bool:
        return bool(self.network and self.network.weights == FROM_MODULE)

    @property
    def is_open(self) -> bool:
        """A stored spec is open only while all its rows are 8-bit pictures."""
        return AUTO in (self.reading.window, self.pool)


def gives_rows_of(stored: FeatureSpec | None, wanted: FeatureSpec | None) -> bool:
    """Whether the rows that one spec made are those that the other would make."""
    return (stored.following(wanted) if stored and stored.is_open else stored) == wanted


def is_automatic(window: str) -> bool:
    """Whether the window leaves 8-bit files as they are, and heeds what a DICOM file is."""
    return window in (AUTO, PER_FILE, CT, FIRST_WINDOW) or window.startswith(SHARED)


def spec_differences(first: FeatureSpec | None, second: FeatureSpec | None) -> str:
    """For a message: "window: lung against auto"."""

    def flat(spec: FeatureSpec | None) -> dict[str, object]:
        fields = msgspec.to_builtins(spec) or {}
        nested = [fields.pop(part, None) or {} for part in ("network", "texture", "reading")]
        named = {name: value for part in (*nested, fields) for name, value in part.items()}
        return named | {"revision": None, "slicings": None}  # these make no difference

    one, other = flat(first), flat(second)
    return "; ".join(
        f"{name}: {one.get(name)!s:.40} against {other.get(name)!s:.40}"
        for name in one | other
        if one.get(name) != other.get(name)
    )
