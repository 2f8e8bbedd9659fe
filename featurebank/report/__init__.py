"""From results to files, pages and terminal text."""

from collections.abc import Callable

Pictures = Callable[[str], bytes | None]  # a sample's id to a small JPEG

FIGURE_NAMES = (  # those of page.py
    *("leaderboard", "grid", "time", "confusion", "roc", "precision-recall", "calibration"),
    *("map", "selection", "convergence", "loss"),
)
