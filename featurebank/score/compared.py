"""The results of a comparison: its estimates, its leaderboard, and what only it can say."""

from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd

from featurebank.bank.layout import UNITS
from featurebank.classify.evaluator import Evaluator
from featurebank.classify.privacy import stored_rows_warnings
from featurebank.cohort.splits import held_out_rows
from featurebank.options import CompareOptions
from featurebank.options.provenance import Origin
from featurebank.score.answered import Answered
from featurebank.score.leaderboard import leaderboard
from featurebank.score.ranking import Ranking
from featurebank.score.results import Results, rows_to_map
from featurebank.score.summarise import judged_metrics, summarise
from featurebank.score.summary import Comparison, FoldFacts, Selection, Validation
from featurebank.score.threats import disagreement, duplicates_table, shortcut, shortcut_threats


def comparison_results(
    evaluator: Evaluator,
    ranking: Ranking,
    options: CompareOptions,
    origin: Origin,
    trials: pd.DataFrame,
    objective: str | None,
) -> Results:
    cohort, model, chosen, splits = evaluator.cohort, ranking.model, ranking.chosen, ranking.splits
    rows = evaluator.features(model.description.features).rows
    judged, seed = judged_metrics(model), options.seed
    folds = Answered(cohort, held_out_rows(splits), chosen.answers)
    rivals = [scored.answers for scored in ranking.ranked if not scored.candidate.reference]
    validated = [folds.bootstrap(m, seed).corrected(rivals, best=0, by=judged[-1]) for m in judged]
    validation = Validation(
        **vars(folds.scores(options.metric, options.by, seed)),
        estimate=validated[0],
        uncorrected=chosen.scores[options.metric],
        candidates=len(rivals),
    )
    board = leaderboard(evaluator, ranking, folds.bootstrap(judged[-1], seed))
    comparison = _comparison(evaluator, ranking, board, validation, objective, seed)
    warnings = shortcut_threats(comparison.shortcut)

    headline, estimates = folds, validated
    tables = [folds.table(np.concatenate([[split.name] * len(split.held_out) for split in splits]))]
    if len(cohort.test):
        headline = Answered(cohort, cohort.test, model.answer(rows[cohort.test]))
        estimates = [headline.estimate(metric, seed) for metric in judged]
        tables.append(headline.table("test"))
        warnings += disagreement(folds, validated, headline, seed)
    taught = cohort.units_per_class(cohort.train)
    warnings += cohort.target.threats(headline.y, headline.answers, taught)

    findings = summarise(
        model,
        headline,
        estimates,
        options,
        origin,
        warnings=warnings + stored_rows_warnings(model),
        notes=_notes(evaluator, ranking, options),
        optimizer=chosen.candidate.optimizer,
        comparison=comparison,
    )
    predictions = pd.concat(tables, ignore_index=True)
    mapped = rows_to_map(cohort, model, rows, seed)
    return Results(findings, predictions, duplicates_table(cohort), model, mapped, board, trials)


def _comparison(
    evaluator: Evaluator,
    ranking: Ranking,
    board: pd.DataFrame,
    validation: Validation,
    objective: str | None,
    seed: int,
) -> Comparison:
    bank, cohort, model, splits = evaluator.bank, evaluator.cohort, ranking.model, ranking.splits
    seconds = board[board["tied_with_best"]].filter(like="_seconds").sum(axis=1)
    pictured = [*model.extracted, *(name for name, held in bank.sets.items() if held.spec)]
    return Comparison(
        ranked_by=judged_metrics(model)[-1],
        objective=objective,
        tied_with_best=[str(ranking.ranked[row].candidate) for row in seconds.index],
        fastest_tied=str(ranking.ranked[seconds.idxmin()].candidate),
        cross_validation=validation,
        folds=[
            FoldFacts(n, s.repeat, len(s.train), len(s.held_out), rule.cutoffs(model.classes))
            for n, (s, rule) in enumerate(zip(splits, ranking.chosen.rules, strict=True))
        ],
        selection=_selection(evaluator, ranking),
        shortcut=shortcut(cohort, bank.facts(pictured[0], "shape"), splits, seed)
        if pictured
        else None,
        extraction_seconds={each.name: each.made.seconds for each in model.inputs},
    )


def _notes(evaluator: Evaluator, ranking: Ranking, options: CompareOptions) -> list[str]:
    cohort, notes = evaluator.cohort, []
    if ranking.ranked[0] is not ranking.chosen:
        notes.append(
            "Plain logistic regression ranks above the recipe's "
            f"{ranking.model.description.head}, which is the one saved."
        )
    used = sum(split.repeat == 0 for split in ranking.splits)
    if used < options.folds:
        notes.append(
            f"There are {used} folds, not {options.folds}: a class has only that many "
            f"{UNITS[cohort.unit]} or images."
        )
    if options.test_size and "test" in evaluator.bank.splits[cohort.test]:
        notes.append("The data has its own test split, so --test-size was not used.")
    return notes


def _selection(evaluator: Evaluator, ranking: Ranking) -> Selection | None:
    candidates = (scored.candidate for scored in (ranking.chosen, *ranking.ranked))
    best = next((candidate for candidate in candidates if candidate.selector), None)
    if best is None:
        return None
    transforms = [evaluator.prepared(best, split).transform for split in ranking.splits]
    names = evaluator.bank.names(best.features)
    kept = [set(transform.columns.tolist()) for transform in transforms]
    times = Counter(column for columns in kept for column in sorted(columns))
    overlaps = [len(a & b) / len(a | b) for a, b in combinations(kept, 2) if a | b]
    saved = [names[column] for column in ranking.model.lead.transform.columns]
    return Selection(
        features=best.features,
        method=best.steps["select"],
        offered=len(names),
        kept_per_fold=[transform.width for transform in transforms],
        overlap=float(np.mean(overlaps)) if overlaps else None,
        folds_keeping={names[column]: count for column, count in times.most_common()},
        kept_by_model=saved if best is ranking.chosen.candidate else None,
    )
