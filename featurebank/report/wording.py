"""The sentences that the terminal and the report share."""

import math
import textwrap
from typing import Any

from featurebank.bank.layout import UNITS
from featurebank.errors import some
from featurebank.score.bootstrap import Estimate
from featurebank.score.summary import Comparison, Diagnostic, Interval, Level, Summary
from featurebank.support.numbers import shown
from featurebank.targets import Scores, Target

WIDTH = 100
CLINICAL = {
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "auc": "AUC",
}


def wrapped(lines: list[str]) -> str:
    return "\n".join(
        textwrap.fill(line, WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        for line in lines
        if line
    )


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def with_interval(figure: Estimate | Interval, digits: int = 3) -> str:
    if math.isnan(figure.value):
        return "-"
    numbers = figure.value, figure.low, figure.high
    small = max(map(abs, numbers)) < 0.005  # as an error in large units is
    value, low, high = (shown(n, digits) if small else f"{n:z.{digits}f}" for n in numbers)
    return f"{value} ({low} to {high})"


def gain_cell(row: Any) -> str:
    """Of a row of the leaderboard."""
    gain = Interval(row["gain"], row["gain_low"], row["gain_high"])
    return "reference" if gain == Interval(0, 0, 0) else with_interval(gain)


def counts_cell(level: Level) -> str:
    """A number has no counts, but a spread."""
    if not level.counts:
        return f"a constant scores {shown(level.constant)}"
    return some((f"{name}: {count}" for name, count in level.counts.items() if count), 5)


def diagnostic_text(name: str, found: Diagnostic, without: str = "") -> str:
    keys = (key for key in CLINICAL if key != without)
    each = (f"{CLINICAL[key]} {with_interval(getattr(found, key), 2)}" for key in keys)
    return f"For {name}: {', '.join(each)}."


def single_diagnostic_text(summary: Summary) -> str:
    """Several need a table."""
    if len(summary.diagnostics) != 1:
        return ""
    [(name, found)], comparison = summary.diagnostics.items(), summary.comparison
    picked = comparison and not summary.test and comparison.cross_validation.candidates > 1
    return diagnostic_text(name + ", uncorrected" * bool(picked), found, summary.estimate.metric)


def unused_text(summary: Summary) -> str:
    chosen = summary.chosen
    unused = [name for name, share in chosen.shares.items() if not share and not chosen.weights]
    return f"The saved model gives no weight to {listed(unused)}." * bool(unused)


def title(summary: Summary, target: Target) -> str:
    heading = summary.data.label_column
    named = heading and "," not in heading and heading not in target.title and heading != "label"
    return f"{heading}, {target.title}" if named else target.title


def against_text(summary: Summary) -> str:
    against = summary.comparison and summary.comparison.against
    if not (against and (gain := against.gain)):
        return ""
    verdict = (
        "Other features improve on"
        if gain.low > 0
        else "Other features do worse than"
        if gain.high < 0
        else "No gain is shown over"
    )
    return (
        f"{verdict} {against.features} alone: in cross-validation, {against.rival} is better "
        f"than {against.reference} by {with_interval(gain)} in {gain.name}, corrected for its "
        "having been picked."
    )


def travel_text(summary: Summary) -> str:
    travel = summary.comparison and summary.comparison.leave_out
    if not travel:
        return ""
    mean = f"{travel.mean.name} is on average {with_interval(travel.mean)}"
    text = f"On each {travel.column} when it is left out, {mean}."
    if travel.mixed and travel.cost:
        text += (
            f" In folds that mix them it is {shown(travel.mixed.value)}, so the cost of a new "
            f"{travel.column} is {with_interval(travel.cost)}."
        )
    return text


def curve_text(summary: Summary) -> str:
    curve = summary.comparison and summary.comparison.learning_curve
    if not curve:
        return ""
    if not (gain := curve.last_gain):
        return f"There are too few {counted_units(summary)} for a learning curve."
    scores = [f"{shown(point.value)} with {point.patients}" for point in curve.points]
    verdict = "more should help" if gain.low > 0 else "these data cannot show that more would help"
    return (
        f"{sentence_case(gain.name)} is {listed(scores)} training {counted_units(summary)}. The "
        f"last doubling gained {with_interval(gain)}, so {verdict}."
    )


def source_text(summary: Summary) -> str:
    """How the estimate was obtained."""
    comparison = summary.comparison
    if summary.test or not comparison:
        once = " once," if comparison else ""
        return f"Scored{once} on {summary.estimate.source}: {summary.scores.n} samples."
    validation = comparison.cross_validation
    text = f"From {folds_text(comparison)} on {summary.data.train} samples"
    if validation.candidates == 1:
        return text + "."
    return (
        f"{text}, corrected for picking the best of {validation.candidates} candidates "
        f"(uncorrected: {shown(validation.uncorrected)})."
    )


def folds_text(comparison: Comparison) -> str:
    repeats = comparison.folds[-1].repeat + 1
    folds = f"{len(comparison.folds) // repeats}-fold cross-validation"
    if comparison.leave_out:
        return f"{folds} by {comparison.leave_out.column}"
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


def baseline_text(summary: Summary, target: Target) -> str:
    baseline, names = summary.baseline, summary.scores.names
    scores = [f"{names[metric]} {shown(value)}" for metric, value in baseline.metrics.items()]
    return (
        f"Always answering {target.words.constant}, {answer_text(baseline.class_)}, gives "
        f"{listed(scores)}."
    )


def answer_text(answer: str | float) -> str:
    return answer if isinstance(answer, str) else f"{answer:.5g}"


def listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def units(summary: Summary) -> str:
    """What the groups are: patients, lesions, studies..."""
    return UNITS[summary.data.unit]


def counted_units(summary: Summary) -> str:
    """What folds and resamples are made of."""
    return "cases" if summary.data.without_patient else units(summary)


def groups_text(summary: Summary) -> str:
    data = summary.data
    if not data.patients:
        return "patients unknown"
    counted = f"{data.patients} {'known ' * bool(data.without_patient)}{units(summary)}"
    return counted + f" (from {data.groups_from})" * bool(data.groups_from)


def per_patient_text(summary: Summary, target: Target) -> str:
    scores, unit = summary.scores.per_patient, summary.data.unit
    if not scores:
        return ""
    lost, member = scores.classes_left_out, target.words.member.lower()
    left_out = {
        f"{units(summary)} with several labels": scores.left_out,
        f"samples without a {unit}": scores.samples_without_patient,
    }
    counts = [f"{count} {what}" for what, count in left_out.items() if count]
    return (
        f"Per {unit}, {target.words.pooled}: {scores.estimate.name} "
        f"{with_interval(scores.estimate)}, of {scores.n} {units(summary)} with one label."
        + f" Left out: {listed(counts)}." * bool(counts)
        + f" That leaves none of {member} {some(lost)}, so there is no mean over them." * bool(lost)
    )


def ties_text(comparison: Comparison | None) -> str:
    if comparison is None or len(comparison.tied_with_best) < 2:
        return ""
    return (
        f"In all, {len(comparison.tied_with_best)} candidates could be the best. "
        f"The fastest of them is {comparison.fastest_tied}."
    )


def member_rows(summary: Summary, scores: Scores) -> dict[str, dict[str, float]]:
    """Of each class, grade or finding that has any samples."""
    cutoffs = summary.chosen.cutoffs
    per_class = summary.per_class if scores is summary.scores else scores.per_class
    rows = {name: row for name, row in per_class.items() if row["n"]}
    return {name: row | {"threshold": cutoffs.get(name, math.nan)} for name, row in rows.items()}


def breakdowns(summary: Summary) -> list[tuple[str, str, dict[str, Level]]]:
    """Each --by column's levels, with where they were scored."""
    sources = [(summary.estimate.source, summary.test.by)] if summary.test else []
    if comparison := summary.comparison:
        sites = {travel.column: travel.sites} if (travel := comparison.leave_out) else {}
        sources.append(("cross-validation", comparison.cross_validation.by | sites))
    return [(column, source, levels) for source, by in sources for column, levels in by.items()]
