"""From the features of an exam's frames to one row.

A maximum grows with the number of frames, and a mean varies less, so a head can tell a clip's
length from either. The default therefore takes equally many frames of every sample, and adds only
those that stand out from the rest of it, as a lesion does.
"""

import re
from collections.abc import Sequence

import numpy as np

from featurebank.data.pixels.stack import evenly_spaced
from featurebank.errors import UsageError, unknown
from featurebank.spec import AUTO, EVEN, FeatureSpec

_SHORTEST = 5  # per cent of the samples may have fewer frames than are pooled
_STANDS_OUT = 5  # robust deviations; ordinary frames must not reach it by being many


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
    return f"{EVEN}{np.percentile(frame_counts, _SHORTEST, method='lower')}"


def is_short(frames: int, spec: FeatureSpec) -> bool:
    """Whether a sample with this many frames in all its views has too few to pool evenly."""
    return spec.pool.startswith(EVEN) and frames < len(spec.views) * int(spec.pool[len(EVEN) :])


def pooled(features: np.ndarray, pool: str) -> np.ndarray:
    """From (frames, copies, width) to (copies, width)."""
    if pool == "mean":
        return features.mean(axis=0)
    if pool.startswith(EVEN) and len(features) > (wanted := int(pool.removeprefix(EVEN))):
        taken = _stand_out(features[:, 0])
        taken[evenly_spaced(len(features), wanted)] = True
        features = features[taken]
    return features.max(axis=0)


def _stand_out(frames: np.ndarray) -> np.ndarray:
    offsets = np.abs(frames - np.median(frames, axis=0))
    spread = offsets.mean(axis=0)
    distances = np.linalg.norm(offsets[:, spread > 0] / spread[spread > 0], axis=1)
    beyond = distances - np.median(distances)
    return beyond > _STANDS_OUT * 1.48 * np.median(np.abs(beyond))
