"""Figures of the chosen model's answers."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from featurebank.report import style
from featurebank.score.diagnostics import THRESHOLDS
from featurebank.score.results import Results
from featurebank.support.numbers import shown
from featurebank.targets.base import Question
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
        side,
        side * (0.85 if len(names) < 4 else 0.92),
        "Predicted",
        f"True {results.model.target.words.member.lower()}",
    )
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    style.heat_map(axes, shares, np.where(counts > 0, counts.astype(str), "·"), names, names)
    return figure


def roc(results: Results) -> Figure | None:
    if not results.findings.diagnostics:
        return None
    figure = _curves(
        results, lambda q: roc_curve(q.y, _stated(q))[:2], "1 - specificity", "Sensitivity"
    )
    axes, found = figure.axes[0], results.findings.diagnostics.values()
    for at, colour in zip(found, style.colours(len(found)), strict=True):
        axes.scatter(
            1 - at.specificity.value,
            at.sensitivity.value,
            45,
            color=colour,
            edgecolors="white",
            zorder=3,
        )
    axes.plot([0, 1], [0, 1], ":", color=style.MUTED)
    return figure


def precision_recall(results: Results) -> Figure | None:
    if not results.findings.diagnostics:
        return None
    return _curves(
        results,
        lambda q: precision_recall_curve(q.y, _stated(q))[1::-1],
        "Sensitivity",
        "Precision",
    )


def decision_curve(results: Results) -> Figure | None:
    """Dashed beside each model's line: acting on every sample. Acting on none has no benefit."""
    if not (found := results.findings.diagnostics):
        return None
    names = "Threshold probability", "Net benefit"
    figure = _curves(results, lambda q: (THRESHOLDS, np.array(found[q.name].net_benefit)), *names)
    axes, shares = figure.axes[0], [question.y.mean() for question in _questions(results)]
    for share, colour in zip(shares, style.colours(len(shares)), strict=True):
        everyone = (share - THRESHOLDS) / (1 - THRESHOLDS)
        axes.plot(THRESHOLDS, everyone, "--", color=colour, linewidth=0.8, alpha=0.7)
    axes.axhline(0, linestyle=":", color=style.INK, linewidth=0.8)
    axes.set_ylim(np.array([-0.15, 1.1]) * max(shares))
    return figure


def _questions(results: Results) -> list[Question]:
    return list(results.model.target.questions(results.headline.y, results.headline.answers))


def _stated(question: Question) -> np.ndarray:
    return question.answers.probabilities[:, 1]


def _curves(results: Results, curve: Callable, x_name: str, y_name: str) -> Figure:
    figure, axes = style.canvas(style.HALF, 3.7, x_name, y_name)
    lines, questions = [], _questions(results)
    for question, colour in zip(questions, style.colours(len(questions)), strict=True):
        x, y = curve(question)
        kept = np.unique(np.linspace(0, len(x) - 1, CURVE_POINTS).astype(int))
        lines += axes.plot(x[kept], y[kept], color=colour, linewidth=1.4)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.grid()
    style.legend_below(figure, lines, [style.shortened(each.name) for each in questions])
    return figure


def calibration(results: Results) -> Figure | None:
    table, questions = headline_rows(results), _questions(results)
    member = results.model.target.words.member.lower()
    if len(questions) != 1 and "likeliest" in table:
        stated = results.headline.answers.probabilities.max(axis=1)
        happened = (table["likeliest"] == table["label"]).to_numpy()
        names = f"Stated probability of the likeliest {member}", f"Share that are that {member}"
    elif questions:
        stated = np.concatenate(list(map(_stated, questions)))
        happened = np.concatenate([question.y for question in questions])
        name = f"a {member}" if questions[1:] else style.shortened(questions[0].name)
        names = f"Stated probability of {name}", "Observed share"
    else:
        return None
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


def agreement(results: Results) -> Figure:
    table, name = headline_rows(results), style.shortened(results.model.target.described, 36)
    figure, axes = style.canvas(style.HALF, 4.2, f"True {name}", "Predicted")
    ends = np.array([table[["label", "predicted"]].agg(how).agg(how) for how in ("min", "max")])
    ends = ends + np.ptp(ends) * np.array([-0.04, 0.04])
    margin = (table["high"] - table["predicted"]).median()
    axes.fill_between(ends, ends - margin, ends + margin, color=style.TIED, alpha=0.2, linewidth=0)
    axes.plot(ends, ends, ":", color=style.MUTED)
    _dots(axes, table["label"], table["predicted"])
    axes.set(xlim=ends, ylim=ends)
    return figure


def bland_altman(results: Results) -> Figure:
    table, found = headline_rows(results), results.findings.scores.metrics
    names = "Mean of predicted and true", "Predicted minus true"
    figure, axes = style.canvas(style.HALF, 4.2, *names)
    _dots(axes, (table["predicted"] + table["label"]) / 2, table["predicted"] - table["label"])
    levels = [found[name] for name in ("agreement_low", "bias", "agreement_high")]
    if np.isfinite(levels).all():
        for level, line in zip(levels, ("--", "-", "--"), strict=True):
            axes.axhline(level, linestyle=line, color=style.INK, linewidth=0.8)
        axes.secondary_yaxis("right").set_ticks(levels, [shown(level) for level in levels])
    return figure


def _dots(axes: Axes, x: pd.Series, y: pd.Series) -> None:
    """Many become one picture within the SVG, which would otherwise be huge."""
    many = len(x) > CURVE_POINTS
    opacity = float(np.clip(15 / len(x) ** 0.5, 0.05, 0.8))
    axes.scatter(x, y, 14, style.ACCENT, alpha=opacity, linewidths=0, rasterized=many)
    axes.grid()


def feature_map(results: Results, points: np.ndarray, width: float) -> Figure | None:
    if not len(points):
        return None
    y, classes = results.mapped[1], results.model.target.stratum_names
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
