"""What a comparison found, as tables and as the contents of results.json."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featurebank.classify.bootstrap import Estimate
from featurebank.classify.breakdown import Answered, largest_class
from featurebank.classify.candidates import operating_target
from featurebank.classify.cohort import Cohort
from featurebank.classify.compare import Comparison
from featurebank.classify.evaluator import STEPS, Evaluator, pipeline_name
from featurebank.classify.leaderboard import leaderboard
from featurebank.classify.model import Model
from featurebank.classify.privacy import stored_rows_warnings
from featurebank.classify.splits import final_split
from featurebank.classify.threats import duplicates_table, missed_target, shortcut, threats
from featurebank.versions import library_versions

MAP_ROWS = 600


@dataclass(repr=False)
class Results:
    summary: dict[str, Any]  # results.json
    predictions: pd.DataFrame
    duplicates: pd.DataFrame
    model: Model
    sample: tuple[np.ndarray, np.ndarray]  # some standardised rows and their classes, for a map
    leaderboard: pd.DataFrame = field(default_factory=pd.DataFrame)
    trials: pd.DataFrame = field(default_factory=pd.DataFrame)
    folder: Path = Path()
    text: str = ""  # what the command prints

    @property
    def estimate(self) -> Estimate:
        return Estimate(*(self.summary["estimate"][k] for k in ("metric", "value", "low", "high")))

    def __str__(self) -> str:
        return self.text or repr(self)

    def __repr__(self) -> str:
        return f"<Results in {self.folder}: {self.summary['chosen']['name']}, {self.estimate}>"


def comparison_results(evaluator: Evaluator, comparison: Comparison) -> Results:
    bank, cohort, options = evaluator.bank, evaluator.cohort, evaluator.options
    model, chosen, splits = comparison.model, comparison.chosen, comparison.splits
    values = evaluator.matrix(model.description.features).values

    folds = Answered(cohort, comparison.rows, chosen.answers)
    bootstrap = folds.bootstrap(options.metric, options.seed)
    rivals = [scored.answers for scored in comparison.ranked if not scored.candidate.reference]
    corrected = bootstrap.corrected(rivals, best=0)
    tables = [folds.table(np.concatenate([[split.name] * len(split.held_out) for split in splits]))]

    headline, estimate, source = folds, corrected, "cross-validation"
    if len(cohort.test):
        headline = Answered(cohort, cohort.test, model.answer(values[cohort.test]))
        estimate = headline.bootstrap(options.metric, options.seed).interval(headline.answers)
        source = cohort.test_name
        tables.append(headline.table("test"))

    clue = None
    if extracted := [*model.extracted, *(name for name, held in bank.sets.items() if held.spec)]:
        clue = shortcut(cohort, bank.facts(extracted[0], "shape"), splits, options.seed)
    largest = cohort.classes[np.bincount(cohort.y[cohort.train]).argmax()]
    predictions = pd.concat(tables, ignore_index=True)
    results = scored_results(
        headline, predictions, estimate, source, largest, model, values, options.seed, clue
    )
    results.leaderboard = leaderboard(evaluator, comparison, bootstrap)
    results.summary["chosen"] |= {
        "name": str(chosen.candidate),
        "optimizer": chosen.candidate.optimizer,
    }
    board = results.leaderboard[results.leaderboard["tied_with_best"]]
    tied = {
        str(comparison.ranked[row].candidate): board.filter(like="_seconds").loc[row].sum()
        for row in board.index
    }
    results.summary |= {
        "tied_with_best": list(tied),
        "fastest_tied": min(tied, key=lambda name: tied[name]),
        "cross_validation": {
            "estimate": asdict(corrected),
            "uncorrected": chosen.scores[options.metric],
            "candidates": len(rivals),
            **folds.scores(options.metric, options.by, options.seed),
        },
        "test": headline.scores(options.metric, options.by, options.seed)
        if len(cohort.test)
        else None,
        "folds": [
            {
                "fold": int(s.name),
                "repeat": s.repeat,
                "train": len(s.train),
                "held_out": len(s.held_out),
            }
            for s in splits
        ],
        "selection": _selection(evaluator, comparison),
        "shortcut": clue,
        "extraction_seconds": {part.name: part.made.seconds for part in model.parts},
    }
    results.summary["per_class"] = (results.summary["test"] or results.summary["cross_validation"])[
        "per_class"
    ]
    results.summary["warnings"] += missed_target(headline, operating_target(cohort, options))
    results.summary["warnings"] += stored_rows_warnings(model)
    if comparison.ranked[0] is not chosen:
        results.summary["notes"].append(
            f"Plain logistic regression ranks above the recipe's {model.description.head}, which "
            "is the one saved."
        )
    used = sum(split.repeat == 0 for split in splits)
    if used < options.folds:
        results.summary["notes"].append(
            f"There are {used} folds, not {options.folds}: a class has only that many patients or "
            "images."
        )
    if options.test_size and "test" in bank.splits[cohort.test]:
        results.summary["notes"].append(
            "The data has its own test split, so --test-size was not used."
        )
    return results


def scored_results(
    headline: Answered,
    predictions: pd.DataFrame,
    estimate: Estimate,
    source: str,
    largest: str,
    model: Model,
    values: np.ndarray,
    seed: int,
    clue: dict[str, Any] | None = None,
) -> Results:
    """The part that a comparison and the evaluation of a saved model have in common."""
    cohort, description = headline.cohort, model.description
    duplicates = duplicates_table(cohort)
    baseline = largest_class(headline, largest, estimate.metric)
    steps = {name: getattr(description, name) for name in STEPS}
    scope = "per image, " + ("patients unknown" if cohort.without_patient else "on new patients")
    summary = {
        "estimate": asdict(estimate) | {"source": source, "scope": scope},
        "baseline": baseline,
        "warnings": threats(headline, estimate, baseline[estimate.metric], duplicates, clue),
        "notes": _notes(cohort, duplicates),
        "chosen": {
            "name": pipeline_name(steps),
            **steps,
            "params": description.params,
            "n_features": model.transform.width,
            "positive": description.positive,
        },
        "data": _data(cohort),
        "versions": library_versions(),
    }
    used = np.flatnonzero(cohort.y >= 0)
    shown = np.sort(np.random.default_rng(seed).permutation(used)[:MAP_ROWS])
    sample = model.transform.standardise(values[shown]), cohort.y[shown]
    return Results(summary, predictions, duplicates, model, sample)


def _notes(cohort: Cohort, duplicates: pd.DataFrame) -> list[str]:
    notes = [f"Left out {count} samples that {why}." for why, count in cohort.left_out.items()]
    if cohort.index.groups_from == "exam":
        notes.append("Each frame is a sample, and the frames of one exam are never split.")
    if cohort.index.skipped:
        notes.append(f"{len(cohort.index.skipped)} files could not be used.")
    if len(duplicates):
        notes.append(
            f"{len(duplicates)} images have an exact or near copy, in "
            f"{duplicates['cluster'].nunique()} clusters. A cluster counts as one case, and is "
            "never split."
        )
    return notes


def _data(cohort: Cohort) -> dict[str, Any]:
    def patients(rows: np.ndarray) -> int:
        return len(set(cohort.patients[rows]) - {""})

    return {
        "samples": len(cohort.train) + len(cohort.test),
        "train": len(cohort.train),
        "test": len(cohort.test),
        "patients": patients(cohort.y >= 0),
        "without_patient": cohort.without_patient,
        "groups_from": cohort.index.groups_from,
        "left_out": cohort.left_out,
        "classes": {
            name: {
                "train": int((cohort.y[cohort.train] == code).sum()),
                "test": int((cohort.y[cohort.test] == code).sum()),
                "patients": patients(cohort.y == code),
            }
            for code, name in enumerate(cohort.classes)
        },
    }


def _selection(evaluator: Evaluator, comparison: Comparison) -> dict[str, Any] | None:
    """For the best pipeline that selects: what it kept, and how far the folds agree."""
    selecting = [
        s for s in (comparison.chosen, *comparison.ranked) if s.candidate.pipeline.select != "none"
    ]
    if not selecting:
        return None
    pipeline = selecting[0].candidate.pipeline
    transforms = [evaluator.prepared(pipeline, split).transform for split in comparison.splits]
    names = evaluator.bank.names(pipeline.features)
    kept = [set(transform.columns.tolist()) for transform in transforms]
    times = Counter(column for columns in kept for column in sorted(columns))
    overlaps = [len(a & b) / len(a | b) for a, b in combinations(kept, 2) if a | b]
    summary = {
        "features": pipeline.features,
        "method": pipeline.select,
        "offered": len(names),
        "kept_per_fold": [transform.width for transform in transforms],
        "overlap": float(np.mean(overlaps)) if overlaps else None,
        "folds_keeping": {names[column]: count for column, count in times.most_common()},
    }
    if selecting[0] is comparison.chosen:
        final = evaluator.prepared(pipeline, final_split(evaluator.cohort)).transform
        summary["kept_by_model"] = [names[column] for column in final.columns]
    return summary
