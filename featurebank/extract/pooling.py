"""From the features of an exam's frames to one row.

A maximum grows with the number of frames, and a mean varies less, so a head can tell a clip's
length from either. The default therefore takes equally many frames of every sample, and adds only
those that stand out from their neighbours, as a lesion does.
"""

import re
from collections.abc import Sequence

import numpy as np

from featurebank.data.pixels.stack import evenly_spaced
from featurebank.errors import UsageError, unknown
from featurebank.spec import AUTO, EVEN, FeatureSpec

_STRAYS = 0.05  # of the samples may be shorter than the rest, as may a few: too few for a class
_NEIGHBOURS = 4  # on each side. Their median follows the anatomy, but not a lesion this thick
_STANDS_OUT = 4  # robust deviations; ordinary frames must not reach it by being many


def check_pool(pool: str) -> str:
    """The canonical spelling."""
    name = pool.strip().lower()
    if name in (AUTO, "max", "mean"):
        return name
    if not name.startswith(EVEN[:-1]):
        raise unknown("--pool", pool, (AUTO, "max", "mean", f"{EVEN}N"))
    if not re.fullmatch(rf"{EVEN}[1-9]\d{{0,5}}", name):
        raise UsageError(f"--pool {EVEN}N needs a number of frames, such as {EVEN}16.")
    return name


def even_pool(frame_counts: Sequence[int]) -> str:
    strays = max(int(_STRAYS * len(frame_counts)), min(3, len(frame_counts) // 8))
    return f"{EVEN}{sorted(frame_counts)[strays]}"


def is_short(frames: int, spec: FeatureSpec) -> bool:
    """Whether a sample with this many frames in all its views has too few to pool evenly."""
    return spec.pool.startswith(EVEN) and frames < len(spec.views) * int(spec.pool[len(EVEN) :])


def pooled(features: np.ndarray, pool: str) -> np.ndarray:
    """From (frames, 1 + augmentations, width) to (1 + augmentations, width)."""
    if len(features) == 1:
        return features[0]
    if pool == "mean":
        return features.mean(axis=0)
    if pool.startswith(EVEN) and len(features) > (wanted := int(pool.removeprefix(EVEN))):
        taken = _stand_out(features[:, 0])
        taken[evenly_spaced(len(features), wanted)] = True
        features = features[taken]
    return features.max(axis=0)


def _stand_out(frames: np.ndarray) -> np.ndarray:
    padded = np.pad(frames, ((_NEIGHBOURS, _NEIGHBOURS), (0, 0)), mode="edge")
    around = np.lib.stride_tricks.sliding_window_view(padded, 2 * _NEIGHBOURS + 1, axis=0)
    offsets = np.abs(frames - np.sort(around)[..., _NEIGHBOURS])
    spread = offsets.mean(axis=0)
    distances = np.linalg.norm(offsets[:, spread > 0] / spread[spread > 0], axis=1)
    beyond = distances - np.median(distances)
    return beyond > _STANDS_OUT * 1.48 * np.median(np.abs(beyond))
