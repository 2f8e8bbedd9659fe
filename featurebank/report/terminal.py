"""Results as text for a terminal."""

from typing import Any

import pandas as pd
from tabulate import tabulate

from featurebank.report import wording
from featurebank.report.wording import number, wrapped
from featurebank.score.results import Results

MOST_ROWS = 30


def results_text(results: Results) -> str:
    summary = results.summary
    data, chosen = summary["data"], summary["chosen"]
    counts = f"{data['samples']} samples, {len(data['classes'])} classes"
    lines = [
        f"Model: {chosen['name']}",
        f"{wording.sentence_case(wording.estimate_text(summary))}, {summary['estimate']['scope']}.",
        wording.source_text(summary),
        wording.ranking_text(summary),
        wording.positive_text(summary),
        wording.baseline_text(summary),
        wording.ties_text(summary),
        wording.per_patient_text(summary),
        wording.cutoffs_text(chosen["cutoffs"], chosen["positive"]),
    ]
    blocks = [
        f"{counts}, {wording.groups_text(summary)}",
        _leaderboard(results.leaderboard, summary) if len(results.leaderboard) else "",
        wrapped(lines),
        *(_breakdown(*breakdown) for breakdown in wording.breakdowns(summary)),
        wrapped([*summary["notes"], *(f"Warning: {text}" for text in summary["warnings"])]),
    ]
    return "\n\n".join(filter(None, blocks))


def _table(rows: list[list[Any]], headers: list[str], texts: int) -> str:
    aligned = ["left"] * texts + ["right"] * (len(headers) - texts)
    return tabulate(rows, headers, colalign=aligned, disable_numparse=True)


def _leaderboard(table: pd.DataFrame, summary: dict[str, Any]) -> str:
    metric, names = summary["ranked_by"], summary["cross_validation"]["names"]
    steps = [s for s in ("features", "select", "balance", "head", "optimizer") if s in table]
    steps = [step for step in steps if (table[step] != "none").any()]
    scores = list(dict.fromkeys([metric, summary["settings"]["metric"], "accuracy", "auc"]))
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
    headers = [
        "",
        *steps,
        "width",
        *(names[s].replace("balanced accuracy", "bal. acc.") for s in scores),
    ]
    headers += ["select s", "fit s", "predict s"]
    folds = wording.folds_text(summary)
    lines = [f"* saved; = cannot be told from the best. Scores from {folds}; seconds per fold."]
    if len(shown) < len(table):
        lines.append(f"leaderboard.csv has {len(table) - len(shown)} more rows.")
    for note, rows_with_note in table[table["note"] != ""].groupby("note", sort=False):
        first, more = wording.candidate_name(rows_with_note.iloc[0]), len(rows_with_note) - 1
        lines.append(f"{first}{f' and {more} more' * bool(more)}: {note}")
    return _table(rows, headers, 1 + len(steps)) + "\n" + wrapped(lines)


def _breakdown(column: str, source: str, parts: dict[str, Any]) -> str:
    rows = [
        [
            value,
            part["name"],
            part["n"],
            number(part["value"]),
            f"{number(part['low'])} to {number(part['high'])}",
        ]
        for value, part in parts.items()
    ]
    return _table(rows, [f"{column}, in {source}", "metric", "samples", "score", "95% interval"], 2)
