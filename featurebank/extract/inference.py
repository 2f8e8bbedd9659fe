"""Running the encoders over decoded samples, a batch at a time."""

import time
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from featurebank.extract.decode import Row, Skipped
from featurebank.extract.encoders.base import Encoder
from featurebank.extract.pooling import pooled
from featurebank.extract.runtimes import Pending


def infer(
    decoded: Iterable[Row | Skipped], encoders: Mapping[str, Encoder]
) -> Iterator[Row | Skipped]:
    """Keep one batch running while the next is collected and started."""
    running: _Batch | None = None
    rows: list[Row] = []
    images = 0
    for outcome in decoded:
        if isinstance(outcome, Skipped):
            yield outcome
            continue
        rows.append(outcome)
        images += sum(len(v) * v.shape[1] for v in next(iter(outcome.inputs.values())))
        runtimes = [encoders[name].runtime for name in outcome.inputs]
        if images >= max((r.batch_size for r in runtimes if r), default=64):
            finished, running = running, _Batch(rows, encoders)
            rows, images = [], 0
            yield from finished.outcomes() if finished else ()
    yield from running.outcomes() if running else ()
    yield from _Batch(rows, encoders).outcomes()


class _Batch:
    def __init__(self, rows: list[Row], encoders: Mapping[str, Encoder]) -> None:
        self.rows, self.encoders = rows, encoders
        self.pending: dict[str, Pending] = {}
        for name, encoder in encoders.items():
            users = [row for row in rows if name in row.inputs]
            if users:
                start = time.perf_counter()
                views = [view for row in users for view in row.inputs[name]]
                inputs = np.concatenate([view.reshape(-1, *view.shape[2:]) for view in views])
                self.pending[name] = encoder.start(inputs)
                for row in users:
                    row.runtimes[name] = encoder.feature_set.runtimes
                    row.seconds[name] += (time.perf_counter() - start) / len(users)

    def outcomes(self) -> Iterator[Row | Skipped]:
        for name, finish in self.pending.items():
            features, at = finish(), 0
            pool = self.encoders[name].spec.pool
            for row in self.rows:
                views = []
                for view in row.inputs.pop(name, []):
                    frames, copies = view.shape[:2]
                    own = features[at : at + frames * copies]
                    views.append(pooled(own.reshape(frames, copies, -1), pool))
                    at += frames * copies
                if views:
                    row.features[name] = np.concatenate(views, axis=1)
        for row in self.rows:
            finite = all(np.isfinite(values).all() for values in row.features.values())
            yield (
                row if finite else Skipped(row.id, "the network gave features that are not numbers")
            )
