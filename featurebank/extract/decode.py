"""The part of extraction that runs in worker processes: files in, prepared inputs out."""

import hashlib
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np
from PIL import Image

from featurebank.data.pixels import read_frames
from featurebank.data.sample import Frame, Sample, Source
from featurebank.data.views import plane_of
from featurebank.errors import Notice, UnreadableError
from featurebank.extract.inputs import prepare
from featurebank.extract.signature import signature
from featurebank.spec import FeatureSpec, Reading


@dataclass(frozen=True)
class Exam:
    """What is decoded in one go: a sample, or all the per-frame samples of one file."""

    samples: tuple[Sample, ...]
    seeds: tuple[int, ...]  # for augmentation
    specs: Mapping[str, FeatureSpec]  # by set name; they share one reading and one list of views

    @cached_property
    def size(self) -> int:
        """In bytes on disk."""
        total = 0
        for source in self.samples[0].views.values():
            with suppress(OSError):  # the decoder reports a file that has gone
                total += sum(file.stat().st_size for file in source.files)
        return total


@dataclass(frozen=True)
class Skipped:
    id: str
    reason: str


@dataclass
class Row:
    """One sample on its way to the bank."""

    id: str
    facts: dict[str, np.ndarray]  # by PICTURE_FACTS
    # By set, an array per view of (frames, 1 + copies, ...), until `features` replaces them.
    inputs: dict[str, list[np.ndarray]]
    seconds: dict[str, float]
    notices: set[str] = field(default_factory=set)
    features: dict[str, np.ndarray] = field(default_factory=dict)  # by set: (1 + copies, width)
    runtimes: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by set


def decode(exams: Sequence[Exam]) -> list[Row | Skipped]:
    outcomes: list[Row | Skipped] = []
    for exam in exams:
        try:
            with warnings.catch_warnings(record=True, action="always", category=Notice) as caught:
                rows = _decode_exam(exam)
            rows[0].notices = {str(w.message) for w in caught or [] if w.category is Notice}
            outcomes += rows
        except UnreadableError as error:
            outcomes += failures(exam, str(error))
        except MemoryError:
            outcomes += failures(exam, "it needs more memory than there is")
    return outcomes


def failures(exam: Exam, reason: str) -> list[Skipped]:
    return [Skipped(sample.id, reason) for sample in exam.samples]


def view_source(sample: Sample, view: str, spec: FeatureSpec) -> tuple[Source, Reading]:
    if view in sample.views:
        return sample.views[view], spec.reading
    source = next(iter(sample.views.values()))
    if len(spec.views) == 1 and len(sample.views) == 1 and "" in (view, *sample.views):
        named = plane_of(source.files[0])
        if not (view and named) or named == view:
            return source, spec.reading
    wanted = " and ".join(spec.views) if view else "a single picture, volume or clip"
    raise UnreadableError(f"these features are made from {wanted}, which this sample is not")


def _decode_exam(exam: Exam) -> list[Row]:
    first = exam.samples[0]
    spec = next(iter(exam.specs.values()))
    numbers = [sample.frame for sample in exam.samples if sample.frame is not None]
    views = [read_frames(*view_source(first, view, spec), numbers or None) for view in spec.views]
    if not numbers:
        return [_row(first, views, exam.specs, exam.seeds[0])]
    return [
        _row(sample, [iter([frame]) for frame in frames], exam.specs, seed)
        for sample, seed, *frames in zip(exam.samples, exam.seeds, *views, strict=True)
    ]


def _row(
    sample: Sample, views: list[Iterator[Frame]], specs: Mapping[str, FeatureSpec], seed: int
) -> Row:
    # Networks of one size see the same images, which are then made and sent only once.
    recipe = {name: _without_weights(spec) for name, spec in specs.items()}
    distinct = {recipe[name]: spec for name, spec in specs.items()}
    made: dict[FeatureSpec, list[np.ndarray]] = defaultdict(list)
    seconds: dict[FeatureSpec, float] = defaultdict(float)
    digest, small, flat = hashlib.sha256(), [], True

    for frames in views:
        prepared = defaultdict(list)
        for frame in frames:
            pixels = np.ascontiguousarray(frame.pixels)
            digest.update(pixels.data)
            flat = flat and frame.grey.min() == frame.grey.max()
            box = Image.fromarray(frame.grey).resize((128, 128), Image.Resampling.BOX)
            small.append(np.asarray(box))
            for key, spec in distinct.items():
                start = time.perf_counter()
                prepared[key].append(prepare(frame, spec, seed))
                seconds[key] += time.perf_counter() - start
        for key in distinct:
            made[key].append(np.stack(prepared[key]))

    facts = {
        # Blank frames are all alike without being copies of each other.
        "pixel_hash": np.frombuffer(bytes(8) if flat else digest.digest()[:8], "<u8")[0],
        "shape": np.array([*np.atleast_3d(pixels).shape, len(small)], np.int32),
        "signature": signature(small),
    }
    return Row(
        sample.id,
        facts,
        {name: made[recipe[name]] for name in specs},
        {name: seconds[recipe[name]] for name in specs},
    )


@cache
def _without_weights(spec: FeatureSpec) -> FeatureSpec:
    return replace(spec, network=None)
