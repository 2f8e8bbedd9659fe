"""The chosen candidate on other folds: with fewer patients, or with the sites mixed."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from featurebank.classify.candidates import Candidate
from featurebank.cohort.folds import assign_folds
from featurebank.cohort.splits import Split, final_split, held_out_rows, outer_splits
from featurebank.options import CompareOptions
from featurebank.score.answered import Answered
from featurebank.score.ensemble import ensemble_of
from featurebank.score.ranking import Ranking
from featurebank.score.scoring import score_candidates
from featurebank.score.summary import CurvePoint, LearningCurve, Travel

SLICES = np.array([1, 1, 2, 4]) / 8  # each doubles the patients before it
DRAWS = 4  # of those patients, since one may be unlucky; attention takes too long for that


def learning_curve(ranking: Ranking, metric: str, seed: int) -> LearningCurve:
    """Every point is scored on the same samples. Those that would lack a class are left out."""
    cohort = ranking.evaluator.cohort
    draws = range(1 if ranking.chosen.reads_parts else DRAWS)
    splits = [replace(s, repeat=draw) for draw in draws for s in ranking.splits if not s.repeat]
    slices = [
        assign_folds(cohort.strata[s.train], cohort.units[s.train], SLICES, seed + s.repeat)
        for s in splits
    ]
    points, answers = [], []
    for last in range(len(SLICES)):
        fewer = [
            replace(s, train=s.train[own <= last]) for s, own in zip(splits, slices, strict=True)
        ]
        taught = all(min(cohort.units_per_class(split.train).values()) > 1 for split in fewer)
        if taught and (answered := _rescored(ranking, fewer, metric, seed)):
            patients = round(np.mean([len(np.unique(cohort.units[s.train])) for s in fewer]))
            points.append(CurvePoint(**vars(answered.estimate(metric)), patients=patients))
            answers.append(answered)
    return LearningCurve(points, answers[-1].gain_over(answers[-2], metric) if points[1:] else None)


def travel(ranking: Ranking, folds: Answered, metric: str, options: CompareOptions) -> Travel:
    """Pooled answers would mix different models' scales with how common the labels are at each."""
    assert options.leave_out
    parts = {s.name: folds.where(np.isin(folds.rows, s.held_out)) for s in ranking.splits}
    sites = {name: own.level(metric) for name, own in parts.items()}
    scored = [at for at in sites.values() if at.metric == metric and np.isfinite(at.value)]
    mean = pooled = folds.estimate(metric)
    if scored:  # the sites are independent, so their errors add as squares
        shares = np.array([at.n for at in scored]) / sum(at.n for at in scored)
        value, low, high = (shares[:, None] * [(at.value, at.low, at.high) for at in scored]).T
        middle = float(value.sum())
        low, high = middle - math.hypot(*value - low), middle + math.hypot(*high - value)
        mean = replace(pooled, value=middle, low=low, high=high)
    splits = outer_splits(folds.cohort, options.fold_count, 1, options.seed)
    if not (answered := _rescored(ranking, splits, metric, options.seed)):
        return Travel(options.leave_out, sites, mean, None, None)
    mixed = answered.estimate(metric)
    cost = mixed.less(mean) if folds.cohort.target.metric(metric).sign > 0 else mean.less(mixed)
    return Travel(options.leave_out, sites, mean, mixed, cost)


def _rescored(ranking: Ranking, splits: Sequence[Split], metric: str, seed: int) -> Answered | None:
    chosen, cohort = ranking.chosen, ranking.evaluator.cohort
    final = final_split(cohort)
    candidates = [_as_saved(each.candidate, final) for each in chosen.constituents]
    scored, failed = score_candidates(ranking.evaluator, candidates, splits, final, metric)
    if failed:
        return None
    whole = ensemble_of(cohort, scored, splits, final, metric) if chosen.members else scored[0]
    return Answered(cohort, held_out_rows(splits), whole.answers, seed)


def _as_saved(candidate: Candidate, final: Split) -> Candidate:
    return replace(candidate, head=candidate.head_on(final), tuned={})
