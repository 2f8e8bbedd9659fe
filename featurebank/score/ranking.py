"""Putting candidates in order, and making a model of the best."""

from collections.abc import Sequence
from dataclasses import dataclass

from featurebank.classify.candidates import Candidate
from featurebank.classify.evaluator import Evaluator
from featurebank.classify.model import Model
from featurebank.cohort.splits import Split, final_split
from featurebank.errors import FeaturebankError
from featurebank.score.ensemble import ensemble_of
from featurebank.score.final import final_model
from featurebank.score.scoring import Scored, score_candidates
from featurebank.targets import Target


@dataclass(frozen=True)
class Ranking:
    evaluator: Evaluator
    splits: Sequence[Split]
    ranked: list[Scored]  # best first
    failed: list[tuple[Candidate, str]]
    chosen: Scored
    model: Model


def rank(
    evaluator: Evaluator,
    candidates: Sequence[Candidate],
    splits: Sequence[Split],
    metric: str,
    with_ensemble: bool = False,
) -> Ranking:
    cohort, final = evaluator.cohort, final_split(evaluator.cohort)
    scored, failed = score_candidates(evaluator, candidates, splits, final, metric)
    rivals = [each for each in scored if not each.candidate.reference]
    if not rivals:
        reasons = [f"  {candidate}: {reason}" for candidate, reason in failed[:10]]
        raise FeaturebankError("\n".join(["No candidate could be fitted:", *reasons]))
    if with_ensemble and len(rivals) > 1:
        scored.append(ensemble_of(cohort, rivals, splits, final, metric))
    ranked = in_order(scored, cohort.target, metric)
    chosen = next(each for each in ranked if not each.candidate.reference)
    model = final_model(evaluator, chosen, ranked, final, metric)
    return Ranking(evaluator, splits, ranked, failed, chosen, model)


def in_order(scored: Sequence[Scored], target: Target, metric: str) -> list[Scored]:
    """The best first. Among equals, one that can show where it looked, and then the earlier."""
    keys = (target.ranking_metric(metric), 12), (target.metric(target.tie_breaker), 6)
    explained_first = sorted(scored, key=lambda each: not each.reads_parts)
    return sorted(
        explained_first,
        key=lambda s: [-round(m.sign * s.scores[m.name], digits) for m, digits in keys],
    )
