"""Scoring a saved model on labelled samples that it has never met."""

from collections.abc import Mapping

import numpy as np

from featurebank.bank.layout import Index
from featurebank.classify.model import Model
from featurebank.cohort.cohort import Cohort, copy_clusters, join_units
from featurebank.errors import FeaturebankError, some
from featurebank.options import ReportOptions
from featurebank.score.breakdown import Answered
from featurebank.score.results import Results, judged_metrics, scored_results

FAR_SHARE = 0.15  # of samples beyond the distance that 1% of held-out ones exceeded
FAR_SHIFT = 0.5  # standard deviations, beyond what sampling explains


def score_cohort(
    model: Model,
    index: Index,
    values: np.ndarray,
    facts: Mapping[str, np.ndarray],
    options: ReportOptions,
) -> Results:
    cohort = _cohort(model, index, facts)
    rows, metric = cohort.test, model.description.metric
    answered = Answered(cohort, rows, model.answer(values[rows]), model.description.positive)
    largest = cohort.classes[np.bincount(answered.y).argmax()]
    results = scored_results(
        answered,
        answered.table("test"),
        [answered.estimate(each, options.seed) for each in judged_metrics(model)],
        "this cohort",
        largest,
        model,
        values,
        options.seed,
    )

    scores = answered.scores(metric, options.by, options.seed)
    distances = model.transform.distances(values, rows)
    far = float(np.mean(distances > model.description.usual_distance))
    shift = float(np.sqrt(np.mean(model.transform.standardise(values[rows]).mean(axis=0) ** 2)))
    by_sampling = 1 / np.sqrt(len(np.unique(cohort.units[rows])))
    drifted = far > FAR_SHARE + by_sampling / 2 or shift > FAR_SHIFT + by_sampling
    if drifted:
        results.summary["warnings"].insert(
            0,
            f"These features lie far from the training data's: {far:.0%} of the samples are unlike "
            f"it (1% is usual), and their mean has moved by {shift:.2f} standard deviations. "
            "Expect a lower score, and probabilities that are no longer calibrated.",
        )
    results.summary |= {
        "test": scores,
        "per_class": scores["per_class"],
        "drift": {"far_share": far, "mean_shift": shift, "found": bool(drifted)},
    }
    return results


def class_codes(model: Model, labels: np.ndarray) -> np.ndarray:
    """The model's number for each label, or -1 where there is none."""
    code = {name.casefold(): number for number, name in enumerate(model.classes)}
    exact = {name: number for number, name in enumerate(model.classes)}  # for Aa beside aa
    if not any(labels):
        raise FeaturebankError(
            "No sample has a label. Use class folders or --labels, or `predict`."
        )
    if strange := sorted({label for label in labels if label and label.casefold() not in code}):
        raise FeaturebankError(
            f"The model knows {some(model.classes, 10)}, but not {some(strange)}. Use its names "
            "for the classes, or leave those samples out with --exclude."
        )
    return np.array([exact.get(label, code.get(label.casefold(), -1)) for label in labels])


def _cohort(model: Model, index: Index, facts: Mapping[str, np.ndarray]) -> Cohort:
    y = class_codes(model, index.samples["label"])
    copies = copy_clusters(facts["signature"], facts["pixel_hash"])
    units = join_units(index.samples["group"], copies)
    trained_on = (y >= 0) & np.isin(units, units[np.isin(facts["pixel_hash"], model.seen)])
    rows = np.flatnonzero((y >= 0) & ~trained_on)
    if len(rows) == 0:
        raise FeaturebankError(
            "The model was trained on these very images, so a score on them would mean nothing. "
            "Give it another cohort."
        )
    reasons = {
        "have no label": y < 0,
        f"are training images, or have the same {index.unit} as one": trained_on,
    }
    left_out = {why: int(which.sum()) for why, which in reasons.items() if which.any()}
    return Cohort(
        index,
        model.classes,
        np.where(trained_on, -1, y),
        copies,
        units,
        rows[:0],
        rows,
        "",
        left_out,
    )
