"""The part of extraction that runs in worker processes: files in, prepared inputs out."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from featurebank.data.pixels import read_frames
from featurebank.data.sample import Frame, Sample, Source
from featurebank.data.views import plane_of
from featurebank.errors import UnreadableError, keeping_notices
from featurebank.extract.encoders import Encoder, encoder_for
from featurebank.extract.parts import outline
from featurebank.extract.signature import reduced, signature
from featurebank.extract.tiles import Tiles, kept_open, sharp_tiles
from featurebank.options import RuntimeOptions
from featurebank.spec import FeatureSpec, Reading

BLURRED = "all its tissue is out of focus"


@dataclass(frozen=True)
class Exam:
    """What is decoded in one go: a sample, or all the per-frame samples of one file."""

    samples: tuple[Sample, ...]
    seeds: tuple[int, ...]  # for augmentation
    specs: Mapping[str, FeatureSpec]  # by set name; they share one reading and one list of views
    tiles: Tiles | None = None  # a run of them, if it is a slide
    whole: bool = False  # the networks' devices can resize its frames

    @property
    def spec(self) -> FeatureSpec:
        """For what they all share."""
        return next(iter(self.specs.values()))

    @cached_property
    def size(self) -> int:
        """In bytes, on disk or in memory."""
        total = 0
        for source in self.samples[0].views.values():
            total += 0 if source.array is None else source.array.nbytes
            with suppress(OSError):  # the decoder reports a file that has gone
                total += sum(file.stat().st_size for file in source.files)
        return total


@dataclass(frozen=True)
class Skipped:
    id: str
    reason: str


@dataclass(frozen=True)
class Decoded:
    """A sample's frames, ready for the encoders."""

    id: str
    facts: Mapping[str, np.ndarray]  # by PICTURE_FACTS
    notices: frozenset[str]
    inputs: Mapping[str, list[np.ndarray]]  # by set: frame after frame, each with its augmentations
    counts: tuple[int, ...]  # of each view's frames
    seconds: Mapping[str, float]  # by set
    outlines: np.ndarray  # of each frame, view after view


def decode(exams: Sequence[Exam]) -> list[Decoded | Skipped]:
    outcomes: list[Decoded | Skipped] = []
    for exam in exams:
        try:
            with keeping_notices() as notices:
                first, *others = _decode_exam(exam)
            outcomes += [replace(first, notices=frozenset(notices)), *others]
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
    if len(spec.views) == 1 and len(sample.views) == 1 and "" in (view, *sample.views):
        named = plane_of(file) if (file := sample.source.file) else ""
        if not (view and named) or named == view:
            return sample.source, spec.reading
    wanted = " and ".join(spec.views) if view else "a single picture, volume or clip"
    raise UnreadableError(f"these features are made from {wanted}, which this sample is not")


@lru_cache(maxsize=64)
def _preparing(spec: FeatureSpec) -> Encoder:
    return encoder_for(spec, RuntimeOptions(), None)  # preparing inputs takes no runtime


def _decode_exam(exam: Exam) -> list[Decoded]:
    first = exam.samples[0]
    encoders = {name: _preparing(spec) for name, spec in exam.specs.items()}
    spec = exam.spec
    if exam.tiles is not None:
        return [_decoded_tiles(exam, exam.tiles, encoders)]
    numbers = [sample.frame for sample in exam.samples if sample.frame is not None]
    views = [read_frames(*view_source(first, view, spec), numbers or None) for view in spec.views]
    if not numbers:
        return [_decoded(first.id, views, encoders, exam.seeds[0], exam.whole)]
    return [
        _decoded(sample.id, [[frame] for frame in frames], encoders, seed, exam.whole)
        for sample, seed, *frames in zip(exam.samples, exam.seeds, *views, strict=True)
    ]


def _decoded_tiles(exam: Exam, tiles: Tiles, encoders: Mapping[str, Encoder]) -> Decoded:
    [sample], start = exam.samples, time.perf_counter()
    if not (sharp := dict(sharp_tiles(kept_open(sample.source), tiles, exam.spec.size))):
        raise UnreadableError(BLURRED)
    made = {
        key: [each for frame in sharp.values() for each in encoder.prepare(frame, exam.seeds[0])]
        for key, encoder in {each.input_key: each for each in encoders.values()}.items()
    }
    inputs = {name: made[encoder.input_key] for name, encoder in encoders.items()}
    seconds = dict.fromkeys(encoders, (time.perf_counter() - start) / len(encoders))
    outlines = np.hstack([np.zeros((len(sharp), 2)), tiles.boxes[list(sharp)]])
    facts = {"shape": np.array([tiles.side, tiles.side, 3, len(sharp)])}
    return Decoded(sample.id, facts, frozenset(), inputs, (len(sharp),), seconds, outlines)


def _decoded(
    id: str,
    views: Sequence[Iterable[Frame]],
    encoders: Mapping[str, Encoder],
    seed: int,
    whole: bool,
) -> Decoded:
    distinct = {encoder.input_key: encoder for encoder in encoders.values()}
    made: dict[FeatureSpec, list[np.ndarray]] = defaultdict(list)
    spent: dict[FeatureSpec, float] = defaultdict(float)
    counts: list[int] = []
    digest, small, outlines, flat = hashlib.sha256(), [], [], True

    for view, frames in enumerate(views):
        for frame in frames:
            pixels = np.ascontiguousarray(frame.pixels)
            digest.update(pixels.data)
            flat = flat and frame.grey.min() == frame.grey.max()
            small.append(reduced(frame.grey))
            outlines.append(outline(view, frame))
            for key, encoder in distinct.items():
                start = time.perf_counter()
                made[key] += encoder.prepare(frame, seed, whole)
                spent[key] += time.perf_counter() - start
        counts.append(len(small) - sum(counts))

    facts = {
        # Blank frames are all alike without being copies of each other.
        "pixel_hash": np.frombuffer(bytes(8) if flat else digest.digest()[:8], "<u8")[0],
        "shape": np.array([*np.atleast_3d(pixels).shape, len(small)], np.int32),
        "signature": signature(small),
    }
    inputs = {name: made[encoder.input_key] for name, encoder in encoders.items()}
    seconds = {name: spent[encoder.input_key] for name, encoder in encoders.items()}
    return Decoded(id, facts, frozenset(), inputs, tuple(counts), seconds, np.array(outlines))
