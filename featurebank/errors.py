"""Failures that a user can act on. The command line shows them without a traceback."""

import difflib
import importlib
import logging
import shlex
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("featurebank")


class FeaturebankError(Exception):
    """The job cannot be done. The message says why, and what to do."""


class UsageError(FeaturebankError):
    """An option is wrong in itself, whatever the data."""


class UnreadableError(FeaturebankError):
    """One sample cannot be read. The message is the reason, and holds no absolute path."""


class Notice(UserWarning):
    """A step had to adapt. Workers collect these, and the user sees each text once."""


def notice(text: str) -> None:
    warnings.warn(text, Notice, stacklevel=2)


@contextmanager
def keeping_notices() -> Iterator[list[str]]:
    """The list is filled when the block ends. The libraries' own warnings are dropped."""
    texts: list[str] = []
    with warnings.catch_warnings(record=True, action="always", category=Notice) as caught:
        yield texts
    texts += [str(warning.message) for warning in caught or () if warning.category is Notice]


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence with the nearest right name, if one is near, and a space before it."""
    folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean '{folded[nearest[0]]}'?" if nearest else ""


def unknown(kind: str, name: str, choices: Iterable[str]) -> UsageError:
    """The error for a mistyped name."""
    names = list(choices)
    return UsageError(
        f"Unknown {kind} '{name}'.{suggestion(name, names)} "
        f"Choose from: {some(names, 70) or 'none'}."
    )


def look_up(kind: str, name: str, table: Mapping[str, T]) -> T:
    if name not in table:
        raise unknown(kind, name, table)
    return table[name]


def some(names: Iterable[str], limit: int = 5) -> str:
    """The first few names, for a message: 'a, b and 7 more'."""
    listed = list(names)
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest


def offer(choices: Iterable[tuple[str, Sequence[str]]]) -> str:
    """A line for each meaning, ending in the options that choose it, ready to paste."""
    return "".join(f"\n  {meaning}:  {shlex.join(options)}" for meaning, options in choices)


def warn_of(what: str, ids: Iterable[str], limit: int = 5) -> None:
    if named := list(dict.fromkeys(ids)):
        brief = f"{what} ({len(named)})"
        log.warning("%s: %s.", brief, some(named, limit), extra={"brief": f"{brief}."})


@contextmanager
def keeping_warnings() -> Iterator[list[str]]:
    """The warnings that are logged meanwhile, without their lists of ids: reports get passed on."""
    kept: list[str] = []

    class Keeper(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            kept.append(getattr(record, "brief", None) or record.getMessage())
            if log.handlers == [self] and not logging.root.handlers and logging.lastResort:
                logging.lastResort.handle(record)  # as if there were no handler

    log.addHandler(keeper := Keeper(logging.WARNING))
    try:
        yield kept
    finally:
        log.removeHandler(keeper)


def optional_module(name: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise FeaturebankError(
            f'This needs {name}. Install it with: pip install "featurebank[{extra}]"'
        ) from error
