"""Writing a bank. It is always written whole, under another name, and then renamed."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import h5py
import msgspec
import numpy as np

from featurebank.bank.layout import FORMAT, FORMAT_VERSION, FeatureSet, Index
from featurebank.bank.parts import Parts
from featurebank.bank.reader import Bank, rows_per_block
from featurebank.support.files import replacing

CHUNK_BYTES = 1 << 20
FRAMES_PER_CHUNK = 16
PARTS_AT_ONCE = 4096


@dataclass(frozen=True)
class Gathered:
    """A set's array whose rows lie in other banks, so that it need never be in memory at once."""

    name: str
    array: str
    donors: Sequence[Bank]
    donor_of_row: np.ndarray  # -1 where no donor has the row
    row_in_donor: np.ndarray

    def __len__(self) -> int:
        return len(self.donor_of_row)

    def __getitem__(self, rows: slice) -> np.ndarray:
        donor_of_row, row_in_donor = self.donor_of_row[rows], self.row_in_donor[rows]
        like = self.donors[0].take(self.name, self.array, row_in_donor[:0])
        absent = np.nan if like.dtype.kind == "f" else 0
        block = np.full((len(donor_of_row), *like.shape[1:]), absent, like.dtype)
        for donor in np.unique(donor_of_row[donor_of_row >= 0]):
            own = donor_of_row == donor
            block[own] = self.donors[donor].take(self.name, self.array, row_in_donor[own])
        return block


def write_bank(
    path: Path,
    index: Index,
    sets: Mapping[str, FeatureSet],
    arrays: Mapping[str, Mapping[str, np.ndarray | Gathered]],
    scratch: Path | None = None,
    parts: Mapping[str, tuple[np.ndarray, Iterable[Parts]]] | None = None,
) -> None:
    """`arrays` has each set's SET_ARRAYS, with a row for each sample.

    `parts` has, for a set that keeps them, each sample's count, and the parts of those with any.
    """
    with replacing(path, scratch) as draft, _creating(draft) as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION)
        file.attrs.update(groups_from=_fixed(index.groups_from), shard=_fixed(index.shard))
        file.attrs.update(unit=_fixed(index.unit), label_column=_fixed(index.label_column))
        file.attrs.update(left_out=_fixed(msgspec.json.encode(index.left_out).decode()))
        file.create_group("features", track_order=True)
        for name, column in index.samples.items():
            _write(file, f"samples/{name}", _fixed(column))
        _write(file, "columns/names", _fixed(list(index.columns)))
        _write(file, "columns/values", _fixed(list(index.columns.values())))
        _write(file, "skipped/id", _fixed(list(index.skipped)))
        _write(file, "skipped/reason", _fixed(list(index.skipped.values())))
        _write(file, "warnings", _fixed(index.warnings))
        _write(file, "selection", np.frombuffer(index.choices.encode(), np.uint8))
        for name, held in sets.items():
            group = file.create_group(f"features/{name}")
            group.attrs["spec"] = _fixed(msgspec.json.encode(held.spec or {}).decode())
            group.attrs["runtimes"] = _fixed("\n".join(held.runtimes))
            group.attrs["seconds"] = held.seconds
            _write(group, "names", _fixed(held.names))
            if held.spec:
                _write(group, "probe", held.probe)
            _write(group, "present", _present(arrays[name]["values"]).astype(np.uint8))
            for array, rows in arrays[name].items():
                _write(group, array, rows)
            if parts and name in parts:
                group.attrs["parts"] = _fixed(held.parts)
                _write_parts(group.create_group("parts"), *parts[name])


def _present(values: np.ndarray | Gathered) -> np.ndarray:
    return values.donor_of_row >= 0 if isinstance(values, Gathered) else ~np.isnan(values[:, 0])


@contextmanager
def _creating(path: Path) -> Iterator[h5py.File]:
    # The 1.10 format is the oldest with checksums on its index of chunks, where damage would turn
    # rows into zeros. With no chunk cache, a full disk fails the write itself, and not a later
    # clean-up whose error h5py would swallow.
    try:
        with h5py.File(path, "w", libver=("v110", "v110"), locking=False, rdcc_nbytes=0) as file:
            yield file
    except (OSError, RuntimeError) as error:
        if cause := re.search(r"errno = (\d+)", f"{error} {error.__context__}"):
            raise OSError(int(cause[1]), os.strerror(int(cause[1])), str(path)) from error
        raise


def _write(group: h5py.Group, name: str, array: np.ndarray | Gathered) -> None:
    like = array[:0]
    length, *rest = shape = (len(array), *like.shape[1:])
    if 0 in shape:
        group.create_dataset(name, shape, like.dtype)
        return
    chunk = min(length, rows_per_block(tuple(rest), like.dtype, CHUNK_BYTES))
    packing = {"compression": "gzip", "compression_opts": 1} if like.dtype.kind == "S" else {}
    dataset = group.create_dataset(
        name, shape, like.dtype, chunks=(chunk, *rest), fletcher32=True, **packing
    )
    for start in range(0, length, 32 * chunk):
        dataset[start : start + 32 * chunk] = array[start : start + 32 * chunk]


def _write_parts(group: h5py.Group, counts: np.ndarray, samples: Iterable[Parts]) -> None:
    """A few neighbours at a time, in chunks so small that reading one sample reads little else."""
    _write(group, "counts", counts)
    starts, total, rows = counts.cumsum() - counts, counts.sum(), np.flatnonzero(counts)
    runs = zip(rows - np.arange(len(rows)), (starts + counts)[rows] // PARTS_AT_ONCE, strict=True)
    datasets: dict[str, h5py.Dataset] = {}
    for _, members in groupby(zip(runs, rows, samples, strict=True), itemgetter(0)):
        _, (row, *_), run = zip(*members, strict=True)
        chunk = counts[row] if run[0].kind == "patches" else min(FRAMES_PER_CHUNK, total)
        for name, array, length, size, start in (
            ("codes", np.vstack([parts.codes for parts in run]), total, chunk, starts[row]),
            ("places", np.vstack([parts.places for parts in run]), total, chunk, starts[row]),
            ("scales", np.stack([parts.scale for parts in run]), len(counts), 1, row),
        ):
            if name not in datasets:
                rest = array.shape[1:]
                datasets[name] = group.create_dataset(
                    name, (length, *rest), array.dtype, chunks=(size, *rest), fletcher32=True
                )
            datasets[name][start : start + len(array)] = array


def _fixed(values: Sequence | np.ndarray) -> np.ndarray:
    """Text of a fixed length lies where checksums cover it; HDF5 keeps other text outside them."""
    strings = np.array(values, dtype=object)
    encoded = np.array([text.encode() for text in strings.ravel()], dtype=bytes)
    dtype = h5py.string_dtype("utf-8", max(1, encoded.itemsize))
    return encoded.astype(dtype).view(dtype).reshape(strings.shape)
