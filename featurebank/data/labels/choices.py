"""The user's choices about samples, on top of those that a bank remembers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Any, cast

import msgspec

from featurebank.data.labels.columns import Files, named_columns, unit_of
from featurebank.data.labels.patients import Evidence
from featurebank.data.labels.recode import recodings
from featurebank.data.labels.table import LabelTable, read_table, table_of, with_roles
from featurebank.data.labels.where import conditions
from featurebank.data.listed import Data, Listed, ids_of
from featurebank.data.sample import Sample
from featurebank.data.walk import walk
from featurebank.errors import UsageError, log, warn_of
from featurebank.options import ColumnOptions, FileOptions, LabelOptions, Passed, flag


@dataclass(frozen=True)
class Choices:
    """Banks store this as JSON, so the names of its fields, and of theirs, cannot change."""

    table: LabelTable | None = None
    label_pattern: str | None = None
    group_pattern: str | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    pixel_microns: float | None = None
    ungrouped: bool = False
    exact_labels: bool = False
    where: tuple[str, ...] = ()
    recode: tuple[str, ...] = ()
    columns: dict[str, str] = field(default_factory=dict)  # those that were named, by option
    known: tuple[Evidence, ...] = ()  # of patients, from tables that are no longer at hand

    def __post_init__(self) -> None:
        conditions(self.where)
        recodings(self.recode)
        for option in ("label_pattern", "group_pattern"):
            try:
                if (pattern := getattr(self, option)) and not re.compile(pattern).groups:
                    raise UsageError(f"{flag(option)} needs brackets around the part to keep.")
            except re.error as error:
                problem = f"{flag(option)} '{pattern}' is not a regular expression: {error}."
                raise UsageError(problem) from error

    @property
    def names_patients(self) -> bool:
        return bool(self.table and self.table.group_column)

    @classmethod
    def from_json(cls, text: str) -> "Choices":
        return msgspec.json.decode(text or "{}", type=cls)


def choices_of(
    labels: LabelOptions,
    files: FileOptions,
    data: Data | list[str],
    old: Choices | None = None,
) -> Choices:
    """An option that is not repeated still holds, so that adding a backbone loses no patients.

    Arrays of labels and groups follow `data`, if that is a list of images or of a bank's ids.
    """
    old = old or Choices()
    named = named_columns(labels)
    if named and not labels.labels:
        raise UsageError(
            f"{flag(min(named))} names a column of a table. Give the table with --labels FILE."
        )
    if labels.ungrouped and (labels.group_column or labels.group_pattern or labels.groups):
        raise UsageError("--ungrouped contradicts --group-column and --group-pattern.")

    # `groups` made that column, and a new table need not have it.
    is_stale = labels.labels and old.columns.get("group_column") == "groups"
    columns = {
        k: v for k, v in old.columns.items() if not (is_stale and k == "group_column")
    } | named
    tested = [each.column for each in conditions(labels.where or old.where)]
    if labels.groups or any(isinstance(each, Passed) for each in labels.labels):
        table, columns = _passed_table(labels, columns, tested, data)
    else:
        paths = list(map(Path, labels.labels))
        table = read_table(paths, tested, _files_of(data), **columns) if paths else None
    before = old.table.label_column if old.table else "", old.label_pattern
    if (table and table.label_column not in ("", before[0])) or labels.label_pattern not in (
        None,
        before[1],
    ):
        old = replace(old, recode=())  # it spoke of other labels
    if table and table.label_column:
        old = replace(old, label_pattern=None)
    if labels.group_column or labels.group_pattern or labels.groups or labels.ungrouped:
        old = replace(old, group_pattern=None, ungrouped=False)
    if old.table and not (
        table or columns.get("group_column") or old.group_pattern or old.ungrouped
    ):
        unread = (h for h in old.table.other_columns if unit_of(h) in ("patient", "lesion"))
        warn_of("Give --labels again: columns that tie samples together were left unread", unread)
    options = vars(labels) | vars(files) | {"table": table}
    given = {f.name: options[f.name] for f in fields(Choices) if f.name in options}
    kept = [name for name, value in given.items() if not value and getattr(old, name)]
    if kept := kept + [role for role in old.columns if role in columns and role not in named]:
        flags = ", ".join("--labels" if name == "table" else flag(name) for name in kept)
        log.info("Using %s as the bank remembers (extract --forget starts afresh).", flags)
    return replace(old, columns=columns, **{name: value for name, value in given.items() if value})  # type: ignore[arg-type]


def _passed_table(
    options: LabelOptions,
    columns: dict[str, str],
    tested: list[str],
    data: Data | list[str],
) -> tuple[LabelTable | None, dict[str, str]]:
    """With the names of its columns that hold for a later table too."""
    from featurebank.data.labels.frames import passed_sheet  # with pandas

    given = [getattr(each, "value", None) for each in options.labels]
    if any(each is None for each in given):
        raise UsageError("With a file of labels, put the patients in a column of it.")
    labels, groups = given[0] if given else None, options.groups and options.groups.value
    columns = columns if hasattr(labels, "columns") else {}
    named = ColumnOptions(**cast(Any, columns))
    ids = data if isinstance(data, list) else ids_of(data)
    sheet, named = passed_sheet(labels, groups, named, ids, isinstance(data, Listed))
    stated: dict[str, str] = {"group_column": "groups"} if options.groups else {}
    return table_of([with_roles(sheet, named, _files_of(data))], kept=tested), columns | stated


def _files_of(data: Data | list[str]) -> Files:
    if isinstance(data, Path):
        return cache(lambda: walk(data, ()).files if data.is_dir() else ())
    return lambda: data.items if isinstance(data, Listed) else data


def to_remember(choices: Choices, samples: Sequence[Sample]) -> str:
    depth = max(sample.id.count("/") for sample in samples) + 1
    table = choices.table and choices.table.without_absolute_paths(depth)
    return msgspec.json.encode(replace(choices, table=table)).decode()
