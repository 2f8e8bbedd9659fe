"""Results as text for a terminal."""

from typing import Any

import pandas as pd
from tabulate import tabulate

from featurebank.classify.candidates import STEPS, pipeline_name
from featurebank.report import wording
from featurebank.report.wording import wrapped
from featurebank.score.results import Results
from featurebank.score.summary import Comparison, Level, Summary
from featurebank.support.numbers import shown
from featurebank.targets import Target

MOST_ROWS = 30
SHORT = {
    "balanced_accuracy": "bal. acc.",
    "average_precision": "avg. prec.",
    "within_one": "within one",
    **{name: name for name in ("kappa", "mae", "rmse")},
}


def results_text(results: Results) -> str:
    summary, target = results.findings, results.model.target
    data, chosen, score = summary.data, summary.chosen, summary.estimate
    interval = f"95% interval {shown(score.low)} to {shown(score.high)}"
    counts = f"{data.samples} samples, {target.described}"
    lines = [
        f"Model: {chosen.name}",
        f"{wording.sentence_case(score.name)} {shown(score.value)} ({interval}), {score.scope}.",
        wording.source_text(summary),
        wording.ranking_text(summary.comparison),
        target.scores_text(summary.scores),
        wording.single_diagnostic_text(summary),
        wording.baseline_text(summary, target),
        wording.ties_text(summary.comparison),
        wording.per_patient_text(summary, target),
        results.model.rule_text,
        wording.unused_text(summary),
        wording.against_text(summary),
        wording.travel_text(summary),
        wording.curve_text(summary),
    ]
    blocks = [
        f"{counts}, {wording.groups_text(summary)}",
        _leaderboard(results.leaderboard, summary.comparison, target) if summary.comparison else "",
        wrapped(lines),
        _members(summary, target) if target.words.brief else "",
        *(_breakdown(*breakdown) for breakdown in wording.breakdowns(summary)),
        wrapped([*summary.notes, *(f"Warning: {text}" for text in summary.warnings)]),
    ]
    return "\n\n".join(filter(None, blocks))


def _table(rows: list[list[Any]], headers: list[str], texts: int) -> str:
    aligned = ["left"] * texts + ["right"] * (len(headers) - texts)
    return tabulate(rows, headers, colalign=aligned, disable_numparse=True)


def _leaderboard(table: pd.DataFrame, comparison: Comparison, target: Target) -> str:
    metric, validation = comparison.ranked_by, comparison.cross_validation
    steps = [
        s for s in (*STEPS, "optimizer", "settings") if s in table and (table[s] != "none").any()
    ]
    scores = list(dict.fromkeys([metric, validation.estimate.metric, *target.printed]))
    times = ["select_seconds", "fit_seconds", "predict_seconds"]
    gain = ["gain (95% interval)"] * ("gain" in table)
    printed = table[(table.index < MOST_ROWS) | table[metric].isna()]
    rows = [
        ["*" if row["saved"] else "=" * row["tied_with_best"]]
        + [row[step] for step in steps]
        + [shown(row["n_features"], 0)]
        + [shown(row[name]) for name in scores]
        + [wording.gain_cell(row) for _ in gain]
        + [shown(row[name], 2) for name in times]
        for _, row in printed.iterrows()
    ]
    titles = [SHORT.get(name, validation.names[name]) for name in scores]
    headers = ["", *steps, "width", *titles, *gain, "select s", "fit s", "predict s"]
    folds = wording.folds_text(comparison)
    lines = [f"* saved; = cannot be told from the best. Scores from {folds}; seconds per fold."]
    if len(printed) < len(table):
        lines.append(f"leaderboard.csv has {len(table) - len(printed)} more rows.")
    for note, rows_with_note in table[table["note"] != ""].groupby("note", sort=False):
        first, more = pipeline_name(rows_with_note.iloc[0]), len(rows_with_note) - 1
        lines.append(f"{first}{f' and {more} more' * bool(more)}: {note}")
    return _table(rows, headers, 1 + len(steps)) + "\n" + wrapped(lines)


def _members(summary: Summary, target: Target) -> str:
    words, rows = target.words, wording.member_rows(summary, summary.scores).items()
    cells = [
        [name, int(row["n"]), *(shown(row.get(key)) for key in words.brief)] for name, row in rows
    ]
    return _table(cells, [words.member, "Samples", *(words.table[key] for key in words.brief)], 1)


def _breakdown(column: str, source: str, levels: dict[str, Level]) -> str:
    rows = [
        [
            value,
            at.name,
            wording.counts_cell(at),
            at.n,
            shown(at.value),
            f"{shown(at.low)} to {shown(at.high)}",
        ]
        for value, at in levels.items()
    ]
    return _table(
        rows, [f"{column}, in {source}", "metric", "labels", "samples", "score", "95% interval"], 3
    )
