"""The settings and the command behind a result, without this machine's paths or addresses."""

import shlex
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from featurebank.options import flag

PATHS = ("labels", "weights")
OF_THIS_MACHINE = ("cluster", "data", "jobs", "overwrite")


def provenance(words: list[str], *options: Any) -> dict[str, Any]:
    settings = {name: value for each in options for name, value in asdict(each).items()}
    defaults = {field.name: field.default for each in options for field in fields(each)}
    settings = {
        name: [Path(file).name for file in value] if name in PATHS else value
        for name, value in settings.items()
        if name not in OF_THIS_MACHINE
    }
    command = ["featurebank", *words]
    for name, value in settings.items():
        several = isinstance(value, list | tuple)
        if (tuple(value) if several else value) != defaults[name]:
            text = ",".join(value) if several else str(value)
            command += [flag(name)] if value is True else [flag(name), text]
    return {"command": shlex.join(command), "settings": settings}
