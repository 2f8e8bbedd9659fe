"""The results of a comparison: its estimates, its leaderboard, and what only it can say."""

from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd

from featurebank.bank.layout import UNITS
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
    ranking: Ranking,
    options: CompareOptions,
    origin: Origin,
    objective: str | None,
    notes: list[str],
) -> Results:
    model, chosen, splits = ranking.model, ranking.chosen, ranking.splits
    rows = ranking.evaluator.features(model.description.features).rows
    cohort, judged, seed = ranking.evaluator.cohort, judged_metrics(model), options.seed
    folds = Answered(cohort, held_out_rows(splits), chosen.answers, seed)
    rivals = [scored.answers for scored in ranking.ranked if not scored.candidate.reference]
    bootstraps = list(map(folds.bootstrap, judged))
    validated = [each.corrected(rivals, best=0, by=judged[-1]) for each in bootstraps]
    validation = Validation(
        **vars(folds.scores(options.metric, options.by)),
        estimate=validated[0],
        uncorrected=chosen.scores[options.metric],
        candidates=len(rivals),
    )
    board = leaderboard(ranking, bootstraps[-1])
    comparison = _comparison(ranking, board, validation, objective, seed)
    warnings = shortcut_threats(comparison.shortcut)

    headline, estimates = folds, validated
    tables = [folds.table(np.concatenate([[split.name] * len(split.held_out) for split in splits]))]
    if len(cohort.test):
        from_parts = model.logits_in(ranking.evaluator.bank, cohort.test)
        headline = Answered(cohort, cohort.test, model.answer(rows[cohort.test], from_parts), seed)
        estimates = [headline.estimate(metric) for metric in judged]
        tables.append(headline.table("test"))
        warnings += disagreement(folds, validated, headline)
    taught = cohort.units_per_class(cohort.train)
    warnings += cohort.target.threats(headline.y, headline.answers, taught)

    findings = summarise(
        model,
        headline,
        estimates,
        options,
        origin,
        warnings=warnings + stored_rows_warnings(model),
        notes=_notes(ranking, options) + notes,
        candidate=chosen.candidate,
        comparison=comparison,
    )
    predictions = pd.concat(tables, ignore_index=True)
    mapped = rows_to_map(cohort, model, rows, seed)
    return Results(findings, predictions, duplicates_table(cohort), model, mapped, board)


def _comparison(
    ranking: Ranking, board: pd.DataFrame, validation: Validation, objective: str | None, seed: int
) -> Comparison:
    bank, model, splits = ranking.evaluator.bank, ranking.model, ranking.splits
    seconds = board[board["tied_with_best"]].filter(like="_seconds").sum(axis=1)
    clue, rules = None, ranking.chosen.rules
    if pictured := [*model.extracted, *(name for name, held in bank.sets.items() if held.spec)]:
        clue = shortcut(ranking.evaluator.cohort, bank.facts(pictured[0], "shape"), splits, seed)
    return Comparison(
        ranked_by=judged_metrics(model)[-1],
        objective=objective,
        tied_with_best=[str(ranking.ranked[row].candidate) for row in seconds.index],
        fastest_tied=str(ranking.ranked[seconds.idxmin()].candidate),
        cross_validation=validation,
        folds=[
            FoldFacts(n, s.repeat, len(s.train), len(s.held_out), rules[s].cutoffs(model.classes))
            for n, s in enumerate(splits)
        ],
        selection=_selection(ranking),
        shortcut=clue,
        extraction_seconds={each.name: each.made.seconds for each in model.inputs},
    )


def _notes(ranking: Ranking, options: CompareOptions) -> list[str]:
    cohort, notes = ranking.evaluator.cohort, []
    if ranking.ranked[0] is not ranking.chosen:
        notes.append(
            "Plain logistic regression ranks above the recipe's "
            f"{ranking.model.description.head}, which is the one saved."
        )
    used = sum(split.repeat == 0 for split in ranking.splits)
    if used < options.folds:
        notes.append(
            f"There are {used} folds, not {options.folds}: a label has only that many "
            f"{UNITS[cohort.unit]} or images."
        )
    if options.test_size and "test" in cohort.index.samples["split"][cohort.test]:
        notes.append("The data has its own test split, so --test-size was not used.")
    return notes


def _selection(ranking: Ranking) -> Selection | None:
    candidates = (scored.candidate for scored in (ranking.chosen, *ranking.ranked))
    best = next((candidate for candidate in candidates if candidate.selector), None)
    if best is None:
        return None
    transforms = [ranking.evaluator.prepared(best, split).transform for split in ranking.splits]
    names = ranking.evaluator.bank.names(best.features)
    kept = [set(transform.columns.tolist()) for transform in transforms]
    times = Counter(column for columns in kept for column in sorted(columns))
    overlaps = [len(a & b) / len(a | b) for a, b in combinations(kept, 2) if a | b]
    is_saved = best is ranking.chosen.candidate
    saved = (
        [names[n] for n in np.unique(ranking.model.lead.transform.columns)] if is_saved else None
    )
    return Selection(
        features=best.features,
        method=best.steps["select"],
        offered=len(names),
        kept_per_fold=[transform.kept for transform in transforms],
        overlap=float(np.mean(overlaps)) if overlaps else None,
        folds_keeping={names[column]: count for column, count in times.most_common()},
        kept_by_model=saved,
    )
