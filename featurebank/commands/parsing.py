"""Command-line options, made from the definitions in `featurebank.options`."""

import dataclasses
import pkgutil
import re
from collections.abc import Callable, Mapping
from typing import Any

import click
import msgspec.inspect

from featurebank.errors import look_up
from featurebank.options import UNDOABLE, flag
from featurebank.options.checking import options_in, shown_default, value_type

# By import path, so that a table is loaded only when its names are shown.
CATALOGUES = {
    "backbones": "featurebank.extract.encoders.backbones:BACKBONES",
    "filters": "featurebank.extract.filters:FILTERS",
    "heads": "featurebank.classify.heads:NAMED",
    "metrics": "featurebank.targets:ALL_METRICS",
    "objectives": "featurebank.tune.objectives:OBJECTIVES",
    "optimizers": "featurebank.tune.optimizers:OPTIMIZERS",
    "recipes": "featurebank.recipes:RECIPES",
}
TYPES = {msgspec.inspect.IntType: int, msgspec.inspect.FloatType: float}

Command = Callable[..., None]


def catalogue(kind: str) -> Mapping[str, Any]:
    return pkgutil.resolve_name(look_up("list", kind, CATALOGUES))


class NamingOption(click.Option):
    """Its help lists the names of a catalogue in place of `{heads}` and the like."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        self.help = re.sub(r"{(\w+)}", lambda m: ", ".join(catalogue(m[1])), self.help or "")
        return super().get_help_record(ctx)


def options_of(call: type) -> Callable[[Command], Command]:
    """An option that the user leaves out arrives as None, so that a recipe's value can stand."""

    def decorate(command: Command) -> Command:
        for field in reversed(options_in(call).values()):
            command = _option(field)(command) if field.metadata["help"] else command
        return command

    return decorate


def output_option(metavar: str, text: str, **settings: Any) -> Callable[[Command], Command]:
    return click.option("-o", "--output", metavar=metavar, help=text, show_default=True, **settings)


def _option(field: dataclasses.Field) -> Callable[[Command], Command]:
    item, several = value_type(field)
    text, metavar = field.metadata["help"], field.metadata["metavar"]
    if isinstance(item, msgspec.inspect.BoolType):
        undo = f"/{flag('no_' + field.name)}" if field.name in UNDOABLE else ""
        return click.option(flag(field.name) + undo, is_flag=True, default=None, help=text)
    if isinstance(item, msgspec.inspect.LiteralType):
        metavar = "|".join(sorted(map(str, item.values)))
    return click.option(
        flag(field.name),
        cls=NamingOption,
        type=str if several else TYPES.get(type(item), str),
        multiple=several,
        metavar=metavar,
        help=text + shown_default(field),
        callback=lambda context, option, value: None if value == () else value,
    )
