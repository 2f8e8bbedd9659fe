"""What could make a score mean less than it seems, in plain words."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from featurebank.bank.layout import UNITS
from featurebank.cohort.cohort import Cohort, file_types
from featurebank.cohort.splits import Split, held_out_rows
from featurebank.errors import some
from featurebank.score.bootstrap import Estimate
from featurebank.score.breakdown import Answered
from featurebank.targets.rule import Target

FEW_PATIENTS = 10
SHORTCUT_MARGIN = 0.05  # above chance, at the low end of the interval
TOO_GOOD = 0.99
TARGET_SLACK = 0.02


def duplicates_table(cohort: Cohort) -> pd.DataFrame:
    rows = np.flatnonzero(cohort.copies >= 0)
    table = pd.DataFrame(
        {
            "id": cohort.ids[rows],
            "cluster": cohort.copies[rows],
            "label": cohort.index.samples["label"][rows],
        }
    )
    labels = table["label"].replace("", None).groupby(table["cluster"])
    table["conflict"] = labels.transform("nunique") > 1
    return table.sort_values(["cluster", "id"], ignore_index=True)


def shortcut(
    cohort: Cohort, shapes: np.ndarray, splits: Sequence[Split], seed: int
) -> dict[str, Any]:
    """How well a small tree does on the same folds, knowing only image size and file type."""
    kinds = pd.Series(file_types(cohort.ids))
    common = kinds.where(kinds.isin(kinds.value_counts().index[:10]))
    clues = np.column_stack([shapes, shapes[:, 0] / shapes[:, 1].clip(1), pd.get_dummies(common)])
    splits = [split for split in splits if split.repeat == 0]
    tree = DecisionTreeClassifier(
        max_depth=6, min_samples_leaf=3, class_weight="balanced", random_state=seed
    )
    predicted = np.concatenate(
        [tree.fit(clues[s.train], cohort.y[s.train]).predict(clues[s.held_out]) for s in splits]
    )
    answers = predicted, np.eye(len(cohort.classes))[predicted]
    estimate = Answered(cohort, held_out_rows(splits), answers).estimate("balanced_accuracy", seed)
    chance = 1 / len(cohort.classes)
    found = estimate.low > chance + SHORTCUT_MARGIN
    return {"balanced_accuracy": estimate.value, "chance": chance, "found": bool(found)}


def missed_target(answered: Answered, target: Target | None) -> list[str]:
    if target is None:
        return []
    cohort = answered.cohort
    name, found = cohort.classes[target.code], []
    have, need = (
        cohort.units_per_class(cohort.train)[name],
        round(target.share / (1 - target.share)),
    )
    if have < need:
        found.append(
            f"A threshold that finds {target.share:.0%} of {name} needs {need} cases of it to "
            f"learn from; there are {have}."
        )
    members = answered.y == target.code
    reached = np.mean(answered.answers[0][members] == target.code) if members.any() else 1
    if reached < target.share - TARGET_SLACK:
        found.append(
            f"The threshold found {reached:.0%} of {name}, not the {target.share:.0%} asked for."
        )
    return found


def disagreement(
    folds: Answered, validated: Sequence[Estimate], test: Answered, seed: int
) -> list[str]:
    """`validated` are the folds' estimates, and the last is of the metric that ranks."""
    if test.absent:  # only what both have can be compared
        folds = folds.where(np.isin(folds.y, test.y))
        validated = [folds.estimate(estimate.metric, seed) for estimate in validated]
    for expected in reversed(validated):
        found = test.estimate(expected.metric, seed)
        if found.differs_from(expected):
            return [
                f"Cross-validation and the test differ beyond chance: {test.name(found.metric)} is "
                f"{expected.value:.3f} in cross-validation and {found.value:.3f} on "
                f"{test.cohort.test_name}. The test samples may come from another source or be "
                "labelled differently, or related samples may lie on both sides of a split."
            ]
    return []


def cohort_threats(cohort: Cohort, scored: np.ndarray) -> list[str]:
    """What is known before any model answers the `scored` rows."""
    found = [*_ungrouped_patients(cohort), *cohort.index.warnings]
    counts = cohort.units_per_class(scored)
    if absent := [name for name, count in counts.items() if not count]:
        found.append(
            f"No sample of {some(absent)} was scored, so this score speaks only of the other "
            "classes."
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
    grouped = any(cohort.patients[cohort.y >= 0])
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


def score_threats(
    estimate: Estimate, name: str, baseline: float, clue: dict[str, Any] | None
) -> list[str]:
    """For an estimate of the metric that ranks: the others can be high without meaning much."""
    found = []
    if estimate.low <= baseline < 1:
        found.append(
            f"The interval of the {name} reaches the score of always answering the largest class."
        )
    if estimate.value >= TOO_GOOD and baseline < 0.9:
        found.append(
            "A score this high is rare in honest data. Look for burnt-in text, or a scanner that "
            "belongs to one class, and test on another hospital's images with featurebank evaluate."
        )
    if clue and clue["found"]:
        found.append(
            f"Image size and file type alone predict the label (balanced accuracy "
            f"{clue['balanced_accuracy']:.2f}; chance is {clue['chance']:.2f}). The classes were "
            "acquired or saved differently, and the model may have learnt just that."
        )
    return found
