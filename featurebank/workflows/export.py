"""A bank's features as a table for other tools."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from featurebank.bank.reader import Bank, rows_per_block
from featurebank.errors import FeaturebankError, UsageError, optional_module
from featurebank.options import PathLike
from featurebank.options.objects import as_path
from featurebank.support.csv_files import EXPORTED, for_spreadsheet
from featurebank.support.files import replacing


def export_bank(bank: PathLike, output: PathLike, features: str | Sequence[str] = ()) -> None:
    """Write CSV, Parquet or NPZ, by extension, with every set unless some are named."""
    opened, path = Bank(bank), as_path(output, "output")
    writers = {".csv": _write_csv, ".parquet": _write_parquet, ".npz": _write_npz}
    if path.suffix.lower() not in writers:
        raise UsageError(
            f"Cannot tell a format from '{path.name}'. End it in .csv, .parquet or .npz."
        )
    if not opened.sets:
        raise FeaturebankError(f"{opened.path} holds no features.")
    if path.exists() and not _is_an_export(path):
        raise FeaturebankError(
            f"{path} holds something else than `export` wrote. Choose another -o."
        )
    named = [features] if isinstance(features, str) else features
    wanted = "+".join(named or opened.sets).replace(",", "+")
    with replacing(path) as draft:
        writers[path.suffix.lower()](opened, wanted, draft)


def _is_an_export(path: Path) -> bool:
    try:
        if path.suffix.lower() == ".npz":
            with np.load(path) as arrays:
                names = arrays.files
        elif path.suffix.lower() == ".csv":
            names = list(pd.read_csv(path, nrows=0))
        else:
            names = optional_module("pyarrow.parquet", "parquet").read_schema(path).names
    except (ValueError, EOFError):
        return path.stat().st_size == 0
    return tuple(names[: len(EXPORTED)]) == EXPORTED and len(names) > len(EXPORTED)


def _blocks(bank: Bank, features: str) -> Iterator[pd.DataFrame]:
    names = bank.names(features)
    step = rows_per_block((len(names),), np.dtype(np.float32))
    for start in range(0, len(bank.index), step):
        rows = np.arange(start, min(start + step, len(bank.index)))
        described = pd.DataFrame({name: bank.index.samples[name][rows] for name in EXPORTED})
        yield described.join(pd.DataFrame(bank.features(features, rows), columns=names))


def _write_csv(bank: Bank, features: str, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, block in enumerate(_blocks(bank, features)):
            safe = for_spreadsheet(block)
            safe.to_csv(file, index=False, header=number == 0, lineterminator="\n")


def _write_parquet(bank: Bank, features: str, path: Path) -> None:
    arrow = optional_module("pyarrow", "parquet")
    parquet = optional_module("pyarrow.parquet", "parquet")
    tables = (arrow.Table.from_pandas(b, preserve_index=False) for b in _blocks(bank, features))
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema, use_dictionary=list(EXPORTED)) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _write_npz(bank: Bank, features: str, path: Path) -> None:
    arrays = {name: bank.index.samples[name].astype(str) for name in EXPORTED}
    arrays |= {"values": bank.features(features), "names": np.array(bank.names(features))}
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
