import numpy as np
import pytest

from ticktree_lab import simulated


@pytest.mark.parametrize(("market", "edge"), [(simulated.noise, 0), (simulated.planted, 3)])
def test_markets_are_seeded_and_have_the_stated_edge(market, edge):
    times, prices = market(50_000, 1)
    assert len(times) == len(prices) == 50_000
    assert np.array_equal(prices, market(50_000, 1)[1])
    assert not np.array_equal(prices, market(50_000, 2)[1])
    moves = 1e4 * np.diff(prices) / prices[:-1]
    assert moves[1:][moves[:-1] > 2].mean() == pytest.approx(edge, abs=0.15)


@pytest.mark.parametrize(("cost", "positions"), [(1.0, [0, 1, 1, -1, -1]), (20.0, [0, 0, 0, 0, 0])])
def test_the_best_policy_holds_through_pauses_and_declines_what_does_not_pay(cost, positions):
    moves = np.array([0.0, 5.0, 1.0, -5.0, 0.0])
    assert simulated.PATTERNS["one-step"].best_positions(moves, cost).tolist() == positions
