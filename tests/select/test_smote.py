import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn.over_sampling import SMOTE

from featurebank.errors import Notice
from featurebank.select import Smote


def test_two_points_yield_only_the_segment_between_them():
    X = np.vstack([[[0, 0], [2, 2]], np.random.default_rng(0).normal(9, size=(30, 2))])
    with pytest.warns(Notice, match="neighbours"):
        rows, labels = Smote(0).synthesise(X, np.repeat(["rare", "usual"], [2, 30]))
    assert labels.tolist() == ["rare"] * 28
    assert (rows[:, 0] == rows[:, 1]).all()
    assert 0 <= rows.min() < rows.max() <= 2


def test_a_lone_row_is_copied():
    with pytest.warns(Notice, match="copied"):
        rows, _ = Smote(0).synthesise(np.eye(4), np.array([0, 0, 0, 1]))
    assert rows.tolist() == [[0, 0, 0, 1]] * 2


def test_agrees_with_imbalanced_learn():
    X, y = np.random.default_rng(0).normal(size=(50, 4)), np.repeat([0, 1], [38, 12])
    expected = SMOTE(random_state=7).fit_resample(X, y)[0][50:]
    np.testing.assert_array_equal(Smote(7).synthesise(X, y)[0], expected)


@pytest.mark.filterwarnings("ignore::featurebank.errors.Notice")
@given(st.lists(st.integers(1, 12), min_size=1, max_size=4))
def test_classes_end_level_and_new_rows_stay_in_their_class(counts):
    y = np.repeat(np.arange(len(counts)), counts)
    X = np.float32(np.random.default_rng(0).uniform(0.1, 0.9, (len(y), 3)) + y[:, None])
    rows, labels = Smote(0).synthesise(X, y)
    assert (np.bincount(np.concatenate([y, labels])) == max(counts)).all()
    assert (np.floor(rows) == labels[:, None]).all()
    assert rows.dtype == np.float32
