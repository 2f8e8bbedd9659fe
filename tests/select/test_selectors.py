import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.feature_selection import RFE
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from featurebank.errors import FeaturebankError, Notice, UsageError
from featurebank.select import SELECTORS, PCASelector, RFESelector

every_selector = pytest.mark.parametrize("selector", SELECTORS.values())


def table(rows, width):
    y = np.arange(rows) % 3
    return np.random.default_rng(0).normal(size=(rows, width)) + 3 * np.eye(3, width)[y], y


@pytest.mark.filterwarnings("ignore::featurebank.errors.Notice")
@parametrize_with_checks([selector(keep=2) for selector in SELECTORS.values()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@every_selector
@pytest.mark.parametrize("keep", [1, 5])
def test_exactly_keep_features_remain(selector, keep):
    X, y = table(60, 100)
    assert selector(keep).fit(X, y, groups=np.arange(60) // 2).transform(X).shape == (60, keep)


@every_selector
def test_asking_for_too_many_keeps_all(selector):
    X, y = table(60, 9)
    with pytest.warns(Notice, match="--keep 10"):
        assert selector(keep=10).fit_transform(X, y).shape == (60, 9)


@every_selector
@pytest.mark.parametrize("keep", [0, -1, 0.5])
def test_a_senseless_keep_is_refused(selector, keep):
    with pytest.raises(UsageError, match="--keep"):
        selector(keep).fit(*table(60, 9))


@pytest.mark.parametrize("shape", [(40, 90), (90, 40)])
def test_pca_agrees_with_scikit_learn(shape):
    X = table(*shape)[0] * np.geomspace(1, 0.1, shape[1]) + 5
    ours, plain = PCASelector().fit(X), PCA(0.95).fit(X)
    np.testing.assert_allclose(ours.components_, plain.components_, atol=1e-3)
    np.testing.assert_allclose(ours.transform(X + 1), plain.transform(X + 1), atol=5e-3)


def test_points_on_a_line_need_one_component():
    assert len(PCASelector().fit(np.outer(np.arange(20), [1, 2, 3]) + 7).components_) == 1


def test_pca_makes_no_component_out_of_rounding_error():
    with pytest.warns(Notice):
        assert len(PCASelector(keep=50).fit(table(10, 90)[0]).components_) == 9


def test_pca_refuses_identical_rows():
    with pytest.raises(FeaturebankError, match="all rows are the same"):
        PCASelector().fit(np.ones((5, 3)))


def test_rfe_agrees_with_scikit_learn_where_both_drop_one_at_a_time():
    X, y = table(90, 19)
    plain = RFE(LogisticRegression(C=0.1), n_features_to_select=6).fit(X, y)
    assert (RFESelector(keep=6).fit(X, y).get_support() == plain.get_support()).all()


def test_rfe_keeps_300_by_default_and_among_them_the_useful():
    kept = RFESelector().fit(*table(60, 500)).get_support()
    assert kept.sum() == 300
    assert kept[:3].all()
    with pytest.warns(Notice, match="dropped nothing"):
        RFESelector().fit(*table(60, 9))
