"""Labels and patients that a Python program holds, as a sheet like any other."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from featurebank.data.labels.columns import Sheet, heads_ids
from featurebank.data.labels.table import ROW_NAMES
from featurebank.data.names import EXTENSION, is_position, stem
from featurebank.data.sheets import cell_text
from featurebank.errors import FeaturebankError, UsageError
from featurebank.options import ColumnOptions


def passed_sheet(
    labels: Any, groups: Any, named: ColumnOptions, ids: Sequence[str] | None, listed: bool
) -> tuple[Sheet, ColumnOptions]:
    """With the columns to read. Rows that name no sample follow `ids`, if there are any.

    Rows that may have names do so only for `listed` images: a folder's order is not the user's.
    """
    is_frame = isinstance(labels, pd.DataFrame)
    frame, named = (labels.rename(columns=str), named) if is_frame else _framed(labels, groups)
    if is_frame and groups is not None:
        if len(groups) != len(frame):
            raise UsageError(f"There are {len(frame)} rows of labels but {len(groups)} groups.")
        frame, named = (
            frame.assign(groups=_column(groups, "groups")),
            replace(named, group_column="groups"),
        )
    if has_names := frame.index.names != [None] or not pd.api.types.is_integer_dtype(frame.index):
        names = [name or ROW_NAMES for name in frame.index.names]
        frame = frame.rename_axis(names).reset_index([n for n in names if n not in frame])
    if frame.empty:
        raise FeaturebankError("`labels` holds no rows.")
    headings = list(map(str, frame))
    sheet = Sheet("The table", headings, [texts_of(own) for _, own in frame.items()])
    if named.id_column:
        return sheet, named
    if heading := _naming(sheet, ids):
        return sheet, replace(named, id_column=heading)
    listed = listed or bool(ids and all(map(is_position, ids)))
    if (is_frame or has_names) and not listed:
        return sheet, named
    if ids is None:
        raise UsageError(
            "A folder's files have no order that an array could follow. Give a list of the "
            "files as `data`, or a DataFrame with a column of their names as `labels`."
        )
    if len(frame) != len(ids):
        raise FeaturebankError(
            f"There are {len(ids)} samples but {len(frame)} rows of labels or groups. Give one for "
            "each, in the same order, or a DataFrame with a column of their ids."
        )
    sheet = replace(sheet, headings=["position", *headings], columns=[list(ids), *sheet.columns])
    if not (named.label_column or groups is not None) and len(headings) == 1:
        named = replace(named, label_column=(headings[0],))
    return sheet, replace(named, id_column="position")


def texts_of(cells: Any) -> list[str]:
    cells = pd.Series(cells)
    return ["" if gap else cell_text(c) for c, gap in zip(cells, cells.isna(), strict=True)]


def _framed(labels: Any, groups: Any) -> tuple[pd.DataFrame, ColumnOptions]:
    """A table of 0 and 1 has a column for each finding."""
    given = {"label": labels, "groups": groups}
    series = [pd.Series(own) for own in given.values() if isinstance(own, Mapping | pd.Series)]
    columns: dict[str, np.ndarray] = {}
    if np.ndim(labels) == 2 and np.shape(labels)[1] > 1:
        columns = {f"finding{n}": own for n, own in enumerate(np.asarray(labels).T)}
    elif labels is not None:
        columns = {"label": _column(labels, "labels")}
    named = ColumnOptions(label_column=tuple(columns))
    if groups is not None:
        columns["groups"], named.group_column = _column(groups, "groups"), "groups"
    if len(lengths := set(map(len, columns.values()))) > 1:
        raise UsageError(f"`labels` and `groups` differ in length: {min(lengths)}, {max(lengths)}.")
    if len(series) == 2 and not series[0].index.equals(series[1].index):
        raise UsageError("`labels` and `groups` differ in their index. Put both in one DataFrame.")
    return pd.DataFrame(columns, series[0].index if series else None), named


def _column(values: Any, argument: str) -> np.ndarray:
    array = np.asarray(list(values.values()) if isinstance(values, Mapping) else values)
    array = np.asarray(values, object) if isinstance(values, list | tuple) else array  # keeps NaN
    if array.size != len(array):
        raise UsageError(f"`{argument}` needs one value per sample, not the shape {array.shape}.")
    return array.ravel()


def _naming(sheet: Sheet, ids: Sequence[str] | None) -> str | None:
    """The heading of a column that names the samples."""
    known = {stem(id.rpartition("/")[2]).casefold() for id in ids or ()}
    for heading, cells in zip(sheet.headings, sheet.columns, strict=True):
        if heading == ROW_NAMES and ids is None:
            return heading
        if heading == ROW_NAMES or heads_ids(heading) or EXTENSION.search(cells[0]):
            names = {stem(re.split(r"[/\\]", cell)[-1]).casefold() for cell in cells}
            if 2 * len(names & known) > min(len(names), len(known)):
                return heading
    return None
