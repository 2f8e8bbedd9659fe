import numpy as np
import pytest
from sklearn.linear_model import ElasticNet, ElasticNetCV
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from featurebank.classify.heads import SVM
from featurebank.cohort.folds import stratified_splits
from featurebank.errors import Notice
from featurebank.select import ElasticNetSelector
from featurebank.select.elasticnet_path import Regressions


def correlated(classes, rows=150, width=200):
    """Rows sorted by class, as in a bank, whose columns share a few factors."""
    rng = np.random.default_rng(0)
    y = np.sort(np.arange(rows) % classes)
    factors = rng.normal(size=(rows, 20)) + 3 * np.eye(classes, 20)[y]
    return scale(factors @ rng.normal(size=(20, width)) + 4 * rng.normal(size=(rows, width))), y


def test_worked_example():
    X = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]], dtype=np.float32)
    y = X @ np.float32([1, 0.1])
    (weights,) = Regressions.of(X, y[None]).path(0, np.array([0.4]), 1e-6)
    np.testing.assert_allclose(weights, [2 / 3, 0], atol=1e-6)


def test_a_fold_is_solved_as_if_the_held_rows_were_never_there():
    X, y = correlated(2)
    X, y, held = X.astype(np.float32), y.astype(np.float32), np.arange(40)
    alphas = np.array([0.3, 0.1, 0.02])
    path = Regressions.of(X, y[None]).without(held, X[held]).path(0, alphas, 1e-6)
    for alpha, weights in zip(alphas, list(path), strict=True):
        plain = ElasticNet(alpha, tol=1e-8).fit(X[40:].astype(float), y[40:])
        np.testing.assert_allclose(weights, plain.coef_, atol=1e-4)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("groups", [None, np.arange(150) // 6])
def test_agrees_with_one_vs_rest_elasticnetcv(classes, groups):
    X, y = correlated(classes)
    plain = ElasticNetCV(alphas=30, eps=0.01, cv=stratified_splits(y, groups, 5, 3))
    expected = np.any([plain.fit(X, y == label).coef_ != 0 for label in range(classes)], axis=0)
    selector = ElasticNetSelector(random_state=3).fit(X, y, groups)
    kept = selector.get_support()
    assert (kept & expected).sum() / (kept | expected).sum() >= 0.95
    assert selector.alphas_[-1] == pytest.approx(plain.alpha_, rel=1e-3)


def test_units_do_not_matter():
    X, y = correlated(3)
    rescaled = X * np.geomspace(1e-3, 1e3, X.shape[1]) + 1
    kept = ElasticNetSelector(keep=20).fit(X, y).get_support()
    assert (ElasticNetSelector(keep=20).fit(rescaled, y).get_support() == kept).all()


def test_keep_serves_a_rare_class_too():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [150, 150, 12])
    X = rng.normal(size=(len(y), 60))
    X[:, :20] += 2 * (y == 0)[:, None] - 2 * (y == 1)[:, None]
    X[:, 59] += 3 * (y == 2)
    kept = ElasticNetSelector(keep=3).fit(X, y).get_support(indices=True)
    assert len(kept) == 3
    assert 59 in kept


def test_keep_is_filled_up_with_runners_up():
    X, y = correlated(2)
    survivors = ElasticNetSelector().fit(X, y).get_support()
    with pytest.warns(Notice, match="runners-up"):
        kept = ElasticNetSelector(keep=190).fit(X, y).get_support()
    assert kept.sum() == 190
    assert kept[survivors].all()


def test_if_nothing_survives_the_most_correlated_column_is_kept():
    X, y = np.random.default_rng(3).normal(size=(60, 30)), np.arange(60) % 2
    with pytest.warns(Notice, match="No feature survived"):
        kept = ElasticNetSelector().fit(X, y).get_support(indices=True)
    assert kept.tolist() == [np.abs(np.corrcoef(y, X.T)[0, 1:]).argmax()]


@pytest.mark.parametrize("patients", ["one", "one per class"])
def test_too_few_patients_to_cross_validate(patients):
    y = np.arange(60) % 3
    X = np.random.default_rng(0).normal(size=(60, 30)) + 5 * np.eye(3, 30)[y]
    with pytest.warns(Notice, match="too few patients"):
        selector = ElasticNetSelector().fit(X, y, groups=y * (patients != "one"))
    assert selector.get_support()[:3].all()


@pytest.mark.filterwarnings("ignore::featurebank.errors.Notice")
def test_noise_scores_at_chance_when_selection_is_inside_the_folds():
    X, y = np.random.default_rng(0).normal(size=(200, 1000)), np.arange(200) % 2
    pipeline = make_pipeline(StandardScaler(), ElasticNetSelector(keep=100), SVM())
    assert cross_val_score(pipeline, X, y).mean() < 0.65
    assert cross_val_score(SVM(), pipeline[:-1].fit_transform(X, y), y).mean() > 0.75
