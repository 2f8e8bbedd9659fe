"""The rows of a bank that a comparison uses, and which of them must stay together."""

import re
from dataclasses import dataclass

import numpy as np

from featurebank.bank.layout import UNITS, Index, texts
from featurebank.bank.reader import Bank
from featurebank.cohort.columns import column_values, columns_of
from featurebank.cohort.duplicates import clusters_of, find_duplicates, first_equal
from featurebank.cohort.folds import assign_folds
from featurebank.errors import FeaturebankError, some, unknown
from featurebank.options import CompareOptions
from featurebank.support.graphs import components
from featurebank.targets import Given, Target, target_for

_SET_ASIDE = re.compile(r"extern|exclu|ignor|unused|discard|drop|reject|remov", re.IGNORECASE)


@dataclass(frozen=True)
class Cohort:
    """Every array has an entry for each sample of the bank; `train` and `test` index them."""

    index: Index
    target: Target
    y: np.ndarray  # the labels, as the target encodes them
    duplicates: np.ndarray  # cluster numbers; -1 for rows that have no duplicate
    units: np.ndarray  # rows of one patient, or of one cluster, share a number
    train: np.ndarray
    test: np.ndarray
    test_name: str
    left_out: dict[str, int]  # counts by reason

    @property
    def used(self) -> np.ndarray:
        return np.union1d(self.train, self.test)

    @property
    def strata(self) -> np.ndarray:
        return self.target.strata(self.y)

    @property
    def unit(self) -> str:
        """What a group is, as one of UNITS. Without any group, it is patients that are unknown."""
        return self.index.unit if any(self.index.samples["group"]) else "patient"

    @property
    def patients(self) -> np.ndarray:
        """The groups; empty where unknown. An exam only holds its frames together, and is none."""
        groups = self.index.samples["group"]
        return np.full_like(groups, "") if self.index.unit == "exam" else groups

    @property
    def without_patient(self) -> int:
        return int((self.patients[self.used] == "").sum())

    def units_per_class(self, rows: np.ndarray) -> dict[str, int]:
        members = self.target.members(self.y[rows])
        return {name: len(np.unique(self.units[rows][own])) for name, own in members.items()}


def load_cohort(bank: Bank, feature_sets: tuple[str, ...], options: CompareOptions) -> Cohort:
    names = [name for features in feature_sets for name, _ in bank.locate(features)]
    complete = np.all([bank.present[name] for name in names], axis=0)
    return make_cohort(bank.index, complete, _duplicates(bank, names), options)


def make_cohort(
    index: Index, complete: np.ndarray, duplicates: np.ndarray, options: CompareOptions
) -> Cohort:
    labels = index.samples["label"]
    labelled = labels != ""
    if not labelled.any():
        advice = "Put the images in a folder per class, or give --labels FILE or --label-pattern."
        raise FeaturebankError("\n".join([f"No sample has a label. {advice}", *index.warnings]))
    used = labelled & complete
    if not used.any():
        raise FeaturebankError(
            "No labelled sample has all of these features. Choose some with --features."
        )
    for column in options.by:
        column_values(index, column)
    units = join_units(index.samples["group"], duplicates)

    def target_of(rows: np.ndarray, train: np.ndarray) -> Target:
        own = labels[rows], index.ids[rows], units[rows], train[rows]
        return target_for(Given(*own, index.label_column, index.columns), options)

    in_test, test_name = _named_test_rows(index, used, options)
    # A test split stays unseen even when something else is held out.
    reserved = used & ~in_test & (index.samples["split"] == "test")
    aside = used & ~in_test & _never_trained_on(index.samples["split"])
    used &= ~reserved & ~aside
    if options.test_size and not in_test.any():
        rough, shares = target_of(used, used), np.array([1 - options.test_size, options.test_size])
        strata = rough.strata(rough.encode(labels[used]))
        in_test[used] = assign_folds(strata, units[used], shares, options.seed) == 1
        test_name = f"a random {in_test.sum() / used.sum():.0%} set aside"
    dealt_by = options.fold_column or options.leave_out
    unplaced = used & ~in_test & (column_values(index, dealt_by) == "" if dealt_by else False)
    used &= ~unplaced
    overlapping = used & ~in_test & np.isin(units, units[in_test | reserved])
    why = f" once the test split's {UNITS[index.unit]} and copies are left out" * bool(
        overlapping.any()
    )
    if not (in_train := used & ~in_test & ~overlapping).any():
        raise FeaturebankError(
            f"There is nothing to train on{why}. Check the labels and the split."
        )
    target = target_of(used, in_train)
    y = target.encode(np.where(used, labels, ""))
    labelled &= ~used | (target.strata(y) >= 0)
    train, test = np.flatnonzero(in_train & labelled), np.flatnonzero(in_test & labelled)
    if untaught := [name for name, own in target.members(y[train]).items() if not own.any()]:
        raise FeaturebankError(
            f"There is nothing to train on for {some(untaught)}{why}. Check the labels and the "
            "split."
        )
    unchosen = np.array([id in index.unchosen for id in index.ids], bool)
    left_out = {
        "do not meet --where": unchosen,
        "have no label": ~labelled & ~unchosen,
        "lack some of these features": labelled & ~complete,
        "belong to the test split, which --hold-out leaves unused": reserved,
        f"belong to {some(sorted(set(index.samples['split'][aside])))}, not to train or val": aside,
        f"have no {dealt_by}": unplaced,
        f"share their {index.unit} or a copy with the test split": overlapping,
    }
    return Cohort(index, target, y, duplicates, units, train, test, test_name, counted(left_out))


def counted(reasons: dict[str, np.ndarray]) -> dict[str, int]:
    return {reason: int(rows.sum()) for reason, rows in reasons.items() if rows.any()}


def _duplicates(bank: Bank, names: list[str]) -> np.ndarray:
    """Under any of the ways in which these sets read the files."""
    if not any(bank.sets[name].spec for name in names):  # imported features show no pictures
        names = list(bank.sets)
    readings = {
        (spec.reading, spec.views): name for name in names if (spec := bank.sets[name].spec)
    }
    found = [
        find_duplicates(bank.facts(name, "signature"), bank.facts(name, "pixel_hash"))
        for name in readings.values()
    ]
    return clusters_of(join_units(texts([""] * len(bank.index)), *found))


def join_units(patients: np.ndarray, *duplicates: np.ndarray) -> np.ndarray:
    """Number the sets of rows that are linked by a patient or a cluster, however indirectly."""
    links = []
    for keys, none in [(patients, ""), *((clusters, -1) for clusters in duplicates)]:
        rows = np.flatnonzero(keys != none)
        links.append([rows, rows[first_equal(keys[rows].tolist())]])
    return components(np.hstack(links), len(patients))


def _never_trained_on(splits: np.ndarray) -> np.ndarray:
    """Beside 'train', any other name sets rows aside. Without it, most names are those of sites."""
    others = set(splits) - {"", "train", "val", "test"}
    aside = others if "train" in splits else set(filter(_SET_ASIDE.match, others))
    return np.array([name in aside for name in splits], bool)


def _named_test_rows(
    index: Index, used: np.ndarray, options: CompareOptions
) -> tuple[np.ndarray, str]:
    if options.hold_out:
        return _held_out(index, used, options.hold_out)
    supplied = used & (index.samples["split"] == "test")
    return supplied, "the test split" * bool(supplied.any())


def _held_out(index: Index, used: np.ndarray, wanted: str) -> tuple[np.ndarray, str]:
    column, _, value = wanted.rpartition("=")
    columns = [column] if column else ["split", *columns_of(index)]
    matches = {}
    for name in columns:
        values = np.array([text.casefold() for text in column_values(index, name)], object)
        if (rows := used & (values == value.casefold())).any():
            matches[name] = rows
    if len(matches) > 1 and "split" not in matches:
        raise FeaturebankError(
            f"'{value}' occurs in the columns {some(matches)}. Say --hold-out COLUMN={value}."
        )
    if not matches:
        choices = {text for name in columns for text in column_values(index, name)[used]}
        raise unknown("--hold-out", value, sorted(choices - {""}))
    name, rows = next(iter(matches.items()))
    return rows, f"the {value} split" if name == "split" else f"the samples with {name} = {value}"
