"""Building a bank from the rows of others: its former self, finished pieces, or shards."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from featurebank.bank.layout import PICTURE_FACTS, FeatureSet, Index
from featurebank.bank.reader import Bank
from featurebank.bank.writer import Gathered, write_bank
from featurebank.spec import gives_rows_of


def holders(name: str, wanted: FeatureSet, banks: Sequence[Bank]) -> list[Bank]:
    """The banks whose set of this name was made by the same spec."""
    return [b for b in banks if name in b.sets and gives_rows_of(b.sets[name].spec, wanted.spec)]


def has_rows(name: str, wanted: FeatureSet, index: Index, banks: Sequence[Bank]) -> np.ndarray:
    """For each sample of `index`, whether one of the banks has its row of this set."""
    known = {
        key
        for bank in holders(name, wanted, banks)
        for key in bank.index.keys(wanted.masked)[bank.present[name]]
    }
    return np.array([key in known for key in index.keys(wanted.masked)], bool)


def assemble(
    path: Path,
    index: Index,
    sets: Mapping[str, FeatureSet],
    donors: Sequence[Bank],
    scratch: Path | None = None,
) -> None:
    """Write the samples of `index`, each with the rows that a donor has for the same content."""
    arrays: dict[str, Gathered] = {}
    totals = {}
    for name, wanted in sets.items():
        banks = holders(name, wanted, donors)
        gathered = _gather(name, wanted, index, banks)
        if not gathered:
            continue
        arrays |= gathered
        parts = [bank.sets[name] for bank in banks]
        totals[name] = replace(
            parts[0],
            spec=wanted.spec,
            runtimes=tuple(sorted({runtime for part in parts for runtime in part.runtimes})),
            seconds=sum(part.seconds for part in parts),
        )
    write_bank(path, index, totals, arrays, scratch)


def _gather(
    name: str, wanted: FeatureSet, index: Index, banks: Sequence[Bank]
) -> dict[str, Gathered]:
    """The set's arrays, or none if it has no row left."""
    by_content: dict[str, tuple[int, int]] = {}
    by_id: dict[tuple[str, str], tuple[int, int]] = {}
    ids = set(index.samples["id"])
    for donor, bank in enumerate(banks):
        keys = bank.index.keys(wanted.masked)
        for row in np.flatnonzero(bank.present[name]).tolist():
            # An imported row follows a file that moves, but says nothing of that file's copies.
            if wanted.spec or bank.ids[row] not in ids:
                by_content[keys[row]] = donor, row
            if not wanted.spec:
                by_id[keys[row], bank.ids[row]] = donor, row
    places = [
        by_id.get((key, id)) or by_content.get(key, (-1, 0))
        for key, id in zip(index.keys(wanted.masked), index.samples["id"], strict=True)
    ]
    donor_of_row, row_in_donor = np.array(places, int).reshape(-1, 2).T
    if not (donor_of_row >= 0).any():
        return {}
    gathered = {}
    for array in ("values", "augmented", *PICTURE_FACTS):
        dataset = f"features/{name}/{array}"
        if described := banks[0].describe(dataset):
            shape, dtype = described
            donors = [(bank, dataset) for bank in banks]
            gathered[dataset] = Gathered(
                donors, donor_of_row, row_in_donor, (len(index), *shape), dtype
            )
    return gathered
