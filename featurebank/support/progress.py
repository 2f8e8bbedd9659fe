"""The progress bar."""

import sys

from tqdm import tqdm


def progress_bar(title: str | None, total: int, unit: str) -> tqdm:
    """Rate and time left, on stderr. A log file gets a line now and then, not a stream."""
    live = sys.stderr.isatty()
    return tqdm(
        desc=title,
        disable=title is None,
        total=total,
        unit=f" {unit}",
        smoothing=0.05,
        bar_format=None if live else "{desc}: {n} of {total}{unit}, {remaining} left\n",
        mininterval=0.2 if live else 20,
        maxinterval=60,
        delay=0.5 if live else 5,
    )
