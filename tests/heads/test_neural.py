import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from featurebank.classify.heads.neural import CDAE, DBN, DSSAE, MLP
from featurebank.classify.heads.space import decode, encode
from featurebank.errors import FeaturebankError, UsageError

every_head = pytest.mark.parametrize("kind", [MLP, DBN, DSSAE, CDAE])


def brief(kind, **params):
    short = {"epochs": 3, "pretrain_epochs": 2}
    known = kind().get_params()
    return kind(**{name: value for name, value in short.items() if name in known} | params)


def table(columns=9, rows=30):
    labels = np.arange(rows) % 3
    return np.random.default_rng(0).normal(size=(rows, columns)) + labels[:, None] - 1, labels


def standardised(train, test):
    scaler = StandardScaler().fit(train)
    return scaler.transform(train), scaler.transform(test)


@every_head
def test_defaults_learn_digits(kind):
    X, y = load_digits(return_X_y=True)
    train, test = standardised(X[:500], X[500:1000])
    head = kind().fit(train, y[:500])
    assert head.score(test, y[500:1000]) > 0.75
    np.testing.assert_allclose(head.predict_proba(test).sum(axis=1), 1)

    loss, accuracy = head.state_["loss_curve"], head.state_["accuracy_curve"]
    assert len(loss) == len(accuracy) == head.epochs
    assert loss[-1] < loss[0] / 2
    # The curve comes from torch and the score from NumPy, so this ties the two together.
    assert accuracy[-1] == pytest.approx(head.score(train, y[:500]), abs=0.06)


@every_head
def test_defaults_learn_from_64_rows_of_9_columns(kind):
    X, y = load_breast_cancer(return_X_y=True)
    few, rest = np.split(np.random.default_rng(0).permutation(len(y)), [64])
    train, test = standardised(X[few, :9], X[rest, :9])
    assert kind().fit(train, y[few]).score(test, y[rest]) > 0.87


@pytest.mark.parametrize("columns", [1, 9, 1024])
@every_head
def test_a_restored_head_gives_the_same_logits(kind, columns, tmp_path):
    X, y = table(columns)
    head = brief(kind).fit(X, y)
    np.savez(tmp_path / "state.npz", allow_pickle=False, **head.state_)
    params = json.loads(json.dumps(head.get_params()))
    with np.load(tmp_path / "state.npz") as saved:
        restored = kind(**params).restore(dict(saved), head.classes_, columns)
    np.testing.assert_array_equal(restored.logits(X), head.logits(X))
    np.testing.assert_allclose(restored.logits(X[4:5]), head.logits(X)[4:5], atol=1e-10)


@every_head
def test_only_the_seed_decides_the_fit(kind):
    X, y = table()
    before = torch.get_rng_state(), torch.get_num_threads()
    first, again, other = (brief(kind, random_state=s).fit(X, y).logits(X) for s in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(torch.get_rng_state(), before[0])
    assert torch.get_num_threads() == before[1]


@every_head
def test_balancing_favours_the_rare_class(kind):
    # 32 identical rows are half of each class; the other 48 are all of the common one.
    X, y = np.repeat([[1.2] * 16, [-0.8] * 16], [32, 48], axis=0), np.arange(80) < 16
    for class_weight, share in [("balanced", 0.8), (None, 0.5)]:
        head = kind(class_weight=class_weight).fit(X, y)
        assert head.predict_proba(X[:1])[0, 1] == pytest.approx(share, abs=0.1)


@every_head
def test_the_space_holds_the_defaults_and_every_axis_matters(kind):
    X, y = table(rows=200)
    assert all(-1 <= x <= 1 for x in encode(kind.space, kind().get_params()))
    low, high = (decode(kind.space, [end] * len(kind.space)) for end in (-1, 1))
    reference = brief(kind, **low).fit(X, y).logits(X)
    for name, value in high.items():
        changed = brief(kind, **low | {name: value}).fit(X, y).logits(X)
        assert not np.array_equal(changed, reference), name


@pytest.mark.parametrize(
    "head",
    [
        MLP(dropout=0, rate=1e-9, layers=2, epochs=1),
        CDAE(dropout=0, rate=1e-9, pretrain_epochs=1, epochs=1),
        DBN(rate=1e-9, epochs=1),
        DSSAE(pretrain_epochs=5, epochs=5),
    ],
    ids=lambda head: head.name,
)
def test_numpy_prediction_has_the_loss_that_torch_recorded(head):
    X, y = table(columns=13, rows=70)
    y[:9] = 0
    head = clone(head).fit(X, y)
    loss = log_loss(y, head.predict_proba(X), sample_weight=compute_sample_weight("balanced", y))
    assert head.state_["loss_curve"][-1] == pytest.approx(loss, rel=1e-4)


@pytest.mark.parametrize("kind", [DBN, DSSAE])
def test_sigmoid_heads_clip_to_the_training_range(kind):
    X, y = table()
    X[:, 0] = 2
    head = brief(kind).fit(X, y)
    far, edge = np.full((1, 9), 1e6), X.max(axis=0, keepdims=True)
    np.testing.assert_allclose(head.logits(far), head.logits(edge), atol=1e-5)


@pytest.mark.parametrize("kind", [MLP, CDAE])
def test_divergence_is_an_error(kind):
    with pytest.raises(FeaturebankError, match="diverged"):
        brief(kind, rate=1e30).fit(*table())


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [(MLP, "epochs", 0), (MLP, "dropout", 1), (DBN, "width_2", 0), (CDAE, "rate", 0)],
)
def test_values_that_cannot_train_are_refused(kind, name, value):
    with pytest.raises(UsageError, match=name):
        kind(**{name: value}).fit(*table())


def test_size_share_counts_parameters():
    state = brief(MLP, width=16).fit(*table()).state_
    size = sum(array.size for key, array in state.items() if not key.endswith("curve"))
    largest = 10 * 512 + 513 * 512 + 513 * 3
    assert MLP(width=16).size_share(9, 3) == size / largest
    assert MLP(layers=2, width=512).size_share(9, 3) == 1


def test_import_and_prediction_do_not_load_torch(tmp_path):
    np.savez(tmp_path / "state.npz", **brief(CDAE).fit(*table()).state_)
    script = """
import sys, numpy as np
from featurebank.classify.heads.neural import CDAE
CDAE().restore(dict(np.load(sys.argv[1])), np.arange(3), 9).predict(np.zeros((1, 9)))
print("torch" in sys.modules)
"""
    command = [sys.executable, "-c", script, tmp_path / "state.npz"]
    assert subprocess.check_output(command, text=True).strip() == "False"
