"""Figures that compare the candidates."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from featurebank.classify.candidates import pipeline_name
from featurebank.report import style
from featurebank.report.wording import ranking_name, sentence_case
from featurebank.score.results import Results
from featurebank.score.summary import Comparison
from featurebank.support.numbers import shown

MOST_ROWS = 25
ON_DOT = {"color": "white", "size": 8, "weight": "bold", "ha": "center", "va": "center_baseline"}


def _scored(results: Results, comparison: Comparison) -> tuple[pd.DataFrame, str, str]:
    """The rows that have a score, best first, with the metric that ranks and its title."""
    metric, title = comparison.ranked_by, sentence_case(ranking_name(comparison))
    return results.leaderboard.dropna(subset=metric), metric, title


def _colours(table: pd.DataFrame) -> np.ndarray:
    return np.select(
        [table["saved"], table["tied_with_best"]], [style.ACCENT, style.TIED], style.MUTED
    )


def leaderboard(results: Results, comparison: Comparison) -> Figure | None:
    table, metric, name = _scored(results, comparison)
    if len(table) < 2:
        return None
    table = table.head(MOST_ROWS)
    title = f"{name} in cross-validation, with its 95% interval"
    figure, axes = style.canvas(style.FULL, 0.75 + 0.26 * len(table), title)
    places = np.arange(len(table))
    axes.hlines(places, table["low"], table["high"], list(_colours(table)), linewidth=2)
    axes.scatter(table[metric], places, 40, _colours(table), zorder=3, clip_on=False)
    names = [
        f"{n + 1}. {style.shortened(pipeline_name(row), 64)}"
        for n, (_, row) in enumerate(table.iterrows())
    ]
    axes.set_yticks(places, names)
    axes.set_ylim(len(table) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    return figure


def grid(results: Results, comparison: Comparison) -> Figure | None:
    table, metric, _ = _scored(results, comparison)
    if len(table) < 2 or table["head"].nunique() * table["features"].nunique() < 2:
        return None
    best = table.pivot_table(metric, "features", "head", "first", sort=False)
    figure, axes = style.canvas(
        style.HALF if best.shape[1] <= 5 else style.FULL, 1.0 + 0.45 * len(best)
    )
    values = best.to_numpy(float)
    # Differences of under a tenth should not look like night and day.
    behind = np.abs(values - table[metric].iloc[0])
    span = 1 if results.model.target.metric(metric).bounded else np.nanmax(np.abs(values)) or 1
    shades = 1 - behind / max(span / 10, np.nanmax(behind))
    labels = np.where(np.isnan(values), "", np.vectorize(shown)(values))
    style.heat_map(
        axes, shades, labels, [style.shortened(name, 22) for name in best.index], list(best)
    )
    return figure


def time(results: Results, comparison: Comparison) -> Figure | None:
    table, metric, name = _scored(results, comparison)
    if len(table) < 2:
        return None
    seconds = table.filter(like="_seconds").sum(axis=1).clip(lower=1e-3)
    names = "Seconds per fold to select, fit and predict", name
    figure, axes = style.canvas(style.HALF, 3.3, *names)
    axes.set_xscale("log")
    colours = _colours(table)
    for number in reversed(range(len(table))):  # so that the better lie on top
        place, order = (seconds.iloc[number], table[metric].iloc[number]), len(table) - number
        area = 190 if number < MOST_ROWS else 30
        axes.scatter(*place, area, colours[number], edgecolors="white", zorder=order)
        if number < MOST_ROWS:
            axes.text(*place, str(number + 1), ON_DOT, zorder=order)
    axes.set_xlim(seconds.min() / 1.8, seconds.max() * 1.8)
    axes.margins(y=0.15)
    narrow = seconds.max() / seconds.min() < 30
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if narrow else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid()
    return figure


def selection(results: Results, comparison: Comparison) -> Figure | None:
    selected = comparison.selection
    if not selected or not selected.folds_keeping:
        return None
    folds = len(selected.kept_per_fold)
    counts = np.bincount(list(selected.folds_keeping.values()), minlength=folds + 1)[1:]
    figure, axes = style.canvas(style.HALF, 3.9, "Folds that kept the feature", "Features")
    axes.bar_label(axes.bar(np.arange(folds) + 1, counts, color=style.ACCENT), padding=2)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.margins(y=0.12)
    return figure


def convergence(results: Results, comparison: Comparison) -> Figure | None:
    if not len(results.trials):
        return None
    chosen, trials = results.findings.chosen, results.trials
    steps = ["features", "select", "balance"]
    trials = trials[(trials[steps] == [getattr(chosen, step) for step in steps]).all(axis=1)]
    best = trials.groupby(["optimizer", "fold"])["objective"].cummin().replace(np.inf, np.nan)
    means = best.groupby([trials["optimizer"], trials["evaluation"]], sort=False).mean()
    names = list(trials["optimizer"].unique())
    figure, axes = style.canvas(style.HALF, 3.5, "Evaluations", "Best objective so far")
    lines = []
    for name, colour in zip(names, style.colours(len(names)), strict=True):
        look = {"color": style.MUTED, "linestyle": "--"} if name == "random" else {"color": colour}
        lines += axes.step(means[name].index, means[name], where="post", **look)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid()
    style.legend_below(figure, lines, names)
    return figure


def loss(results: Results, comparison: Comparison) -> Figure | None:
    state = results.model.lead.head.state_
    if "loss_curve" not in state:
        return None
    figure = Figure((style.HALF, 3.7), layout="constrained")
    names = [name for name in ("loss", "accuracy") if f"{name}_curve" in state]
    panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    for axes, name in zip(panels, names, strict=True):
        curve = state[f"{name}_curve"]
        axes.plot(np.arange(len(curve)) + 1, curve, color=style.ACCENT)
        axes.set_ylabel(f"Training {name}")
        axes.grid()
    panels[-1].set_xlabel("Epoch")
    panels[-1].xaxis.get_major_locator().set_params(integer=True)
    return figure
