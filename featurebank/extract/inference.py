"""Running the encoders over decoded samples, a batch at a time."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from featurebank.extract.decode import Decoded, Skipped
from featurebank.extract.encoders.base import Encoder
from featurebank.extract.pooling import pooled
from featurebank.extract.runtimes import Pending


@dataclass(frozen=True)
class Encoded:
    """A sample's rows, ready for the bank."""

    id: str
    facts: Mapping[str, np.ndarray]  # by PICTURE_FACTS
    notices: frozenset[str]
    features: Mapping[str, np.ndarray]  # by set: (1 + augmentations, width)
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
        images += sum(len(v) * v.shape[1] for v in next(iter(outcome.inputs.values())))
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
        if inputs := [sample.inputs[name] for sample in batch if name in sample.inputs]:
            start = time.perf_counter()
            images = [view.reshape(-1, *view.shape[2:]) for views in inputs for view in views]
            rows[name] = _rows(encoder.start(np.concatenate(images)), inputs, encoder.spec.pool)
            seconds[name] = (time.perf_counter() - start) / len(inputs)

    def finished(sample: Decoded) -> Encoded | Skipped:
        features = {name: next(rows[name]) for name in sample.inputs}
        if not all(np.isfinite(values).all() for values in features.values()):
            return Skipped(sample.id, "the network gave features that are not numbers")
        runtimes = {name: encoders[name].runtime.description for name in features}
        spent = {name: sample.seconds[name] + seconds[name] for name in features}
        return Encoded(sample.id, sample.facts, sample.notices, features, runtimes, spent)

    return map(finished, batch)


def _rows(pending: Pending, inputs: list[list[np.ndarray]], pool: str) -> Iterator[np.ndarray]:
    """For each sample, the pooled features of its views, side by side."""
    features = pending()
    for views in inputs:
        row = []
        for view in views:
            own, features = np.split(features, [len(view) * view.shape[1]])
            row.append(pooled(own.reshape(*view.shape[:2], -1), pool))
        yield np.concatenate(row, axis=1)
