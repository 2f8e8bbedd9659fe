"""Running the encoders over decoded samples, a batch at a time."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from featurebank.bank.parts import Parts
from featurebank.extract.decode import Decoded, Skipped
from featurebank.extract.encoders.base import Encoder
from featurebank.extract.parts import frame_parts, patch_parts
from featurebank.extract.pooling import pooled
from featurebank.extract.runtimes import Pending


@dataclass(frozen=True)
class Encoded:
    """A sample's rows, ready for the bank."""

    id: str
    facts: Mapping[str, np.ndarray]  # by PICTURE_FACTS
    notices: frozenset[str]
    features: Mapping[str, np.ndarray]  # by set: (1 + augmentations, width)
    parts: Mapping[str, Parts]  # of the sets that keep them
    runtimes: Mapping[str, str]  # by set
    seconds: Mapping[str, float]  # by set


def infer(
    decoded: Iterable[Decoded | Skipped], encoders: Mapping[str, Encoder]
) -> Iterator[Encoded | Skipped]:
    """Keep one batch running while the next is collected and started."""
    running: Iterable[Encoded | Skipped] = ()
    samples: list[Decoded] = []
    images = 0
    for outcome in decoded:
        if isinstance(outcome, Skipped):
            yield outcome
            continue
        samples.append(outcome)
        images += len(next(iter(outcome.inputs.values())))
        if images >= max(encoders[name].runtime.batch_size for name in outcome.inputs):
            finished, running = running, _started(samples, encoders)
            samples, images = [], 0
            yield from finished
    yield from running
    yield from _started(samples, encoders)


def _started(batch: list[Decoded], encoders: Mapping[str, Encoder]) -> Iterator[Encoded | Skipped]:
    """Start the work now. Going through the result waits for it."""
    rows, seconds = {}, {}
    for name, encoder in encoders.items():
        if own := [sample for sample in batch if name in sample.inputs]:
            start = time.perf_counter()
            images = [image for sample in own for image in sample.inputs[name]]
            rows[name] = _rows(encoder.start(images), own, name, encoder)
            seconds[name] = (time.perf_counter() - start) / len(own)

    def finished(sample: Decoded) -> Encoded | Skipped:
        made = {name: next(rows[name]) for name in sample.inputs}
        features = {name: row for name, (row, _) in made.items() if row is not None}
        if len(features) < len(made):
            return Skipped(sample.id, "the network gave features that are not numbers")
        runtimes = {name: encoders[name].runtime.description for name in features}
        spent = {name: sample.seconds[name] + seconds[name] for name in features}
        parts = {name: kept for name, (_, kept) in made.items() if kept}
        return Encoded(sample.id, sample.facts, sample.notices, features, parts, runtimes, spent)

    return map(finished, batch)


def _rows(
    pending: Pending, samples: list[Decoded], name: str, encoder: Encoder
) -> Iterator[tuple[np.ndarray | None, Parts | None]]:
    """For each sample, the pooled features of its views, side by side, and any parts.

    There are none if some are not numbers.
    """
    (outputs, patches), start = pending(), 0
    versions = 1 + encoder.spec.augment
    is_sound = list(np.asarray(np.isfinite(outputs).all(axis=1)))
    for sample in samples:
        views, first = [], start
        for count in sample.counts:
            stop = start + count * versions
            views.append(outputs[start:stop].reshape(count, versions, -1))
            start = stop
        if not all(is_sound[first:start]):
            yield None, None
            continue
        row = np.concatenate([pooled(view, encoder.spec.pool) for view in views], 1)
        parts = None
        if encoder.parts == "frames":
            frames = np.concatenate([view[:, 0] for view in views])
            parts = frame_parts("frames", frames, sample.outlines)
        elif encoder.parts == "tiles":  # only their embeddings: a slide has thousands
            final, *_ = encoder.runtime.widths or [encoder.view_width]
            parts = frame_parts("tiles", views[0][:, 0, :final], sample.outlines)
        elif encoder.parts == "patches":
            middle = len(views[0]) // 2  # stands for a stray clip among pictures
            parts = patch_parts(*patches[first + middle * versions], sample.outlines[middle])
        yield row, parts
