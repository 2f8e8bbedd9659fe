"""Scoring a saved model on labelled samples that it has never met."""

from collections.abc import Mapping

import numpy as np

from featurebank.bank.layout import Index
from featurebank.classify.model import Model
from featurebank.cohort.cohort import Cohort, counted, join_units
from featurebank.cohort.duplicates import find_duplicates
from featurebank.errors import FeaturebankError
from featurebank.options import ReportOptions
from featurebank.options.provenance import Origin
from featurebank.score.answered import Answered
from featurebank.score.clues import clue_threats, find_clues
from featurebank.score.imported_columns import predictors
from featurebank.score.results import Results, rows_to_map
from featurebank.score.summarise import judged_metrics, summarise
from featurebank.score.threats import drift, duplicates_table
from featurebank.targets import Given


def score_cohort(
    model: Model,
    index: Index,
    rows: np.ndarray,
    from_parts: np.ndarray,
    facts: Mapping[str, np.ndarray],
    options: ReportOptions,
    origin: Origin,
) -> Results:
    cohort = _cohort(model, index, facts)
    answers = model.answer(rows[cohort.test], from_parts[cohort.test])
    answered = Answered(cohort, cohort.test, answers, options.seed)
    estimates = [answered.estimate(metric) for metric in judged_metrics(model)]
    clues = find_clues(answered, estimates[-1].metric, facts["shape"], model.headings)
    ends = np.cumsum([len(each.columns) for each in model.inputs])
    by_input = dict(zip((each.name for each in model.inputs), np.hsplit(rows, ends), strict=False))
    findings = summarise(
        model,
        answered,
        estimates,
        options,
        origin,
        imported=predictors(model.inputs, lambda each: by_input[each.name]),
        shapes=facts["shape"],
        clues=clues,
        warnings=clue_threats(clues, answered),
        drift=drift(cohort, model, rows),
    )
    mapped = rows_to_map(cohort, model, rows, options.seed)
    return Results(
        findings,
        answered.table("test", model.takes_slides),
        duplicates_table(cohort),
        model,
        mapped,
        answered,
        model.inputs,
    )


def check_labels(model: Model, index: Index) -> None:
    labels = index.samples["label"]
    if not (rows := labels != "").any():
        raise FeaturebankError(
            "No sample has a label. Use class folders or --labels, or `predict`."
        )
    alone, none = np.arange(rows.sum()), np.zeros(rows.sum(), bool)
    model.target.check(Given(labels[rows], index.ids[rows], alone, none, index.label_column))


def _cohort(model: Model, index: Index, facts: Mapping[str, np.ndarray]) -> Cohort:
    check_labels(model, index)
    y = model.target.encode(index.samples["label"])
    duplicates = find_duplicates(facts["signature"], facts["pixel_hash"])
    units = join_units(index.samples["group"], duplicates)
    labelled = model.target.strata(y) >= 0
    trained_on = labelled & np.isin(units, units[np.isin(facts["pixel_hash"], model.seen)])
    rows = np.flatnonzero(labelled & ~trained_on)
    if len(rows) == 0:
        raise FeaturebankError(
            "The model was trained on these very images, so a score on them would mean nothing. "
            "Give it another cohort."
        )
    reasons = {
        "have no label": ~labelled,
        f"are training images, or have the same {index.unit} as one": trained_on,
    }
    left_out = counted(reasons)
    return Cohort(
        index, model.target, y, duplicates, units, rows[:0], rows, "this cohort", left_out
    )
