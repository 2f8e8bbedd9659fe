"""The command line. This file sets up messages and errors; program.py has the commands."""

import atexit
import errno
import gc
import io
import logging
import sys
import warnings
from typing import Any

import click

from featurebank.commands.interrupts import ending_at_ctrl_c
from featurebank.errors import FeaturebankError, Notice, UsageError, log


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


def _show_notices_only(message: Warning | str, category: type, *_: Any, **__: Any) -> None:
    """The libraries' own warnings are addressed to programmers."""
    if issubclass(category, Notice):
        log.warning("%s", message)


def main(arguments: list[str] | None = None) -> None:
    atexit.register(gc.freeze)  # a last search for garbage would take half a second
    log.handlers = [_AboveProgressBar()]
    log.setLevel(logging.INFO)
    warnings.showwarning = _show_notices_only
    if isinstance(sys.stdout, io.TextIOWrapper):  # a redirected one may not be Unicode
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with ending_at_ctrl_c():
            from featurebank.commands.program import program  # now that Ctrl-C is seen to

            # On Windows, click would turn even a quoted --include "*.png" into file names.
            program(arguments, prog_name="featurebank", windows_expand_args=False)
    except (FeaturebankError, OSError, MemoryError) as error:
        click.echo(f"Error: {_explained(error)}", err=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)


def _explained(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer --jobs, or a narrower set such as NAME:final."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "The disk is full. Make room and run the same command again: it resumes."
    if isinstance(error, OSError) and error.filename:
        return f"Cannot use {error.filename2 or error.filename}: {error.strerror}."
    return str(error)
