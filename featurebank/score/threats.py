"""What could make a score mean less than it seems, in plain words."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from featurebank.bank.layout import UNITS
from featurebank.classify.model import Model
from featurebank.cohort.cohort import Cohort
from featurebank.errors import some
from featurebank.score.answered import Answered
from featurebank.score.bootstrap import Estimate
from featurebank.score.summary import Drift, Travel
from featurebank.support.numbers import shown
from featurebank.targets import Target

FEW_PATIENTS = 10
TOO_GOOD = 1 - 0.99  # so near to the best possible score
EASY = 1 - 0.9  # a constant answer comes this near
FAR_SHARE = 0.15  # of samples beyond the distance that 1% of held-out ones exceeded
FAR_SHIFT = 0.5  # standard deviations, beyond what sampling explains


def duplicates_table(cohort: Cohort) -> pd.DataFrame:
    rows = np.flatnonzero(cohort.duplicates >= 0)
    table = pd.DataFrame(
        {
            "id": cohort.index.ids[rows],
            "cluster": cohort.duplicates[rows],
            "label": cohort.index.samples["label"][rows],
        }
    )
    labels = table["label"].replace("", None).groupby(table["cluster"])
    table["conflict"] = labels.transform("nunique") > 1
    return table.sort_values(["cluster", "id"], ignore_index=True)


def drift(cohort: Cohort, model: Model, rows: np.ndarray) -> Drift:
    familiar, own = model.familiar, rows[cohort.test]
    far = float(np.mean(familiar.distances(own) > model.description.usual_distance))
    shift = float(np.sqrt(np.mean(familiar.standardise(own).mean(axis=0) ** 2)))
    by_sampling = len(np.unique(cohort.units[cohort.test])) ** -0.5
    return Drift(far, shift, far > FAR_SHARE + by_sampling / 2 or shift > FAR_SHIFT + by_sampling)


def drift_threats(drift: Drift | None) -> list[str]:
    if not (drift and drift.found):
        return []
    return [
        f"These features lie far from the training data's: {drift.far_share:.0%} of the samples "
        f"are unlike it (1% is usual), and their mean has moved by {drift.mean_shift:.2f} standard "
        "deviations. Expect a lower score, and probabilities that are no longer calibrated."
    ]


def disagreement(folds: Answered, validated: Sequence[Estimate], test: Answered) -> list[str]:
    """`validated` are the folds' estimates, and the last is of the metric that ranks."""
    if not (shared := np.isin(folds.strata, test.strata)).all():  # only that can be compared
        folds = folds.where(shared)
        validated = [folds.estimate(estimate.metric) for estimate in validated]
    for expected in reversed(validated):
        found = test.estimate(expected.metric)
        if found.differs_from(expected):
            return [
                f"Cross-validation and the test differ beyond chance: {found.name} is "
                f"{shown(expected.value)} in cross-validation and {shown(found.value)} on "
                f"{test.cohort.test_name}. The test samples may come from another source or be "
                "labelled differently, or related samples may lie on both sides of a split."
            ]
    return []


def travel_threats(travel: Travel | None, pooled: float) -> list[str]:
    if not travel:
        return []
    found, mean = [], travel.mean
    if travel.cost and travel.mixed and travel.cost.low > 0:
        found.append(
            f"The model does worse on a {travel.column} that it has not seen: {mean.name} "
            f"{shown(mean.value)}, against {shown(travel.mixed.value)} in folds that mix them."
        )
    if not mean.low <= pooled <= mean.high:
        found.append(
            f"The labels differ so much by {travel.column} that scores of all folds together "
            f"mislead. For a new {travel.column}, quote the mean of their own, {shown(mean.value)}."
        )
    return found


def cohort_threats(cohort: Cohort, scored: np.ndarray) -> list[str]:
    """What is known before any model answers the `scored` rows."""
    found = [*_ungrouped_patients(cohort), *cohort.index.warnings]
    counts = cohort.units_per_class(scored)
    if absent := [name for name, count in counts.items() if not count]:
        found.append(
            f"No sample of {some(absent)} was scored, so this score speaks only of the others."
        )
    units = "distinct cases" if cohort.without_patient else UNITS[cohort.unit]
    if few := [f"{name} ({count})" for name, count in counts.items() if 0 < count < FEW_PATIENTS]:
        found.append(f"Too few {units} were scored to support a claim about: {some(few, 8)}.")
    duplicates = duplicates_table(cohort)
    clusters = duplicates[duplicates["conflict"]].groupby("cluster")["id"]
    if len(clusters):
        _, example = next(iter(clusters))
        found.append(
            f"Copies of one image carry different labels, such as {some(example, 3)}. "
            f"duplicates.csv marks every such cluster ({len(clusters)})."
        )
    return found


def _ungrouped_patients(cohort: Cohort) -> list[str]:
    unit, unknown = cohort.unit, cohort.without_patient
    grouped = any(cohort.patients[cohort.used])
    # A second cohort is not split, so only its interval depends on who belongs together.
    splits = len(cohort.train) > 0
    advice = "name the patients with --group-column or --group-pattern."
    if grouped and unit != "patient":
        harm = "may be on both sides of a split" if splits else "counts as several in the interval"
        rest = f" {unknown} samples have no {unit} either." * bool(unknown)
        return [
            f"Samples are grouped by {unit}, not by patient, and a patient with several "
            f"{UNITS[unit]} {harm}: {advice}{rest}"
        ]
    if unknown:
        harm = "it is too high for new patients" if splits else "the interval is too narrow"
        return [
            f"Patients are unknown{f' for {unknown} samples' * grouped}, so this score is per "
            f"image. If a patient has several images, {harm}: {advice}"
        ]
    return []


def score_threats(target: Target, estimate: Estimate, baseline: float) -> list[str]:
    """For an estimate of the metric that ranks: the others can be high without meaning much."""
    metric = target.metric(estimate.metric)
    found, at_worst = [], max(map(metric.shortfall, (estimate.low, estimate.high)))
    if at_worst >= metric.shortfall(baseline) > 0:
        found.append(
            f"The interval of the {estimate.name} reaches the score of always answering "
            f"{target.words.constant}."
        )
    span = 1 if metric.bounded else metric.shortfall(baseline)  # an error has the labels' unit
    if (
        metric.shortfall(estimate.value) <= TOO_GOOD * span
        and metric.shortfall(baseline) > EASY * span
    ):
        found.append(
            "A score this high is rare in honest data. Look for burnt-in text, or a scanner that "
            "belongs to one class, and test on another hospital's images with featurebank evaluate."
        )
    return found
