"""Which of the user's own estimators can go into a model file."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from featurebank.classify.candidates import Candidate
from featurebank.classify.evaluator import Evaluator
from featurebank.classify.heads.estimator import Estimator, doubted
from featurebank.cohort.splits import final_split
from featurebank.compute.executor import Failure
from featurebank.errors import some


def marked_unsaved(
    evaluator: Evaluator, candidates: Sequence[Candidate], trust: bool
) -> list[Candidate]:
    """Those that cannot are only compared. That shows in a fitted one, which the model reuses."""
    own = [each for each in candidates if isinstance(each.head, Estimator)]
    final = final_split(evaluator.cohort)
    outcomes = dict(zip(map(id, own), evaluator.fit([(each, final) for each in own]), strict=True))

    def marked(candidate: Candidate) -> Candidate:
        if (outcome := outcomes.get(id(candidate))) is None or isinstance(outcome, Failure):
            return candidate
        try:
            if trust or not (types := doubted(outcome.states[0])):
                Estimator().restore(outcome.states[0], np.empty(0), 0)
                return candidate
            why = f"opening it could run code, in {some(types, 3)}. To save it, pass trust=True"
        except Exception:  # skops fails in its own ways on lambdas, local classes and the like
            why = "skops cannot store it"
        return replace(candidate, reference=True, note=f"Not saved: {why}.")

    return list(map(marked, candidates))
