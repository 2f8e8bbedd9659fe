"""A bank's rows as samples again, so that tables can be matched to them without the files."""

import re
from dataclasses import replace

from featurebank.bank.layout import Index
from featurebank.data import relabel
from featurebank.data.layout import folders_as_patients
from featurebank.data.sample import Sample
from featurebank.extract.fingerprints import described
from featurebank.extract.selection import selection_of
from featurebank.options import FileOptions, LabelOptions


def samples_of(index: Index) -> list[Sample]:
    return [
        Sample(
            id,
            {},
            frame=int(frame[1]) if (frame := re.search(r"#(\d+)$", id)) else None,
            columns={name: values[row] for name, values in index.columns.items()},
            **{name: index.samples[name][row] for name in ("label", "group", "split")},
        )
        for row, id in enumerate(index.samples["id"])
    ]


def relabelled(index: Index, options: LabelOptions) -> Index:
    samples = samples_of(index)
    if options.labels or options.label_pattern:
        samples = folders_as_patients(samples)
    samples, groups_from = relabel(samples, selection_of(options, FileOptions()))
    new = described(samples)
    return replace(
        index,
        samples=index.samples | new.samples,
        columns=new.columns,
        groups_from=groups_from or ("" if options.ungrouped else index.groups_from),
    )
