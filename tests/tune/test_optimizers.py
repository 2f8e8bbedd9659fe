import logging
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from featurebank.errors import FeaturebankError, UsageError
from featurebank.tune.optimizers import DEFAULT_OPTIMIZER, OPTIMIZERS
from featurebank.tune.optimizers.snow_leopard import fractional_weights
from featurebank.tune.optimizers.wind_driven import velocity

pytestmark = pytest.mark.filterwarnings("error")

SHIFT = np.array([0.6, -0.4, 0.7, -0.55, 0.3])

# Medians of 31 runs of 1,500 evaluations on the shifted sphere, from a separate implementation of
# the same equations. Grasshopper has none: its median varies fortyfold between sets of runs.
REFERENCE = {
    "snow-leopard": 8.5e-4,
    "fractional-snow-leopard": 1.5e-3,
    "wind-driven": 3.0e-4,
    "falcon": 1.3e-3,
    "transit-search": 2.4e-3,
    "firefly": 2.8e-6,
    "bat": 2.7e-4,
    "water-wave": 9.2e-4,
    "whale": 0.033,
    "salp-swarm": 2.5e-11,
    "grey-wolf": 1.5e-5,
    "random": 0.089,
}


def sphere(points):
    return np.square(points - SHIFT[: points.shape[1]]).sum(axis=1)


def batches(optimizer, cost=sphere):
    asked = []
    while not optimizer.done:
        asked.append(optimizer.ask())
        optimizer.tell(cost(asked[-1]))
    return asked


def history(optimizer, cost=sphere):
    return np.concatenate(batches(optimizer, cost))


def median_best(name, budget, runs, population=None):
    searches = (OPTIMIZERS[name](5, budget, seed, population) for seed in range(runs))
    return np.median([sphere(history(search)).min() for search in searches])


@pytest.mark.parametrize("optimizer", OPTIMIZERS.values(), ids=OPTIMIZERS)
class TestEveryOptimizer:
    @settings(max_examples=15)
    @given(
        dimensions=st.integers(1, 5),
        budget=st.integers(1, 60),
        seed=st.integers(0, 2**32),
        population=st.none() | st.integers(2, 25),
    )
    def test_spends_its_budget_in_the_box(self, optimizer, dimensions, budget, seed, population):
        search = optimizer(dimensions, budget, seed, population)
        points = history(search)
        assert points.shape == (budget, dimensions)
        assert np.abs(points).max() <= 1
        assert search.best_cost == sphere(points).min()
        assert (search.best_point == points[sphere(points).argmin()]).all()

    def test_repeats_itself_given_the_same_seed(self, optimizer):
        first, again, other = (history(optimizer(3, 40, seed)) for seed in (1, 1, 2))
        assert (first == again).all() and (first != other).any()

    def test_begins_at_the_start_and_keeps_it_in_a_tie(self, optimizer):
        start = [0.25, -1, 0.5]
        search = optimizer(3, 40, 0, start=start)
        points = history(search, lambda points: np.ones(len(points)))
        assert points[0].tolist() == search.best_point.tolist() == start

    def test_responds_to_costs_within_a_budget_of_ten(self, optimizer):
        def responds(seed):
            downhill = history(optimizer(3, 10, seed))
            return (downhill != history(optimizer(3, 10, seed), lambda x: -sphere(x))).any()

        assert any(map(responds, range(3))) == (optimizer is not OPTIMIZERS["random"])

    @pytest.mark.parametrize("failure", [np.nan, np.inf, -np.inf])
    def test_ranks_failures_last(self, optimizer, failure):
        search = optimizer(2, 60, 0, start=[-0.5, 0])
        points = history(search, lambda x: np.where(x[:, 0] < 0, failure, sphere(x)))
        assert np.abs(points).max() <= 1
        assert search.best_cost == sphere(points[points[:, 0] >= 0]).min()

    def test_survives_when_everything_fails(self, optimizer):
        search = optimizer(2, 60, 0)
        points = history(search, lambda points: [np.nan] * len(points))
        assert np.abs(points).max() <= 1
        assert search.best_cost == np.inf and (search.best_point == points[0]).all()

    def test_shares_no_array_with_its_caller(self, optimizer):
        search, told = optimizer(3, 40, 0), []
        while not search.done:
            search.ask().fill(9)
            points = search.ask()
            told.append((sphere(points), points))
            search.tell(told[-1][0])
        assert all((costs == sphere(points)).all() for costs, points in told)
        assert (
            np.concatenate([points for _, points in told]) == history(optimizer(3, 40, 0))
        ).all()


@pytest.mark.parametrize("name", [name for name in OPTIMIZERS if name != "tpe"])
def test_shifted_sphere(name):
    found = median_best(name, 1500, runs=15, population=50 if name == "transit-search" else 20)
    if name in REFERENCE:
        assert REFERENCE[name] / 4 < found < REFERENCE[name] * 4
    if name != "random":
        assert found < REFERENCE["random"] / (1 if name in ("whale", "grasshopper") else 5)


def test_tpe_passes_the_same_mark_with_a_tenth_of_the_budget():
    assert median_best("tpe", 150, runs=3) < REFERENCE["random"] / 5


@pytest.mark.parametrize("budget", [30, 100])
def test_the_default_beats_random_search_at_small_budgets(budget):
    assert median_best(DEFAULT_OPTIMIZER, budget, 31) < 0.75 * median_best("random", budget, 31)


def test_snow_leopards_travel_hunt_and_breed():
    asked = batches(OPTIMIZERS["snow-leopard"](5, 120, 0, population=20))
    assert list(map(len, asked)) == [20, 20, 20, 10, 20, 20, 10]


def test_fractional_weights():
    assert fractional_weights(0.5) == (0.5, 0.125, 0.0625, 0.0390625)


def test_order_one_is_the_plain_snow_leopard():
    class OrderOne(OPTIMIZERS["fractional-snow-leopard"]):
        memory = fractional_weights(1)

    plain = history(OPTIMIZERS["snow-leopard"](5, 300, 0, 10))
    assert (history(OrderOne(5, 300, 0, 10)) == plain).all()
    assert (history(OPTIMIZERS["fractional-snow-leopard"](5, 300, 0, 10)) != plain).any()


def test_a_new_leopard_remembers_only_where_it_stands():
    # Among equal costs there is no step, which leaves only the memory.
    search = OPTIMIZERS["fractional-snow-leopard"](3, 8, 0, population=4)
    first, second = batches(search, lambda points: np.ones(len(points)))
    np.testing.assert_allclose(second, sum(fractional_weights(0.9)) * first)


def test_wind_by_hand():
    assert velocity(v=0.1, shuffled=0.1, x=0.5, g=-1, k=1) == pytest.approx(0)


def test_falcons_move_at_most_a_tenth():
    flights = batches(OPTIMIZERS["falcon"](5, 400, 0, population=20))
    assert np.abs(np.diff(flights, axis=0)).max() == pytest.approx(0.1)


def test_transit_search_reads_ten_as_five_stars_with_two_signals():
    asked = batches(OPTIMIZERS["transit-search"](5, 40, 0, population=10))
    assert list(map(len, asked)) == [10, 10, 5, 5, 5, 5]


def test_tpe_is_silent_and_leaves_optunas_logging_as_it_was(caplog, monkeypatch):
    import optuna

    monkeypatch.setattr(logging.getLogger("optuna"), "propagate", True)
    history(OPTIMIZERS["tpe"](2, 12, 0))
    assert not caplog.records
    assert optuna.logging.get_verbosity() == logging.INFO


def test_tpe_names_its_extra_before_any_evaluation(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(FeaturebankError, match=r"\[tpe\]"):
        OPTIMIZERS["tpe"](2, 12, 0)


def test_misuse_is_refused():
    optimizer = OPTIMIZERS[DEFAULT_OPTIMIZER]
    with pytest.raises(UsageError, match="budget"):
        optimizer(2, 0, 0)
    with pytest.raises(UsageError, match="population"):
        optimizer(2, 10, 0, population=1)
    with pytest.raises(UsageError, match="nothing to search"):
        optimizer(0, 10, 0)
    for start in ([0], [0, 1.5], [0, np.nan]):
        with pytest.raises(ValueError, match="start"):
            optimizer(2, 10, 0, start=start)
    search = optimizer(2, 10, 0, population=4)
    with pytest.raises(ValueError, match="Expected 4 costs"):
        search.tell([1.0])
    history(search)
    with pytest.raises(RuntimeError, match="spent"):
        search.ask()
