"""Candidates' answers and scores on the same folds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from featurebank.classify.candidates import Candidate
from featurebank.classify.evaluator import Evaluator
from featurebank.classify.fitting import Fitted
from featurebank.cohort.cohort import Cohort
from featurebank.cohort.splits import Split, held_out_rows
from featurebank.compute.executor import Failure
from featurebank.targets import Answers
from featurebank.targets.base import AnyRule


@dataclass(frozen=True)
class Scored:
    """A candidate's answers for the held-out rows of all splits, one split after another."""

    candidate: Candidate
    fits: dict[Split, Fitted]
    rules: dict[Split, AnyRule]  # the final split's too, which is the saved model's
    answers: Answers
    scores: dict[str, float]
    width: float  # these two are means over the splits
    select_seconds: float
    # Of an ensemble: each with its weight in the saved model, the weightiest first.
    members: list[tuple["Scored", float]] = field(default_factory=list)

    @property
    def constituents(self) -> list["Scored"]:
        """An ensemble's members, the weightiest first, or else itself alone."""
        return [each for each, _ in self.members] or [self]

    @property
    def reads_parts(self) -> bool:
        return self.candidate.head.takes == "parts" or any(m.reads_parts for m, _ in self.members)


def score_candidates(
    evaluator: Evaluator,
    candidates: Sequence[Candidate],
    splits: Sequence[Split],
    final: Split,
    metric: str,
) -> tuple[list[Scored], list[tuple[Candidate, str]]]:
    """Those that could be fitted, and the others with the reason."""
    work = [(one, split) for each in candidates for split in splits for one in each.seeded()]
    outcomes = iter(evaluator.fit(work, "Fitting"))
    scored, failed = [], []
    for candidate in candidates:
        own = {split: _mean([next(outcomes) for _ in range(candidate.seeds)]) for split in splits}
        if reasons := [outcome.reason for outcome in own.values() if isinstance(outcome, Failure)]:
            failed.append((candidate, reasons[0]))
            continue
        fits = {split: fit for split, fit in own.items() if isinstance(fit, Fitted)}
        rules = {s: rule_for(evaluator.cohort, candidate, s, fits) for s in (*splits, final)}
        prepared = [evaluator.prepared(candidate, split) for split in splits]
        width = float(np.mean([each.transform.kept for each in prepared]))
        if candidate.head.takes == "parts":
            width = len(fits[splits[0]].states[0]["mean"])
        seconds = float(np.mean([each.select_seconds for each in prepared]))
        judged = answers_and_scores(evaluator.cohort, fits, rules, metric)
        scored.append(Scored(candidate, fits, rules, *judged, width, seconds))
    return scored, failed


def answers_and_scores(
    cohort: Cohort, fits: dict[Split, Fitted], rules: dict[Split, AnyRule], metric: str
) -> tuple[Answers, dict[str, float]]:
    each = [rules[split].answer(fitted.logits) for split, fitted in fits.items()]
    answers = Answers(*map(np.concatenate, zip(*each, strict=True)))
    target, y = cohort.target, cohort.y[held_out_rows(list(fits))]
    return answers, {m: target.metric(m).score(y, answers) for m in (*target.compared, metric)}


def taught_by(split: Split, fits: dict[Split, Fitted]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and logits from which a split's rule and weights are learnt: never its own."""
    is_final = split not in fits
    others = [s for s in fits if is_final or (s.repeat == split.repeat and s is not split)]
    return held_out_rows(others), np.concatenate([fits[other].logits for other in others])


def rule_from(cohort: Cohort, rows: np.ndarray, logits: np.ndarray) -> AnyRule:
    y, repeats = cohort.y, len(rows) // len(np.unique(rows))
    return cohort.target.fit_rule(logits, y[rows], cohort.units[rows], y[cohort.train], repeats)


def rule_for(
    cohort: Cohort, candidate: Candidate, split: Split, fits: dict[Split, Fitted]
) -> AnyRule:
    if tuned := candidate.tuned.get(split.name):  # other folds' settings have another scale
        return rule_from(cohort, tuned.rows, tuned.logits)
    return rule_from(cohort, *taught_by(split, fits))


def _mean(outcomes: list[Fitted | Failure]) -> Fitted | Failure:
    """Of one head's fits from several seeds."""
    if failures := [outcome for outcome in outcomes if isinstance(outcome, Failure)]:
        return failures[0]
    fits = [outcome for outcome in outcomes if isinstance(outcome, Fitted)]
    if len(fits) == 1:
        return fits[0]
    states = tuple(state for fit in fits for state in fit.states)
    return replace(blended(fits, np.full(len(fits), 1 / len(fits))), states=states)


def blended(fits: Sequence[Fitted], factors: np.ndarray) -> Fitted:
    """It takes as long as all the fits that count in it."""
    used = [(fit, factor) for fit, factor in zip(fits, factors, strict=True) if factor.any()]
    return Fitted(
        np.sum([factor * fit.logits for fit, factor in used], axis=0),
        sum(fit.fit_seconds for fit, _ in used),
        sum(fit.predict_seconds for fit, _ in used),
    )
