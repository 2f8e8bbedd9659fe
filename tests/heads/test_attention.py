import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from featurebank.bank.parts import HeldParts, Parts
from featurebank.classify.heads.neural import Attention
from featurebank.classify.heads.neural.attention_network import Network
from featurebank.classify.heads.neural.attention_training import matched_counts


def bags(kind, counts, y, seed=0, width=24, gap=2.5):
    """Noise, in which each sample of a class above 0 has one part that tells. And which part."""
    rng, samples, telling = np.random.default_rng(seed), [], []
    for count, code in zip(np.broadcast_to(counts, len(y)), y, strict=True):
        values = rng.normal(size=(count, width))
        telling.append(rng.integers(count))
        values[telling[-1], code::3] += gap * (code > 0)
        places = np.zeros((count, 4))
        places[:, 0] = (kind == "frames") * (np.arange(count) >= count / 2)
        samples.append(Parts.of(kind, values, places))
    return HeldParts(samples), np.array(telling)


@pytest.mark.parametrize(
    ("kind", "counts"),
    [("patches", 1), ("patches", 16), ("patches", 25), ("frames", [2, 9, 4, 3, 7, 2])],
)
def test_numpy_answers_as_the_network_that_torch_trained(kind, counts):
    samples, _ = bags(kind, counts, np.arange(6) % 3)
    head = Attention(width=8, queries=3, dropout=0)
    network = Network(head, samples, 3, np.random.default_rng(0))
    network.shift = 0
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for part in network.learnt.values():
            part += 0.3 * torch.randn(part.shape, generator=generator)
        expected = network(list(samples)).numpy()
    state = {name: part.numpy(force=True) for name, part in network.learnt.items()}
    state |= {"mean": network.scaling.mean, "scale": network.scaling.scale}
    np.testing.assert_allclose(
        head.restore(state, np.arange(3), 0).logits(samples), expected, atol=1e-4
    )


@pytest.mark.parametrize(("kind", "count"), [("patches", 36), ("frames", 30)])
def test_it_finds_the_one_part_that_tells_and_points_to_it(kind, count):
    y = np.arange(300) % 3
    head = Attention().fit(bags(kind, count, y)[0], y)
    new, telling = bags(kind, count, y, seed=1)
    assert head.score(new, y) > 0.85
    pointed = [head.evidence(parts)[:, code].argmax() for parts, code in zip(new, y, strict=True)]
    assert np.mean((pointed == telling)[y > 0]) > 0.85


def test_a_samples_length_is_no_clue():
    y, rng = np.arange(300) % 2, np.random.default_rng(0)
    scores = []
    for seed in range(3):
        counts = np.where(y, rng.integers(24, 31, len(y)), rng.integers(5, 9, len(y)))
        head = Attention(random_state=seed).fit(bags("frames", counts, y, seed, gap=0)[0], y)
        new, _ = bags("frames", counts, y, 9 + seed, gap=0)
        scores.append(roc_auc_score(y, head.predict_proba(new)[:, 1]))
    assert np.mean(scores) < 0.62


@given(st.lists(st.tuples(st.integers(1, 50), st.integers(1, 50)), min_size=1, max_size=30))
def test_matching_lengths_makes_the_classes_alike_and_cuts_no_more(pairs):
    counts, codes = np.ravel(pairs), np.arange(2 * len(pairs)) % 2
    matched = matched_counts(counts, codes, np.random.default_rng(0))
    assert (matched <= counts).all()
    shortest = np.minimum(np.sort(counts[::2]), np.sort(counts[1::2])).tolist()
    assert sorted(matched[::2]) == sorted(matched[1::2]) == shortest


def test_a_rare_class_is_neither_drowned_nor_called_everywhere():
    y, new_y = (np.arange(600) < 18).astype(int), np.arange(400) % 2
    samples, new = bags("frames", 2, y, gap=1)[0], bags("frames", 2, new_y, 1, gap=1)[0]
    balanced = Attention().fit(samples, y).predict(new) == new_y
    plain = Attention(class_weight=None).fit(samples, y).predict(new) == new_y
    assert balanced[new_y == 0].mean() > 0.8
    assert balanced[new_y == 1].mean() > plain[new_y == 1].mean() + 0.1
