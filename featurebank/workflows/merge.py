"""Joining the shards of one job, or the banks of several sites."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from featurebank.bank.assemble import assemble, has_parts, has_rows
from featurebank.bank.layout import SAMPLE_TEXTS, UNITS, FeatureSet, Index, texts
from featurebank.bank.reader import Bank
from featurebank.bank.workspace import writing
from featurebank.errors import FeaturebankError, UsageError, log, offer, some
from featurebank.options import PathLike
from featurebank.spec import FeatureSpec, gives_rows_of, spec_differences
from featurebank.support.spelling import one_spelling
from featurebank.support.units import units_differ

MOST_KINDS = 10  # more labels than this may be measurements


def merge_banks(banks: Sequence[PathLike], output: PathLike, *, prefix: bool = False) -> Bank:
    """Join banks whose specs agree. `prefix` puts each bank's name before its ids and patients."""
    path = Path(output)
    with writing(path) as workspace:
        sources = [Bank(bank) for bank in banks]
        _check_shards(sources)
        sets = _common_sets(sources)
        if prefix:
            for source, site in zip(sources, _site_names(sources), strict=True):
                source.index = _prefixed(source.index, site)
        index = _joined(sources)
        if path.exists():
            _check_replaceable(Bank(path), sources)
        assemble(path, index, sets, sources, workspace.folder)
    return Bank(path)


def _check_shards(sources: Sequence[Bank]) -> None:
    shards = {source.index.shard for source in sources} - {""}
    counts = {int(shard.partition("/")[2]) for shard in shards}
    if len(counts) > 1:
        raise FeaturebankError(f"These shards come from different jobs: {some(sorted(shards))}.")
    for count in counts:
        if missing := [f"{n}/{count}" for n in range(count) if f"{n}/{count}" not in shards]:
            raise FeaturebankError(f"Missing shards: {some(missing)}. Extract them, then merge.")
    filled = [source for source in sources if source.index.shard and len(source.index)]
    for source in filled:
        if lacking := {name for other in filled for name in other.sets} - source.sets.keys():
            raise FeaturebankError(
                f"Shard {source.index.shard} lacks {some(sorted(lacking))}. Extract it too."
            )


def _common_sets(sources: Sequence[Bank]) -> dict[str, FeatureSet]:
    first: dict[str, Bank] = {}
    for source in sources:
        for name, held in source.sets.items():
            origin = first.setdefault(name, source)
            other = origin.sets[name]
            if gives_rows_of(other.spec, held.spec) and other.spec != held.spec:
                first[name], other, held = source, held, other
            if not gives_rows_of(held.spec, other.spec) or held.names != other.names:
                how = spec_differences(other.spec, held.spec) or "their columns differ"
            elif not other.reproduced_by(held.probe, held.runtimes):
                how = "their machines give different features for the same test image"
            else:
                continue
            raise FeaturebankError(
                f"'{name}' was made differently in {origin.path} and {source.path} ({how}). "
                f"Extract both in the same way.{_way_to(other.spec, held.spec)}"
            )
    return {
        name: _with_slicings(name, _with_parts(name, origin.sets[name], sources), sources)
        for name, origin in first.items()
    }


def _with_slicings(name: str, held: FeatureSet, sources: Sequence[Bank]) -> FeatureSet:
    if not held.spec:
        return held
    specs = (bank.sets[name].spec for bank in sources if name in bank.sets)
    slicings = sorted({each for spec in specs if spec for each in spec.reading.slicings})
    reading = replace(held.spec.reading, slicings=tuple(slicings))
    return replace(held, spec=replace(held.spec, reading=reading))


def _with_parts(name: str, held: FeatureSet, sources: Sequence[Bank]) -> FeatureSet:
    """The parts that any bank has are kept, so that only the others' need be computed."""
    kinds = {bank.path: bank.sets[name].parts for bank in sources if name in bank.sets}
    kind = max(kinds.values(), key=bool)
    if lacking := [str(path) for path, own in kinds.items() if own != kind]:
        log.warning(
            "'%s' has no %s in %s, and `attention` needs them of every sample. Extract there with "
            "--patches, and merge again.",
            *(name, kind, some(lacking)),
        )
    return replace(held, parts=kind)


def _way_to(wanted: FeatureSpec | None, other: FeatureSpec | None) -> str:
    """Each site takes a scale and a number of frames from its own files, unless it is told."""
    if not (wanted and other):
        return ""
    if wanted.network and other.network and wanted.network.precision != other.network.precision:
        return offer([("each, again, with", ["--precision=fp32"])])
    options = [
        f"--{name}={getattr(one, name)}"
        for name, one, two in (
            ("window", wanted.reading, other.reading),
            ("volumes", wanted.reading, other.reading),
            ("pool", wanted, other),
        )
        if getattr(one, name) != getattr(two, name)
    ]
    return offer([("the second, into a new bank, with", options)]) if options else ""


def _site_names(sources: Sequence[Bank]) -> list[str]:
    paths = [source.path.resolve() for source in sources]
    for names in ([p.stem for p in paths], [p.parent.name for p in paths]):
        if len(set(names)) == len(names):
            return names
    raise UsageError("--prefix needs banks with different file names, or in different folders.")


def _prefixed(index: Index, site: str) -> Index:
    def at_site(values: Sequence[str] | np.ndarray) -> np.ndarray:
        return texts([value and f"{site}/{value}" for value in values])

    return replace(
        index,
        samples=index.samples
        | {name: at_site(index.samples[name]) for name in ("id", "group", "header_id")},
        columns=index.columns | {"site": texts([site] * len(index))},
        skipped=dict(zip(at_site(list(index.skipped)), index.skipped.values(), strict=True)),
        choices="",
    )


def _joined(sources: Sequence[Bank]) -> Index:
    indexes = [source.index for source in sources]
    column_names = dict.fromkeys(name for index in indexes for name in index.columns)
    headings = [i.label_column for i in indexes if len(set(i.samples["label"])) > MOST_KINDS]
    if units_differ(*headings):
        raise FeaturebankError(
            f"The banks' labels have different units: {some(headings)}. Convert one table, and "
            "run its `extract` again."
        )
    selections = {index.choices for index in indexes}
    # Every shard has searched the whole folder.
    searches = {index.shard.partition("/")[2] or n: index for n, index in enumerate(indexes)}
    whole = Index(
        left_out=dict(sum((Counter(i.left_out) for i in searches.values()), Counter())),
        samples={name: np.concatenate([i.samples[name] for i in indexes]) for name in SAMPLE_TEXTS},
        columns={
            name: np.concatenate([i.columns.get(name, texts([""] * len(i))) for i in indexes])
            for name in column_names
        },
        skipped=dict(sorted(item for index in indexes for item in index.skipped.items())),
        groups_from=" and ".join(dict.fromkeys(i.groups_from for i in indexes if i.groups_from)),
        unit=max((i.unit for i in indexes), key=list(UNITS).index),
        warnings=tuple(dict.fromkeys(text for index in indexes for text in index.warnings)),
        label_column=next((index.label_column for index in indexes if index.label_column), ""),
        choices=selections.pop() if len(selections) == 1 else "",
    )
    classes = [set(index.samples["label"]) for index in indexes]
    if all(len(set(one_spelling(list(own)))) == len(own) for own in classes):  # no --exact-labels
        whole.samples["label"] = texts(one_spelling(whole.samples["label"].tolist()))
    facts = [whole.samples[name] for name in ("id", "content", "label", "group", "split")]
    rows = {sample: row for row, sample in enumerate(zip(*facts, strict=True))}
    if clashes := [id for id, count in Counter(sample[0] for sample in rows).items() if count > 1]:
        raise FeaturebankError(
            f"These ids stand for different files, labels or patients in different banks: "
            f"{some(clashes)}. If the banks come from different sites, add --prefix."
        )
    return whole.take(np.array([rows[sample] for sample in sorted(rows)], int))


def _check_replaceable(old: Bank, sources: Sequence[Bank]) -> None:
    for name, held in old.sets.items():
        lost = old.present[name] & ~has_rows(name, held.spec, old.index, sources)
        lost |= (old.part_counts[name] > 0) & ~has_parts(name, held, old.index, sources)
        if lost.any():
            raise FeaturebankError(
                f"{old.path} holds features that these banks lack. Name it among them, or use "
                "another -o."
            )
