"""The settings and the command behind a result, without this machine's paths or addresses."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from featurebank.options import LOCAL_DIR, UNDOABLE, flag
from featurebank.options.checking import options_in
from featurebank.spec import FeatureSpec, is_automatic

PATHS = ("labels", "weights", "data", "table")
OF_THIS_MACHINE = ("cluster", "jobs", "overwrite")


@dataclass(frozen=True)
class Origin:
    command: str
    settings: dict[str, Any]


def options_for(name: str, spec: FeatureSpec) -> list[str]:
    """Those by which `extract` means a stored set. It follows the set in what they leave open."""
    reading, network = spec.reading, spec.network
    texture = spec.texture and ("glcm9" if spec.texture.features else "glcm")
    plane = spec.views[0] if len(spec.views) == 1 and spec.views[0] else reading.plane
    values = {
        "backbone": network and network.backbone,
        "texture": texture,
        "size": spec.size,
        "weights": network and network.weights == "file" and "FILE",
        "readout": network and network.readout != "depths" and network.readout,
        "preprocess": ",".join(spec.filters),
        "window": not is_automatic(reading.window) and reading.window,
        "plane": plane != "acquired" and plane,
        "frames": reading.frames,
        "tile_microns": reading.tile_microns,
        "tiles": reading.tiles,
        "per_frame": reading.per_frame,
        "masks": reading.masks,
        "pool": spec.pool == "mean" and "mean",
        "augment": spec.augment,
        "name": name != (network.backbone if network else texture) and name,
    }
    return [flag(key) + f"={value}" * (value is not True) for key, value in values.items() if value]


def provenance(words: list[str], given: Mapping[str, Any], *groups: Any) -> Origin:
    """`groups` hold the checked options, of which the user typed those in `given`."""
    settings = {name: getattr(each, name) for each in groups for name in options_in(type(each))}
    settings = {name: value for name, value in settings.items() if name not in OF_THIS_MACHINE}
    settings = {name: _plain(value) for name, value in settings.items()}
    for name in settings.keys() & PATHS:
        paths = settings[name] if isinstance(settings[name], tuple) else [settings[name]]
        settings[name] = tuple(Path(path).absolute().name for path in paths if path)
    command = ["featurebank", *words]
    for name, value in settings.items():
        if name not in given:
            continue
        if isinstance(value, bool):
            command += [flag(name)] if value else [flag(f"no_{name}")] * (name in UNDOABLE)
        else:
            text = ",".join(map(str, value)) if isinstance(value, tuple) else value
            command += [flag(name), "none" if text in (None, "") else str(text)]
    return Origin(shlex.join(command), settings)


def _plain(value: Any) -> Any:
    """Objects by their names, and a backbone's folder without its path."""
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, str) and value.startswith(LOCAL_DIR):
        return LOCAL_DIR + Path(value.removeprefix(LOCAL_DIR)).resolve().name
    return str(value) if isinstance(value, str) else value
