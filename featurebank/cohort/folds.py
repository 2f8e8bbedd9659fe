"""Shuffled, stratified folds that keep each group whole, for every split at every level.

scikit-learn's StratifiedGroupKFold can leave a fold empty or put a whole class in one fold, and
loops in Python over every group, even when nearly all of them are single rows.
"""

import numpy as np

TrainAndHeldOut = tuple[np.ndarray, np.ndarray]  # row numbers


def assign_folds(
    y: np.ndarray, groups: np.ndarray | None, shares: np.ndarray, seed: int
) -> np.ndarray:
    """A fold number per row, such that fold k gets about `shares[k]` of every class."""
    rng = np.random.default_rng(seed)
    codes = np.unique(y, return_inverse=True)[1]
    unit = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    counts = np.zeros((unit.max() + 1, codes.max() + 1))
    np.add.at(counts, (unit, codes), 1)
    totals = counts.sum(axis=0)
    wanted = np.outer(shares, totals)
    held = np.zeros_like(wanted)
    fold_of_unit = np.empty(len(counts), dtype=int)

    sizes = counts.sum(axis=1)
    several = np.flatnonzero(sizes > 1)
    rarity = 1 / (counts > 0).sum(axis=0)
    # Groups with a scarce class go first, then heavy ones, while they can still be balanced.
    urgency = np.sign(counts[several]) @ np.where(rarity >= 0.5 / len(shares), rarity, 0)
    urgency += (counts[several] / totals).max(axis=1)
    for group in several[np.argsort(-urgency * rng.uniform(0.5, 1, len(several)))]:
        # A fold that lacks one of the group's classes comes first, so that classes spread out.
        lacking = np.where(held == 0, rarity, 0) @ np.sign(counts[group])
        fullness = (held + counts[group] / 2) / wanted @ (counts[group] / totals)
        crowding = held.sum(axis=1) / shares
        fold = np.lexsort((rng.random(len(shares)), crowding, fullness, -lacking))[0]
        fold_of_unit[group] = fold
        held[fold] += counts[group]

    for code in range(len(totals)):
        singles = rng.permutation(np.flatnonzero((sizes == 1) & (counts[:, code] == 1)))
        # Each single row takes the emptiest place left for its class.
        after = held[:, [code]] + np.arange(len(singles))
        fullness = np.where(after == 0, 0, (after + 0.5) / wanted[:, [code]])
        crowding = np.broadcast_to((held.sum(axis=1) / shares)[:, None], fullness.shape)
        places = np.lexsort((crowding.ravel(), fullness.ravel()))[: len(singles)]
        fold_of_unit[singles] = places // max(len(singles), 1)
        held[:, code] += np.bincount(fold_of_unit[singles], minlength=len(shares))
    return fold_of_unit[unit]


def some_units(y: np.ndarray, groups: np.ndarray, rows: float, seed: int) -> np.ndarray:
    """About so many of the rows, or all if there are no more, as whole groups of every class."""
    if (share := rows / len(y)) >= 1:
        return np.arange(len(y))
    fold = assign_folds(y, groups, np.array([share, 1 - share]), seed)
    return np.flatnonzero(fold == fold.min())


def stratified_splits(
    y: np.ndarray, groups: np.ndarray | None, n_folds: int, seed: int
) -> list[TrainAndHeldOut]:
    """Up to `n_folds` splits: fewer if there are few groups, and none if there is only one.

    A class that lies in a single group is missing from one training part.
    """
    fold = assign_folds(y, groups, np.full(n_folds, 1 / n_folds), seed)
    used = np.unique(fold)
    if len(used) < 2:
        return []
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in used]
