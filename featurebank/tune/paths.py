"""Trials of a head with one penalty, read off a path of fits that each fold makes once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from featurebank.classify.candidates import Candidate
from featurebank.classify.evaluator import Evaluator
from featurebank.classify.fitting import Fitted
from featurebank.classify.heads.space import encode
from featurebank.cohort.splits import Split
from featurebank.compute.executor import Failure

Trial = tuple[dict[str, Any], Candidate, Split]


class Paths:
    """A pipeline's searches share them. Logits change smoothly with the penalty's logarithm."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._known: dict[tuple[object, ...], Fitted | Failure] = {}

    def along(self, trials: Sequence[Trial]) -> list[Fitted | Failure]:
        keys = [(*candidate.steps.values(), split) for _, candidate, split in trials]
        pairs = zip(keys, trials, strict=True)
        new = {
            key: (candidate, split)
            for key, (_, candidate, split) in pairs
            if key not in self._known
        }
        self._known |= zip(
            new, self._evaluator.fit(list(new.values()), searching=True), strict=True
        )
        head = trials[0][1].head
        shares = CubicSpline(np.linspace(-1, 1, head.knots), np.eye(head.knots))
        outcomes = []
        for key, (params, *_) in zip(keys, trials, strict=True):
            if isinstance(path := self._known[key], Fitted):
                [place] = encode(head.space, params)
                path = Fitted(np.tensordot(shares(place).astype(np.float32), path.logits, 1))
            outcomes.append(path)
        return outcomes
