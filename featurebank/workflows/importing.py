"""`import`: features that were made elsewhere join a bank by id."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from featurebank.bank.assemble import assemble
from featurebank.bank.layout import IMPORTED, FeatureSet, Index
from featurebank.bank.reader import Bank
from featurebank.bank.workspace import writing
from featurebank.bank.writer import write_bank
from featurebank.data.imported import FeatureTable, Given, choose_names, encode, read_features
from featurebank.data.labels import Choices, read_labels, to_remember
from featurebank.data.labels.evidence import table_evidence
from featurebank.data.labels.matching import row_numbers
from featurebank.data.sample import Sample
from featurebank.errors import FeaturebankError, UsageError, log, some
from featurebank.extract.fingerprints import as_read, described
from featurebank.options import ColumnOptions, check_set_name
from featurebank.options.calls import ImportCall, takes
from featurebank.support.spelling import heading_among
from featurebank.workflows.common.relabel import remembered, reread, samples_of


@takes(ImportCall)
def import_features(call: ImportCall) -> Bank:
    """Add a file, DataFrame or array to a bank as a feature set, or make a bank of it.

    `ids` names an array's rows.
    """
    name, path = _set_name(call.features, call.name), Path(call.bank)
    with writing(path) as workspace:
        old = Bank(path) if path.exists() else None
        if old:
            _check_replaceable(old, name, call.overwrite)
        table = read_features(call.features, call.only(ColumnOptions), call.ids)
        if old:
            index, row_of_sample = _joined_index(old.index, table, call)
            _check_patients(table, index, row_of_sample)
        else:
            index, row_of_sample = _new_index(table, call)

        found = np.flatnonzero(row_of_sample >= 0)
        rows, first = np.unique(row_of_sample[found], return_index=True)
        labels = index.samples["label"][found[first]]
        asked = [index.label_column, *index.label_column.split(",")]
        leaks = filter(None, (heading_among(name, table.columns) for name in asked if name))
        table = replace(table, set_aside=tuple(dict.fromkeys([*table.set_aside, *leaks])))
        names = choose_names(table, rows, labels, call.columns, call.drop)
        made = {name: FeatureSet(None, tuple(names), np.empty(0), (IMPORTED,))}
        values = {name: {"values": encode(table, names, row_of_sample[found])}}
        del table  # writing can use its memory
        if old is None:
            write_bank(path, index, made, values)
        else:
            write_bank(draft := workspace.folder / ".import.draft", index.take(found), made, values)
            old.sets.pop(name, None)
            assemble(path, index, old.sets | made, [old, Bank(draft)], workspace.folder)
            draft.unlink()
    return Bank(path)


def table_rows(table: FeatureTable, samples: Sequence[Sample]) -> np.ndarray:
    """Each sample's row of the table, or -1."""
    patients = [{s.origin: getattr(s, name) for s in samples} for name in ("group", "header_id")]
    rows = row_numbers(table.described, samples, patients)
    if several := [sample.id for sample, own in zip(samples, rows, strict=True) if len(own) > 1]:
        raise FeaturebankError(
            f"{table.file} has several rows for {some(several)}. Keep one for each, or choose "
            "another column of ids."
        )
    return np.array([own[0] if own else -1 for own in rows])


def _set_name(features: Given, name: str | None) -> str:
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


def _joined_index(index: Index, table: FeatureTable, call: ImportCall) -> tuple[Index, np.ndarray]:
    """The patients that the table names join the bank's, and outlast the next `extract`."""
    samples = samples_of(index)
    rows = table_rows(table, samples)
    if call.group_pattern:
        raise UsageError("This bank has its samples already. Give --group-pattern to `extract`.")
    own = [[table.described.rows[row]] * (row >= 0) for row in rows.tolist()]
    said = table_evidence(table.described, samples, own, bool(call.group_column))
    said = [each for each in said if each.keys and each.unit != "group"]
    if call.ungrouped or not said:
        return index, rows
    old = remembered(index)
    new = reread(index, samples, replace(old, known=(*old.known, *said)))
    if (new.samples["group"] != index.samples["group"]).any():
        log.info("Samples are now kept together by %s.", new.groups_from)
    kept = Choices.from_json(index.choices)
    kept = replace(kept, known=(*(each for each in kept.known if each not in said), *said))
    grouped = index.samples | {"group": new.samples["group"]}
    choices = index.choices and to_remember(kept, samples)
    index = replace(index, samples=grouped, groups_from=new.groups_from, unit=new.unit)
    return replace(index, choices=choices), rows


def _check_patients(table: FeatureTable, index: Index, rows: np.ndarray) -> None:
    """One row on both sides of a fold would let a head recognise the patient."""
    sharing = defaultdict(set)
    for id_, group, row in zip(index.ids, index.samples["group"], rows, strict=True):
        sharing[row].add(group or id_)
    for row, owners in sharing.items():
        if row >= 0 and len(owners) > 1:
            raise FeaturebankError(
                f"The row '{table.described.rows[row].id}' describes {some(sorted(owners), 3)}, "
                "which the bank does not know as one patient. Say who the patients are first: run "
                "`extract` again with --group-pattern or --labels."
            )


def _new_index(table: FeatureTable, call: ImportCall) -> tuple[Index, np.ndarray]:
    rows = table.described.rows
    order = sorted(range(len(rows)), key=lambda row: rows[row].id)
    ids = pd.Index([rows[row].id for row in order])
    if ids.has_duplicates:
        raise FeaturebankError(
            f"{table.file} has several rows for {some(ids[ids.duplicated()].unique())}. Give each "
            "row an id of its own, and choose that column with --id-column."
        )
    log.info("There is no such bank yet, so the table's rows become its samples.")
    choices = Choices(
        table.described,
        group_pattern=call.group_pattern,
        ungrouped=call.ungrouped,
        exact_labels=call.exact_labels,
        columns={"group_column": call.group_column} if call.group_column else {},
    )
    read = read_labels([Sample(id, {}) for id in ids], choices, needs_labels=False, paths=False)
    if not read.groups_from and not call.ungrouped:
        log.warning("Each row counts as another patient. If that is wrong, give --group-column.")
    return as_read(described(read.samples), read), np.array(order)
