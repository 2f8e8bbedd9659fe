"""Exams that were scanned in several planes, each in a file or series of its own."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from featurebank.data.names import EXTENSION, PLANES
from featurebank.data.sample import Sample
from featurebank.data.walk import Listing
from featurebank.errors import FeaturebankError, log

_ANY = "|".join(PLANES)
_PLANE = re.compile(
    rf"(?<![^/])({_ANY})/|(?:^|[/_. -])({_ANY})(?:{EXTENSION.pattern})?$", re.IGNORECASE
)


def plane_in(path: str) -> str:
    hit = _PLANE.search(path)
    return (hit[1] or hit[2]).lower() if hit else ""


def plane_of(file: Path) -> str:
    """By its own name or its folder's, wherever the data set begins."""
    return plane_in("/".join(file.parts[-2:]))


def join_planes(samples: list[Sample], plane: str, listing: Listing) -> list[Sample]:
    """One sample per exam, whose id lacks the plane. Other data comes back unchanged."""
    exams: dict[str, dict[str, Sample]] = defaultdict(dict)
    loose = []
    for sample in samples:
        hit = _PLANE.search(sample.id)
        exam = (sample.id[: hit.start()] + sample.id[hit.end() :] or "exam") if hit else ""
        name = plane_in(sample.id)
        if not hit or name in exams[exam]:
            loose.append(sample)
        else:
            exams[exam][name] = sample
    joined = sum(len(views) for views in exams.values() if len(views) > 1 or plane in views)
    if 2 * joined <= len(samples):
        return samples

    counts = Counter(name for views in exams.values() for name in views)
    wanted = [name for name in PLANES if 2 * counts[name] >= len(exams)]
    if plane in PLANES:
        if plane not in counts:
            raise FeaturebankError(
                f"No exam has a {plane} view. Choose --plane from: {', '.join(sorted(counts))}."
            )
        wanted = [plane]
    log.info("Each exam is one sample, with these planes: %s.", ", ".join(wanted))
    listing.skipped += [(s.id, "not one of its exam's planes, unlike the rest") for s in loose]
    whole = []
    for exam, views in exams.items():
        if missing := [name for name in wanted if name not in views]:
            listing.skipped.append((exam, f"has no {' or '.join(missing)} view"))
            continue
        sources = {name: views[name].views[""] for name in wanted}
        whole.append(replace(views[wanted[0]], id=exam, views=sources))
        listing.left_out["other planes"] += [views[n].id for n in views if n not in wanted]
    return whole
