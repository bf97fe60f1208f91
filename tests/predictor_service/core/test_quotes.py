"""Ticks with a bid and an ask. All prices here are simulated."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from predictor_service.core.instrument import Instrument
from predictor_service.formats import snapshots
from tests.predictor_service.markets import bars
from ticktree.settings import Settings
from ticktree.ticks import plain_price
from ticktree_lab.simulated import planted

_, MIDS = planted(6000, seed=1)


def decide(prices, bids, asks):
    instrument = Instrument(Settings(threshold_bps=2, cost_bps=0))
    return instrument.observe(bars(prices, bids=bids, asks=asks))["decision"]


def quotes(half_spread_bps):
    return MIDS * (1 - 1e-4 * half_spread_bps), MIDS * (1 + 1e-4 * half_spread_bps)


def test_the_price_is_the_mid_even_beside_a_last_price():
    bids, asks = quotes(1)
    last = np.where(np.random.default_rng(0).random(len(MIDS)) < 0.5, bids, asks)
    got, expected = decide(last, bids, asks), decide(MIDS, bids, asks)
    assert got["price"] == pytest.approx(MIDS, rel=1e-12)
    assert got["position"].tolist() == expected["position"].tolist()
    assert got["position"].any()


def test_swapped_quotes_cost_their_width():
    bids, asks = quotes(20)
    assert decide(MIDS, asks, bids).tolist() == decide(MIDS, bids, asks).tolist()
    assert not decide(MIDS, asks, bids)["position"].any()


@pytest.mark.parametrize("missing", [0.0, -1.0])
def test_quotes_that_go_missing_leave_the_spread_as_it_was(missing):
    bids, asks = quotes(20)
    bids[3000:] = asks[3000:] = missing
    decisions = decide(MIDS, bids, asks)
    assert decisions["price"].tolist() == MIDS.tolist()
    assert not decisions["position"].any()


@pytest.mark.parametrize(("side", "value"), [(0, 0.0), (0, -1.0), (0, 0.01), (1, 0.0), (1, 99999)])
@pytest.mark.parametrize("row", [0, 3000])
def test_one_false_side_does_no_lasting_harm(side, value, row):
    sides = quotes(1)
    expected = decide(MIDS, *sides)
    sides[side][row] = value
    got = decide(MIDS, *sides)
    assert got["price"] == pytest.approx(MIDS, rel=2e-4)
    # A first quote has no spread to be mended by, so its move is learned half a spread off.
    assert got["position"][3000:].tolist() == expected["position"][3000:].tolist()
    assert not got["flagged"].any()


def test_one_bid_of_0_before_ticks_with_no_quotes_does_not_stop_trading():
    instrument, ticks = Instrument(Settings(threshold_bps=2, cost_bps=0.5)), bars(MIDS)
    first = ticks.rows(0, 1)
    instrument.observe(first._replace(bids=np.zeros(1), asks=first.prices))
    assert instrument.observe(ticks)["decision"]["position"][-1000:].any()


_SIDES = st.sampled_from([0, -1, 0.01, -0.02, -5, -5.1, 95, 99.9, 100, 100.1, 120, 99999, 9e29])


@given(
    st.sampled_from(["bps", "price"]),
    st.lists(st.tuples(st.sampled_from([100.0, 0.01, 100.05]), _SIDES, _SIDES), max_size=40),
)
def test_any_quotes_leave_a_sound_state_and_plain_ones_the_price_that_clients_expect(unit, ticks):
    instrument = Instrument(Settings(model="lz78", unit=unit, cost_bps=0))
    prices, bids, asks = np.reshape(ticks, (-1, 3)).T
    taken = instrument.observe(bars(prices, bids=bids, asks=asks))["decision"]["price"]
    for tick, price in zip(ticks, taken, strict=True):
        assert plain_price(*tick) in (None, price)
    snapshots.decode(snapshots.encode(instrument))
