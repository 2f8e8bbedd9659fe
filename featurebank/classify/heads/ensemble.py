"""The ensemble's entry beside the heads. score/ensemble.py makes one."""

from dataclasses import dataclass

import numpy as np

from featurebank.classify.heads.base import Head, State
from featurebank.errors import UsageError
from featurebank.targets.lesson import KINDS

_NOT_ALONE = "An ensemble is made of a sweep's other candidates. Use `sweep --heads ensemble`."


@dataclass(eq=False, repr=False)
class Ensemble(Head):
    """It names a row of the leaderboard. A model holds its members, never this."""

    name = "ensemble"
    summary = "A weighted mean of the other candidates; alone, of the quick heads and attention"
    targets = KINDS

    def _learn(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        raise UsageError(_NOT_ALONE)

    def _logits(self, X: np.ndarray) -> np.ndarray:
        raise UsageError(_NOT_ALONE)
