"""Which sets keep their samples' parts, and whether there is room for them."""

import math
import shutil
from collections.abc import Callable, Container, Mapping
from pathlib import Path

import numpy as np

from featurebank.errors import FeaturebankError, UsageError, log
from featurebank.extract.encoders import Encoder

MOST_BYTES = 40 * 10**9  # of new sets' parts, unless they are asked for
SPARE_BYTES = 10**9


def choose_parts(
    encoders: Mapping[str, Encoder],
    asked: bool | None,
    stored: Container[str],
    frames_of: Callable[[str], list[int]],
    total: int,
    missing: Callable[[str], int],
    bank: Path,
) -> None:
    """Set each encoder's `parts`. Unless asked otherwise, a set with rows goes on as it began.

    `total` counts the samples of all shards, which must agree. `missing` counts those of this
    bank whose parts of a set are not yet on disk.
    """
    # A bank is written anew beside the old one, and new parts lie in its pieces until then.
    room: float = (
        shutil.disk_usage(bank.parent).free - SPARE_BYTES - (bank.exists() and bank.stat().st_size)
    )
    allowance = float(MOST_BYTES)
    for name, encoder in encoders.items():
        if asked is False and encoder.parts:
            log.info("Dropping the %s of '%s'. --patches computes them again.", encoder.parts, name)
            encoder.parts = ""
        if not (asked or (asked is None and encoder.stored is None and name not in stored)):
            continue
        if encoder.spec.reading.is_tiled:  # how many there are shows only slide by slide
            encoder.parts = "tiles"
            continue
        each = _begin(encoder, frames_of(name))
        whole, written = total * each, 2 * missing(name) * each
        size = f"The {encoder.parts} of '{name}' would take {whole / 1e9:,.1f} GB"
        if written > max(room, 0):
            problem = f"{size}, and twice that while they are written. This disk has no such room."
            if asked:
                raise FeaturebankError(f"{problem} Free some, or leave out --patches.")
            log.warning("%s They are not kept, so `attention` cannot run.", problem)
            encoder.parts = ""
        elif whole > allowance and not asked:
            log.warning(
                "%s, so they are not kept, and `attention` cannot run. Add --patches.", size
            )
            encoder.parts = ""
        else:
            room, allowance = room - written, allowance - whole
    if asked and not any(encoder.parts for encoder in encoders.values()):
        raise UsageError("Pictures have patches only from a --backbone with --readout depths.")


def _begin(encoder: Encoder, frames: list[int]) -> float:
    """Give the encoder the parts that suit these samples, and return a sample's bytes of them."""
    width, views = encoder.view_width, len(encoder.spec.views)
    if not encoder.parts and (views > 1 or np.median(frames) > 1):
        encoder.parts = "frames"
    if encoder.parts == "frames":
        return views * float(np.mean(frames)) * (width + 16) + 8 * width
    if not (shape := encoder.runtime.patch_shape):
        return 0
    encoder.parts = "patches"
    return math.prod(shape[:2]) * (shape[2] + 16) + 8 * shape[2]
