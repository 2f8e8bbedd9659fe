"""Find duplicates, exact or near copies of an image, from the thumbnails that the bank keeps.

A coarse search proposes a few partners for each thumbnail. Each pair is aligned, and joined only
if its fine detail agrees: look-alikes share their outline, but only copies share their grain.
"""

from collections.abc import Hashable, Iterable
from math import isqrt

import numpy as np

from featurebank.cohort.alignment import TURNS, WHOLE, agreements, combined
from featurebank.cohort.partners import Search
from featurebank.errors import log
from featurebank.support.graphs import components

_MIN_AGREEMENT = 0.88
_RIVAL_MARGIN = 5
_LONGEST_CHAIN = 50


def find_duplicates(signatures: np.ndarray, pixel_hashes: np.ndarray) -> np.ndarray:
    """Return a cluster number per row, from 0 in order of appearance; -1 where there is no copy."""
    count = len(signatures)
    if count < 2:
        return np.full(count, -1)
    rows = np.flatnonzero(np.ptp(signatures, axis=1) > 0)
    hashed = np.array([row for row in rows if pixel_hashes[row]], int)
    same_pixels = np.array([hashed, hashed[first_equal(pixel_hashes[hashed])]])

    # Only one row of each distinct thumbnail is searched, so repeats cost nothing.
    side = isqrt(signatures.shape[1])
    images = signatures.reshape(count, side, side)
    first = rows[first_equal(signatures[row].tobytes() for row in rows)]
    distinct, repeats = np.unique(first, return_counts=True)
    near = distinct[_near_pairs(images[distinct])]

    # Plain drawings can have equal thumbnails by chance, so these must show some grain too.
    repeated = distinct[repeats > 1]
    turns, windows = np.zeros_like(repeated), np.tile(WHOLE, (len(repeated), 1, 1))
    grainy = repeated[agreements(images, np.array([repeated, repeated]), turns, windows) > 0]
    same_thumbnail = np.array([rows, first])[:, np.isin(first, grainy)]

    return clusters_of(components(np.hstack([same_pixels, same_thumbnail, near]), count))


def clusters_of(component: np.ndarray) -> np.ndarray:
    """Number the components that have several rows, and give the other rows -1."""
    shared = np.bincount(component) > 1
    return np.where(shared, np.cumsum(shared) - 1, -1)[component]


def _near_pairs(images: np.ndarray) -> np.ndarray:
    """Return the indices of near copies, a pair per column."""
    count = len(images)
    if count < 2:
        return np.empty((2, 0), int)
    search = Search(images)
    pairs, turns, scores = np.empty((2, 0), int), np.empty(0, int), np.empty(0)
    joined = np.empty(0, int)
    cluster = asking = np.arange(count)
    # Close copies use up each other's proposals, so one image of each cluster that grew asks again.
    while len(asking):
        proposed, turn, window = search.propose(asking, cluster)
        pairs, turns = np.hstack([pairs, proposed]), np.hstack([turns, turn])
        scores = np.hstack([scores, agreements(images, proposed, turn, window)])
        joined = np.hstack([joined, _convincing(cluster[pairs], turns, scores, count)])
        before, cluster = cluster, components(pairs[:, joined], count)
        grew = np.flatnonzero(np.bincount(cluster)[cluster] > np.bincount(before)[before])
        asking = grew[np.unique(cluster[grew], return_index=True)[1]]
    return _unchained(pairs[:, joined], turns[joined], count)


def _convincing(pairs: np.ndarray, turns: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the proposals to join, judging each pair of clusters by its best."""
    order = np.argsort(-scores, kind="stable")
    keys = np.ravel_multi_index(tuple(np.sort(pairs, axis=0)), (count, count))
    best = order[np.unique(keys[order], return_index=True)[1]]
    best = best[pairs[0, best] != pairs[1, best]]
    pairs, turns, scores = pairs[:, best], turns[best], scores[best]

    # No rival can stop these. The rest wait, as their rivals may show only in the next round.
    needed_lead = _RIVAL_MARGIN * (1 - scores)
    if (certain := needed_lead < 1 - _MIN_AGREEMENT).any():
        return best[certain]

    # Two turned copies of one image may just fail against each other, without being rivals.
    passed = scores >= _MIN_AGREEMENT
    family = components(pairs[:, passed], count)[pairs]
    alike = ~passed & ((turns == 0) | (family[0] != family[1]))

    # Where a mere look-alike comes close, agreeing well is no proof: a copy must do far better.
    rival = np.zeros(count)
    for end in pairs:
        np.maximum.at(rival, end[alike], scores[alike])
    return best[passed & (needed_lead < 1 - rival[pairs].max(axis=0))]


def _unchained(pairs: np.ndarray, turns: np.ndarray, count: int) -> np.ndarray:
    """Drop the clusters in which too many images lie the same way up."""
    # Links each turn of an image to the turn of its partner that matches it.
    links = [
        (pairs[0] + count * turn, pairs[1] + count * combined(turns, turn)) for turn in range(TURNS)
    ]
    facing = components(np.hstack(links), TURNS * count)[:count]
    cluster = components(pairs, count)
    chained = np.isin(cluster, cluster[np.bincount(facing)[facing] > _LONGEST_CHAIN])
    if chained.any():
        log.warning(
            "%d images are so alike that near copies among them cannot be told from look-alikes; "
            "only identical ones are kept together. If they share patients or clips, say which "
            "with --group-column or --group-pattern.",
            chained.sum(),
        )
    return pairs[:, ~chained[pairs[0]]]


def first_equal(keys: Iterable[Hashable]) -> np.ndarray:
    """Return, for each key, the index at which it first occurs."""
    first: dict[Hashable, int] = {}
    return np.array([first.setdefault(key, index) for index, key in enumerate(keys)], int)
