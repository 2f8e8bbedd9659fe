"""`import`: features that were made elsewhere join a bank, or a model's new samples, by id."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from featurebank.bank.assemble import assemble
from featurebank.bank.layout import IMPORTED, FeatureSet, Index, texts
from featurebank.bank.reader import Bank
from featurebank.bank.workspace import writing
from featurebank.bank.writer import write_bank
from featurebank.data.imported import FeatureTable, Given, choose_names, encode, read_features
from featurebank.data.matching import match_rows
from featurebank.data.sample import Sample
from featurebank.data.selection import warn_of
from featurebank.errors import FeaturebankError, UsageError, some
from featurebank.extract.fingerprints import described
from featurebank.files import PathLike
from featurebank.options import (
    ColumnOptions,
    ImportOptions,
    PredictOptions,
    check_names,
    check_set_name,
    pick,
)
from featurebank.spelling import one_spelling
from featurebank.workflows.samples import samples_of

if TYPE_CHECKING:
    from featurebank.classify.model import Model

log = logging.getLogger(__name__)


def import_features(
    features: Given,
    bank: PathLike = "bank.h5",
    ids: PathLike | Sequence[str] | None = None,
    **options: Any,
) -> Bank:
    """Add a file, DataFrame or array to a bank as a feature set, or make a bank of it.

    `ids` names an array's rows. Takes the options of `featurebank import`, with underscores.
    """
    check_names(options, ImportOptions)
    chosen, path = pick(ImportOptions, options), Path(bank)
    name = _set_name(features, chosen)
    with writing(path) as workspace:
        old = Bank(path) if path.exists() else None
        if old:
            _check_replaceable(old, name, chosen.overwrite)
        table = read_features(features, pick(ColumnOptions, options), ids)
        if old:
            samples = samples_of(old.index)
            index, row_of_sample = old.index, _rows_for(table, samples)
            _check_patients(table, samples, row_of_sample)
        else:
            index, row_of_sample = _new_index(table)

        found = np.flatnonzero(row_of_sample >= 0)
        rows, first = np.unique(row_of_sample[found], return_index=True)
        labels = index.samples["label"][found[first]]
        names = choose_names(table, rows, labels, chosen.columns, chosen.drop)
        made = {name: FeatureSet(None, tuple(names), np.empty(0), (IMPORTED,))}
        values = {f"features/{name}/values": encode(table, names)[row_of_sample[found]]}
        if old is None:
            write_bank(path, index, made, values)
        else:
            write_bank(draft := workspace.folder / ".import.draft", index.take(found), made, values)
            old.sets.pop(name, None)
            assemble(path, index, old.sets | made, [old, Bank(draft)], workspace.folder)
            draft.unlink()
            workspace.discard([])
    return Bank(path)


def imported_rows(
    model: "Model", samples: Sequence[Sample], options: PredictOptions
) -> tuple[dict[str, pd.DataFrame], dict[str, str]]:
    """By set, the new samples' values of a model's imported features; and why some have none."""
    sets = {part.name: part.made for part in model.parts if part.name not in model.extracted}
    if not sets and options.table:
        raise UsageError("This model has no imported features. Leave out --table.")
    if sets and len(options.table) not in (1, len(sets)):
        raise FeaturebankError(
            f"This model needs features that were imported: {', '.join(sets)}. Give the new "
            "samples' values with --table FILE, once for each set or once for all."
        )
    ids = [sample.id for sample in samples]
    values, lacking = {}, {}
    for (name, made), file in zip(sets.items(), cycle(options.table)):
        table = read_features(file, ColumnOptions(options.table_id))
        rows = _rows_for(table, samples)
        values[name] = pd.DataFrame(encode(table, made.names)[rows], ids, list(made.names))
        gaps = values[name].isna()
        for id, column in gaps.idxmax(axis=1)[gaps.any(axis=1)].items():
            lacking[id] = f"its {column.partition('=')[0]} is empty or of a kind new to the model"
        lacking |= {ids[n]: f"it has no row in {table.file}" for n in np.flatnonzero(rows < 0)}
    return values, lacking


def _rows_for(table: FeatureTable, samples: Sequence[Sample]) -> np.ndarray:
    """Each sample's row of the table, or -1."""
    match = match_rows(table.described, samples, [sample.exam for sample in samples])
    ids = [row.id for row in table.described.rows]
    if several := [samples[number].id for number, rows in match.rows.items() if len(rows) > 1]:
        raise FeaturebankError(
            f"{table.file} has several rows for {some(several)}. Keep one for each, or choose "
            "another column of ids."
        )
    log.info(
        "Column '%s' matches %d of %d samples, by %s.",
        *(table.described.id_column, len(match.rows), len(samples), match.by),
    )
    used = {rows[0] for rows in match.rows.values()}
    warn_of("Rows without a sample", (id for row, id in enumerate(ids) if row not in used))
    warn_of("Samples without a row", (s.id for n, s in enumerate(samples) if n not in match.rows))
    return np.array([match.rows.get(number, [-1])[0] for number in range(len(samples))])


def _set_name(features: Given, options: ImportOptions) -> str:
    name = options.name
    if name is None:
        if isinstance(features, np.ndarray | pd.DataFrame):
            raise UsageError("Name the feature set, as in name='radiomics'.")
        name = re.sub(r"[^\w.]+", "-", Path(features).stem).strip("-.")
    check_set_name(name)
    return name


def _check_replaceable(bank: Bank, name: str, overwrite: bool) -> None:
    if bank.index.shard:
        raise FeaturebankError(f"{bank.path} is one shard. Merge the shards, then import.")
    if name in bank.sets and (bank.sets[name].spec or not overwrite):
        way_out = "" if bank.sets[name].spec else ", or replace it with --overwrite"
        raise FeaturebankError(f"The bank already has a set '{name}'. Choose a --name{way_out}.")


def _check_patients(table: FeatureTable, samples: Sequence[Sample], rows: np.ndarray) -> None:
    """One row on both sides of a fold would let a head recognise the patient."""
    sharing = defaultdict(set)
    for sample, row in zip(samples, rows.tolist(), strict=True):
        sharing[row].add(sample.group or sample.id)
    for row, owners in sharing.items():
        if row >= 0 and len(owners) > 1:
            raise FeaturebankError(
                f"The row '{table.described.rows[row].id}' describes {some(sorted(owners), 3)}, "
                "which the bank does not know as one patient. Say who the patients are first: run "
                "`extract` again with --group-pattern or --labels."
            )
    if any(row.group for row in table.described.rows) and not any(s.group for s in samples):
        log.warning(
            "The table names patients, but the bank knows none. Give it to `extract` or `sweep` "
            "as --labels too, or a patient can be on both sides of a fold."
        )


def _new_index(table: FeatureTable) -> tuple[Index, np.ndarray]:
    rows = table.described.rows
    order = sorted(range(len(rows)), key=lambda row: rows[row].id)
    ids = pd.Index([rows[row].id for row in order])
    if ids.has_duplicates:
        raise FeaturebankError(
            f"{table.file} has several rows for {some(ids[ids.duplicated()].unique())}. Give each "
            "row an id of its own, and choose that column with --id-column."
        )
    log.info("There is no such bank yet, so the table's rows become its samples.")
    index = described([Sample(rows[row].id, {}, split=rows[row].split) for row in order])
    for name in ("label", "group"):
        index.samples[name] = texts(one_spelling([getattr(rows[row], name) for row in order]))
    if any(index.samples["group"]):
        index = replace(index, groups_from=f"column {table.described.group_column}")
    else:
        log.warning("Each row counts as another patient. If that is wrong, give --group-column.")
    return index, np.array(order)
