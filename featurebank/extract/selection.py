"""From the user's options to a Selection, on top of what a bank remembers."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from featurebank.data import Selection, read_table
from featurebank.data.sample import Sample
from featurebank.errors import UsageError
from featurebank.options import FileOptions, LabelOptions, flag

log = logging.getLogger(__name__)


def selection_of(labels: LabelOptions, files: FileOptions, remembered: str = "") -> Selection:
    """An option that is not repeated still holds, so that adding a backbone loses no patients."""
    old = msgspec.json.decode(remembered, type=Selection) if remembered else Selection()
    roles = ("id_column", "label_column", "group_column", "split_column")
    named = {role: getattr(labels, role) for role in roles if getattr(labels, role)}
    if named and not labels.labels:
        raise UsageError(
            f"{flag(min(named))} names a column of a table. Give the table with --labels FILE."
        )
    if labels.ungrouped and (labels.group_column or labels.group_pattern):
        raise UsageError("--ungrouped contradicts --group-column and --group-pattern.")

    columns = old.columns | named
    table = read_table([Path(file) for file in labels.labels], **columns) if labels.labels else None
    if table and table.label_column:
        old = replace(old, label_pattern=None)
    if labels.group_column or labels.group_pattern or labels.ungrouped:
        old = replace(old, group_pattern=None, ungrouped=False)
    given = {
        "table": table,
        "label_pattern": labels.label_pattern,
        "group_pattern": labels.group_pattern,
        "include": files.include,
        "exclude": files.exclude,
        "ungrouped": labels.ungrouped,
    }
    kept = [name for name, value in given.items() if not value and getattr(old, name)]
    if kept := kept + [role for role in columns if role not in named]:
        flags = ", ".join("--labels" if name == "table" else flag(name) for name in kept)
        log.info("Using %s as the bank remembers (--forget starts afresh).", flags)
    old = replace(old, columns=columns)
    return replace(old, **{name: value for name, value in given.items() if value})  # type: ignore[arg-type]


def to_remember(selection: Selection, samples: Sequence[Sample]) -> str:
    depth = max(sample.id.count("/") for sample in samples) + 1
    table = selection.table and selection.table.without_absolute_paths(depth)
    return msgspec.json.encode(replace(selection, table=table)).decode()
