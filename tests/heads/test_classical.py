"""Each classical head against its library's plain estimator."""

import numpy as np
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import make_circles, make_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_sample_weight
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from featurebank.classify.heads import HEADS, SVM, Logistic, RandomForest, Ridge, linear, svm, trees
from featurebank.compute.devices import allowed_threads
from featurebank.errors import Notice, UsageError

WIDTH = 16
BOOSTING = {"n_estimators": 20, "learning_rate": 0.2, "max_depth": 3, "random_state": 0}
PLAIN = {
    "logistic": LogisticRegression(C=Logistic().C),
    "gradient-boosting": GradientBoostingClassifier(
        **BOOSTING, max_features="sqrt", min_samples_leaf=30, subsample=0.5, init="zero"
    ),
    "xgboost": XGBClassifier(**BOOSTING, max_bin=32, n_jobs=1),
    "lightgbm": LGBMClassifier(
        **BOOSTING, max_bin=32, min_data_in_bin=1, reg_lambda=1, n_jobs=1, verbosity=-1
    ),
    "catboost": CatBoostClassifier(
        **BOOSTING, border_count=32, thread_count=1, allow_writing_files=False, verbose=False
    ),
}


@pytest.fixture(params=[2, 4], ids="{} classes".format)
def table(request):
    """Training rows with uneven classes, their labels and weights, and new rows."""
    shares = [0.55, 0.25, 0.1] if request.param == 4 else [0.8]
    X, y = make_classification(
        600, WIDTH, n_informative=6, n_classes=request.param, weights=shares, random_state=0
    )
    new, X, y = X[400:], X[:400], y[:400]
    new = (new - X.mean(axis=0)) / X.std(axis=0)
    return np.float32(scale(X)), y, compute_sample_weight("balanced", y), np.float32(new)


def before_offsets(head, X):
    return head.logits(X) - head.state_["offsets"]


@pytest.mark.parametrize("name", PLAIN)
def test_probabilities_are_the_librarys(name, table):
    X, y, weights, new = table
    head = HEADS[name]() if name == "logistic" else HEADS[name](trees=20, rate=0.2)
    expected = clone(PLAIN[name]).fit(X, y, sample_weight=weights).predict_proba(new)
    found = softmax(before_offsets(head.fit(X, y), new), axis=1)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_ridge_decides_as_the_library_does(table):
    X, y, _, new = table
    plain = RidgeClassifier(alpha=2 * WIDTH, class_weight="balanced").fit(X, y)
    scores = before_offsets(Ridge(penalty=2).fit(X, y), new)
    assert (scores.argmax(axis=1) == plain.predict(new)).all()


def test_the_forests_votes_are_the_librarys(table):
    X, y, weights, new = table
    plain = RandomForestClassifier(30, min_samples_leaf=3, random_state=0).fit(X, y, weights)
    votes = np.exp(before_offsets(RandomForest(trees=30, min_leaf=3).fit(X, y), new)) - 0.5
    np.testing.assert_allclose(votes / 30, plain.predict_proba(new), atol=1e-6)


@pytest.mark.parametrize(("kernel", "plain_c"), [("rbf", 2), ("linear", 2 / WIDTH)])
def test_svm_picks_the_class_that_wins_all_of_libsvms_duels(kernel, plain_c, table):
    X, y, _, new = table
    plain = SVC(kernel=kernel, C=plain_c, gamma=0.7 / WIDTH, class_weight="balanced").fit(X, y)
    logits = before_offsets(SVM(kernel, C=2, gamma=0.7).fit(X, y), new)
    second, first = np.sort(logits, axis=1)[:, -2:].T
    clear = (first > -1e-9) & (second < -0.01)
    assert clear.mean() > 0.85
    assert (logits.argmax(axis=1) == plain.predict(new))[clear].all()
    if logits.shape[1] == 2:
        np.testing.assert_allclose(np.diff(logits)[:, 0], plain.decision_function(new), atol=0.01)


def test_svm_is_blind_to_the_overall_scale_that_pca_changes(table):
    X, y, _, new = table
    found = SVM().fit(X * 8, y).logits(new * 8)
    np.testing.assert_allclose(found, SVM().fit(X, y).logits(new), atol=0.01)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_large_svm_approximates_and_says_so(kernel, table, monkeypatch):
    X, y, _, new = table
    exact = SVM(kernel).fit(X, y)
    monkeypatch.setattr(svm, "EXACT_ROWS", 300)
    monkeypatch.setattr(svm, "LANDMARKS", 200)
    rough = SVM(kernel).fit(X, y)
    assert exact.note == ""
    assert "approximate" in rough.note
    assert len(rough.state_.get("vectors", [])) == (200 if kernel == "rbf" else 0)
    assert np.mean(rough.predict(new) == exact.predict(new)) > 0.75


def test_the_approximate_svm_is_not_linear(monkeypatch):
    monkeypatch.setattr(svm, "EXACT_ROWS", 100)
    monkeypatch.setattr(svm, "LANDMARKS", 30)
    X, y = make_circles(600, noise=0.05, factor=0.5, random_state=0)
    assert SVM().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.98


def test_an_unknown_kernel_is_refused():
    with pytest.raises(UsageError, match="Unknown kernel 'poly'"):
        SVM("poly").fit(np.eye(2), [0, 1])


@pytest.mark.parametrize("name", ["random-forest", "gradient-boosting"])
def test_trees_say_when_they_sample_a_long_table(name, table, monkeypatch):
    X, y, _, _ = table
    whole = HEADS[name](trees=3, depth=8).fit(X, y)
    monkeypatch.setattr(trees, "ROWS_PER_TREE", 20)
    sampled = HEADS[name](trees=3, depth=8).fit(X, y)
    assert (whole.note, sampled.note) == ("", "each tree saw a sample of 20 rows")
    assert len(sampled.state_["value"]) < len(whole.state_["value"])


def test_logistic_regression_says_when_it_has_not_converged(table, monkeypatch):
    monkeypatch.setattr(linear, "MAX_ITERATIONS", 2)
    with pytest.warns(Notice, match="unconverged"):
        Logistic().fit(*table[:2])


def test_there_are_no_offsets_where_weights_suffice_or_none_are_wanted():
    y = np.repeat([0, 1], [900, 100])
    noise = np.random.default_rng(0).normal(size=(1000, 1))
    overlapping, apart = noise + y[:, None], noise + 10 * y[:, None]
    assert not Logistic().fit(overlapping, y).state_["offsets"].any()
    assert not Logistic(class_weight=None).fit(apart, y).state_["offsets"].any()
    usual, rare = Logistic().fit(apart, y).state_["offsets"]
    assert usual < 0 < rare


@pytest.mark.parametrize(
    "head", [Logistic(C=1e-4), Ridge(penalty=1e4), HEADS["xgboost"](trees=5, rate=0.01)]
)
def test_offsets_do_not_swamp_a_heavily_penalised_head(head):
    y = np.repeat([0, 1], [190, 10])
    X = scale(np.random.default_rng(0).normal(size=(200, 1)) + 20 * y[:, None])
    assert head.fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("limit", [1, 2])
def test_heads_follow_the_openmp_limit(limit):
    with threadpool_limits(limit):
        assert allowed_threads() == limit
