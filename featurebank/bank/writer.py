"""Writing a bank. It is always written whole, under another name, and then renamed."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from featurebank.bank.layout import FORMAT, FORMAT_VERSION, FeatureSet, Index
from featurebank.bank.reader import Bank, rows_per_block
from featurebank.support.files import replacing

CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Gathered:
    """An array whose rows lie in other banks, so that it need never be in memory at once."""

    donors: Sequence[tuple[Bank, str]]  # bank and dataset
    donor_of_row: np.ndarray  # -1 where no donor has the row
    row_in_donor: np.ndarray
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        donor_of_row, row_in_donor = self.donor_of_row[rows], self.row_in_donor[rows]
        block = np.zeros((len(donor_of_row), *self.shape[1:]), self.dtype)
        if self.dtype.kind == "f":
            block[:] = np.nan
        for donor in np.unique(donor_of_row[donor_of_row >= 0]):
            bank, dataset = self.donors[donor]
            block[donor_of_row == donor] = bank.take(dataset, row_in_donor[donor_of_row == donor])
        return block


def write_bank(
    path: Path,
    index: Index,
    sets: Mapping[str, FeatureSet],
    arrays: Mapping[str, np.ndarray | Gathered],
    scratch: Path | None = None,
) -> None:
    """`arrays` has a row per sample, by dataset: `features/SET/values` for each set, at least."""
    with replacing(path, scratch) as draft, _creating(draft) as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION)
        file.attrs.update(groups_from=_fixed(index.groups_from), shard=_fixed(index.shard))
        file.attrs.update(unit=_fixed(index.unit))
        file.create_group("features", track_order=True)
        for name, column in index.samples.items():
            _write_texts(file, f"samples/{name}", column)
        _write_texts(file, "columns/names", list(index.columns))
        _write_texts(file, "columns/values", list(index.columns.values()))
        _write_texts(file, "skipped/id", list(index.skipped))
        _write_texts(file, "skipped/reason", list(index.skipped.values()))
        _write_texts(file, "warnings", index.warnings)
        _write(file, "selection", np.frombuffer(index.choices.encode(), np.uint8))
        for name, held in sets.items():
            group = file.create_group(f"features/{name}")
            group.attrs["spec"] = _fixed(held.spec.to_json() if held.spec else "{}")
            group.attrs["runtimes"] = _fixed("\n".join(held.runtimes))
            group.attrs["seconds"] = held.seconds
            _write_texts(group, "names", held.names)
            if held.spec:
                _write(group, "probe", held.probe)
            values = arrays[f"features/{name}/values"]
            present = (
                values.donor_of_row >= 0
                if isinstance(values, Gathered)
                else ~np.isnan(values[:, 0])
            )
            _write(group, "present", present.astype(np.uint8))
        for name, array in arrays.items():
            _write(file, name, array)


@contextmanager
def _creating(path: Path) -> Iterator[h5py.File]:
    # The 1.8 format is the oldest with checksums on its own structures. With no chunk cache, a
    # full disk fails the write itself, and not a later clean-up whose error h5py would swallow.
    try:
        with h5py.File(path, "w", libver=("v108", "v108"), locking=False, rdcc_nbytes=0) as file:
            yield file
    except (OSError, RuntimeError) as error:
        if cause := re.search(r"errno = (\d+)", f"{error} {error.__context__}"):
            raise OSError(int(cause[1]), os.strerror(int(cause[1])), str(path)) from error
        raise


def _write(group: h5py.Group, name: str, array: np.ndarray | Gathered) -> None:
    if 0 in array.shape:
        group.create_dataset(name, array.shape, array.dtype)
        return
    length, *rest = array.shape
    chunk = min(length, rows_per_block(tuple(rest), array.dtype, CHUNK_BYTES))
    dataset = group.create_dataset(
        name,
        array.shape,
        array.dtype,
        chunks=(chunk, *rest),
        fletcher32=True,
        compression="gzip" if array.dtype.kind == "S" else None,
        compression_opts=1 if array.dtype.kind == "S" else None,
    )
    for start in range(0, length, 32 * chunk):
        dataset[start : start + 32 * chunk] = array[start : start + 32 * chunk]


def _write_texts(group: h5py.Group, name: str, values: Sequence | np.ndarray) -> None:
    _write(group, name, _fixed(values))


def _fixed(values: Sequence | np.ndarray) -> np.ndarray:
    """Text of a fixed length lies where checksums cover it; HDF5 keeps other text outside them."""
    strings = np.array(values, dtype=object)
    encoded = np.array([text.encode() for text in strings.ravel()], dtype=bytes)
    dtype = h5py.string_dtype("utf-8", max(1, encoded.itemsize))
    return encoded.astype(dtype).view(dtype).reshape(strings.shape)
