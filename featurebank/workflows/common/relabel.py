"""A bank's rows as samples again, so that labels can be read without the files."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import msgspec

from featurebank.bank.layout import Index
from featurebank.data.labels import Choices, choices_of, read_labels
from featurebank.data.labels.table import POSITION
from featurebank.data.sample import Sample
from featurebank.errors import FeaturebankError, keeping_warnings
from featurebank.extract.fingerprints import as_read, described
from featurebank.extract.losses import known_groups
from featurebank.options import FileOptions, LabelOptions
from featurebank.support.ids import frame_of


def samples_of(index: Index) -> list[Sample]:
    return [
        Sample(
            id,
            {},
            frame=frame_of(id),
            columns={name: values[row] for name, values in index.columns.items()},
            **{
                n: index.samples[n][row]
                for n in ("label", "original", "group", "split", "header_id")
            },
        )
        for row, id in enumerate(index.samples["id"])
    ]


def relabelled(index: Index, options: LabelOptions) -> Index:
    """The bank's rows as `extract` would have read them with these options."""
    if options == LabelOptions():
        return index
    stored = remembered(index)
    old = replace(stored, where=())  # the bank holds only the rows that met it
    is_new = options.labels or options.groups
    if is_new and old.table:  # it gives way to the new one, and so does a pattern on it
        pattern = None if old.names_patients else old.group_pattern
        old = replace(old, table=None, columns={}, group_pattern=pattern, recode=())
    choices = choices_of(options, FileOptions(), index.ids.tolist(), old)
    if is_new and choices.names_patients:
        choices = replace(choices, ungrouped=options.ungrouped)
    if choices.table and choices.table.id_column == POSITION and is_new and not options.groups:
        _check_order(index.samples["group"], [row.group for row in choices.table.rows])
    new = reread(index, samples_of(index), choices)
    # Only the results see this. They must say how the rows were chosen, at extraction and now.
    told = replace(choices, table=None, known=(), where=(*stored.where, *choices.where))
    return replace(new, choices=msgspec.json.encode(told).decode())


def _check_order(old: Iterable[str], new: Iterable[str]) -> None:
    """Rows in another order both divide the bank's patients and join them."""
    pairs = {pair for pair in zip(old, new, strict=True) if all(pair)}
    if pairs and all(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True)):
        raise FeaturebankError(
            "The table's patients contradict the bank's, so its rows may be in another order. "
            "Put them in the order of `bank.ids`, or add a column of those ids."
        )


def remembered(index: Index) -> Choices:
    """What the bank's ids and headers show is read afresh. What else was said of patients holds."""
    old = Choices.from_json(index.choices)
    # Of where its groups came from, a bank holds only the words that the user was told.
    lost = "column|--group" if any(index.samples["header_id"]) else "column|--group|DICOM"
    if index.unit == "exam" or (index.choices and not re.search(lost, index.groups_from)):
        return old
    return replace(old, known=(known_groups(index),))


def reread(index: Index, samples: Sequence[Sample], choices: Choices) -> Index:
    with keeping_warnings() as warnings:
        read = read_labels(samples, choices, paths=bool(index.choices))
    new = described(read.samples)
    return replace(
        as_read(index, read),
        samples=index.samples | new.samples,
        columns=new.columns,
        unchosen=read.unchosen,
        label_column=read.label_column
        if choices.table or choices.label_pattern
        else index.label_column,
        warnings=(*warnings, *index.extraction_warnings),
    )
