"""Saving finished rows as they come, so that a kill costs seconds of work."""

import time
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from featurebank.bank.layout import PICTURE_FACTS, Index
from featurebank.bank.workspace import Workspace
from featurebank.bank.writer import write_bank
from featurebank.extract.encoders.base import Encoder
from featurebank.extract.inference import Encoded

PIECE_SECONDS = 20.0
PIECE_ROWS = 8192
PIECE_BYTES = 256 << 20  # of parts


class PieceWriter:
    def __init__(self, workspace: Workspace, index: Index, encoders: Mapping[str, Encoder]) -> None:
        self.workspace, self.encoders = workspace, encoders
        self.index = Index(index.samples)
        self.place = {id: number for number, id in enumerate(index.ids)}
        self.rows: list[Encoded] = []
        self.since, self.bytes = time.monotonic(), 0

    def add(self, row: Encoded) -> None:
        self.rows.append(row)
        self.bytes += sum(parts.codes.nbytes for parts in row.parts.values())
        is_full = len(self.rows) >= PIECE_ROWS or self.bytes >= PIECE_BYTES
        is_slide = any(self.encoders[name].spec.reading.is_tiled for name in row.features)
        if is_full or is_slide or time.monotonic() - self.since > PIECE_SECONDS:
            self.flush()

    def flush(self) -> None:
        rows, self.rows, self.bytes = self.rows, [], 0
        if not rows:
            return
        elapsed = time.monotonic() - self.since
        self.since += elapsed
        effort = sum(seconds for row in rows for seconds in row.seconds.values())
        sets, arrays, parts = {}, {}, {}
        facts = {fact: np.stack([row.facts[fact] for row in rows]) for fact in PICTURE_FACTS}
        for name in sorted({name for row in rows for name in row.features}):
            held = self.encoders[name].feature_set
            absent = np.full((1 + held.augmentations, len(held.names)), np.nan, np.float32)
            values = np.stack([row.features.get(name, absent) for row in rows])
            arrays[name] = facts | {"values": values[:, 0]}
            if held.augmentations:
                arrays[name]["augmented"] = values[:, 1:]
            if held.parts:
                counts = [len(row.parts[name].codes) if name in row.parts else 0 for row in rows]
                parts[name] = np.array(counts), [r.parts[name] for r in rows if name in r.parts]
            share = sum(row.seconds.get(name, 0) for row in rows) / effort
            runtimes = {row.runtimes[name] for row in rows if name in row.runtimes}
            sets[name] = replace(held, seconds=elapsed * share, runtimes=tuple(sorted(runtimes)))
        index = self.index.take(np.array([self.place[row.id] for row in rows]))
        write_bank(self.workspace.new_piece(), index, sets, arrays, parts=parts)
