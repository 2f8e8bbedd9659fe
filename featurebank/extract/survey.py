"""Settling an automatic window and pooling, from a look at some of the files and at no label."""

import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from featurebank.data import pixels
from featurebank.data.pixels.frames import Glance, glance_at
from featurebank.data.pixels.levels import common_scale
from featurebank.data.pixels.windows import shared_window
from featurebank.data.sample import Sample
from featurebank.errors import UnreadableError, log
from featurebank.extract.decode import Exam, Skipped, view_source
from featurebank.extract.dispatch import in_processes
from featurebank.extract.pooling import even_pool
from featurebank.spec import AUTO, CT, PER_FILE, FeatureSpec

SURVEYED = 100  # exams
_STILLS = (".png", ".jpg", ".jpeg", ".bmp")


class Survey:
    """Sets that read their files alike share one look, and what it tells the user."""

    def __init__(self, samples: Sequence[Sample], jobs: int | None) -> None:
        self._exams, self._jobs = list({sample.exam: sample for sample in samples}.values()), jobs
        self._seen, self._settled = cache(self._glances), cache(self._settle)

    def settled(self, spec: FeatureSpec) -> FeatureSpec:
        """The spec with a value in place of each AUTO, unless these samples need none."""
        return spec.following(self._settled(_reading_only(spec))) if spec.is_open else spec

    def frames(self, spec: FeatureSpec) -> list[int]:
        """How many frames a view has, for a fair share of the samples."""
        if spec.reading.per_frame or not (seen := self._seen(_reading_only(spec))):
            return [1]
        stills = len(seen) * (len(self._exams) - len(self._others)) // len(self._others)
        return [view.frames for view in seen] + [1] * stills

    @cached_property
    def _others(self) -> list[Sample]:
        return sorted((sample for sample in self._exams if not is_plain(sample)), key=_lot)

    def _glances(self, spec: FeatureSpec) -> list[Glance]:
        by_exam = look_at(self._others[:SURVEYED], spec, self._jobs)
        return [view for views in by_exam.values() for view in views]

    def _settle(self, spec: FeatureSpec) -> FeatureSpec:
        if not (seen := self._seen(spec)):
            return spec
        counts = self.frames(spec)
        if spec.reading.window == AUTO:
            spec = replace(spec, reading=replace(spec.reading, window=_window(seen)))
        if spec.pool == AUTO:
            spec = replace(spec, pool=even_pool(counts))
            if min(counts) < max(counts):
                log.info(
                    "Samples have %d to %d frames. Equally many of each are pooled: --pool %s.",
                    *(min(counts), max(counts), spec.pool),
                )
        return spec


def _reading_only(spec: FeatureSpec) -> FeatureSpec:
    return FeatureSpec(0, reading=spec.reading, pool=spec.pool, views=spec.views)


def is_plain(sample: Sample) -> bool:
    """Whether it is an 8-bit picture, which every automatic window and pooling leaves as it is."""
    if (array := sample.source.array) is not None:
        return array.dtype == np.uint8 and array.shape[2:] in ((), (1,), (3,), (4,))
    files = (source.files[0] for source in sample.views.values())
    return all(file.suffix.lower() in _STILLS and not pixels.may_be_deep(file) for file in files)


def look_at(
    samples: Iterable[Sample], spec: FeatureSpec, jobs: int | None
) -> dict[str, list[Glance]]:
    """By exam, a glance at each view. It takes worker processes, as any decoding does."""
    exams = [Exam((sample,), (0,), {"": spec}) for sample in sorted(samples, key=lambda s: s.id)]
    outcomes = zip(exams, in_processes(_look, exams, jobs), strict=True)
    return {exam.samples[0].exam: seen for exam, seen in outcomes if isinstance(seen, list)}


def _look(exams: Sequence[Exam]) -> list[list[Glance] | Skipped]:
    outcomes: list[list[Glance] | Skipped] = []
    for exam in exams:
        [sample], [spec] = exam.samples, exam.specs.values()
        try:
            outcomes.append([glance_at(*view_source(sample, view, spec)) for view in spec.views])
        except UnreadableError as error:
            outcomes.append(Skipped(sample.id, str(error)))
    return outcomes


def _lot(sample: Sample) -> tuple[int, int]:
    """A random order that is the same in every shard, and however files are sorted into classes."""
    source, middle = sample.source, b""
    if source.array is not None:
        return zlib.crc32(source.array[len(source.array) // 2 :][:1].tobytes()), 0
    with suppress(OSError), source.files[-1].open("rb") as file:
        file.seek(source.files[-1].stat().st_size // 2)
        middle = file.read(4096)
    return zlib.crc32(middle + source.part.encode()), zlib.crc32(sample.exam.encode())


def _window(seen: Sequence[Glance]) -> str:
    deep = [view.levels for view in seen if view.levels]
    stated = sum(view.modality == "CT" for view in seen) > 0.1 * len(seen)
    evident = sum(file.is_ct for file in deep) > 0.1 * len(deep)
    if evident or (stated and sum(file.is_not_ct for file in deep) <= len(deep) / 2):
        return CT
    if not (deep and (scale := common_scale(deep))):
        if deep:
            log.info(
                "The files' values do not seem comparable, so each gets a window of its own. If "
                "they are, as in CT, give --window wide or CENTRE,WIDTH."
            )
        return PER_FILE
    window = shared_window(scale)
    log.info(
        "All files share one scale, from %g to %g: --window %s. If their exposure or gain "
        "differs, give --window per-file.",
        *(*scale, window),
    )
    if np.mean([file.high - file.low < (scale[1] - scale[0]) / 16 for file in deep]) > 0.1:
        log.warning(
            "Some files are very faint on the scale that all share. If their brightness is not "
            "comparable, extract with --window per-file."
        )
    return window
