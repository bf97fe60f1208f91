import numpy as np
import pytest

from ticktree.steps.bounce import BOUNCE, note_move


def estimate(prices):
    state = np.zeros(1, BOUNCE).view(np.recarray)[0]
    for move in np.diff(prices).tolist():
        note_move(state, move)
    return state.half_spread


def simulated(half_spread, seed=0, rows=3000):
    rng = np.random.default_rng(seed)
    return rng.normal(0, 1, rows).cumsum() + half_spread * rng.choice([-1, 1], rows)


def test_it_finds_the_half_spread_and_repeated_prices_change_nothing():
    assert estimate(simulated(2)) == pytest.approx(2, rel=0.1)
    assert estimate(simulated(2).repeat(3)) == estimate(simulated(2))


def test_a_random_walk_has_none():
    assert [estimate(simulated(0, seed, 1000)) for seed in range(4)] == [0] * 4


@pytest.mark.parametrize("row", [1, 500])
def test_a_bad_print_neither_hides_nor_makes_one(row):
    for half_spread in (0, 2):
        prices = simulated(half_spread)
        prices[row] += 1e6
        assert estimate(prices) == pytest.approx(half_spread, rel=0.1)
