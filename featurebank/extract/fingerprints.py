"""Recognising a sample by its content, without reading files that have not changed."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from joblib import Parallel, delayed

from featurebank.bank.layout import Index, texts
from featurebank.data.sample import Inventory, Sample
from featurebank.support.files import sha256, stamp_of
from featurebank.support.progress import progress_bar

NO_DATA = ("featurebank's own output", "hidden and system files")
_DIGITS = 32
_LARGE = 200_000  # bytes
_HASHES = ("content", "mask", "stamp")


def index_samples(samples: Sequence[Sample], known: Iterable[Index], jobs: int) -> Index:
    """The bank's table of these samples. A file that cannot be opened goes under `skipped`."""
    remembered = {
        stamp[-_DIGITS:]: (content, mask)
        for index in known
        for content, mask, stamp in zip(*(index.samples[name] for name in _HASHES), strict=True)
    }
    file_hash = lru_cache(maxsize=4096)(sha256)  # an archive or a clip serves many samples

    def hashes(sample: Sample) -> dict[str, str] | OSError:
        sources = sorted(sample.views.items())
        files = [file for _, source in sources for file in source.files]
        masks = [file for _, source in sources for file in source.masks]
        parts = [(view, source.part, len(source.files)) for view, source in sources]
        place: tuple[object, ...] = parts, sample.frame
        place += (sample.source.microns,) * bool(sample.source.microns)
        if (array := sample.source.array) is not None:
            place += array.shape, array.dtype.str, hashlib.sha256(array.tobytes()).hexdigest()
        try:
            stamp = _digest(sample.id, place, [stamp_of(file) for file in files + masks])
            content, mask = remembered.get(stamp) or (
                _digest(place, [file_hash(file) for file in files]),
                _digest([file_hash(file) for file in masks]) if masks else "",
            )
        except OSError as error:
            return error
        return {"content": content, "mask": mask, "stamp": f"2:{stamp}"}

    kept, rows, skipped = [], [], {}
    # Threads pay where they wait for a disk or a hash. On small files they only hinder each other.
    threads = jobs if _are_large(samples) else 1
    with progress_bar("Checking files", len(samples), "samples") as bar:
        outcomes = (
            Parallel(threads, backend="threading", return_as="generator")(
                map(delayed(hashes), samples)
            )
            if threads > 1
            else map(hashes, samples)
        )
        for sample, outcome in zip(samples, outcomes, strict=True):
            if isinstance(outcome, OSError):
                skipped[sample.id] = f"it cannot be opened ({outcome.strerror})"
            else:
                kept.append(sample)
                rows.append(outcome)
            bar.update()
    index = described(kept)
    found = {name: texts([row[name] for row in rows]) for name in _HASHES}
    return replace(index, samples=index.samples | found, skipped=skipped)


def _are_large(samples: Sequence[Sample]) -> bool:
    """Judged by a few. The items of one archive count as small, since it is read only once."""
    files = {file for s in samples[:: 1 + len(samples) // 16] for file in s.source.files}
    with suppress(OSError):
        return len(files) > 1 and sum(file.stat().st_size for file in files) > len(files) * _LARGE
    return False


def is_version_1(stamp: str) -> bool:
    """Whether the row was last read in version 1 of the format, whose stamps have no prefix."""
    return len(stamp) == _DIGITS


def described(samples: Sequence[Sample]) -> Index:
    """The part of a bank's table that needs no look at the files."""
    columns = dict.fromkeys(name for sample in samples for name in sample.columns)
    names = ("id", "label", "original", "group", "split", "header_id")
    return Index(
        {name: texts([getattr(s, name) for s in samples]) for name in names},
        {name: texts([s.columns.get(name, "") for s in samples]) for name in columns},
    )


def as_read(index: Index, read: Inventory) -> Index:
    """With where its labels and groups came from, and what was passed over."""
    counts = {kind: len(ids) for kind, ids in read.left_out.items() if kind not in NO_DATA}
    return replace(
        index,
        groups_from=read.groups_from,
        unit=read.unit,
        label_column=read.label_column,
        left_out=index.left_out | counts,
    )


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:_DIGITS]
