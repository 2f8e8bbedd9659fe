"""The sentences that the terminal and the report share."""

import textwrap
from collections.abc import Mapping

import pandas as pd

from featurebank.bank.layout import UNITS
from featurebank.errors import some
from featurebank.score.summary import Comparison, Level, Summary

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


def source_text(summary: Summary) -> str:
    """How the estimate was obtained."""
    comparison = summary.comparison
    if summary.test or not comparison:
        once = ", once" if comparison else ""
        return f"Scored{once} on {summary.estimate.source}: {summary.scores.n} samples."
    validation = comparison.cross_validation
    text = f"From {folds_text(comparison)} on {summary.data.train} samples"
    if validation.candidates == 1:
        return text + "."
    return (
        f"{text}, corrected for picking the best of {validation.candidates} candidates "
        f"(uncorrected: {validation.uncorrected:.3f})."
    )


def folds_text(comparison: Comparison) -> str:
    repeats = comparison.folds[-1].repeat + 1
    folds = f"{len(comparison.folds) // repeats}-fold cross-validation"
    return f"{repeats} repeats of {folds}" if repeats > 1 else folds


def ranking_name(comparison: Comparison) -> str:
    return comparison.cross_validation.names[comparison.ranked_by]


def ranking_text(comparison: Comparison | None) -> str:
    """What chose the model, where that is not the headline's metric."""
    if comparison is None:
        return ""
    sentences, headline = [], comparison.cross_validation.estimate
    if comparison.ranked_by != headline.metric:
        sentences.append(
            f"Candidates are ranked by {ranking_name(comparison)}, since a nearly constant answer "
            f"could win on {headline.name}."
        )
    if comparison.objective:
        sentences.append(f"The searches minimised {comparison.objective}.")
    return " ".join(sentences)


def baseline_text(summary: Summary) -> str:
    baseline, names = summary.baseline, summary.scores.names
    scores = [f"{names[metric]} {value:.3f}" for metric, value in baseline.metrics.items()]
    return f"Always answering the largest class, {baseline.class_}, gives {listed(scores)}."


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


def units(summary: Summary) -> str:
    """What the groups are: patients, lesions, studies..."""
    return UNITS[summary.data.unit]


def groups_text(summary: Summary) -> str:
    data = summary.data
    if not data.patients:
        return "patients unknown"
    counted = f"{data.patients} {'known ' * bool(data.without_patient)}{units(summary)}"
    return counted + f" (from {data.groups_from})" * bool(data.groups_from)


def per_patient_text(summary: Summary) -> str:
    scores, unit = summary.scores.per_patient, summary.data.unit
    if not scores:
        return ""
    lost = scores.classes_left_out
    metric = "accuracy" if lost else summary.estimate.metric
    left_out = {
        f"{units(summary)} with several labels": scores.left_out,
        f"samples without a {unit}": scores.samples_without_patient,
    }
    counts = [f"{count} {what}" for what, count in left_out.items() if count]
    return (
        f"Per {unit}, by majority: {scores.names[metric]} {scores.metrics[metric]:.3f} "
        f"({scores.n} {units(summary)} with one label)."
        + f" Left out: {listed(counts)}." * bool(counts)
        + f" That leaves none of class {some(lost)}, so there is no mean over classes." * bool(lost)
    )


def ties_text(comparison: Comparison | None) -> str:
    if comparison is None or len(comparison.tied_with_best) < 2:
        return ""
    return (
        f"In all, {len(comparison.tied_with_best)} candidates could be the best. "
        f"The fastest of them is {comparison.fastest_tied}."
    )


def positive_text(summary: Summary) -> str:
    positive = summary.chosen.positive
    if not positive:
        return ""
    scores = summary.scores.per_class[positive]
    words = {"recall": "sensitivity", "specificity": "specificity", "precision": "precision"}
    shown = [f"{word} {number(scores[metric])}" for metric, word in words.items()]
    return f"For {positive}: {', '.join(shown)}." if scores["n"] else ""


def breakdowns(summary: Summary) -> list[tuple[str, str, dict[str, Level]]]:
    """Each --by column's levels, with where they were scored."""
    sources = [(summary.estimate.source, summary.test)] if summary.test else []
    if summary.comparison:
        sources.append(("cross-validation", summary.comparison.cross_validation))
    return [
        (column, source, levels)
        for source, scores in sources
        for column, levels in scores.by.items()
    ]
