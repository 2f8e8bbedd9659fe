"""The one place where a Summary is made, for a comparison and for an evaluation alike."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from featurebank.bank.layout import UNITS
from featurebank.classify.candidates import STEPS, Candidate, pipeline_name
from featurebank.classify.model import Model
from featurebank.cohort.cohort import Cohort
from featurebank.options import ReportOptions
from featurebank.options.provenance import Origin
from featurebank.score import summary
from featurebank.score.answered import Answered
from featurebank.score.bootstrap import Estimate
from featurebank.score.clues import breakdown_columns, file_type
from featurebank.score.participants import flow, participants, subgroup_columns
from featurebank.score.threats import cohort_threats, drift_threats, score_threats
from featurebank.support.spelling import heading_among
from featurebank.support.versions import library_versions
from featurebank.targets.base import counts_text

MOST_SUBGROUPS = 5


def judged_metrics(model: Model) -> list[str]:
    """The headline's metric, then the one that ranks, if that is another."""
    metric = model.description.metric
    return list(dict.fromkeys([metric, model.target.ranking_metric(metric).name]))


def summarise(
    model: Model,
    headline: Answered,
    estimates: Sequence[Estimate],
    options: ReportOptions,
    origin: Origin,
    *,
    imported: dict[str, np.ndarray],
    shapes: np.ndarray | None,
    clues: dict[str, summary.Clue],
    shares: dict[str, float] | None = None,
    warnings: Sequence[str] = (),
    notes: Sequence[str] = (),
    candidate: Candidate | None = None,
    comparison: summary.Comparison | None = None,
    drift: summary.Drift | None = None,
) -> summary.Summary:
    """`estimates` are of the `judged_metrics`. `warnings` and `notes` follow the usual ones.

    `imported` are clinical predictors' columns, and `shapes` the sizes of the images.
    """
    cohort, target, described = headline.cohort, model.target, model.description
    learnt_from = cohort.train if len(cohort.train) else cohort.test
    constant = replace(headline, answers=target.baseline(cohort.y[learnt_from], len(headline.rows)))
    baseline = {m: constant.score(m) for m in (*(e.metric for e in estimates), target.simplest)}
    ranked, tested = estimates[-1], len(cohort.test) > 0
    source = cohort.test_name if tested else "cross-validation"
    steps = {step: getattr(described, step) for step in STEPS}
    by = breakdown_columns(options.by, clues)
    test = headline.scores(described.metric, by) if tested else None
    shown = [*by, *([comparison.leave_out.column] if comparison and comparison.leave_out else [])]
    return summary.Summary(
        intervals=[headline.estimate(m) for m in target.printed if np.isfinite(headline.score(m))],
        subgroups={
            column: headline.by(column, ranked.metric)
            for column in subgroup_columns(cohort)[:MOST_SUBGROUPS]
            if not any(heading_among(name, [column]) for name in shown)
        },
        diagnostics=headline.diagnostics(),
        clues=clues,
        target=target.name,
        estimate=summary.Headline(**vars(estimates[0]), source=source, scope=_scope(cohort, model)),
        baseline=summary.Baseline(target.decode(constant.answers.predicted[:1]).item(), baseline),
        warnings=[
            *drift_threats(drift),
            *cohort_threats(cohort, headline.rows),
            *score_threats(target, ranked, baseline[ranked.metric]),
            *warnings,
        ],
        notes=[*cohort_notes(cohort), *notes],
        chosen=summary.Chosen(
            str(candidate) if candidate else pipeline_name(steps),
            **steps,
            params={} if described.weights else model.lead.head.settings,
            n_features=max(member.transform.kept for member in model.members),
            positive=target.positive,
            cutoffs=model.cutoffs,
            optimizer=candidate.optimizer if candidate else "",
            shares=shares or {},
            weights=described.weights,
        ),
        data=_data(cohort, imported, shapes, "tiles" if model.takes_slides else "frames"),
        versions=library_versions(),
        test=test,
        comparison=comparison,
        drift=drift,
        origin=origin,
    )


def _scope(cohort: Cohort, model: Model) -> str:
    each = "per slide" if model.takes_slides else "per image"
    if cohort.without_patient:
        return f"{each}, patients unknown"
    # Whether a second cohort's patients were in training cannot be known: a model holds no ids.
    return each + f", on new {UNITS[cohort.unit]}" * (len(cohort.train) > 0)


def cohort_notes(cohort: Cohort) -> list[str]:
    notes = [f"Left out {count} samples that {why}." for why, count in cohort.left_out.items()]
    notes += cohort.target.notes
    if cohort.unit == "exam":
        notes.append("Each frame is a sample, and the frames of one exam are never split.")
    if cohort.index.skipped:
        notes.append(f"{len(cohort.index.skipped)} files could not be used.")
    if len(clusters := cohort.duplicates[cohort.duplicates >= 0]):
        notes.append(
            f"{len(clusters)} images have an exact or near copy, in {len(np.unique(clusters))} "
            "clusters. A cluster counts as one case, and is never split."
        )
    return notes


def _images(ids: np.ndarray, shapes: np.ndarray, parts: str) -> str:
    def span(sizes: np.ndarray) -> str:
        return " to ".join(map(str, dict.fromkeys([sizes.min(), sizes.max()])))

    kinds = counts_text(file_type(id) or "DICOM" for id in ids)
    height, width, _, frames = shapes.T
    deep = f", with {span(frames)} {parts}" * bool(frames.max() > 1)
    return f"{span(width)} pixels wide and {span(height)} high{deep}; file types: {kinds}"


def _data(
    cohort: Cohort, imported: dict[str, np.ndarray], shapes: np.ndarray | None, parts: str
) -> summary.Data:
    def counts(among: np.ndarray) -> summary.Counts:
        patients = set(cohort.patients[cohort.used][among[cohort.used]]) - {""}
        train, test = int(among[cohort.train].sum()), int(among[cohort.test].sum())
        return summary.Counts(train, test, len(patients))

    return summary.Data(
        **vars(counts(np.ones(len(cohort.y), bool))),
        samples=len(cohort.used),
        unit=cohort.unit,
        without_patient=cohort.without_patient,
        groups_from=cohort.index.groups_from,
        left_out=cohort.left_out,
        classes={name: counts(own) for name, own in cohort.target.members(cohort.y).items()},
        label_column=cohort.index.label_column,
        flow=flow(cohort),
        notes=cohort_notes(cohort),
        participants=participants(cohort, imported),
        most_frames=0 if shapes is None else int(shapes[cohort.used, 3].max()),
        images=""
        if shapes is None
        else _images(cohort.index.ids[cohort.used], shapes[cohort.used], parts),
    )
