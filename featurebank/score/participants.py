"""Who was studied: the flow from files to scores, and a table of what is known of them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from featurebank.bank.layout import Index, texts
from featurebank.bank.reader import Bank
from featurebank.classify.loading import gaps_of
from featurebank.classify.model import Input
from featurebank.cohort.cohort import Cohort
from featurebank.cohort.columns import EMPTY, columns_of, levels_of, numbers_in
from featurebank.score.summary import Characteristic, Flow
from featurebank.spec import MISSING
from featurebank.support.giveaways import describes_people
from featurebank.support.spelling import heading_among, heading_key

MOST_GROUPS = 4
MOST_PREDICTORS = 30  # wider imported sets are not clinical
MOST_CELLS = 2_000_000


def flow(cohort: Cohort) -> Flow:
    index = cohort.index
    before = index.left_out | {"unusable files": len(index.skipped)}
    excluded = {what: count for what, count in before.items() if count}
    samples = {f"samples that {why}": count for why, count in cohort.left_out.items()}
    train, test = (len(set(cohort.patients[rows]) - {""}) for rows in (cohort.train, cohort.test))
    return Flow(len(index) + sum(excluded.values()), excluded, len(index), samples, train, test)


def subgroup_columns(cohort: Cohort) -> list[str]:
    return list(filter(describes_people, columns_of(cohort.index)))


def predictors(
    inputs: Sequence[Input], rows_of: Callable[[Input], np.ndarray]
) -> dict[str, np.ndarray]:
    """The imported columns, of sets that are narrow enough to be clinical."""
    columns: dict[str, np.ndarray] = {}
    for each in inputs:
        if (
            0 < len(each.headings) <= MOST_PREDICTORS
            and (values := rows_of(each)).size <= MOST_CELLS
        ):
            columns |= _as_table(each.names, values)
    return columns


def with_imported_columns(bank: Bank, named: Collection[str]) -> Index:
    """Its index, with the imported columns that are named, or that describe people."""
    inputs = [Input(name, made, np.arange(len(made.names))) for name, made in bank.sets.items()]
    columns = {
        heading: values
        for heading, values in predictors(inputs, lambda each: bank.features(each.name)).items()
        if describes_people(heading) or any(heading_among(name, [heading]) for name in named)
        if not heading_among(heading, bank.index.columns)
    }
    return replace(bank.index, columns=bank.index.columns | columns)


def _as_table(names: list[str], values: np.ndarray) -> dict[str, np.ndarray]:
    flags, columns = dict(gaps_of(names).tolist()), dict[str, np.ndarray]()
    for at, name in enumerate(names):
        heading, is_category, category = name.partition("=")
        if is_category:
            columns.setdefault(heading, texts([""] * len(values)))[values[:, at] > 0] = category
        elif not name.endswith(MISSING):
            known = np.isfinite(values[:, at]) & (
                values[:, flags[at]] == 0 if at in flags else True
            )
            columns[name] = texts(np.where(known, np.char.mod("%.6g", values[:, at]), ""))
    return columns


def participants(cohort: Cohort, predictors: Mapping[str, np.ndarray]) -> list[Characteristic]:
    """By split, or else by label. Age, sex and site come first."""
    used, target = cohort.used, cohort.target
    groups = {"All": np.ones(len(used), bool)}
    if len(cohort.train) and len(cohort.test):
        groups |= {"Training": np.isin(used, cohort.train), "Test": np.isin(used, cohort.test)}
    elif 1 < len(members := target.members(cohort.y[used])) <= MOST_GROUPS:
        groups |= members
    columns = columns_of(cohort.index)
    known = set(map(heading_key, columns))
    columns = columns | {n: v for n, v in predictors.items() if heading_key(n) not in known}
    named = cohort.patients[used]
    patient = np.where(named == "", -1 - np.arange(len(used)), pd.factorize(named)[0])
    ordered = sorted(columns, key=lambda name: not describes_people(name))
    if not target.classes:  # the label is a measurement, which no other table describes
        columns |= {target.described: target.decode(cohort.y).astype(str).astype(object)}
        ordered = list(dict.fromkeys([target.described, *ordered]))
    return [
        _characteristic(name, columns[name][used], patient, groups, bool(named.all()))
        for name in ordered
        if columns[name][used].any()
    ]


def _characteristic(
    name: str, values: np.ndarray, patient: np.ndarray, groups: dict[str, np.ndarray], grouped: bool
) -> Characteristic:
    """Patients are counted if none of them has two values, and otherwise samples."""
    per_patient = grouped and pd.Series(values).groupby(patient).nunique().max() == 1
    counted = patient if per_patient else np.arange(len(values))
    numbers = numbers_in(name, values)
    cells = pd.Series(levels_of(name, values, patient) if numbers is None else numbers)
    each = {
        group: dict(_described(cells[own].groupby(counted[own]).head(1)))
        for group, own in groups.items()
    }
    rows = {row: {group: own.get(row, "-") for group, own in each.items()} for row in each["All"]}
    return Characteristic(name, bool(per_patient), rows)


def _described(cells: pd.Series) -> Iterator[tuple[str, str]]:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        counts = cells.value_counts(sort=False).to_dict()
    else:
        counts = {EMPTY: cells.isna().sum()} if cells.isna().any() else {}
        if cells.notna().any():
            low, middle, high = cells.quantile([0.25, 0.5, 0.75])
            yield "median (quartiles)", f"{middle:.4g} ({low:.4g} to {high:.4g})"
    for level, count in counts.items() if len(cells) else ():
        yield "missing" if level == EMPTY else str(level), f"{count} ({count / len(cells):.0%})"
