"""The user's choices about samples, and the labels, patients and splits that follow from them."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from featurebank.data.matching import match_rows
from featurebank.data.sample import Sample
from featurebank.data.table import Row, Table
from featurebank.errors import FeaturebankError, UsageError, some
from featurebank.spelling import one_spelling

log = logging.getLogger(__name__)

_NO_ROW = Row("", "", "", "", {})


@dataclass(frozen=True)
class Selection:
    table: Table | None = None
    label_pattern: str | None = None
    group_pattern: str | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    ungrouped: bool = False
    columns: dict[str, str] = field(default_factory=dict)  # those that were named, by option

    def __post_init__(self) -> None:
        _check_pattern(self.label_pattern, "--label-pattern")
        _check_pattern(self.group_pattern, "--group-pattern")


def relabel(samples: Sequence[Sample], selection: Selection) -> tuple[list[Sample], str]:
    """Apply the table and the patterns. Also says where new groups came from, if there are any."""
    samples, groups_from = list(samples), ""
    exams = [sample.exam for sample in samples]
    table = selection.table
    if selection.group_pattern is not None:
        groups = _captures(selection.group_pattern, "--group-pattern", samples, exams)
        if missed := [s.id for s, group in zip(samples, groups, strict=True) if not group]:
            raise FeaturebankError(
                f"--group-pattern finds no patient in {len(missed)} of {len(samples)} ids: "
                f"{some(missed)}. Widen the pattern, or leave those files out with --exclude."
            )
        samples, groups_from = _with("group", samples, one_spelling(groups)), "--group-pattern"
    if selection.label_pattern is not None:
        labels = _captures(selection.label_pattern, "--label-pattern", samples, exams)
        samples = _with("label", samples, labels)
        warn_of(
            "Ids that --label-pattern misses stay unlabelled",
            (s.id for s in samples if not s.label),
        )
    if table is not None:
        rows = _row_per_sample(table, samples, exams)
        samples = _apply_rows(table, rows, samples, keep_labels=selection.label_pattern is not None)
        if not (groups_from or selection.ungrouped):
            samples, groups_from = _group_by_rows(table, rows, samples, exams)
    if selection.ungrouped:
        samples, groups_from = _with("group", samples, [""] * len(samples)), ""

    # Frames of one exam are near copies of each other, so they stay together whatever was asked.
    pairs = list(zip(samples, exams, strict=True))
    groups = [sample.group or (exam if exam != sample.id else "") for sample, exam in pairs]
    if any(groups) and not any(sample.group for sample in samples):
        groups_from = "exam"
    samples = _with("group", samples, groups)
    return _with("label", samples, one_spelling([s.label for s in samples])), groups_from


def fill_groups(groups: Sequence[str], fallback: Sequence[str]) -> list[str]:
    """An unknown group is borrowed from a sample with the same fallback, or is the fallback."""
    pairs = list(zip(groups, fallback, strict=True))
    borrowed = {other: group for group, other in pairs if group and other}
    return [group or borrowed.get(other, other) for group, other in pairs]


def _check_pattern(pattern: str | None, option: str) -> None:
    try:
        if pattern is not None and not re.compile(pattern).groups:
            raise UsageError(f"{option} needs brackets around the part to keep.")
    except re.error as error:
        raise UsageError(f"{option} '{pattern}' is not a regular expression: {error}.") from error


def _captures(pattern: str, option: str, samples: list[Sample], exams: list[str]) -> list[str]:
    search = re.compile(pattern).search
    hits = (search(exam) or search(s.id) for s, exam in zip(samples, exams, strict=True))
    values = [(hit[1] or "").strip() if hit else "" for hit in hits]
    if not any(values):
        raise FeaturebankError(
            f"{option} '{pattern}' matches no id. Ids look like {some(exams, 3)}."
        )
    return values


def _row_per_sample(table: Table, samples: list[Sample], exams: list[str]) -> list[Row]:
    match = match_rows(table, samples, exams)
    rows = [
        _merge([table.rows[row] for row in match.rows[n]]) if n in match.rows else _NO_ROW
        for n in range(len(samples))
    ]
    used = {row for numbers in match.rows.values() for row in numbers}
    log.info(
        "Column '%s' matches %d of %d samples, by %s.",
        *(table.id_column, len(match.rows), len(samples), match.by),
    )
    warn_of("Rows without a file", (row.id for n, row in enumerate(table.rows) if n not in used))
    warn_of("Files without a row", (exam for n, exam in enumerate(exams) if n not in match.rows))
    if table.label_column:
        bare = [(rows[n].id, numbers) for n, numbers in match.rows.items() if not rows[n].label]
        clash = {id_: any(table.rows[row].label for row in numbers) for id_, numbers in bare}
        warn_of("Rows with an empty label", (id_ for id_ in clash if not clash[id_]))
        warn_of("Ids with conflicting labels stay unlabelled", (id_ for id_ in clash if clash[id_]))
    return rows


def _merge(rows: list[Row]) -> Row:
    """What several rows about one sample agree on."""
    if len(rows) == 1:
        return rows[0]

    def distinct(values: Iterable[str]) -> list[str]:
        return sorted(set(one_spelling(list(values))) - {""})

    labels = distinct(row.label for row in rows)
    groups, splits = distinct(row.group for row in rows), distinct(row.split for row in rows)
    for kind, values in (("patients", groups), ("splits", splits)):
        if len(values) > 1:
            raise FeaturebankError(
                f"The table gives '{rows[0].id}' several {kind}: {some(values)}. Correct it."
            )
    names = dict.fromkeys(name for row in rows for name in row.columns)
    others = {name: distinct(row.columns.get(name, "") for row in rows) for name in names}
    columns = {name: values[0] for name, values in others.items() if len(values) == 1}
    label = labels[0] if len(labels) == 1 else ""
    return Row(rows[0].id, label, "".join(groups), "".join(splits), columns)


def _apply_rows(
    table: Table, rows: list[Row], samples: list[Sample], keep_labels: bool
) -> list[Sample]:
    use_labels = bool(table.label_column) and not keep_labels
    if use_labels:
        log.info("Labels come from column '%s'.", table.label_column)
    elif table.other_columns and not keep_labels:
        advice = f"Choose one with --label-column: {some(table.other_columns, 60)}."
        if not any(sample.label for sample in samples):
            raise FeaturebankError(f"The table has no obvious column of labels. {advice}")
        log.warning("The table has no obvious column of labels, so it changes none. %s", advice)
    pairs = list(zip(samples, rows, strict=True))
    moved = (s.id for s, row in pairs if s.split and row.split and s.split != row.split)
    warn_of("The table moves samples to another split", moved)
    return [
        replace(
            sample,
            label=row.label if use_labels else sample.label,
            split=row.split or sample.split,
            columns={**sample.columns, **row.columns},
        )
        for sample, row in pairs
    ]


def _group_by_rows(
    table: Table, rows: list[Row], samples: list[Sample], exams: list[str]
) -> tuple[list[Sample], str]:
    known = [
        "" if s.group == exam != s.id else s.group for s, exam in zip(samples, exams, strict=True)
    ]
    if any(row.group for row in rows):
        groups = fill_groups(one_spelling([row.group for row in rows]), known)
        if table.groups_are_exams and any(known):
            groups = _join_groups(fill_groups(known, groups), groups)
        samples = _with("group", samples, groups)
        # A sample with no patient could be anyone's, so training on it could leak.
        warn_of(
            f"Samples with no patient in column '{table.group_column}' stay unlabelled; "
            "fill it in, or use --ungrouped",
            (sample.id for sample in samples if sample.label and not sample.group),
        )
        labels = [sample.label if sample.group else "" for sample in samples]
        return _with("label", samples, labels), f"column {table.group_column}"

    # A row that labels a whole folder ties that folder's samples together.
    ids = [row.id for row in rows]
    covered = {(row.id, row.split, exam) for row, exam in zip(rows, exams, strict=True) if row.id}
    if len(covered) == len({(id_, split) for id_, split, _ in covered}):
        return samples, ""
    groups = _join_groups(fill_groups(known, ids), ids)
    return (
        (samples, "")
        if groups == known
        else (_with("group", samples, groups), f"column {table.id_column}")
    )


def _join_groups(groups: list[str], ties: list[str]) -> list[str]:
    """Groups that share a tie become one."""
    parent = {group: group for group in groups}

    def root(group: str) -> str:
        while parent[group] != group:
            parent[group] = parent[parent[group]]
            group = parent[group]
        return group

    first: dict[str, str] = {}
    for group, tie in zip(groups, ties, strict=True):
        if tie:
            parent[root(group)] = root(first.setdefault(tie, group))
    return [root(group) for group in groups]


def _with(name: str, samples: list[Sample], values: Sequence[str]) -> list[Sample]:
    return [
        sample if getattr(sample, name) == value else Sample(**{**vars(sample), name: value})
        for sample, value in zip(samples, values, strict=True)
    ]


def warn_of(what: str, ids: Iterable[str]) -> None:
    if named := list(dict.fromkeys(ids)):
        log.warning("%s (%d): %s.", what, len(named), some(named))
