"""Figures of the chosen model's answers."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from featurebank.report import style
from featurebank.score.results import Results
from featurebank.targets.class_metrics import calibration_bins

CURVE_POINTS = 1000


def headline_rows(results: Results) -> pd.DataFrame:
    """The predictions behind the headline: the test rows if there are any."""
    table = results.predictions
    return table[table["fold"] == "test"] if results.findings.test else table


def confusion(results: Results) -> Figure:
    counts = np.array(results.findings.scores.confusion)
    names = [style.shortened(name, 18) for name in results.model.classes]
    side = style.HALF if len(names) <= 10 else style.FULL
    figure, axes = style.canvas(
        side, side * (0.85 if len(names) < 4 else 0.92), "Predicted", "True class"
    )
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    style.heat_map(axes, shares, np.where(counts > 0, counts.astype(str), "·"), names, names)
    return figure


def roc(results: Results) -> Figure:
    figure = _curves(results, lambda y, p: roc_curve(y, p)[:2], "1 - specificity", "Sensitivity")
    figure.axes[0].plot([0, 1], [0, 1], ":", color=style.MUTED)
    return figure


def precision_recall(results: Results) -> Figure:
    return _curves(
        results, lambda y, p: precision_recall_curve(y, p)[1::-1], "Sensitivity", "Precision"
    )


def _curves(results: Results, curve: Callable, x_name: str, y_name: str) -> Figure:
    table, classes = headline_rows(results), results.model.classes
    figure, axes = style.canvas(style.HALF, 3.7, x_name, y_name)
    lines, names = [], []
    for name, colour in zip(classes, style.colours(len(classes)), strict=True):
        members = table["label"] == name
        if members.nunique() == 2:
            x, y = curve(members, table[f"p_{name}"])
            kept = np.unique(np.linspace(0, len(x) - 1, CURVE_POINTS).astype(int))
            lines += axes.plot(x[kept], y[kept], color=colour, linewidth=1.4)
            names.append(style.shortened(name))
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.grid()
    if lines:
        style.legend_below(figure, lines, names)
    return figure


def calibration(results: Results) -> Figure:
    table, classes = headline_rows(results), results.model.classes
    probabilities = table[[f"p_{name}" for name in classes]].to_numpy()
    if len(classes) == 2:
        name = results.model.target.positive or classes[1]
        stated, happened = table[f"p_{name}"].to_numpy(), table["label"] == name
        names = f"Stated probability of {style.shortened(name)}", "Share that really are"
    else:
        stated, happened = probabilities.max(axis=1), table["likeliest"] == table["label"]
        names = "Stated probability of the likeliest class", "Share that really are that class"
    bins = calibration_bins(stated)
    grouped = pd.DataFrame({"stated": stated, "happened": np.asarray(happened)}).groupby(bins)
    means, sizes = grouped.mean(), grouped.size()
    figure, axes = style.canvas(style.HALF, 3.9, *names)
    axes.plot([0, 1], [0, 1], ":", color=style.MUTED)
    axes.plot(means["stated"], means["happened"], color=style.TIED, linewidth=1)
    area = 10 + 220 * sizes / sizes.max()
    axes.scatter(means["stated"], means["happened"], area, style.ACCENT, zorder=3, clip_on=False)
    axes.set(xlim=(-0.02, 1.04), ylim=(-0.02, 1.04))
    axes.grid()
    return figure


def feature_map(results: Results, points: np.ndarray, width: float) -> Figure | None:
    if not len(points):
        return None
    y, classes = results.mapped[1], results.model.classes
    figure, axes = style.canvas(width, 3.7)
    across, up = points.T
    dots = [
        axes.scatter(across[y == code], up[y == code], 14, color=colour, alpha=0.8, linewidths=0)
        for code, colour in enumerate(style.colours(len(classes)))
    ]
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color="#e6eaee")
    style.legend_below(figure, dots, [style.shortened(name) for name in classes])
    return figure
