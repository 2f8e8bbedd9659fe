"""The look that all figures share."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from featurebank.report.fonts import text_width

INK, ACCENT, TIED, MUTED = "#1c2733", "#0b5cad", "#6aa5dc", "#98a3ae"
# Okabe and Ito's colours stay apart for colour-blind readers; their yellow is too pale on white.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a", "#555555")
HALF, FULL = 4.6, 9.4  # inches: half and all of the page's width
SLANTED: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}

SETTINGS: dict[Any, Any] = {
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans"],
    "text.parse_math": False,  # a class may be called $a$
    "text.color": INK,
    "figure.constrained_layout.w_pad": 0.1,  # a browser's font may run a little wider
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "grid.color": "#e6eaee",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.handlelength": 1.2,
    "legend.columnspacing": 1.2,
    "svg.fonttype": "none",  # text stays editable, and the browser finds fonts for any script
    "svg.hashsalt": "featurebank",
}


def canvas(width: float, height: float, x: str = "", y: str = "") -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.add_subplot(xlabel=x, ylabel=y)


def colours(count: int) -> Sequence[Any]:
    if count <= len(COLOURS):
        return COLOURS[:count]
    return list(matplotlib.colormaps["turbo"](np.linspace(0.03, 0.97, count)))


def shortened(text: str, limit: int = 24) -> str:
    if text_width(text) <= limit:
        return text
    half = max(2, limit * len(text) // text_width(text) // 2)
    return f"{text[:half]}…{text[1 - half :]}"


def legend_below(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Outside the axes, where it hides nothing; the figure grows to make room."""
    if len(labels) > 16:
        return
    width, height = figure.get_size_inches()
    columns = max(1, min(len(labels), int(width / (0.5 + 0.068 * max(map(text_width, labels))))))
    figure.set_size_inches(width, height + 0.2 * -(-len(labels) // columns))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def heat_map(
    axes: Axes, shades: np.ndarray, labels: np.ndarray, rows: Sequence[str], columns: Sequence[str]
) -> None:
    """`shades` run from 0 to 1."""
    gap = 1.5 if len(rows) < 30 else 0
    axes.pcolormesh(shades, cmap="Blues", vmin=-0.02, vmax=1.1, edgecolors="white", linewidth=gap)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    if max(shades.shape) > 40:
        return
    room = axes.get_figure(root=True).get_figwidth() * 9 / len(columns)  # type: ignore[union-attr]
    slant = SLANTED if max(map(text_width, columns)) > room else {}
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns, **slant)
    axes.set_yticks(np.arange(len(rows)) + 0.5, rows)
    for (row, column), label in np.ndenumerate(labels if max(shades.shape) <= 20 else labels[:0]):
        colour = "white" if shades[row, column] > 0.6 else INK
        axes.text(column + 0.5, row + 0.5, label, ha="center", va="center", color=colour, size=9)
