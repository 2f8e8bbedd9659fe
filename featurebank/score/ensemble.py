"""A weighted mean of candidates, scored so that the choice of weights cannot flatter it."""

from collections.abc import Sequence

import numpy as np

from featurebank.classify.candidates import ENSEMBLE, Candidate, sets_of
from featurebank.cohort.cohort import Cohort
from featurebank.cohort.splits import Split
from featurebank.score.scoring import Scored, answers_and_scores, blended, rule_from, taught_by
from featurebank.targets.weights import forward_selection


def ensemble_of(
    cohort: Cohort, rivals: Sequence[Scored], splits: Sequence[Split], final: Split, metric: str
) -> Scored:
    """Each fold is answered with weights and a rule that were learnt from the other folds."""
    fits, rules, weights = {}, {}, {}
    balanced = any(each.candidate.head.class_weight for each in rivals)
    for split in (*splits, final):
        (rows, *_), logits = zip(*(taught_by(split, each.fits) for each in rivals), strict=True)
        own_rules = [each.rules[split] for each in rivals]
        weights[split] = forward_selection(cohort.target, logits, own_rules, cohort.y[rows])
        factors = weights[split][:, None] * [np.atleast_1d(rule.sharpness) for rule in own_rules]
        # Members that know different things each doubt a finding, so their mean is off centre.
        rule = rule_from(cohort, rows, (factors[:, None] * logits).sum(axis=0))
        rules[split] = cohort.target.deciding(rule, cohort.y[cohort.train], balanced)
        if split is not final:
            fits[split] = blended([each.fits[split] for each in rivals], factors)

    order = np.argsort(-weights[final], kind="stable")
    members = [(rivals[n], float(weights[final][n])) for n in order if weights[final][n]]
    features = "+".join(sets_of(*(each.candidate for each, _ in members)))
    note = "; ".join(f"{weight:.2f} for {each.candidate}" for each, weight in members)
    return Scored(
        Candidate(features, None, None, ENSEMBLE, note=f"Weights: {note}."),
        fits,
        rules,
        *answers_and_scores(cohort, fits, rules, metric),
        width=max(each.width for each, _ in members),
        select_seconds=sum(each.select_seconds for each, _ in members),
        members=members,
    )
