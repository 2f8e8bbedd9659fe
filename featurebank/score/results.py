"""What a comparison found, as tables and as the contents of results.json."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featurebank.bank.layout import UNITS
from featurebank.classify.candidates import operating_target
from featurebank.classify.evaluator import STEPS, Evaluator, pipeline_name
from featurebank.classify.model import Model
from featurebank.classify.privacy import stored_rows_warnings
from featurebank.cohort.cohort import Cohort
from featurebank.cohort.splits import final_split
from featurebank.score.bootstrap import Estimate
from featurebank.score.breakdown import Answered, always_answering
from featurebank.score.leaderboard import leaderboard
from featurebank.score.ranking import Comparison
from featurebank.score.threats import (
    cohort_threats,
    disagreement,
    duplicates_table,
    missed_target,
    score_threats,
    shortcut,
)
from featurebank.support.versions import library_versions
from featurebank.targets.metrics import ranking_metric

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


def judged_metrics(model: Model) -> list[str]:
    """The headline's metric, then the one that ranks, if that is another."""
    metric, positive = model.description.metric, model.description.positive
    return list(dict.fromkeys([metric, ranking_metric(metric, positive)]))


def comparison_results(evaluator: Evaluator, comparison: Comparison) -> Results:
    bank, cohort, options = evaluator.bank, evaluator.cohort, evaluator.options
    model, chosen, splits = comparison.model, comparison.chosen, comparison.splits
    values = evaluator.matrix(model.description.features).values
    judged, positive, seed = judged_metrics(model), model.description.positive, options.seed
    ranking = judged[-1]

    folds = Answered(cohort, comparison.rows, chosen.answers, positive)
    rivals = [scored.answers for scored in comparison.ranked if not scored.candidate.reference]
    validated = [folds.bootstrap(m, seed).corrected(rivals, best=0, by=ranking) for m in judged]
    tables = [folds.table(np.concatenate([[split.name] * len(split.held_out) for split in splits]))]
    validation = {
        "estimate": folds.described(validated[0]),
        "uncorrected": chosen.scores[options.metric],
        "candidates": len(rivals),
        **folds.scores(options.metric, options.by, seed),
    }

    headline, estimates, source, test, warnings = folds, validated, "cross-validation", None, []
    if len(cohort.test):
        headline = Answered(cohort, cohort.test, model.answer(values[cohort.test]), positive)
        estimates = [headline.estimate(metric, seed) for metric in judged]
        source, test = cohort.test_name, headline.scores(options.metric, options.by, seed)
        tables.append(headline.table("test"))
        warnings += disagreement(folds, validated, headline, seed)
    warnings += missed_target(headline, operating_target(cohort, options))
    warnings += stored_rows_warnings(model)

    clue = None
    if extracted := [*model.extracted, *(name for name, held in bank.sets.items() if held.spec)]:
        clue = shortcut(cohort, bank.facts(extracted[0], "shape"), splits, seed)
    largest = cohort.classes[np.bincount(cohort.y[cohort.train]).argmax()]
    predictions = pd.concat(tables, ignore_index=True)
    results = scored_results(
        headline, predictions, estimates, source, largest, model, values, seed, clue
    )
    results.leaderboard = leaderboard(evaluator, comparison, folds.bootstrap(ranking, seed))
    results.summary["chosen"] |= {
        "name": str(chosen.candidate),
        "optimizer": chosen.candidate.optimizer,
    }
    results.summary["warnings"] += warnings
    results.summary["notes"] += _comparison_notes(evaluator, comparison)
    board = results.leaderboard[results.leaderboard["tied_with_best"]]
    tied = {
        str(comparison.ranked[row].candidate): board.filter(like="_seconds").loc[row].sum()
        for row in board.index
    }
    results.summary |= {
        "ranked_by": ranking,
        "tied_with_best": list(tied),
        "fastest_tied": min(tied, key=lambda name: tied[name]),
        "cross_validation": validation,
        "test": test,
        "per_class": (test or validation)["per_class"],
        "folds": [
            {
                "fold": int(split.name),
                "repeat": split.repeat,
                "train": len(split.train),
                "held_out": len(split.held_out),
                "cutoffs": rule.cutoffs(cohort.classes),
            }
            for split, rule in zip(splits, chosen.rules, strict=True)
        ],
        "selection": _selection(evaluator, comparison),
        "shortcut": clue,
        "extraction_seconds": {part.name: part.made.seconds for part in model.parts},
    }
    return results


def scored_results(
    headline: Answered,
    predictions: pd.DataFrame,
    estimates: list[Estimate],
    source: str,
    largest: str,
    model: Model,
    values: np.ndarray,
    seed: int,
    clue: dict[str, Any] | None = None,
) -> Results:
    """What a comparison and an evaluation share. `estimates` are of the `judged_metrics`."""
    cohort, description, ranked = headline.cohort, model.description, estimates[-1]
    duplicates = duplicates_table(cohort)
    baseline = always_answering(headline, largest, [*(e.metric for e in estimates), "accuracy"])
    steps = {name: getattr(description, name) for name in STEPS}
    summary = {
        "estimate": headline.described(estimates[0]) | {"source": source, "scope": _scope(cohort)},
        "baseline": baseline,
        "warnings": cohort_threats(cohort, headline.rows)
        + score_threats(ranked, headline.name(ranked.metric), baseline[ranked.metric], clue),
        "notes": cohort_notes(cohort),
        "chosen": {
            "name": pipeline_name(steps),
            **steps,
            "params": description.params,
            "n_features": model.transform.width,
            "positive": description.positive,
            "cutoffs": model.cutoffs,
        },
        "data": _data(cohort),
        "versions": library_versions(),
    }
    used = np.flatnonzero(cohort.y >= 0)
    shown = np.sort(np.random.default_rng(seed).permutation(used)[:MAP_ROWS])
    sample = model.transform.standardise(values[shown]), cohort.y[shown]
    return Results(summary, predictions, duplicates, model, sample)


def _scope(cohort: Cohort) -> str:
    if cohort.without_patient:
        return "per image, patients unknown"
    # Whether a second cohort's patients were in training cannot be known: a model holds no ids.
    return "per image" + f", on new {UNITS[cohort.unit]}" * (len(cohort.train) > 0)


def cohort_notes(cohort: Cohort) -> list[str]:
    notes = [f"Left out {count} samples that {why}." for why, count in cohort.left_out.items()]
    if cohort.unit == "exam":
        notes.append("Each frame is a sample, and the frames of one exam are never split.")
    if cohort.index.skipped:
        notes.append(f"{len(cohort.index.skipped)} files could not be used.")
    if len(copies := cohort.copies[cohort.copies >= 0]):
        notes.append(
            f"{len(copies)} images have an exact or near copy, in {len(np.unique(copies))} "
            "clusters. A cluster counts as one case, and is never split."
        )
    return notes


def _comparison_notes(evaluator: Evaluator, comparison: Comparison) -> list[str]:
    cohort, options, notes = evaluator.cohort, evaluator.options, []
    if comparison.ranked[0] is not comparison.chosen:
        notes.append(
            "Plain logistic regression ranks above the recipe's "
            f"{comparison.model.description.head}, which is the one saved."
        )
    used = sum(split.repeat == 0 for split in comparison.splits)
    if used < options.folds:
        notes.append(
            f"There are {used} folds, not {options.folds}: a class has only that many "
            f"{UNITS[cohort.unit]} or images."
        )
    if options.test_size and "test" in evaluator.bank.splits[cohort.test]:
        notes.append("The data has its own test split, so --test-size was not used.")
    return notes


def _data(cohort: Cohort) -> dict[str, Any]:
    def patients(rows: np.ndarray) -> int:
        return len(set(cohort.patients[rows]) - {""})

    return {
        "samples": len(cohort.train) + len(cohort.test),
        "train": len(cohort.train),
        "test": len(cohort.test),
        "patients": patients(cohort.y >= 0),
        "unit": cohort.unit,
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
