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
from featurebank.classify.splits import Split
from featurebank.errors import some

FEW_PATIENTS = 10
SHORTCUT_MARGIN = 0.05  # above chance, at the low end of the interval
TOO_GOOD = 0.99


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


def threats(
    answered: Answered,
    estimate: Estimate,
    baseline: float,
    duplicates: pd.DataFrame,
    clue: dict[str, Any] | None = None,
) -> list[str]:
    cohort, found = answered.cohort, []
    if not any(cohort.patients):
        found.append(
            "Patients are unknown, so this score is per image. If a patient has several images, it "
            "is too high for new patients: name them with --group-column or --group-pattern."
        )
    if estimate.low <= baseline:
        found.append("The interval reaches the score of always answering the largest class.")
    if estimate.value >= TOO_GOOD:
        found.append(
            "A score this high is rare in honest data. Look for burnt-in text, or a scanner that "
            "belongs to one class, and test on another hospital's images with `evaluate`."
        )
    if clue and clue["found"]:
        found.append(
            f"Image size and file type alone predict the label (balanced accuracy "
            f"{clue['balanced_accuracy']:.2f}; chance is {clue['chance']:.2f}). The classes were "
            "acquired or saved differently, and the model may have learnt just that."
        )
    counts = cohort.units_per_class(answered.rows)
    unit = "patients" if any(cohort.patients) else "distinct cases"
    if few := [f"{name} ({count})" for name, count in counts.items() if count < FEW_PATIENTS]:
        found.append(f"Too few {unit} were scored to support a claim about: {some(few, 8)}.")
    clusters = duplicates[duplicates["conflict"]].groupby("cluster")["id"]
    if len(clusters):
        _, example = next(iter(clusters))
        found.append(
            f"Copies of one image carry different labels, such as {some(example, 3)}. "
            f"duplicates.csv marks every such cluster ({len(clusters)})."
        )
    return found
