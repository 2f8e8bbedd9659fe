"""Slides in, rows out. All workers read runs of one slide's tiles, which are then joined again."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from featurebank.bank.parts import Parts
from featurebank.errors import UnreadableError, keeping_notices
from featurebank.extract.decode import BLURRED, Exam, Skipped, decode
from featurebank.extract.dispatch import in_processes, streamed
from featurebank.extract.encoders import Encoder
from featurebank.extract.inference import Encoded, infer
from featurebank.extract.tiles import Tiles, facts_of, lay_out, opened
from featurebank.support.progress import progress_bar

RUN = 32  # tiles
LaidOut = tuple[Tiles, dict[str, np.ndarray], frozenset[str]]  # with facts and notices


@dataclass
class _Begun:
    """A slide whose runs are coming in. Of each tile, only its 8-bit embedding is held."""

    facts: Mapping[str, np.ndarray]
    notices: frozenset[str]
    waiting: int  # runs
    tiles: int = 0
    rows: dict[str, np.ndarray] = field(default_factory=dict)  # by set, their sum or maximum
    parts: dict[str, list[Parts]] = field(default_factory=lambda: defaultdict(list))
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    runtimes: Mapping[str, str] = field(default_factory=dict)

    def add(self, run: Encoded, encoders: Mapping[str, Encoder]) -> None:
        count, self.runtimes = int(run.facts["shape"][3]), run.runtimes
        self.tiles += count
        for name, row in run.features.items():
            if encoders[name].spec.pool == "mean":
                self.rows[name] = self.rows.get(name, 0) + count * row.astype(float)
            else:
                self.rows[name] = np.maximum(self.rows.get(name, row), row)
            self.seconds[name] += run.seconds[name]
        for name, parts in run.parts.items():
            self.parts[name].append(parts)

    def finished(self, id: str, encoders: Mapping[str, Encoder]) -> Encoded | Skipped:
        if not self.tiles:
            return Skipped(id, BLURRED)
        rows = {
            name: (row / (self.tiles if encoders[name].spec.pool == "mean" else 1)).astype("f4")
            for name, row in self.rows.items()
        }
        parts = {name: Parts.joined(runs) for name, runs in self.parts.items()}
        return Encoded(id, self.facts, self.notices, rows, parts, self.runtimes, self.seconds)


def slide_rows(
    exams: Sequence[Exam], encoders: Mapping[str, Encoder], jobs: int
) -> Iterator[Encoded | Skipped]:
    begun: dict[str, _Begun] = {}
    refused: list[Skipped] = []

    def runs() -> Iterator[Exam]:
        # Workers of their own find the next slides' tissue meanwhile.
        for exam, found in zip(exams, in_processes(_lay_out, exams, 1 + jobs // 4), strict=True):
            if isinstance(found, Skipped):
                refused.append(found)
                continue
            (tiles, facts, notices), id = found, exam.samples[0].id
            starts = range(0, len(tiles), RUN)
            begun[id] = _Begun(facts, notices, len(starts))
            bar.total += len(tiles)
            for start in starts:
                if id in begun:  # it has not failed since
                    yield replace(exam, tiles=tiles.take(slice(start, start + RUN)))

    with progress_bar("Tiles found so far", 0, "tiles") as bar:
        for run in infer(streamed(decode, runs(), jobs), encoders):
            while refused:
                yield refused.pop(0)
            if not (slide := begun.get(run.id)):
                continue
            if isinstance(run, Encoded):
                slide.add(run, encoders)
                bar.update(int(run.facts["shape"][3]))
            slide.waiting -= 1
            if isinstance(run, Skipped) and run.reason != BLURRED:
                del begun[run.id]
                yield run
            elif not slide.waiting:
                yield begun.pop(run.id).finished(run.id, encoders)
    yield from refused


def _lay_out(exams: Sequence[Exam]) -> list[LaidOut | Skipped]:
    outcomes: list[LaidOut | Skipped] = []
    for exam in exams:
        try:
            with keeping_notices() as notices, opened(exam.samples[0].source) as slide:
                tiles, tiling = lay_out(slide, exam.spec.reading)
            outcomes.append((tiles, facts_of(tiles, tiling), frozenset(notices)))
        except UnreadableError as error:
            outcomes.append(Skipped(exam.samples[0].id, str(error)))
    return outcomes
