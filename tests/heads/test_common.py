"""What every registered head must do."""

import json
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from featurebank.classify.heads import DEFAULT_HEADS, HEADS
from featurebank.classify.heads.space import decode, encode
from tests.helpers import rows_held

every_head = pytest.mark.parametrize("name", HEADS)


def expected_failures(head):
    failures, untrained = {}, "the few epochs allowed here are too few to learn"
    if head.name in ("logistic", "ridge", "svm"):
        reason = "float32 products differ in the seventh figure with a row's place in the batch"
        failures["check_methods_subset_invariance"] = reason
        failures["check_methods_sample_order_invariance"] = reason
    if head.name in ("dbn", "dssae"):
        failures["check_classifiers_train"] = untrained
    if head.name == "cdae":
        failures["check_class_weight_classifiers"] = untrained
    return failures


def quick(name, **params):
    head = HEADS[name](**params)
    effort = {"trees": 10, "epochs": 3, "pretrain_epochs": 1}
    return head.set_params(**{key: effort[key] for key in effort.keys() & head.get_params()})


def table(classes, rows=40, width=9):
    y = np.arange(rows) % classes
    X = np.random.default_rng(0).normal(size=(rows, width)) + 4 * np.eye(classes, width)[y]
    return StandardScaler().fit_transform(X), y


@parametrize_with_checks([quick(name) for name in HEADS], expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@every_head
@pytest.mark.parametrize("classes", [2, 3])
def test_state_is_plain_arrays_that_restore_the_head(name, classes, tmp_path):
    X, y = table(classes)
    head = quick(name).fit(X, y + 1)
    assert all(array.dtype.kind in "fiu" for array in head.state_.values())
    np.savez(tmp_path / "state.npz", allow_pickle=False, **head.state_)
    fresh = HEADS[name](**json.loads(json.dumps(head.get_params())))
    with np.load(tmp_path / "state.npz") as state:
        fresh.restore(dict(state), head.classes_, X.shape[1])
    assert head.logits(X).shape == (len(X), classes)
    np.testing.assert_array_equal(fresh.logits(X), head.logits(X))
    np.testing.assert_allclose(fresh.logits(X[5:6]), head.logits(X)[5:6], atol=1e-4)
    assert fresh.note == head.note


@every_head
def test_space_holds_the_defaults_and_its_corners_can_be_fitted(name):
    space, defaults = HEADS[name].space, HEADS[name]().get_params()
    assert all(-1 <= x <= 1 for x in encode(space, defaults))
    X, y = table(3)
    for corner in (-1, 1):
        head = quick(name, **decode(space, [corner] * len(space))).fit(X, y)
        assert np.isfinite(head.logits(X)).all()


@every_head
def test_fitting_is_silent_repeatable_and_writes_nothing(name, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    X, y = table(3)
    head = quick(name)
    np.testing.assert_array_equal(head.fit(X, y).logits(X), clone(head).fit(X, y).logits(X))
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


@every_head
def test_a_lone_row_and_a_constant_column_give_finite_logits(name):
    X, y = table(2)
    X[:, -1], y[0] = 0, 2
    assert np.isfinite(quick(name).fit(X, y).logits(X * 100)).all()


@pytest.mark.parametrize("name", [n for n in HEADS if "neural" not in HEADS[n].__module__])
class TestClassicalHeads:
    def test_learn_digits(self, name):
        X, y = load_digits(return_X_y=True)
        X = StandardScaler().fit(X[:500]).transform(X)
        head = (HEADS[name]() if name == "catboost" else quick(name)).fit(X[:500], y[:500])
        assert head.score(X[500:1000], y[500:1000]) > 0.75
        np.testing.assert_allclose(head.predict_proba(X).sum(axis=1), 1)

    def test_learn_from_thirty_rows(self, name):
        X, y = table(3, rows=300)
        assert HEADS[name]().fit(X[:30], y[:30]).score(X[30:], y[30:]) > 0.85

    def test_do_not_drown_a_rare_class(self, name):
        # The 315 training rows can be fitted perfectly, so row weights alone would do little.
        rng = np.random.default_rng(0)
        y = np.repeat([0, 1, 0, 1], [300, 15, 500, 500])
        X = rng.normal(size=(len(y), 200)) + 0.8 * np.outer(y, np.arange(200) < 30)
        X = StandardScaler().fit(X[:315]).transform(X)

        def rare_recall(head):
            return head.fit(X[:315], y[:315]).score(X[-500:], y[-500:])

        head = HEADS[name]()
        recall = rare_recall(head)
        assert recall > 0.55
        assert head.score(X[315:815], y[315:815]) > 0.8
        assert rare_recall(HEADS[name](class_weight=None)) < recall - 0.1


@every_head
def test_every_head_knows_whether_it_stores_rows(name):
    y = np.arange(40) % 3
    X = (np.random.default_rng(0).normal(size=(40, 7)) + y[:, None]).astype(np.float32)
    brief = {key: 1 for key in HEADS[name]().get_params() if key.endswith(("epochs", "trees"))}
    for settings in ({}, HEADS[name].rowless):
        head = HEADS[name](**brief, **settings).fit(X, y)
        assert (rows_held(head.state_.values(), X) > 0) == head.stores_rows
    assert not (head.rowless and head.stores_rows)


def test_default_heads_are_registered():
    assert set(DEFAULT_HEADS) <= set(HEADS)


def test_the_registry_imports_no_heavy_library():
    code = "import sys, featurebank.classify.heads, featurebank.select; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "xgboost", "lightgbm", "catboost", "imblearn"} & set(modules)
