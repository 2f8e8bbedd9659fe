"""Results as text for a terminal."""

from typing import Any

import pandas as pd
from tabulate import tabulate

from featurebank.classify.candidates import STEPS, pipeline_name
from featurebank.report import wording
from featurebank.report.wording import number, wrapped
from featurebank.score.results import Results
from featurebank.score.summary import Comparison, Level

MOST_ROWS = 30


def results_text(results: Results) -> str:
    summary = results.findings
    data, chosen, score = summary.data, summary.chosen, summary.estimate
    interval = f"95% interval {score.low:.3f} to {score.high:.3f}"
    counts = f"{data.samples} samples, {len(data.classes)} classes"
    lines = [
        f"Model: {chosen.name}",
        f"{wording.sentence_case(score.name)} {score.value:.3f} ({interval}), {score.scope}.",
        wording.source_text(summary),
        wording.ranking_text(summary.comparison),
        wording.positive_text(summary),
        wording.baseline_text(summary),
        wording.ties_text(summary.comparison),
        wording.per_patient_text(summary),
        wording.cutoffs_text(chosen.cutoffs, chosen.positive),
    ]
    blocks = [
        f"{counts}, {wording.groups_text(summary)}",
        _leaderboard(results.leaderboard, summary.comparison) if summary.comparison else "",
        wrapped(lines),
        *(_breakdown(*breakdown) for breakdown in wording.breakdowns(summary)),
        wrapped([*summary.notes, *(f"Warning: {text}" for text in summary.warnings)]),
    ]
    return "\n\n".join(filter(None, blocks))


def _table(rows: list[list[Any]], headers: list[str], texts: int) -> str:
    aligned = ["left"] * texts + ["right"] * (len(headers) - texts)
    return tabulate(rows, headers, colalign=aligned, disable_numparse=True)


def _leaderboard(table: pd.DataFrame, comparison: Comparison) -> str:
    metric, validation = comparison.ranked_by, comparison.cross_validation
    steps = [
        s for s in (*STEPS, "optimizer", "settings") if s in table and (table[s] != "none").any()
    ]
    scores = list(dict.fromkeys([metric, validation.estimate.metric, "accuracy", "auc"]))
    times = ["select_seconds", "fit_seconds", "predict_seconds"]
    shown = table[(table.index < MOST_ROWS) | table[metric].isna()]
    rows = [
        ["*" if row["saved"] else "=" * row["tied_with_best"]]
        + [row[step] for step in steps]
        + [number(row["n_features"], 0)]
        + [number(row[name]) for name in scores]
        + [number(row[name], 2) for name in times]
        for _, row in shown.iterrows()
    ]
    titles = [validation.names[s].replace("balanced accuracy", "bal. acc.") for s in scores]
    headers = ["", *steps, "width", *titles, "select s", "fit s", "predict s"]
    folds = wording.folds_text(comparison)
    lines = [f"* saved; = cannot be told from the best. Scores from {folds}; seconds per fold."]
    if len(shown) < len(table):
        lines.append(f"leaderboard.csv has {len(table) - len(shown)} more rows.")
    for note, rows_with_note in table[table["note"] != ""].groupby("note", sort=False):
        first, more = pipeline_name(rows_with_note.iloc[0]), len(rows_with_note) - 1
        lines.append(f"{first}{f' and {more} more' * bool(more)}: {note}")
    return _table(rows, headers, 1 + len(steps)) + "\n" + wrapped(lines)


def _breakdown(column: str, source: str, levels: dict[str, Level]) -> str:
    rows = [
        [value, at.name, at.n, number(at.value), f"{number(at.low)} to {number(at.high)}"]
        for value, at in levels.items()
    ]
    return _table(rows, [f"{column}, in {source}", "metric", "samples", "score", "95% interval"], 2)
