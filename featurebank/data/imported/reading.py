"""A table, an array or a DataFrame of features, with the id of each row."""

import os
import zipfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from featurebank.data.labels import columns
from featurebank.data.labels.columns import Roles, Sheet, find_roles, heads_description
from featurebank.data.labels.frames import texts_of
from featurebank.data.labels.table import ROW_NAMES, LabelTable, read_sheet, table_of
from featurebank.data.packed import packed
from featurebank.data.sheets import cell_text
from featurebank.errors import FeaturebankError, optional_module, some
from featurebank.options import ColumnOptions, PathLike
from featurebank.options.objects import TABLES
from featurebank.support.csv_files import EXPORTED
from featurebank.support.giveaways import describes_people
from featurebank.support.numbers import as_numbers, decimal_mark
from featurebank.support.spelling import spelling_key, without_unit

Given: TypeAlias = PathLike | pd.DataFrame | np.ndarray

MOST_TEXT_BYTES = 500 * 10**6


@dataclass(frozen=True, slots=True)
class Column:
    """Its cells are looked at only if it is wanted."""

    heading: str
    cells: Sequence[str] | pd.Series | np.ndarray  # an array holds plain numbers
    mark: str = ""  # of decimals

    def texts(self) -> Sequence[str]:
        return list(self.cells) if isinstance(self.cells, Sequence) else texts_of(self.cells)

    def numbers(self) -> np.ndarray | None:
        """NaN in the gaps. None for a column of text."""
        if isinstance(self.cells, np.ndarray):
            return self.cells.astype(float)
        if not isinstance(self.cells, pd.Series):
            return as_numbers(self.heading, self.texts(), self.mark)
        if pd.api.types.is_numeric_dtype(self.cells):
            return self.cells.to_numpy(float, na_value=np.nan)
        texts = self.texts()
        return as_numbers(self.heading, texts, decimal_mark([texts]))


@dataclass(frozen=True)
class FeatureTable:
    file: str
    described: LabelTable  # each row's id, and any label, patient and split
    columns: dict[str, Column]  # all the others, by heading
    set_aside: tuple[str, ...]  # the headings of the label, patient and split


def is_table(path: Path) -> bool:
    """An .npz file is taken for MedMNIST's, and so for images."""
    return path.suffix.lower() in (*TABLES, ".parquet")


def read_features(
    given: Given, options: ColumnOptions, ids: PathLike | Sequence[str] | None = None
) -> FeatureTable:
    if isinstance(given, np.ndarray):
        return _from_frame("The array", _array_frame({"values": given}, ids), options)
    if isinstance(given, pd.DataFrame):
        return _from_frame("The table", given, options)
    path = Path(given)
    if not path.is_file():
        raise FeaturebankError(f"There is no table or array at {path}.")
    try:
        if path.suffix.lower() == ".parquet":
            optional_module("pyarrow", "parquet")
            return _from_frame(path.name, pd.read_parquet(path), options)
        if path.suffix.lower() in (".npy", ".npz"):
            loaded = np.load(path, allow_pickle=False)
            arrays = {"values": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
            return _from_frame(path.name, _array_frame(arrays, ids), options)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise FeaturebankError(
            f"Cannot read {path.name} ({error}). Save it again, with plain numbers and text."
        ) from error
    return _from_text(path, options)


def _from_text(path: Path, options: ColumnOptions) -> FeatureTable:
    if path.stat().st_size > MOST_TEXT_BYTES:
        raise FeaturebankError(
            f"{path.name} is over the limit of {MOST_TEXT_BYTES // 10**6} MB for a text table or "
            "workbook. Save it as Parquet or NPZ."
        )
    sheet = read_sheet(path, options, row_names=True)
    roles = _roles(sheet, options)
    if not all(ids := sheet.column(roles.id)):
        sheet = replace(sheet, columns=[packed(compress(own, ids)) for own in sheet.columns])
    cells = dict(zip(sheet.headings, sheet.columns, strict=True))
    mark = decimal_mark(own for name, own in cells.items() if name != sheet.headings[roles.id])
    return _table(sheet, roles, {name: Column(name, own, mark) for name, own in cells.items()})


def _from_frame(file: str, frame: pd.DataFrame, options: ColumnOptions) -> FeatureTable:
    if frame.index.nlevels > 1:
        frame = frame.reset_index()
    labelled = frame.index.name or not pd.api.types.is_integer_dtype(frame.index)
    if labelled and frame.index.name not in frame:
        frame = frame.rename_axis(frame.index.name or ROW_NAMES).reset_index()
    frame = frame.rename(columns=str)
    _check_headings(file, list(frame))
    first = frame.iloc[:, :1].to_numpy().ravel()
    if summing := columns.summaries([cell_text(cell) for cell in first if np.ndim(cell) == 0]):
        frame = frame.iloc[[row for row in range(len(frame)) if row not in summing]]
    if frame.empty:
        raise FeaturebankError(f"{file} has no rows.")
    found: dict[str, Column] = {}
    texts = {}
    asked = {spelling_key(name) for name in (*columns.asked_headings(options), *EXPORTED)}
    for name, own in frame.items():
        if np.ndim(own.iloc[0]):  # an embedding in each cell
            parts = pd.DataFrame(_stacked(name, own)).add_prefix(f"{name}_")
            found |= {part: Column(part, values.to_numpy()) for part, values in parts.items()}
            continue
        # A Series for each of 50,000 columns would take more memory than their values.
        plain = isinstance(own.dtype, np.dtype) and own.dtype.kind == "f"
        found[name] = Column(name, own.to_numpy() if plain else own)
        named = {spelling_key(name), spelling_key(without_unit(name))} & asked
        describes = (
            named or heads_description(name) or columns.unit_of(name) or _sorts_samples(name)
        )
        if describes or not pd.api.types.is_numeric_dtype(own):
            texts[name] = found[name].texts()
    if not texts:
        raise FeaturebankError(f"{file} has no column of ids. Add one called 'id'.")
    sheet = Sheet(file, list(texts), list(texts.values()))
    roles = _roles(sheet, options)
    if "" in sheet.column(roles.id):
        raise FeaturebankError(f"{file} has rows without an id. Fill them in, or remove them.")
    return _table(sheet, roles, found)


def _array_frame(
    arrays: dict[str, np.ndarray], ids: PathLike | Sequence[str] | None
) -> pd.DataFrame:
    matrices = [own for own in arrays.values() if own.ndim == 2 and own.dtype.kind in "fiub"]
    if len(matrices) != 1:
        raise FeaturebankError("Features must be one array of numbers, with a row per sample.")
    [values] = matrices
    if isinstance(ids, str | os.PathLike):
        ids = Path(ids).read_text(encoding="utf-8-sig", errors="replace").strip().splitlines()
    arrays = {name.lower().removesuffix("s"): array for name, array in arrays.items()}
    named = arrays.get("id") if ids is None else ids
    if named is None:
        raise FeaturebankError(
            "An array does not say whose rows it holds. List them in --ids FILE."
        )
    if len(named) != len(values):
        raise FeaturebankError(
            f"There are {len(values)} rows but {len(named)} ids. Give one id per row, in the same "
            "order and with no heading."
        )
    names = arrays.get("name", [f"x{number}" for number in range(values.shape[1])])
    described = {"id": named} | {
        name: own
        for name, own in arrays.items()
        if name not in ("id", "name") and own.shape == (len(values),)
        if name in EXPORTED or heads_description(name)
    }
    texts = pd.DataFrame({name: np.asarray(own).astype(str) for name, own in described.items()})
    features = pd.DataFrame(values.astype(np.float32, copy=False), columns=names, copy=False)
    return pd.concat([texts, features], axis=1)


def _roles(sheet: Sheet, asked: ColumnOptions) -> Roles:
    _check_headings(sheet.file, sheet.headings)
    if not asked.group_column:
        exported = {"label", "group"} <= set(sheet.headings)
        asked = replace(asked, group_column="group" if exported else None)
    try:
        roles = find_roles(sheet, asked)
    except FeaturebankError:
        if asked.id_column or not (ROW_NAMES in sheet.headings or len(sheet.headings) == 1):
            raise
        roles = find_roles(sheet, replace(asked, id_column=sheet.headings[0]))
    # A table of labels with two columns needs no heading to say so, but here one may be a feature.
    heading = "" if roles.label is None else sheet.headings[roles.label]
    if not (asked.label_column or columns.heads_labels(heading)):
        roles = replace(roles, label=None)
    described = [at for at in roles.others if _sorts_samples(sheet.headings[at])]
    return replace(roles, others=sorted({*roles.ties, *described}))  # the rest are only features


def _sorts_samples(heading: str) -> bool:
    return describes_people(heading) or heading.casefold() == "fold"


def _table(sheet: Sheet, roles: Roles, found: Mapping[str, Column]) -> FeatureTable:
    places = {roles.id, roles.label, roles.group, roles.split, *roles.ties, *roles.findings}
    taken = [heading for at, heading in enumerate(sheet.headings) if at in places]
    return FeatureTable(
        sheet.file,
        table_of([(sheet, roles)]),
        {name: column for name, column in found.items() if name not in taken},
        tuple(name for name in taken if name != sheet.headings[roles.id]),
    )


def _stacked(heading: str, cells: pd.Series) -> np.ndarray:
    try:
        return np.array(cells.tolist(), np.float32).reshape(len(cells), -1)
    except (TypeError, ValueError):
        raise FeaturebankError(
            f"The cells of '{heading}' must be lists of numbers, all of one length."
        ) from None


def _check_headings(file: str, headings: list[str]) -> None:
    if repeated := [name for name, count in Counter(headings).items() if count > 1]:
        raise FeaturebankError(f"{file} has several columns called {some(repeated)}. Rename them.")
