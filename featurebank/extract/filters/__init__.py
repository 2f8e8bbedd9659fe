"""Filters for `--preprocess`, written `NAME:PARAMETER=VALUE:...` with commas between them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from featurebank.data.sample import Frame
from featurebank.errors import UsageError, look_up
from featurebank.extract.filters.definitions import FILTERS, to_levels


def parse_filters(items: Sequence[str]) -> tuple[str, ...]:
    """One string per filter, with every parameter spelled out, so that equal means equal."""
    return tuple(_spelt_out(text) for item in items for text in item.split(",") if text.strip())


def short_name(filters: Sequence[str]) -> str:
    """The suffix of a feature set's name, such as `median-bbhe` or `median_size=5-bbhe`."""
    parts = []
    for text in filters:
        name, *assignments = _spelt_out(text).split(":")
        defaults = _spelt_out(name).split(":")
        parts.append("_".join([name, *(each for each in assignments if each not in defaults)]))
    return "-".join(parts).replace("/", "_")


def apply_filters(frame: Frame, filters: Sequence[str]) -> Frame:
    """The frame after each filter in turn. It is rounded to 8 bits once, at the end."""
    if not filters:
        return frame
    image, mask = frame.pixels.astype(np.float32) / 255, frame.mask
    for name, settings in map(_read, filters):
        definition = FILTERS[name]
        if definition.masks:
            mask = definition.operation(image, mask, **settings)
        else:
            image = definition.operation(image, **settings)
    return Frame(to_levels(image), mask)


def _read(text: str) -> tuple[str, dict[str, Any]]:
    name, *assignments = (part.strip() for part in text.split(":"))
    if "=" in name:
        raise UsageError(
            f"'{name}' is not a filter. Join parameters to their filter with colons, "
            "as in bilateral:sigma=3:size=11."
        )
    definition = look_up("filter", name, FILTERS)
    if assignments and not definition.parameters:
        raise UsageError(f"The filter {name} takes no parameters. Put a comma between filters.")
    given = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise UsageError(f"In '{text}', write parameters as NAME=VALUE: {_spelt_out(name)}")
        kind = look_up(f"{name} parameter", key, definition.parameters)
        if key in given:
            raise UsageError(f"'{text}' sets {key} twice. Keep one.")
        try:
            given[key] = kind.read(value)
        except ValueError:
            raise UsageError(
                f"The {key} of {name} must be {kind.allowed}, not '{value}'."
            ) from None
    return name, {key: given.get(key, kind.default) for key, kind in definition.parameters.items()}


def _spelt_out(text: str) -> str:
    name, settings = _read(text)
    kinds = FILTERS[name].parameters
    return name + "".join(f":{key}={kinds[key].write(value)}" for key, value in settings.items())
