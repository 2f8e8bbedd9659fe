"""What could make a score mean less than it seems, in plain words."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from featurebank.classify.bootstrap import Estimate
from featurebank.classify.breakdown import Answered
from featurebank.classify.cohort import Cohort, file_types
from featurebank.classify.compare import held_out_rows
from featurebank.classify.rule import Target
from featurebank.classify.splits import Split
from featurebank.errors import some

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
    estimate = (
        Answered(cohort, held_out_rows(splits), answers)
        .bootstrap("balanced_accuracy", seed)
        .interval(answers)
    )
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


def threats(
    answered: Answered,
    estimate: Estimate,
    baseline: float,
    duplicates: pd.DataFrame,
    clue: dict[str, Any] | None = None,
) -> list[str]:
    cohort, found = answered.cohort, []
    if unknown := cohort.without_patient:
        which = f" for {unknown} samples" if any(cohort.patients[cohort.y >= 0]) else ""
        found.append(
            f"Patients are unknown{which}, so this score is per image. If a patient has several "
            "images, it is too high for new patients: name them with --group-column or "
            "--group-pattern."
        )
    counts = cohort.units_per_class(answered.rows)
    if absent := [name for name, count in counts.items() if not count]:
        found.append(
            f"No sample of {some(absent)} was scored, so this score speaks only of the other "
            "classes."
        )
    if estimate.low <= baseline < 1:
        found.append("The interval reaches the score of always answering the largest class.")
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
    unit = "distinct cases" if unknown else "patients"
    if few := [f"{name} ({count})" for name, count in counts.items() if 0 < count < FEW_PATIENTS]:
        found.append(f"Too few {unit} were scored to support a claim about: {some(few, 8)}.")
    clusters = duplicates[duplicates["conflict"]].groupby("cluster")["id"]
    if len(clusters):
        _, example = next(iter(clusters))
        found.append(
            f"Copies of one image carry different labels, such as {some(example, 3)}. "
            f"duplicates.csv marks every such cluster ({len(clusters)})."
        )
    return found
