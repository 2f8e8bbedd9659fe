"""The results of a comparison: its estimates, its leaderboard, and what only it can say."""

from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from featurebank.bank.layout import UNITS
from featurebank.classify.candidates import Candidate, sets_of
from featurebank.classify.heads.estimator import Estimator
from featurebank.classify.model import Input
from featurebank.classify.privacy import stored_rows_warnings
from featurebank.cohort.splits import final_split, held_out_rows
from featurebank.options import CompareOptions
from featurebank.options.provenance import Origin
from featurebank.score.answered import Answered
from featurebank.score.clues import breakdown_columns, clue_threats, find_clues
from featurebank.score.imported_columns import predictors
from featurebank.score.leaderboard import add_gains, leaderboard
from featurebank.score.ranking import Ranking
from featurebank.score.results import Results, rows_to_map
from featurebank.score.summarise import judged_metrics, summarise
from featurebank.score.summary import Against, Comparison, FoldFacts, Selection, Validation
from featurebank.score.threats import disagreement, duplicates_table, travel_threats
from featurebank.score.variations import learning_curve, travel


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
    bank = ranking.evaluator.bank
    pictured = [*model.extracted, *(name for name, held in bank.sets.items() if held.spec)]
    shapes = bank.facts(pictured[0], "shape") if pictured else None
    clues = find_clues(folds, judged[-1], shapes, model.headings)
    validation = Validation(
        **vars(folds.scores(options.metric, breakdown_columns(options.by, clues))),
        estimate=validated[0],
        uncorrected=chosen.scores[options.metric],
        candidates=len(rivals),
    )
    board = leaderboard(ranking, bootstraps[-1])
    against = (
        add_gains(board, ranking, bootstraps[-1], options.against) if options.against else None
    )
    comparison = _comparison(ranking, board, validation, objective, against, folds, options)
    warnings = clue_threats(clues, folds)
    warnings += travel_threats(comparison.leave_out, folds.score(judged[-1]))
    if options.against and not against:
        warnings.append(f"There are no gains: no candidate on {options.against} was fitted.")

    headline, estimates = folds, validated
    fold_names = np.concatenate([[split.name] * len(split.held_out) for split in splits])
    tables = [folds.table(fold_names, model.takes_slides)]
    if len(cohort.test):
        from_parts = model.logits_in(bank, cohort.test)
        headline = Answered(cohort, cohort.test, model.answer(rows[cohort.test], from_parts), seed)
        estimates = [headline.estimate(metric) for metric in judged]
        tables.append(headline.table("test", model.takes_slides))
        warnings += disagreement(folds, validated, headline)
    taught = cohort.units_per_class(cohort.train)
    warnings += cohort.target.threats(headline.y, headline.answers, taught)

    inputs = _inputs(ranking)
    findings = summarise(
        model,
        headline,
        estimates,
        options,
        origin,
        imported=predictors(inputs, lambda each: bank.features(each.name)[:, each.columns]),
        shapes=shapes,
        clues=clues,
        shares=_shares(ranking),
        warnings=warnings + stored_rows_warnings(model),
        notes=_notes(ranking, options) + notes,
        candidate=chosen.candidate,
        comparison=comparison,
    )
    every = [
        _named(replace(folds, answers=each.answers).table(fold_names), each.candidate, board)
        for each in ranking.ranked
    ]
    return Results(
        findings,
        pd.concat(tables, ignore_index=True),
        duplicates_table(cohort),
        model,
        rows_to_map(cohort, model, rows, seed),
        headline,
        inputs,
        leaderboard=board,
        suspects=folds.suspects(),
        all_predictions=pd.concat(every, ignore_index=True),
    )


def _inputs(ranking: Ranking) -> tuple[Input, ...]:
    bank, own = ranking.evaluator.bank, {each.name: each for each in ranking.model.inputs}
    for features in sets_of(*(each.candidate for each in ranking.ranked)):
        [(name, columns)] = bank.locate(features)
        if not bank.sets[name].spec:
            own.setdefault(name, Input(name, bank.sets[name], columns))
    return tuple(own.values())


def _named(table: pd.DataFrame, candidate: Candidate, board: pd.DataFrame) -> pd.DataFrame:
    """After the leaderboard's columns that say whose these are."""
    names = {column: name for column, name in candidate.named.items() if column in board}
    return table.assign(**names)[[*names, *table]]


def _shares(ranking: Ranking) -> dict[str, float]:
    evaluator, lead = ranking.evaluator, ranking.chosen.constituents[0].candidate
    shares = evaluator.prepared(lead, final_split(evaluator.cohort)).shares
    return dict(zip(map(str.strip, lead.features.split("+")), shares, strict=False))


def _comparison(
    ranking: Ranking,
    board: pd.DataFrame,
    validation: Validation,
    objective: str | None,
    against: Against | None,
    folds: Answered,
    options: CompareOptions,
) -> Comparison:
    model, splits, metric = ranking.model, ranking.splits, judged_metrics(ranking.model)[-1]
    seconds = board[board["tied_with_best"]].filter(like="_seconds").sum(axis=1)
    rules = ranking.chosen.rules
    return Comparison(
        ranked_by=metric,
        objective=objective,
        tied_with_best=[str(ranking.ranked[row].candidate) for row in seconds.index],
        fastest_tied=str(ranking.ranked[seconds.idxmin()].candidate),
        cross_validation=validation,
        folds=[
            FoldFacts(
                n, s.name, s.repeat, len(s.train), len(s.held_out), rules[s].cutoffs(model.classes)
            )
            for n, s in enumerate(splits)
        ],
        selection=_selection(ranking),
        against=against,
        leave_out=travel(ranking, folds, metric, options) if options.leave_out else None,
        learning_curve=learning_curve(ranking, metric, options.seed)
        if options.learning_curve
        else None,
        extraction_seconds={each.name: each.made.seconds for each in model.inputs},
    )


def _notes(ranking: Ranking, options: CompareOptions) -> list[str]:
    cohort, notes = ranking.evaluator.cohort, []
    if isinstance((best := ranking.ranked[0].candidate).head, Estimator) and best.reference:
        notes.append(
            f"{best} ranks first, but the model and the estimate are those of "
            f"{ranking.chosen.candidate}, the best that could be saved. {best.note}"
        )
    elif ranking.ranked[0] is not ranking.chosen:
        notes.append(
            "Plain logistic regression ranks above the recipe's "
            f"{ranking.model.description.head}, which is the one saved."
        )
    used = sum(split.repeat == 0 for split in ranking.splits)
    if options.fold_column or options.leave_out:
        if shared := sum(
            len(cohort.train) - len(s.train) - len(s.held_out) for s in ranking.splits
        ):
            notes.append(
                f"Folds did not train on samples that share a {cohort.unit} or a copy with their "
                f"own ({shared} in all)."
            )
    elif isinstance(options.folds, int) and used < options.folds:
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
    kept = [set(transform.selected.tolist()) for transform in transforms]
    times = Counter(column for columns in kept for column in sorted(columns))
    overlaps = [len(a & b) / len(a | b) for a, b in combinations(kept, 2) if a | b]
    is_saved = best is ranking.chosen.candidate
    saved = [names[n] for n in ranking.model.lead.transform.selected] if is_saved else None
    return Selection(
        features=best.features,
        method=best.steps["select"],
        offered=len(names),
        kept_per_fold=[transform.kept for transform in transforms],
        overlap=float(np.mean(overlaps)) if overlaps else None,
        folds_keeping={names[column]: count for column, count in times.most_common()},
        kept_by_model=saved,
    )
