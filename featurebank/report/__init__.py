"""From results to files, pages and terminal text."""

from collections.abc import Callable

# From a sample's id to a small JPEG. With the code of a Subject, it shows the evidence for that.
Pictures = Callable[[str, int | None], bytes | None]

# Each is drawn by the function of that name, in comparison_figures.py, study_figures.py or
# model_figures.py.
OF_COMPARISON = ("leaderboard", "grid", "time", "selection", "convergence", "loss")
OF_STUDY = ("sites", "learning-curve")
OF_MODEL = (
    "confusion",
    "roc",
    "decision-curve",
    "precision-recall",
    "calibration",
    "agreement",
    "bland-altman",
)
FIGURE_NAMES = (*OF_COMPARISON, *OF_STUDY, *OF_MODEL, "map")
