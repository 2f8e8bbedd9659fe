"""The rows of a bank that a comparison uses, and which of them must stay together."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from featurebank.bank.layout import UNITS, Index, texts
from featurebank.bank.reader import Bank
from featurebank.cohort.duplicates import find_duplicates
from featurebank.cohort.folds import assign_folds
from featurebank.errors import FeaturebankError, some, unknown
from featurebank.options import CompareOptions

MOST_CLASSES = 200
_SET_ASIDE = re.compile(r"extern|exclu|ignor|unused|discard|drop|reject|remov", re.IGNORECASE)


@dataclass(frozen=True)
class Cohort:
    """Every array has an entry for each sample of the bank; `train` and `test` index them."""

    index: Index
    classes: tuple[str, ...]
    y: np.ndarray  # class numbers; -1 for rows that are not used
    copies: np.ndarray  # cluster numbers; -1 for rows with no copy
    units: np.ndarray  # rows with the same patient, or that are copies, share a number
    train: np.ndarray
    test: np.ndarray
    test_name: str
    left_out: dict[str, int]  # counts by reason

    @property
    def ids(self) -> np.ndarray:
        return self.index.samples["id"]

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
        return int((self.patients[self.y >= 0] == "").sum())

    def units_per_class(self, rows: np.ndarray) -> dict[str, int]:
        y, units = self.y[rows], self.units[rows]
        return {name: len(np.unique(units[y == code])) for code, name in enumerate(self.classes)}


def load_cohort(bank: Bank, feature_sets: tuple[str, ...], options: CompareOptions) -> Cohort:
    names = [name for features in feature_sets for name, _ in bank.locate(features)]
    complete = np.all([bank.present[name] for name in names], axis=0)
    return make_cohort(bank.index, complete, _copies(bank, names), options)


def make_cohort(
    index: Index, complete: np.ndarray, copies: np.ndarray, options: CompareOptions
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
    _check_classes(labels[used])
    for column in options.by:
        column_values(index, column)

    units = join_units(index.samples["group"], copies)
    in_test, test_name = _test_rows(index, used, units, options)
    # A test split stays unseen even when something else is held out.
    reserved = used & ~in_test & (index.samples["split"] == "test")
    overlapping = used & ~in_test & ~reserved & np.isin(units, units[in_test | reserved])
    aside = used & ~in_test & _never_trained_on(index.samples["split"])
    overlapping &= ~aside
    used &= ~reserved & ~aside
    train, test = np.flatnonzero(used & ~in_test & ~overlapping), np.flatnonzero(in_test)
    classes = tuple(sorted(set(labels[used])))
    if untaught := sorted(set(classes) - set(labels[train])):
        why = f" once the test split's {UNITS[index.unit]} and copies are left out"
        raise FeaturebankError(
            f"There is nothing to train on for {some(untaught)}{why * bool(overlapping.any())}. "
            "Check the labels and the split."
        )
    code = {name: number for number, name in enumerate(classes)}
    left_out = {
        "have no label": ~labelled,
        "lack some of these features": labelled & ~complete,
        "belong to the test split, which --hold-out leaves unused": reserved,
        f"belong to {some(sorted(set(index.samples['split'][aside])))}, not to train or val": aside,
        f"share their {index.unit} or a copy with the test split": overlapping,
    }
    return Cohort(
        index,
        classes,
        np.where(used & ~overlapping, [code.get(label, -1) for label in labels], -1),
        copies,
        units,
        train,
        test,
        test_name,
        {reason: int(rows.sum()) for reason, rows in left_out.items() if rows.any()},
    )


def _copies(bank: Bank, names: list[str]) -> np.ndarray:
    """Copies under any of the ways in which these sets read the files."""
    if not any(bank.sets[name].spec for name in names):  # imported features show no pictures
        names = list(bank.sets)
    readings = {
        (spec.reading, spec.views): name for name in names if (spec := bank.sets[name].spec)
    }
    found = [
        copy_clusters(bank.facts(name, "signature"), bank.facts(name, "pixel_hash"))
        for name in readings.values()
    ]
    linked = join_units(texts([""] * len(bank.index)), *found)
    is_copy = np.bincount(linked)[linked] > 1
    clusters = np.full(len(linked), -1)
    clusters[is_copy] = np.unique(linked[is_copy], return_inverse=True)[1]
    return clusters


def copy_clusters(signatures: np.ndarray, pixel_hashes: np.ndarray) -> np.ndarray:
    return find_duplicates(signatures, np.where(pixel_hashes == 0, "", pixel_hashes.astype(str)))


def join_units(patients: np.ndarray, *copies: np.ndarray) -> np.ndarray:
    """Number the sets of rows that are linked by a patient or a copy, however indirectly."""
    links = []
    for keys, none in [(patients, ""), *((clusters, -1) for clusters in copies)]:
        first: dict[object, int] = {}
        links += [
            (row, first.setdefault(key, row))
            for row, key in enumerate(keys.tolist())
            if key != none
        ]
    rows, partners = np.array(links, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(rows)), (rows, partners)), shape=(len(patients),) * 2)
    return connected_components(graph, directed=False)[1]


def column_values(index: Index, column: str) -> np.ndarray:
    choices = {"split": index.samples["split"]} | index.columns
    for name, values in choices.items():
        if name.casefold() == column.casefold():
            return values
    raise unknown(
        "column (only a table's columns with few distinct values are kept)", column, choices
    )


def file_types(ids: np.ndarray) -> np.ndarray:
    return np.array([PurePosixPath(id.partition("#")[0]).suffix.lower()[:5] for id in ids])


def _never_trained_on(splits: np.ndarray) -> np.ndarray:
    """Beside 'train', any other name sets rows aside. Without it, most names are those of sites."""
    others = set(splits) - {"", "train", "val", "test"}
    aside = others if "train" in splits else set(filter(_SET_ASIDE.match, others))
    return np.array([name in aside for name in splits], bool)


def _check_classes(labels: np.ndarray) -> None:
    counts = Counter(labels)
    if len(counts) == 1:
        raise FeaturebankError(
            f"Every sample has the label '{labels[0]}'. A classifier needs two classes or more."
        )
    if len(counts) > MOST_CLASSES or len(counts) > max(10, len(labels) / 2):
        raise FeaturebankError(
            f"The {len(labels)} samples have {len(counts)} different labels ({some(counts, 3)}), "
            f"which look like ids or measurements. The limit is {MOST_CLASSES} classes: check the "
            "folders, or choose another --label-column."
        )


def _test_rows(
    index: Index, used: np.ndarray, units: np.ndarray, options: CompareOptions
) -> tuple[np.ndarray, str]:
    if options.hold_out:
        return _held_out(index, used, options.hold_out)
    supplied = used & (index.samples["split"] == "test")
    if supplied.any():
        return supplied, "the test split"
    in_test = np.zeros(len(index), bool)
    if not options.test_size:
        return in_test, ""
    shares = np.array([1 - options.test_size, options.test_size])
    in_test[used] = (
        assign_folds(index.samples["label"][used], units[used], shares, options.seed) == 1
    )
    return in_test, f"a random {in_test.sum() / used.sum():.0%} set aside"


def _held_out(index: Index, used: np.ndarray, wanted: str) -> tuple[np.ndarray, str]:
    column, _, value = wanted.rpartition("=")
    columns = [column] if column else ["split", *index.columns]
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
