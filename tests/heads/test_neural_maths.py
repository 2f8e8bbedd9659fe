from itertools import islice, pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, rel_entr

from featurebank.classify.heads.neural import conv_autoencoder, sparse_autoencoder
from featurebank.classify.heads.neural.centring import CentredStack
from featurebank.classify.heads.neural.rbm import RBM
from featurebank.classify.heads.neural.scg import scaled_conjugate_gradient
from featurebank.classify.heads.neural.sparse_autoencoder import kl_divergence
from featurebank.classify.heads.neural.training import Layer, Trainer
from featurebank.targets.lesson import Lesson


def trainer_of(X):
    codes = np.arange(len(X)) % 2
    return Trainer(
        X.astype(np.float32), Lesson("classes", codes, codes), np.ones(len(X)), random_state=0
    )


def rosenbrock(w):
    return 100 * (w[1] - w[0] ** 2) ** 2 + (1 - w[0]) ** 2


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-6), (torch.float32, 1e-2)])
def test_scg_descends_rosenbrock_to_its_minimum(dtype, tolerance):
    start = torch.tensor([-1.2, 1], dtype=dtype)
    path = list(islice(scaled_conjugate_gradient(rosenbrock, start), 200))
    np.testing.assert_allclose(path[-1], [1, 1], atol=tolerance)
    assert all(rosenbrock(after) <= rosenbrock(before) for before, after in pairwise(path))


@given(size=st.integers(1, 8), seed=st.integers(0, 1000))
def test_scg_solves_a_quadratic_in_as_many_steps_as_it_has_unknowns(size, seed):
    rng = np.random.default_rng(seed)
    root, b = rng.normal(size=(size, size)), torch.tensor(rng.normal(size=size))
    A = torch.tensor(root @ root.T + np.eye(size))
    *_, w = islice(scaled_conjugate_gradient(lambda w: w @ A @ w / 2 - b @ w, 0 * b), size)
    np.testing.assert_allclose(w, np.linalg.solve(A, b), atol=1e-4)


def test_scg_steps_back_from_where_the_loss_is_undefined():
    path = scaled_conjugate_gradient(lambda w: (w - w.log()).sum(), torch.tensor([5.0]).double())
    *_, w = islice(path, 100)
    assert w.item() == pytest.approx(1)


def test_kl_divergence():
    q = torch.tensor([0.05, 0.5, 0, 1], dtype=torch.float64)
    divergence = kl_divergence(0.05, q)
    np.testing.assert_allclose(divergence[:2], [0, 0.494632], atol=1e-6)
    assert divergence[2] == pytest.approx(rel_entr([0.05, 0.95], [1e-6, 1 - 1e-6]).sum())
    assert divergence.isfinite().all()


@pytest.mark.parametrize("rho", [0.05, 0.3])
def test_a_sparse_code_is_active_as_often_as_asked_and_keeps_the_signal(rho):
    rng = np.random.default_rng(0)
    cause = rng.normal(size=100)
    trainer = trainer_of(expit(np.outer(cause, rng.normal(size=20))))
    encoder = sparse_autoencoder.pretrain(trainer, trainer.rows, 4, rho, 3, 1e-4, 50)
    code = encoder(trainer.rows).sigmoid().numpy(force=True)
    np.testing.assert_allclose(code.mean(axis=0), rho, atol=0.02)
    fit = np.c_[code, np.ones(100)]
    assert np.corrcoef(fit @ np.linalg.lstsq(fit, cause)[0], cause)[0, 1] > 0.95


def test_an_rbm_of_zeros_gives_one_half():
    machine = RBM(torch.zeros(3, 2), torch.zeros(3), torch.zeros(2))
    assert (machine.hidden(torch.ones(4, 3)) == 0.5).all()
    assert (machine.visible(torch.ones(4, 2)) == 0.5).all()


def test_an_rbm_step_follows_the_equations():
    rng = np.random.default_rng(0)
    W, a, b, v = rng.normal(size=(3, 2)), rng.normal(size=3), rng.normal(size=2), rng.random((5, 3))
    machine = RBM(torch.tensor(W), torch.tensor(a), torch.tensor(b))
    machine.learn(torch.tensor(v), 0.1, torch.Generator().manual_seed(0))

    draws = torch.rand(5, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    h0 = expit(v @ W + b)
    v1 = expit((draws.numpy() < h0) @ W.T + a)
    h1 = expit(v1 @ W + b)
    np.testing.assert_allclose(machine.W, W + 0.1 * (v.T @ h0 - v1.T @ h1) / 5)
    np.testing.assert_allclose(machine.a, a + 0.1 * (v - v1).mean(axis=0))
    np.testing.assert_allclose(machine.b, b + 0.1 * (h0 - h1).mean(axis=0))


def test_centring_changes_neither_the_function_nor_the_plain_weights():
    trainer = trainer_of(np.random.default_rng(0).random((20, 5)))
    first, second = trainer.dense_layer(5, 4), trainer.dense_layer(4, 3)
    stack = CentredStack([first, second], trainer.rows, min_spread=0.02)
    expected = second(first(trainer.rows).sigmoid())
    torch.testing.assert_close(stack.output(stack.layers, trainer.rows), expected)
    torch.testing.assert_close(stack.plain(stack.layers), [first, second])


def test_the_convolutional_encoder_equals_torchs_own_1d_layers():
    trainer = trainer_of(np.random.default_rng(0).normal(size=(6, 10)))
    encoder = conv_autoencoder.pretrain(trainer, 3, noise=0.2, epochs=1)
    signal = torch.nn.functional.pad(trainer.rows, (0, 2))[:, None]
    for kernel, bias in encoder:
        signal = torch.max_pool1d(torch.conv1d(signal, kernel, bias, padding=1).relu(), 2)
    code = conv_autoencoder.flat_code(encoder, trainer.rows)
    torch.testing.assert_close(code, signal.transpose(1, 2).flatten(1))


def test_softening_narrows_only_the_saturated_units():
    x = trainer_of(np.random.default_rng(0).random((50, 3))).rows
    encoder = Layer(x.new_tensor([[20, 0.1]] * 3), x.new_ones(2))
    before, after = encoder(x), sparse_autoencoder.soften(encoder, x)(x)
    assert after[:, 0].std().item() == pytest.approx(0.5, rel=1e-4)
    torch.testing.assert_close(after.mean(dim=0), before.mean(dim=0))
    torch.testing.assert_close(after[:, 1], before[:, 1])
