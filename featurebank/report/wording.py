"""The sentences that the terminal and the report share."""

import textwrap
from collections.abc import Mapping
from typing import Any

import pandas as pd

from featurebank.bank.layout import UNITS
from featurebank.classify.evaluator import pipeline_name
from featurebank.errors import some
from featurebank.targets.metrics import WORDS

WIDTH = 100
MOST_CUTOFFS = 20


def wrapped(lines: list[str]) -> str:
    return "\n".join(
        textwrap.fill(line, WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        for line in lines
        if line
    )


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
        f"{estimate['name']} {estimate['value']:.3f} "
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


def ranking_name(summary: dict[str, Any]) -> str:
    return summary["cross_validation"]["names"][summary["ranked_by"]]


def ranking_text(summary: dict[str, Any]) -> str:
    """What chose the model, where that is not the headline's metric."""
    if "ranked_by" not in summary:
        return ""
    sentences, metric = [], summary["settings"]["metric"]
    if summary["ranked_by"] != metric:
        sentences.append(
            f"Candidates are ranked by {ranking_name(summary)}, since a nearly constant answer "
            f"could win on {summary['cross_validation']['names'][metric]}."
        )
    if "objective" in summary:
        sentences.append(f"The searches minimised {summary['objective']}.")
    return " ".join(sentences)


def baseline_text(summary: dict[str, Any]) -> str:
    baseline, names = summary["baseline"], headline_scores(summary)["names"]
    scores = [f"{names[m]} {value:.3f}" for m, value in baseline.items() if m != "class"]
    return f"Always answering the largest class, {baseline['class']}, gives {listed(scores)}."


def listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def cutoffs_text(cutoffs: Mapping[str, float], positive: str | None) -> str:
    if len(cutoffs) == 2:
        name = positive or list(cutoffs)[1]
        cutoff = f"{cutoffs[name]:.4g}"
        return f"The model predicts {name} when its probability is above the cut-off {cutoff}."
    stated = some((f"{name}={cutoff:.4g}" for name, cutoff in cutoffs.items()), MOST_CUTOFFS)
    return (
        "The model predicts the class whose probability is the largest multiple of its cut-off: "
        f"{stated}{'; model.json has them all' * (len(cutoffs) > MOST_CUTOFFS)}."
    )


def units(summary: dict[str, Any]) -> str:
    """What the groups are: patients, lesions, studies..."""
    return UNITS[summary["data"]["unit"]]


def groups_text(summary: dict[str, Any]) -> str:
    data = summary["data"]
    if not data["patients"]:
        return "patients unknown"
    counted = f"{data['patients']} {'known ' * bool(data['without_patient'])}{units(summary)}"
    return counted + f" (from {data['groups_from']})" * bool(data["groups_from"])


def per_patient_text(summary: dict[str, Any]) -> str:
    scores, unit = headline_scores(summary)["per_patient"], summary["data"]["unit"]
    if not scores:
        return ""
    lost = scores["classes_left_out"]
    metric = "accuracy" if lost else summary["estimate"]["metric"]
    left_out = {
        f"{units(summary)} with several labels": scores["left_out"],
        f"samples without a {unit}": scores["samples_without_patient"],
    }
    counts = [f"{count} {what}" for what, count in left_out.items() if count]
    return (
        f"Per {unit}, by majority: {scores['names'][metric]} {scores[metric]:.3f} "
        f"({scores['n']} {units(summary)} with one label)."
        + f" Left out: {listed(counts)}." * bool(counts)
        + f" That leaves none of class {some(lost)}, so there is no mean over classes." * bool(lost)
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
        f"{WORDS.get(m, m)} {number(scores[m])}" for m in ("recall", "specificity", "precision")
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
