"""How much each candidate counts in an ensemble.

This is the forward selection with replacement of Caruana and others (2004), by the log loss of
calibrated logits. Unlike a fitted regression, it leaves most of many candidates out altogether.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax

from featurebank.targets.rule import Rule

PICKS = 20
MOST_LOGITS = 100_000  # of each candidate; more would not change the picks


def forward_selection(
    logits: Sequence[np.ndarray], rules: Sequence[Rule], y: np.ndarray
) -> np.ndarray:
    """Weights that add up to 1, from each candidate's held-out logits and its calibration."""
    rows = np.random.default_rng(0).permutation(len(y))[: MOST_LOGITS // logits[0].shape[1]]
    pairs = zip(logits, rules, strict=True)
    calibrated = np.array([rule.sharpness * own[rows] + rule.offsets for own, rule in pairs])
    picks, total = np.zeros(len(logits)), np.zeros_like(calibrated[0])
    for count in range(1, PICKS + 1):
        log_p = log_softmax((total + calibrated) / count, axis=2)
        best = log_p[:, np.arange(len(rows)), y[rows]].sum(axis=1).argmax()
        picks[best] += 1
        total += calibrated[best]
    return picks / PICKS
