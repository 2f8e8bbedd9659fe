"""The sentences that the terminal and the report share."""

from typing import Any

import pandas as pd

from featurebank.classify.evaluator import pipeline_name

METRIC_NAMES = {"auc": "AUC", "f1": "F1", "mcc": "MCC", "gmean": "G-mean", "recall": "sensitivity"}


def metric_name(metric: str) -> str:
    return METRIC_NAMES.get(metric, metric.replace("_", " "))


def number(value: float, digits: int = 3) -> str:
    return "-" if pd.isna(value) else f"{value:.{digits}f}"


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def candidate_name(row: Any) -> str:
    """From a row of the leaderboard."""
    return pipeline_name(row, row.get("optimizer", ""))


def estimate_text(summary: dict[str, Any]) -> str:
    estimate = summary["estimate"]
    return (
        f"{metric_name(estimate['metric'])} {estimate['value']:.3f} "
        f"(95% interval {estimate['low']:.3f} to {estimate['high']:.3f})"
    )


def source_text(summary: dict[str, Any]) -> str:
    """How the estimate was obtained."""
    if summary.get("test"):
        once = ", once" if "cross_validation" in summary else ""
        return f"Scored{once} on {summary['estimate']['source']}: {summary['test']['n']} samples."
    validation = summary["cross_validation"]
    text = f"From {folds_text(summary)} on {summary['data']['train']} samples"
    if validation["candidates"] == 1:
        return text + "."
    return (
        f"{text}, corrected for picking the best of {validation['candidates']} candidates "
        f"(uncorrected: {validation['uncorrected']:.3f})."
    )


def folds_text(summary: dict[str, Any]) -> str:
    repeats = summary["folds"][-1]["repeat"] + 1
    folds = f"{len(summary['folds']) // repeats}-fold cross-validation"
    return f"{repeats} repeats of {folds}" if repeats > 1 else folds


def baseline_text(summary: dict[str, Any]) -> str:
    baseline, metric = summary["baseline"], summary["estimate"]["metric"]
    scores = [f"{metric_name(m)} {baseline[m]:.3f}" for m in dict.fromkeys([metric, "accuracy"])]
    return f"Always answering the largest class, {baseline['class']}, gives {' and '.join(scores)}."


def patients_text(summary: dict[str, Any]) -> str:
    data = summary["data"]
    if not data["patients"]:
        return "patients unknown"
    if data["without_patient"]:
        return f"{data['patients']} known patients"
    return f"{data['patients']} patients" + f" (from {data['groups_from']})" * bool(
        data["groups_from"]
    )


def ties_text(summary: dict[str, Any]) -> str:
    tied = summary.get("tied_with_best", [])
    if len(tied) < 2:
        return ""
    return (
        f"In all, {len(tied)} candidates could be the best. "
        f"The fastest of them is {summary['fastest_tied']}."
    )


def positive_text(summary: dict[str, Any]) -> str:
    positive = summary["chosen"]["positive"]
    if not positive:
        return ""
    scores = summary["per_class"][positive]
    shown = [
        f"{metric_name(m)} {number(scores[m])}" for m in ("recall", "specificity", "precision")
    ]
    return f"For {positive}: {', '.join(shown)}." if scores["n"] else ""


def breakdowns(summary: dict[str, Any]) -> list[tuple[str, str, dict[str, Any]]]:
    """Each --by column's parts, with where they were scored."""
    sources = {"test": summary["estimate"]["source"], "cross_validation": "cross-validation"}
    return [
        (column, source, parts)
        for key, source in sources.items()
        for column, parts in (summary.get(key) or {}).get("by", {}).items()
    ]


def headline_scores(summary: dict[str, Any]) -> dict[str, Any]:
    return summary["test"] or summary["cross_validation"]
