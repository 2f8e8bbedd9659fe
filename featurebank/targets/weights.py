"""How much each candidate counts in an ensemble.

This is the forward selection with replacement of Caruana and others (2004), by the target's loss on
calibrated outputs. Unlike a fitted regression, it leaves most of many candidates out altogether.
"""

from collections.abc import Sequence

import numpy as np

from featurebank.targets.base import AnyRule, Target

PICKS = 20
MOST_OUTPUTS = 100_000  # of each candidate; more would not change the picks


def forward_selection(
    target: Target, outputs: Sequence[np.ndarray], rules: Sequence[AnyRule], y: np.ndarray
) -> np.ndarray:
    """Weights that add up to 1, from each candidate's held-out outputs and its calibration."""
    rows = np.random.default_rng(0).permutation(len(y))[: MOST_OUTPUTS // target.width]
    pairs = zip(outputs, rules, strict=True)
    calibrated = np.array([rule.calibrated(own[rows]) for own, rule in pairs])
    picks, total = np.zeros(len(outputs)), np.zeros_like(calibrated[0])
    for count in range(1, PICKS + 1):
        best = target.losses((total + calibrated) / count, y[rows]).argmin()
        picks[best] += 1
        total += calibrated[best]
    return picks / PICKS
