"""Who was studied: the flow from files to scores, and a table of what is known of them."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from featurebank.cohort.cohort import Cohort
from featurebank.cohort.columns import EMPTY, columns_of, levels_of, numbers_in
from featurebank.score.summary import Characteristic, Flow
from featurebank.support.giveaways import describes_people
from featurebank.support.spelling import heading_key

MOST_GROUPS = 4


def flow(cohort: Cohort) -> Flow:
    index = cohort.index
    before = index.left_out | {"unusable files": len(index.skipped)}
    excluded = {what: count for what, count in before.items() if count}
    samples = {f"samples that {why}": count for why, count in cohort.left_out.items()}
    train, test = (len(set(cohort.patients[rows]) - {""}) for rows in (cohort.train, cohort.test))
    return Flow(len(index) + sum(excluded.values()), excluded, len(index), samples, train, test)


def subgroup_columns(cohort: Cohort) -> list[str]:
    return list(filter(describes_people, columns_of(cohort.index)))


def participants(cohort: Cohort, predictors: Mapping[str, np.ndarray]) -> list[Characteristic]:
    """By split, or else by label. Age, sex and site come first."""
    used, target = cohort.used, cohort.target
    groups = {"All": np.ones(len(used), bool)}
    if len(cohort.train) and len(cohort.test):
        groups |= {"Training": np.isin(used, cohort.train), "Test": np.isin(used, cohort.test)}
    elif 1 < len(members := target.members(cohort.y[used])) <= MOST_GROUPS:
        groups |= {f"'{name}'" if name in groups else name: own for name, own in members.items()}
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
        yield "(missing)" if level == EMPTY else str(level), f"{count} ({count / len(cells):.0%})"
