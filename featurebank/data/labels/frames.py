"""Labels and patients that a Python program holds, as a sheet like any other."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from featurebank.data.labels.columns import Sheet, heads_description, heads_ids
from featurebank.data.labels.table import POSITION, ROW_NAMES
from featurebank.data.names import EXTENSION, IN_MEMORY, is_position, stem
from featurebank.data.sheets import cell_text
from featurebank.errors import FeaturebankError, UsageError
from featurebank.options import ColumnOptions


def passed_sheet(
    labels: Any, groups: Any, named: ColumnOptions, ids: Sequence[str] | None, listed: bool
) -> tuple[Sheet, ColumnOptions]:
    """With the columns to read. Rows that name no sample follow `ids`, if there are any.

    Rows that may have names do so only for `listed` images: a folder's order is not the user's.
    """
    in_memory = bool(ids and all(map(is_position, ids)))
    labels, groups = (_keyed(each, in_memory) for each in (labels, groups))
    frame, named = _framed(labels, groups, named)
    may_name = isinstance(labels, pd.DataFrame) or _has_names(frame)
    if _has_names(frame):
        names = [name or ROW_NAMES for name in frame.index.names]
        frame = frame.rename_axis(names).reset_index([n for n in names if n not in frame])
    sheet = Sheet("The table", list(map(str, frame)), [texts_of(own) for _, own in frame.items()])

    heading = named.id_column or (_naming_arrays if in_memory else _naming)(sheet, ids or ())
    if heading or (may_name and not (listed or in_memory)):
        is_mixed = (
            labels is not None and groups is not None and not all(map(_has_names, (labels, groups)))
        )
        at = sheet.named(heading, "--id-column")
        if is_mixed and ids and _stems(sheet.column(at)) != _stems(ids):
            raise UsageError(
                "One of `labels` and `groups` names its samples, and the other may follow another "
                "order. Put both in one DataFrame."
            )
        return sheet, replace(named, id_column=heading)
    if ids is None:
        raise UsageError(
            "A folder's files have no order that an array could follow. Give a list of the "
            "files as `data`, or a DataFrame with a column of their names as `labels`."
        )
    if sheet.height != len(ids):
        raise FeaturebankError(
            f"There are {len(ids)} samples but {sheet.height} rows of labels or groups. Give one "
            "for each, in the same order, or a DataFrame with a column of their ids."
        )
    if not (named.label_column or named.group_column) and len(sheet.headings) == 1:
        named = replace(named, label_column=(sheet.headings[0],))
    sheet = Sheet(sheet.file, [POSITION, *sheet.headings], [list(ids), *sheet.columns])
    return sheet, replace(named, id_column=POSITION)


def texts_of(cells: Any) -> list[str]:
    cells = pd.Series(cells)
    return ["" if gap else cell_text(c) for c, gap in zip(cells, cells.isna(), strict=True)]


def _keyed(values: Any, in_memory: bool) -> Any:
    """A dictionary's keys are names, or the positions of arrays."""
    if not isinstance(values, Mapping):
        return values
    keys = (IN_MEMORY * (in_memory and str(key).isdigit()) + str(key) for key in values)
    return pd.Series(list(values.values()), pd.Index(keys, name="id"))


def _has_names(values: Any) -> bool:
    if not isinstance(values, pd.Series | pd.DataFrame):
        return False
    return values.index.names != [None] or not pd.api.types.is_integer_dtype(values.index)


def _framed(labels: Any, groups: Any, named: ColumnOptions) -> tuple[pd.DataFrame, ColumnOptions]:
    if isinstance(labels, pd.DataFrame):
        frame = labels.rename(columns=str)
        is_marks = frame.shape[1] > 1 and (frame.isin([0, 1]) | frame.isna()).all(axis=None)
        is_open = named == ColumnOptions() and not any(map(heads_description, frame))
        if is_marks and is_open and (frame.sum(axis=1) != 1).any():  # else a column per class
            named = ColumnOptions(label_column=tuple(frame))
    else:  # a table of 0 and 1 has a column for each finding
        frame = (
            _as_frame(labels, "labels") if labels is not None else _as_frame(groups, "groups")[[]]
        )
        frame = (
            frame.add_prefix("finding")
            if frame.shape[1] > 1
            else frame.rename(columns={0: "label"})
        )
        named = ColumnOptions(label_column=tuple(frame))
    if not len(frame):
        raise FeaturebankError("`labels` holds no rows.")
    if groups is None:
        return frame, named
    if (own := _as_frame(groups, "groups")).shape != (len(frame), 1):
        raise UsageError(f"`labels` and `groups` differ in length: {len(frame)}, {own.size}.")
    if _has_names(own) and _has_names(frame) and not own.index.equals(frame.index):
        raise UsageError("`labels` and `groups` differ in their index. Put both in one DataFrame.")
    frame = frame.set_axis(own.index) if _has_names(own) else frame
    return frame.assign(groups=own[0].to_numpy()), replace(named, group_column="groups")


def _as_frame(values: Any, argument: str) -> pd.DataFrame:
    index = getattr(values, "index", None) if _has_names(values) else None
    if isinstance(values, list | tuple):
        values = [each.tolist() if hasattr(each, "tolist") else each for each in values]
    array = np.array(values.tolist() if hasattr(values, "tolist") else values, object)
    if array.ndim > 2 or any(isinstance(cell, list | tuple | set) for cell in array.flat):
        raise UsageError(
            f"`{argument}` needs one value for each sample. Several findings are a table of 0 and "
            "1, or text such as 'mass|effusion'."
        )
    return pd.DataFrame(array, index)


def _stems(names: Iterable[str]) -> list[str]:
    return [stem(re.split(r"[/\\]", name)[-1]).casefold() for name in names]


def _naming_arrays(sheet: Sheet, ids: Sequence[str]) -> str | None:
    """Only their own ids do. The files that they were read from may be called image1.png too."""
    known = set(ids)
    for heading, cells in zip(sheet.headings, sheet.columns, strict=True):
        if 2 * len(set(cells) & known) <= min(len(cells), len(ids)):
            continue
        if len(cells) == len(ids) and (strange := set(cells) - known):
            raise FeaturebankError(
                f"Column '{heading}' holds the arrays' ids, {ids[0]} and so on, but also "
                f"'{min(strange)}'. Correct it, or leave it out if the rows follow the arrays."
            )
        return heading
    return None


def _naming(sheet: Sheet, ids: Sequence[str]) -> str | None:
    """The heading of a column that names the samples, or that is meant to."""
    known, meant = set(_stems(ids)), None
    for heading, cells in zip(sheet.headings, sheet.columns, strict=True):
        is_likely = heading == ROW_NAMES or heads_ids(heading)
        if is_likely or not cells[0].isdigit():  # any other numbers could match by chance
            names = set(_stems(cells))
            if 2 * len(names & known) > min(len(names), len(known)):
                return heading
        if (heading == ROW_NAMES and not ids) or EXTENSION.search(cells[0]):
            meant = meant or heading
    return meant if ids or meant == ROW_NAMES else None
