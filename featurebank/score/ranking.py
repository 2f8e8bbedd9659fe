"""Scoring candidates on the same folds, and fitting the best one on all training rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from featurebank.classify.candidates import Candidate
from featurebank.classify.evaluator import Evaluator
from featurebank.classify.fitting import Fitted
from featurebank.classify.model import Description, Input, Member, Model
from featurebank.cohort.cohort import Cohort
from featurebank.cohort.splits import Split, final_split, held_out_rows
from featurebank.compute.executor import Failure
from featurebank.errors import FeaturebankError
from featurebank.support.versions import library_versions
from featurebank.targets import Answers
from featurebank.targets.rule import Rule


@dataclass(frozen=True)
class Scored:
    """A candidate's answers for the held-out rows of all splits, one split after another."""

    candidate: Candidate
    fits: list[Fitted]
    rules: list[Rule]
    answers: Answers
    scores: dict[str, float]


@dataclass(frozen=True)
class Ranking:
    evaluator: Evaluator
    splits: Sequence[Split]
    ranked: list[Scored]  # best first
    failed: list[tuple[Candidate, str]]
    chosen: Scored
    model: Model


def rank(
    evaluator: Evaluator, candidates: Sequence[Candidate], splits: Sequence[Split], metric: str
) -> Ranking:
    target = evaluator.cohort.target
    fits = [(candidate, split) for candidate in candidates for split in splits]
    outcomes = iter(evaluator.fit(fits, "Fitting"))
    scored, failed = [], []
    for candidate in candidates:
        own = [next(outcomes) for _ in splits]
        if reasons := [outcome.reason for outcome in own if isinstance(outcome, Failure)]:
            failed.append((candidate, reasons[0]))
        else:
            fitted = [outcome for outcome in own if isinstance(outcome, Fitted)]
            scored.append(_score(evaluator.cohort, candidate, splits, fitted, metric))

    keys = (target.ranking_metric(metric), 12), (target.metric(target.tie_breaker), 6)
    ranked = sorted(
        scored, key=lambda s: [-round(m.sign * s.scores[m.name], digits) for m, digits in keys]
    )
    chosen = next((s for s in ranked if not s.candidate.reference), None)
    if chosen is None:
        reasons = [f"  {candidate}: {reason}" for candidate, reason in failed[:10]]
        raise FeaturebankError("\n".join(["No candidate could be fitted:", *reasons]))
    model = _final_model(evaluator, chosen, splits, metric)
    return Ranking(evaluator, splits, ranked, failed, chosen, model)


def _score(
    cohort: Cohort, candidate: Candidate, splits: Sequence[Split], fits: list[Fitted], metric: str
) -> Scored:
    done, rules = dict(zip(splits, fits, strict=True)), []
    for split in splits:
        # A fold's calibration and threshold never see that fold's labels.
        others = {s: f for s, f in done.items() if s.repeat == split.repeat and s is not split}
        rules.append(_rule(cohort, candidate, split, others))
    each = [rule.answer(fitted.logits) for rule, fitted in zip(rules, fits, strict=True)]
    answers = Answers(*map(np.concatenate, zip(*each, strict=True)))
    target, y = cohort.target, cohort.y[held_out_rows(splits)]
    scores = {name: target.metric(name).score(y, answers) for name in (*target.compared, metric)}
    return Scored(candidate, fits, rules, answers, scores)


def _rule(cohort: Cohort, candidate: Candidate, split: Split, others: dict[Split, Fitted]) -> Rule:
    if candidate.tuned:  # other folds chose other settings, whose logits have another scale
        rows, logits = candidate.tuned[split.name].rows, candidate.tuned[split.name].logits
    else:
        rows = held_out_rows(list(others))
        logits = np.concatenate([fitted.logits for fitted in others.values()])
    repeats = len(rows) // len(np.unique(rows))
    return cohort.target.fit_rule(logits, cohort.y[rows], cohort.y[cohort.train], repeats)


def _final_model(
    evaluator: Evaluator, chosen: Scored, splits: Sequence[Split], metric: str
) -> Model:
    bank, cohort, candidate = evaluator.bank, evaluator.cohort, chosen.candidate
    final = final_split(cohort)
    [fitted] = evaluator.fit([(candidate, final)], "Fitting the model")
    if isinstance(fitted, Failure):
        raise FeaturebankError(
            f"{candidate} could not be fitted on all training rows: {fitted.reason}"
        )
    transform, head = evaluator.prepared(candidate, final).transform, candidate.head_on(final)
    head = clone(head).restore(fitted.state, np.arange(cohort.target.width), transform.width)

    rows = evaluator.features(candidate.features).rows
    distances = [
        evaluator.prepared(candidate, split).transform.distances(rows, split.held_out)
        for split in splits
        if split.repeat == 0
    ]
    description = Description(
        **candidate.steps,
        metric=metric,
        usual_distance=float(np.quantile(np.concatenate(distances), 0.99)),
        versions=library_versions(),
    )
    rule = _rule(cohort, candidate, final, dict(zip(splits, chosen.fits, strict=True)))
    inputs = [Input(name, bank.sets[name], kept) for name, kept in bank.locate(candidate.features)]
    hashes = [bank.facts(i.name, "pixel_hash")[cohort.train] for i in inputs if i.made.spec]
    seen = np.setdiff1d(np.array(hashes[:1], np.uint64), np.zeros(1, np.uint64))
    return Model(description, cohort.target, (Member(transform, head),), rule, tuple(inputs), seen)
