"""Telling the user which sets `attention` cannot read, and how to give them their parts."""

import shlex
from collections.abc import Iterable, Sequence

import numpy as np

from featurebank.bank.reader import Bank
from featurebank.errors import FeaturebankError, some
from featurebank.options.provenance import options_for


def check_parts(bank: Bank, features: Sequence[str]) -> None:
    """For when `attention` is asked for by name."""
    if any(map(bank.has_parts, features)):
        return
    if advice := lacking_parts(bank, features):
        raise FeaturebankError(" ".join(advice))
    others = list(filter(bank.has_parts, bank.sets))
    raise FeaturebankError(
        f"attention needs patches or frames, and {some(features)} has none. "
        + (
            f"Give --features {others[0]}, with no :final or +."
            if others
            else "Extract volumes or clips, or pictures with a --backbone and its usual --readout."
        )
    )


def lacking_parts(bank: Bank, features: Iterable[str]) -> list[str]:
    """Advice for each set that could have parts, but lacks some or all."""
    advice = []
    for name in features:
        if name not in bank.sets or bank.has_parts(name) or not (spec := bank.sets[name].spec):
            continue
        has_frames = np.median(bank.facts(name, "shape")[bank.present[name], 3]) > 1
        if has_frames or (spec.network and spec.network.readout == "depths"):
            count = (bank.present[name] & (bank.part_counts[name] == 0)).sum()
            words = ["extract", "DATA", "-o", bank.path.name, "--patches", *options_for(name, spec)]
            advice.append(
                f"attention cannot run on {name}, which lacks the patches or frames of {count} "
                f"samples. `featurebank {shlex.join(words)}` adds them."
            )
    return advice
