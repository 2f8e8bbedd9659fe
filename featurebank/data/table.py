"""The user's spreadsheet, cut down to what a bank may remember."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from featurebank.data.columns import Roles, Sheet, find_roles, header_row, names_exams, to_sheet
from featurebank.data.names import split_in, split_name, words
from featurebank.data.sheets import read_sheets
from featurebank.errors import FeaturebankError

log = logging.getLogger(__name__)

EMPTY_CELLS = {"na", "n/a", "#n/a", "<na>", "nan", "null", "?", "#ref!", "#value!"}
_FEW_VALUES = 30
ROW_NAMES = "row name"
IDENTIFYING = re.compile(
    r"\b(born|dob|date|address|post ?code|zip|(tele)?phone|e?mail|mrn|ssn|accession|initials)\b"
    r"|birth ?(date|day)|of birth"
)
_PRIVATE = re.compile(
    rf"{IDENTIFYING.pattern}|birth|\bdate|date\b|address|\bzip|phone|mail"
    r"|note|comment|remark|report|text|description|history|impression"
)
_PLACE = re.compile(r"site|cent(re|er)|hospital|institution|scanner|device|model|vendor|class")
_DATE = re.compile(r"\d{1,4}[-/.](\d{1,2}|[a-zA-Z]{3})[-/.]\d{2,4}|^(19|20)\d{6}$")


@dataclass(frozen=True)
class Row:
    id: str
    label: str
    group: str
    split: str
    columns: dict[str, str]


@dataclass(frozen=True)
class Table:
    """Plain text only. A column's name is empty where the table has no such column."""

    rows: tuple[Row, ...]
    id_column: str
    label_column: str
    group_column: str
    other_columns: tuple[str, ...]  # the headings alone, for messages
    groups_are_exams: bool = False  # guessed from a study's id, of which a patient may have several

    def without_absolute_paths(self, depth: int) -> "Table":
        """Ids cut down to their last `depth` parts, which match the same files."""
        rows = [
            replace(row, id="/".join(re.split(r"[/\\]+", row.id)[1:][-depth:]))
            if re.match(r"([a-zA-Z]:|~)?[/\\]", row.id)
            else row
            for row in self.rows
        ]
        return replace(self, rows=tuple(rows))


def read_table(
    paths: Sequence[Path],
    id_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    split_column: str | None = None,
) -> Table:
    """Read and join CSV, TSV or Excel files. Columns that are not named are found if obvious."""
    asked = (id_column, label_column, group_column, split_column)
    sheets = [read_sheet(Path(path), [name for name in asked if name]) for path in paths]
    parts = [(sheet, find_roles(sheet, *asked)) for sheet in sheets]
    # Files such as train-acl.csv and valid-acl.csv say in their names which split they list.
    splits = [split_in(Path(path).stem)[0] for path in paths]
    if not all(splits) or len(set(splits)) < 2:
        splits = [""] * len(paths)

    table = table_of(parts, splits)
    return replace(table, groups_are_exams=group_column is None and names_exams(table.group_column))


def table_of(parts: Sequence[tuple[Sheet, Roles]], splits: Sequence[str] = ("",)) -> Table:
    def heading(role: str) -> str:
        found = [(sheet, getattr(roles, role)) for sheet, roles in parts]
        return next((sheet.headings[at] for sheet, at in found if at is not None), "")

    rows = [row for part, split in zip(parts, splits, strict=True) for row in _rows(*part, split)]
    others = dict.fromkeys(s.headings[i] for s, roles in parts for i in _other_columns(s, roles))
    return Table(tuple(rows), heading("id"), heading("label"), heading("group"), tuple(others))


def read_sheet(path: Path, asked: list[str], row_names: bool = False) -> Sheet:
    """With `row_names`, a first column without a heading, as pandas and R write it, gets one."""
    sheets = read_sheets(path)
    if not sheets:
        raise FeaturebankError(f"{path.name} is empty.")
    name = max(sheets, key=lambda name: header_row(sheets[name], asked) is not None)
    if len(sheets) > 1:
        log.warning("%s has %d sheets; only '%s' is read.", path.name, len(sheets), name)
    top, *rest = filter(any, sheets[name])
    if row_names and rest and {len(row) for row in rest} == {len(top) + 1} and rest[0][-1]:
        top.insert(0, "")  # R's write.table leaves out the separator too
    if row_names and rest and rest[0][0] and not top[0] and all(top[1:]):
        top[0], asked = ROW_NAMES, [*asked, ROW_NAMES]
    return to_sheet(path.name, sheets[name], asked)


def _rows(sheet: Sheet, roles: Roles, split: str) -> list[Row]:
    labels, groups = _values(sheet, roles.label), _values(sheet, roles.group)
    splits = [split_name(value) or split for value in _values(sheet, roles.split)]
    people = len(set(groups)) if roles.group is not None else len(sheet.rows)
    others = {sheet.headings[i]: _values(sheet, i) for i in _other_columns(sheet, roles)}
    kept = {name: values for name, values in others.items() if is_category(name, values, people)}
    ids = sheet.column(roles.id)
    if "" in ids:
        log.warning("Rows of %s that have no id are ignored (%d).", sheet.file, ids.count(""))
    return [
        Row(id_, labels[n], groups[n], splits[n], {k: v[n] for k, v in kept.items() if v[n]})
        for n, id_ in enumerate(ids)
        if id_
    ]


def _other_columns(sheet: Sheet, roles: Roles) -> list[int]:
    taken = (roles.id, roles.label, roles.group, roles.split)
    return [i for i in range(len(sheet.headings)) if i not in taken]


def _values(sheet: Sheet, index: int | None) -> list[str]:
    """A column in which N/A is empty, and 1.0 is the same as 1."""
    cells = sheet.column(index)
    tidy = {
        cell: "" if cell.casefold() in EMPTY_CELLS else re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", cell)
        for cell in set(cells)
    }
    return [tidy[cell] for cell in cells]


def is_category(heading: str, values: list[str], people: int) -> bool:
    """Whether a column sorts people into a few kinds, like site or sex, without identifying any."""
    title = " ".join(words(heading))
    if _PRIVATE.search(title) or ("name" in title and not _PLACE.search(title)):
        return False
    distinct = set(values) - {""}
    few = 0 < len(distinct) <= min(_FEW_VALUES, max(2, people // 2))
    return few and not any(len(value.split()) > 5 or _DATE.search(value) for value in distinct)
