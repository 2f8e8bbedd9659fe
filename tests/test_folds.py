import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from featurebank import FeaturebankError
from featurebank.bank.layout import Index, texts
from featurebank.classify.features import Features, Fold, Prepared, Task
from featurebank.classify.transform import Transform
from featurebank.cohort.cohort import make_cohort
from featurebank.cohort.folds import stratified_splits
from featurebank.cohort.splits import final_split, inner_splits, outer_splits
from featurebank.options import CompareOptions


def cohort_of(labels, patients, copies=None, splits=None, **options):
    blank = [""] * len(labels)
    columns = {
        "id": map(str, range(len(labels))),
        "label": labels,
        "group": patients,
        "split": splits or blank,
    }
    index = Index({name: texts(list(values)) for name, values in columns.items()})
    copies = np.full(len(labels), -1) if copies is None else np.array(copies)
    return make_cohort(index, np.ones(len(labels), bool), copies, CompareOptions(**options))


@given(st.lists(st.integers(5, 60), min_size=2, max_size=5), st.integers(2, 5), st.integers(0, 99))
def test_single_rows_are_dealt_evenly(counts, folds, seed):
    y = np.repeat(np.arange(len(counts)), counts)
    splits = stratified_splits(y, None, folds, seed)
    per_fold = np.array([np.bincount(y[held_out]) for _, held_out in splits])
    assert np.ptp(per_fold, axis=0).max() <= 1
    assert sorted(np.concatenate([held_out for _, held_out in splits])) == list(range(len(y)))


def test_grouped_folds_are_balanced_and_follow_the_seed():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(100), rng.integers(1, 12, 100))
    y = (patient < 25).astype(int)
    first, second = (stratified_splits(y, patient, 5, seed) for seed in (0, 1))
    shares = np.array([np.bincount(y[held_out]) for _, held_out in first]) / np.bincount(y)
    assert np.abs(shares - 0.2).max() < 0.03
    assert max(len(set(first[0][1]) & set(other)) for _, other in second) < 0.7 * len(first[0][1])


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(8, 40), st.sampled_from([None, 0.25, "supplied"]))
def test_no_patient_copy_or_augmented_row_crosses_a_fold_at_either_level(seed, patients, test):
    rng, n = np.random.default_rng(seed), 70
    labels = rng.choice(list("abc"), n).tolist()
    patient = [f"p{p}" if p else "" for p in rng.integers(0, patients, n)]
    copies = np.where(rng.random(n) < 0.1, rng.integers(0, 3, n), -1)
    supplied = rng.choice(["", "test"], n, p=[0.95, 0.05]).tolist() if test == "supplied" else None
    try:
        cohort = cohort_of(labels, patient, copies, supplied, test_size=None if supplied else test)
        outer = [*outer_splits(cohort, 4, 2, seed), final_split(cohort)]
        inner = [(split, inner) for split in outer for inner in inner_splits(cohort, split, seed)]
    except FeaturebankError:
        assume(False)

    # Each row's only feature is its own number, and so is each of its augmentations'.
    numbers = np.arange(n, dtype=np.float32)[:, None]
    features = Features(numbers, np.stack([numbers] * 2, axis=1), np.empty((0, 2), int))
    hundredths = Transform(np.zeros(1, np.float32), np.full(1, 100, np.float32))
    for around, split in [(split, split) for split in outer] + inner:
        task = Task(split.train, cohort.y[split.train], split.held_out, cohort.target)
        rows = Fold(features, Prepared(hundredths, 0, (), numbers[:0]), task).train
        trained = np.rint(100 * rows[:, 0]).astype(int)
        unseen = np.concatenate([split.held_out, around.held_out, cohort.test])
        assert len(trained) == 3 * len(split.train)
        assert not set(trained) & set(unseen)
        assert not {patient[r] for r in trained} & {patient[r] for r in unseen} - {""}
        assert not set(copies[trained]) & set(copies[unseen]) - {-1}


@pytest.mark.parametrize(
    "classes_of_patients", [["ab", "abc", "ac", "a"], ["ab", "bc", "ac"], ["a", "a", "b", "b"]]
)
@pytest.mark.parametrize("seed", range(3))
def test_few_patients_give_fewer_folds_that_all_train_on_every_class(classes_of_patients, seed):
    rows = [(label, str(p)) for p, own in enumerate(classes_of_patients) for label in own * (p + 2)]
    cohort = cohort_of(*zip(*rows, strict=True))
    splits = outer_splits(cohort, 5, 1, seed)
    assert 2 <= len(splits) <= 3
    assert all(len(set(cohort.y[split.train])) == len(cohort.target.classes) for split in splits)


def test_a_class_from_one_patient_is_named():
    with pytest.raises(FeaturebankError, match="samples of rare come from one patient"):
        outer_splits(cohort_of(["common"] * 4 + ["rare"] * 4, list("12345555")), 5, 1, 0)
