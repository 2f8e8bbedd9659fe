"""Building a bank from the rows of others: its former self, finished pieces, or shards."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from featurebank.bank.layout import PICTURE_FACTS, FeatureSet, Index
from featurebank.bank.reader import Bank
from featurebank.bank.writer import Gathered, write_bank


def holders(name: str, wanted: FeatureSet, banks: Sequence[Bank]) -> list[Bank]:
    """The banks whose set of this name was made by the same spec."""
    return [bank for bank in banks if name in bank.sets and bank.sets[name].spec == wanted.spec]


def known_keys(name: str, wanted: FeatureSet, banks: Sequence[Bank]) -> set[str]:
    return {
        key
        for bank in holders(name, wanted, banks)
        for key in bank.index.keys(wanted.masked)[bank.present[name]]
    }


def assemble(
    path: Path,
    index: Index,
    sets: Mapping[str, FeatureSet],
    donors: Sequence[Bank],
    scratch: Path | None = None,
) -> None:
    """Write the samples of `index`, each with the rows that a donor has for the same content."""
    arrays: dict[str, Gathered] = {}
    described = [bank for bank in donors if bank.describe("samples/signature")]
    if described:
        offers = [(bank, bank.index.keys(), np.ones(len(bank.index), bool)) for bank in described]
        arrays |= _gather([f"samples/{fact}" for fact in PICTURE_FACTS], index.keys(), offers)

    totals = {}
    for name, wanted in sets.items():
        banks = holders(name, wanted, donors)
        if not banks:
            continue
        offers = [(bank, bank.index.keys(wanted.masked), bank.present[name]) for bank in banks]
        datasets = [f"features/{name}/values", f"features/{name}/augmented"][
            : 1 + bool(wanted.copies)
        ]
        arrays |= _gather(datasets, index.keys(wanted.masked), offers)
        parts = [bank.sets[name] for bank in banks]
        totals[name] = replace(
            parts[0],
            runtimes=tuple(sorted({runtime for part in parts for runtime in part.runtimes})),
            seconds=sum(part.seconds for part in parts),
        )
    write_bank(path, index, totals, arrays, scratch)


def _gather(
    datasets: Sequence[str], keys: np.ndarray, offers: Sequence[tuple[Bank, np.ndarray, np.ndarray]]
) -> dict[str, Gathered]:
    place = {
        offered[row]: (donor, row)
        for donor, (_, offered, present) in enumerate(offers)
        for row in np.flatnonzero(present).tolist()
    }
    donor_of_row, row_in_donor = np.array([place.get(key, (-1, 0)) for key in keys]).T
    gathered = {}
    for dataset in datasets:
        described = offers[0][0].describe(dataset)
        assert described is not None
        shape, dtype = described
        donors = [(bank, dataset) for bank, _, _ in offers]
        gathered[dataset] = Gathered(donors, donor_of_row, row_in_donor, (len(keys), *shape), dtype)
    return gathered
