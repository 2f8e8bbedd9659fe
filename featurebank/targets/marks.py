"""Calibrating columns that each answer yes or no: findings, or the steps between grades."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from featurebank.targets.rule import calibrate


@dataclass(frozen=True)
class MarkScale:
    sharpness: tuple[float, ...]
    offsets: tuple[float, ...]

    def calibrated(self, outputs: np.ndarray) -> np.ndarray:
        """Log-odds."""
        return outputs.astype(float) * self.sharpness + self.offsets


def fit_scale(outputs: np.ndarray, marks: np.ndarray, all_marks: np.ndarray) -> MarkScale:
    """Platt's scaling of each column, on the rows whose mark is known."""
    slopes, offsets = [], []
    for scores, own, share in zip(outputs.T, marks.T, shares_of(all_marks).tolist(), strict=True):
        known = ~np.isnan(own)
        slope, (no, yes) = 1e-3, (0.0, float(logit(share)))
        if len(np.unique(own[known])) == 2:
            # About their mean, or the offset's pull towards zero would depend on the head.
            middle = float(scores[known].mean())
            pairs = two_columns(scores[known] - middle)
            slope, (no, yes) = calibrate(
                pairs, own[known].astype(int), np.array([1 - share, share])
            )
            yes -= slope * middle
        slopes.append(slope)
        offsets.append(yes - no)
    return MarkScale(tuple(slopes), tuple(offsets))


def shares_of(marks: np.ndarray) -> np.ndarray:
    """Of the rows that are known. Never quite 0 or 1."""
    return (np.nansum(marks, axis=0) / (~np.isnan(marks)).sum(axis=0).clip(1)).clip(1e-6, 1 - 1e-6)


def two_columns(log_odds: np.ndarray) -> np.ndarray:
    """As the logits of two classes."""
    return np.column_stack([np.zeros(len(log_odds)), log_odds])


def mark_losses(log_odds: np.ndarray, marks: np.ndarray) -> np.ndarray:
    return np.nansum(np.logaddexp(0, log_odds) - marks * log_odds, axis=(1, 2))
