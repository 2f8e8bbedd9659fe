"""Building a bank from the rows of others: its former self, finished pieces, or shards."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from featurebank.bank.layout import FeatureSet, Index
from featurebank.bank.parts import Parts
from featurebank.bank.reader import Bank
from featurebank.bank.writer import Gathered, write_bank
from featurebank.spec import FeatureSpec


def has_rows(
    name: str, spec: FeatureSpec | None, index: Index, banks: Sequence[Bank]
) -> np.ndarray:
    """For each sample of `index`, whether one of the banks has its row of this set."""
    holders = [bank for bank in banks if bank.holds(name, spec)]
    known = {key for bank in holders for key in bank.index.keys(spec)[bank.present[name]]}
    return np.array([key in known for key in index.keys(spec)], bool)


def has_parts(name: str, wanted: FeatureSet, index: Index, banks: Sequence[Bank]) -> np.ndarray:
    """For each sample of `index`, whether one of the banks has its parts of this set."""
    return _places(name, wanted.spec, index, _with_parts(name, wanted, banks), True)[0] >= 0


def assemble(
    path: Path,
    index: Index,
    sets: Mapping[str, FeatureSet],
    donors: Sequence[Bank],
    scratch: Path | None = None,
) -> None:
    """Write the samples of `index`, each with the rows that a donor has for the same content."""
    totals, arrays, parts = {}, {}, {}
    for name, wanted in sets.items():
        banks = [bank for bank in donors if bank.holds(name, wanted.spec)]
        donor_of_row, row_in_donor = _places(name, wanted.spec, index, banks)
        if not (donor_of_row >= 0).any():  # the set has no row left
            continue
        arrays[name] = {
            array: Gathered(name, array, banks, donor_of_row, row_in_donor)
            for array in banks[0].arrays(name)
        }
        held = [bank.sets[name] for bank in banks]
        totals[name] = replace(
            held[0],
            spec=wanted.spec,
            runtimes=tuple(sorted({runtime for each in held for runtime in each.runtimes})),
            seconds=sum(each.seconds for each in held),
            parts=wanted.parts,
        )
        if holders := _with_parts(name, wanted, banks):
            parts[name] = _gathered_parts(name, wanted.spec, index, holders)
    write_bank(path, index, totals, arrays, scratch, parts)


def _with_parts(name: str, wanted: FeatureSet, banks: Sequence[Bank]) -> list[Bank]:
    holders = [bank for bank in banks if bank.holds(name, wanted.spec)]
    return [bank for bank in holders if wanted.parts and bank.sets[name].parts == wanted.parts]


def _gathered_parts(
    name: str, spec: FeatureSpec | None, index: Index, banks: Sequence[Bank]
) -> tuple[np.ndarray, Iterator[Parts]]:
    places = _places(name, spec, index, banks, with_parts=True).T
    counts = [banks[donor].part_counts[name][row] if donor >= 0 else 0 for donor, row in places]
    stored = [bank.parts(name) for bank in banks]
    runs = groupby(places[places[:, 0] >= 0], lambda place: place[0])
    selections = (stored[donor].take(np.array([row for _, row in run])) for donor, run in runs)
    return np.array(counts, int), (parts for selection in selections for parts in selection)


def _places(
    name: str,
    spec: FeatureSpec | None,
    index: Index,
    banks: Sequence[Bank],
    with_parts: bool = False,
) -> np.ndarray:
    """For each sample the number of the bank that has its row, or -1; and then the row in it."""
    by_content: dict[str, tuple[int, int]] = {}
    by_id: dict[tuple[str, str], tuple[int, int]] = {}
    ids = set(index.ids)
    for donor, bank in enumerate(banks):
        keys = bank.index.keys(spec)
        usable = bank.present[name] & (bank.part_counts[name] >= with_parts)
        for row in np.flatnonzero(usable).tolist():
            # An imported row follows a file that moves, but says nothing of that file's copies.
            if spec or bank.ids[row] not in ids:
                by_content[keys[row]] = donor, row
            if not spec:
                by_id[keys[row], bank.ids[row]] = donor, row
    wanted = zip(index.keys(spec), index.ids, strict=True)
    places = [by_id.get((key, id)) or by_content.get(key, (-1, 0)) for key, id in wanted]
    return np.array(places, int).reshape(-1, 2).T
