"""Figures of how the score varies: between sites, and with the number of patients."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from featurebank.report import style, wording
from featurebank.score.results import Results
from featurebank.score.summary import Comparison

MOST_SITES = 60


def sites(results: Results, comparison: Comparison) -> Figure | None:
    """A forest plot. A site that has only one label has another metric, and no place in it."""
    if not (travel := comparison.leave_out):
        return None
    alike = [(name, at) for name, at in travel.sites.items() if at.metric == travel.mean.metric]
    rows = [
        *(
            (f"{style.shortened(name)} (n = {at.n})", at, style.INK, "s")
            for name, at in alike[:MOST_SITES]
        ),
        ("Mean, by their size", travel.mean, style.ACCENT, "D"),
        *([("All, mixed in the folds", travel.mixed, style.MUTED, "D")] if travel.mixed else []),
    ]
    title = f"{wording.sentence_case(travel.mean.name)}, with its 95% interval"
    figure, axes = style.canvas(style.FULL, 0.75 + 0.28 * len(rows), title)
    axes.axvline(travel.mean.value, linestyle=":", color=style.TIED)
    for place, (_, score, colour, marker) in enumerate(rows):
        axes.hlines(place, score.low, score.high, colour, linewidth=1.5)
        axes.scatter(score.value, place, 36, colour, marker=marker, zorder=3, clip_on=False)
    axes.set_yticks(range(len(rows)), [row[0] for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    figures = axes.secondary_yaxis("right")
    figures.set_ticks(range(len(rows)), [wording.with_interval(row[1]) for row in rows])
    figures.spines[:].set_visible(False)
    for each in (axes, figures):
        each.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    return figure


def learning_curve(results: Results, comparison: Comparison) -> Figure | None:
    if not (points := comparison.learning_curve and comparison.learning_curve.points):
        return None
    patients, value, low, high = np.array([(p.patients, p.value, p.low, p.high) for p in points]).T
    names = f"Training {wording.counted_units(results.findings)} per fold", points[0].name
    figure, axes = style.canvas(style.HALF, 3.3, *map(wording.sentence_case, names))
    axes.fill_between(patients, low, high, color=style.TIED, alpha=0.25, linewidth=0)
    axes.plot(patients, value, "o-", color=style.ACCENT)
    axes.set_xscale("log")
    axes.set_xticks(patients, [f"{count:.0f}" for count in patients])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid()
    return figure
