"""Scoring candidates on the same folds, and fitting the best one on all training rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from featurebank.classify.candidates import Candidate, operating_target, positive_class
from featurebank.classify.evaluator import Evaluator
from featurebank.classify.heads import HEADS
from featurebank.classify.model import Description, Model, Part, restored_head
from featurebank.classify.steps import Failure, Fitted
from featurebank.cohort.splits import Split, final_split, held_out_rows
from featurebank.errors import FeaturebankError
from featurebank.score.bootstrap import Answers
from featurebank.score.breakdown import Answered
from featurebank.support.versions import library_versions
from featurebank.targets.metrics import ranking_metric
from featurebank.targets.rule import Rule, fit_rule

SCORES = ("accuracy", "balanced_accuracy", "auc", "f1", "mcc")  # of every candidate


@dataclass(frozen=True)
class Scored:
    """A candidate's answers for the held-out rows of all splits, one split after another."""

    candidate: Candidate
    fits: list[Fitted]
    rules: list[Rule]
    answers: Answers
    scores: dict[str, float]


@dataclass(frozen=True)
class Comparison:
    splits: Sequence[Split]
    ranked: list[Scored]  # best first
    failed: list[tuple[Candidate, str]]
    chosen: Scored
    model: Model

    @property
    def rows(self) -> np.ndarray:
        return held_out_rows(self.splits)


def compare(
    evaluator: Evaluator, candidates: Sequence[Candidate], splits: Sequence[Split]
) -> Comparison:
    fits = [(candidate.on(split), split) for candidate in candidates for split in splits]
    outcomes = iter(evaluator.fit(fits, "Fitting"))
    scored, failed = [], []
    for candidate in candidates:
        own = [next(outcomes) for _ in splits]
        if reasons := [outcome.reason for outcome in own if isinstance(outcome, Failure)]:
            failed.append((candidate, reasons[0]))
        else:
            scored.append(
                _score(evaluator, candidate, splits, [f for f in own if isinstance(f, Fitted)])
            )

    metric = ranking_metric(evaluator.options.metric, evaluator.options.positive)
    ranked = sorted(
        scored, key=lambda s: (-round(s.scores[metric], 12), -round(s.scores["auc"], 6))
    )
    chosen = next((s for s in ranked if not s.candidate.reference), None)
    if chosen is None:
        reasons = [f"  {candidate}: {reason}" for candidate, reason in failed[:10]]
        raise FeaturebankError("\n".join(["No candidate could be fitted:", *reasons]))
    return Comparison(splits, ranked, failed, chosen, _final_model(evaluator, chosen, splits))


def _score(
    evaluator: Evaluator, candidate: Candidate, splits: Sequence[Split], fits: list[Fitted]
) -> Scored:
    rules, decisions, probabilities = [], [], []
    for split, fitted in zip(splits, fits, strict=True):
        # A fold's calibration and threshold never see that fold's labels.
        others = [
            (s, f)
            for s, f in zip(splits, fits, strict=True)
            if s.repeat == split.repeat and s is not split
        ]
        rules.append(rule := _rule(evaluator, candidate, split, others))
        decisions.append(rule.decide(fitted.logits))
        probabilities.append(rule.probabilities(fitted.logits.astype(float)))
    answers = np.concatenate(decisions), np.concatenate(probabilities)
    cohort, options = evaluator.cohort, evaluator.options
    answered = Answered(cohort, held_out_rows(splits), answers, positive_class(cohort, options))
    scores = {metric: answered.score(metric) for metric in (*SCORES, options.metric)}
    return Scored(candidate, fits, rules, answers, scores)


def _rule(
    evaluator: Evaluator, candidate: Candidate, split: Split, others: Sequence[tuple[Split, Fitted]]
) -> Rule:
    cohort = evaluator.cohort
    if candidate.tuned:  # other folds chose other settings, whose logits have another scale
        rows, logits = candidate.tuned[split.name].rows, candidate.tuned[split.name].logits
    else:
        rows = held_out_rows([other for other, _ in others])
        logits = np.concatenate([fitted.logits for _, fitted in others])
    shares = np.bincount(cohort.y[cohort.train]) / len(cohort.train)
    repeats = len(rows) // len(np.unique(rows))
    return fit_rule(
        logits, cohort.y[rows], shares, operating_target(cohort, evaluator.options), repeats
    )


def _final_model(evaluator: Evaluator, chosen: Scored, splits: Sequence[Split]) -> Model:
    bank, cohort, options = evaluator.bank, evaluator.cohort, evaluator.options
    final = final_split(cohort)
    pipeline = chosen.candidate.on(final)
    [fitted] = evaluator.fit([(pipeline, final)], "Fitting the model")
    if isinstance(fitted, Failure):
        raise FeaturebankError(
            f"{pipeline} could not be fitted on all training rows: {fitted.reason}"
        )

    values = evaluator.matrix(pipeline.features).values
    distances = [
        evaluator.prepared(pipeline, split).transform.distances(values, split.held_out)
        for split in splits
        if split.repeat == 0
    ]
    description = Description(
        features=pipeline.features,
        select=pipeline.select,
        balance=pipeline.balance,
        head=pipeline.head,
        params=HEADS[pipeline.head](**pipeline.params).get_params(),
        classes=cohort.classes,
        positive=positive_class(cohort, options),
        metric=options.metric,
        rule=_rule(evaluator, chosen.candidate, final, list(zip(splits, chosen.fits, strict=True))),
        usual_distance=float(np.quantile(np.concatenate(distances), 0.99)),
        versions=library_versions(),
    )
    transform = evaluator.prepared(pipeline, final).transform
    parts = tuple(
        Part(name, bank.sets[name], kept) for name, kept in bank.locate(pipeline.features)
    )
    hashes = [bank.facts(part.name, "pixel_hash")[cohort.train] for part in parts if part.made.spec]
    seen = np.setdiff1d(np.array(hashes[:1], np.uint64), np.zeros(1, np.uint64))
    head = restored_head(description, fitted.state, transform.width)
    return Model(description, parts, transform, head, seen)
