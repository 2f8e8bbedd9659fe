"""The user's spreadsheet, cut down to what a bank may remember."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from featurebank.data.labels import columns
from featurebank.data.labels.columns import Files, Roles, Sheet, find_roles, unit_of
from featurebank.data.labels.kept import kept_columns
from featurebank.data.labels.words import split_in, split_name
from featurebank.data.packed import packed
from featurebank.data.sheets import read_sheets
from featurebank.errors import FeaturebankError, log, offer, some
from featurebank.options import ColumnOptions
from featurebank.support import findings
from featurebank.support.giveaways import PLACE, identifies, is_private
from featurebank.support.numbers import EMPTY_CELLS
from featurebank.support.spelling import one_spelling, spelling_key

ROW_NAMES = "row name"
POSITION = "position in the list"  # the heading of the ids that rows get from their order


@dataclass(frozen=True)
class LabelRow:
    id: str
    label: str
    group: str
    split: str
    columns: dict[str, str]
    ties: dict[str, str] = field(default_factory=dict)  # by heading


@dataclass(frozen=True)
class LabelTable:
    """Plain text only. A column's name is empty where the table has no such column."""

    rows: tuple[LabelRow, ...]
    id_column: str
    label_column: str
    group_column: str
    other_columns: tuple[str, ...]  # the headings alone, for messages

    def label_question(self) -> str:
        offers, rest = [], []
        for name in self.other_columns:
            values = sorted({row.columns.get(name, "") for row in self.rows} - {""})
            if 1 < len(values) <= 10:
                offers.append((some(values), ["--label-column", name]))
            else:
                rest.append(name)
        offers += findings.offered(
            {n: [r.columns.get(n, "") for r in self.rows] for n in self.other_columns}
        )
        return (
            "The table has no obvious column of labels. Choose one with --label-column:"
            f"{offer(offers)}" + f"\n  or from {some(rest, 60)}" * bool(rest)
        )

    def without_absolute_paths(self, depth: int) -> "LabelTable":
        """Ids cut down to their last `depth` parts, which match the same files."""
        rows = [
            replace(row, id="/".join(re.split(r"[/\\]+", row.id)[1:][-depth:]))
            if re.match(r"([a-zA-Z]:|~)?[/\\]", row.id)
            else row
            for row in self.rows
        ]
        return replace(self, rows=tuple(rows))


def read_table(
    paths: Sequence[Path], kept: Sequence[str] = (), files: Files = tuple, **named: Any
) -> LabelTable:
    """Join CSV, TSV or Excel files. Columns not `named`, as by id_column, are found if obvious.

    The `kept` ones stay, however many values they have.
    """
    asked = ColumnOptions(**named)
    sheets = [read_sheet(Path(path), asked) for path in paths]
    parts = [with_roles(sheet, asked, files) for sheet in sheets]
    # Files such as train-acl.csv and valid-acl.csv say in their names which split they list.
    splits = [split_in(Path(path).stem)[0] for path in paths]
    if not all(splits) or len(set(splits)) < 2:
        splits = [""] * len(paths)
    return table_of(parts, splits, kept)


def with_roles(sheet: Sheet, asked: ColumnOptions, files: Files) -> tuple[Sheet, Roles]:
    roles = find_roles(sheet, asked, files)
    labelled = sheet if roles.label is not None else columns.with_one_hot_label(sheet)
    return labelled, roles if labelled is sheet else find_roles(labelled, asked, files)


def table_of(
    parts: Sequence[tuple[Sheet, Roles]], splits: Sequence[str] = ("",), kept: Sequence[str] = ()
) -> LabelTable:
    def heading(role: str) -> str:
        found = [(sheet, getattr(roles, role)) for sheet, roles in parts]
        return next((sheet.headings[at] for sheet, at in found if at is not None), "")

    rows = [
        row for part, split in zip(parts, splits, strict=True) for row in _rows(*part, split, kept)
    ]
    others = dict.fromkeys(s.headings[i] for s, roles in parts for i in roles.others)
    offered = tuple(name for name in others if not unit_of(name))
    several = ",".join(parts[0][0].headings[at] for at in parts[0][1].findings)
    label = several or heading("label")
    return LabelTable(tuple(rows), heading("id"), label, heading("group"), offered)


def read_sheet(path: Path, named: ColumnOptions, row_names: bool = False) -> Sheet:
    """With `row_names`, a first column without a heading, as pandas and R write it, gets one."""
    sheets, asked = read_sheets(path), columns.asked_headings(named)
    if not sheets:
        raise FeaturebankError(f"{path.name} is empty.")
    name = next(iter(sheets))
    if len(sheets) > 1:
        name = max(sheets, key=lambda name: columns.header_row(sheets[name], asked) is not None)
        log.warning("%s has %d sheets; only '%s' is read.", path.name, len(sheets), name)
    cells = sheets[name]
    if row_names:
        first, *rest = filter(any, cells)
        top = list(first)
        if rest and {len(row) for row in rest} == {len(top) + 1} and rest[0][-1]:
            top.insert(0, "")  # R's write.table leaves out the separator too
        if rest and rest[0][0] and not top[0] and all(top[1:]):
            top[0], asked = ROW_NAMES, [*asked, ROW_NAMES]
        cells[cells.index(first)] = packed(top)
    return columns.to_sheet(path.name, cells, asked)


def agreed(rows: Sequence[LabelRow]) -> LabelRow:
    """What the rows about one sample agree on."""
    if len(rows) < 2:
        return rows[0] if rows else LabelRow("", "", "", "", {})

    def only(values: Iterable[str]) -> str:
        distinct = set(one_spelling(list(values))) - {""}
        return distinct.pop() if len(distinct) == 1 else ""

    if len(splits := sorted({row.split for row in rows} - {""})) > 1:
        raise FeaturebankError(
            f"The table gives '{rows[0].id}' several splits: {some(splits)}. Correct it."
        )
    names = dict.fromkeys(name for row in rows for name in row.columns)
    shared = {name: only(row.columns.get(name, "") for row in rows) for name in names}
    return LabelRow(rows[0].id, only(row.label for row in rows), "", "".join(splits), shared)


def _rows(sheet: Sheet, roles: Roles, split: str, wanted: Sequence[str]) -> list[LabelRow]:
    labels, groups = _values(sheet, roles.label), _values(sheet, roles.group)
    if roles.findings:
        names = [sheet.headings[at] for at in roles.findings]
        marks = zip(*(_values(sheet, at) for at in roles.findings), strict=True)
        labels = [findings.stated(zip(names, own, strict=True)) for own in marks]
    if roles.group is not None and roles.group != roles.id:
        groups = _nameless(sheet, roles.group)
    splits = [split_name(value) or split for value in _values(sheet, roles.split)]
    if roles.split is not None and all(re.fullmatch(r"(?i)(fold\W?_?)?\d*", s) for s in splits):
        heading = sheet.headings[roles.split]
        if any(splits) and not re.search(PLACE, heading.lower()):
            raise FeaturebankError(
                f"The column '{heading}' holds numbers, not train, val and test. Leave out "
                f"--split-column: '--fold-column {heading}' uses them as folds, and '--hold-out "
                f"{heading}={max(splits)}' tests on one."
            )
    people = groups if roles.group is not None else list(map(str, range(sheet.height)))
    others = {sheet.headings[i]: _values(sheet, i) for i in roles.others}
    kept = kept_columns(others, people)
    for at in (at for name in wanted for at in sheet.called(name)):
        if is_private(heading := sheet.headings[at]):
            raise FeaturebankError(
                f"--where cannot use '{heading}': a bank would keep that column, and it may "
                "identify people. Add a column that says which rows count."
            )
        kept[heading] = _values(sheet, at)
    ties = {sheet.headings[i]: _numberless(sheet, i) for i in roles.ties}
    ids = sheet.column(roles.id)
    if "" in ids:
        log.warning("Rows of %s that have no id are ignored (%d).", sheet.file, ids.count(""))

    def cells(held: dict[str, list[str]], number: int) -> dict[str, str]:
        return {heading: values[number] for heading, values in held.items() if values[number]}

    return [
        LabelRow(id_, labels[n], groups[n], splits[n], cells(kept, n), cells(ties, n))
        for n, id_ in enumerate(ids)
        if id_
    ]


def _values(sheet: Sheet, index: int | None) -> list[str]:
    """A column in which N/A is empty, and 1.0 is the same as 1."""
    cells = sheet.column(index)
    tidy = {
        cell: "" if cell.casefold() in EMPTY_CELLS else re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", cell)
        for cell in set(cells)
    }
    return [tidy[cell] for cell in cells]


def _nameless(sheet: Sheet, index: int) -> list[str]:
    """A column of patients, with a hash in place of each name."""
    cells = _values(sheet, index)
    if "name" not in sheet.headings[index].lower():
        return cells
    return [cell and _hashed(spelling_key(cell)) for cell in cells]


def _numberless(sheet: Sheet, index: int) -> list[str]:
    """A further column that ties rows together, with a hash in place of a national number too."""
    cells = _nameless(sheet, index)
    if not identifies(sheet.headings[index]) or "name" in sheet.headings[index].lower():
        return cells
    keys = (re.sub(r"[\W_]", "", cell.casefold()).lstrip("0") for cell in cells)
    return [
        _hashed(key) if re.search(r"\d{4}", key) else cell
        for key, cell in zip(keys, cells, strict=True)
    ]


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
