import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from featurebank.support.graphs import components


@given(st.lists(st.tuples(st.integers(0, 39), st.integers(0, 39)), max_size=60))
def test_components_are_numbered_as_scipy_numbers_them(links):
    pairs = np.array(links, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(links)), tuple(pairs)), shape=(40, 40))
    assert components(pairs, 40).tolist() == connected_components(graph, directed=False)[1].tolist()


def test_a_long_shuffled_chain_is_one_component():
    chain = np.random.default_rng(0).permutation(100_000)
    assert not components([chain[:-1], chain[1:]], len(chain)).any()
