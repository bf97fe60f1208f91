"""The default style does not trade the bounce. All prices here are simulated."""

from pathlib import Path

import numpy as np
import pytest

from predictor_service.core import batches
from predictor_service.core.instrument import Instrument, new_outcome
from predictor_service.core.styles.cost_aware import LONGEST_WAIT
from predictor_service.formats import entries, snapshots
from ticktree.decisions import Reason
from ticktree.settings import Settings
from ticktree.ticks import Ticks
from ticktree_lab.simulated import NOISE, PATTERNS, from_moves

MOVES = 40_000
V1 = Path(__file__).parents[1] / "formats" / "v1"


def wandering(deviation_bps, seed=1):
    """A random walk with calm and lively spells."""
    random = np.random.default_rng(seed)
    spells = np.repeat(random.lognormal(0, 0.6, MOVES // 500), 500)
    return from_moves(random.normal(0, deviation_bps, MOVES) * spells)


def trade_prices(seed=1, repeats=0.7):
    """Trades in cents at the bid or the ask, most of them on the side of the trade before."""
    times, mids = wandering(0.3, seed)
    flips = np.random.default_rng(seed).random(len(mids)) > repeats
    return Ticks.of(times, (np.floor(100 * mids) + np.cumsum(flips) % 2) / 100)


def interleaved(times, first, second):
    return Ticks.of(np.column_stack([times, times + 10**9]).ravel(), np.c_[first, second].ravel())


def decide(ticks, trusting=False, **options):
    instrument = Instrument(Settings(**{"cost_bps": 0.1} | options))
    if not trusting:
        return instrument.observe(ticks)["decision"]
    with instrument.trusting_prices():
        return instrument.observe(ticks)["decision"]


def trades(decisions):
    return np.count_nonzero(np.diff(decisions["position"], prepend=0) * decisions["position"])


@pytest.mark.parametrize("model", ["mixture", "lz78"])
@pytest.mark.parametrize("repeats", [0.3, 0.5, 0.7])
def test_trade_prices_are_not_traded_and_the_decision_says_why(model, repeats):
    ticks = trade_prices(repeats=repeats)
    decisions = decide(ticks, model=model)
    assert trades(decisions) <= 10 < 1000 < trades(decide(ticks, trusting=True, model=model))
    assert (decisions["reason"] == Reason.BOUNCE).mean() > 0.2


@pytest.mark.parametrize("threshold_bps", [None, 0, 1, 5])
@pytest.mark.parametrize("deviation_bps", [1, 5, 15, 50])
def test_a_feed_interleaved_with_a_higher_or_a_late_copy_is_not_traded(
    deviation_bps, threshold_bps
):
    times, prices = wandering(deviation_bps)
    feeds = [interleaved(times, prices, prices * (1 + 1e-4 * higher)) for higher in (2, 4)]
    feeds += [interleaved(times[late:], prices[late:], prices[:-late]) for late in (1, 2, 3)]
    assert max(trades(decide(ticks, threshold_bps=threshold_bps)) for ticks in feeds) <= 10
    assert trades(decide(feeds[2], trusting=True, threshold_bps=threshold_bps)) > 500


@pytest.mark.parametrize("deviation_bps", [1, 5])
@pytest.mark.parametrize(("higher_bps", "late"), [(2, 0), (4, 0), (0, 1), (0, 3)])
def test_nor_is_a_copy_that_joins_a_feed_after_a_long_clean_run(deviation_bps, higher_bps, late):
    times, prices = wandering(deviation_bps)
    both = interleaved(times, prices, np.roll(prices, late) * (1 + 1e-4 * higher_bps))
    rows = np.arange(len(both.prices))
    ticks = both.take(rows[(rows % 2 == 0) | (rows >= 60_000)])
    assert trades(decide(ticks)) <= 10 < trades(decide(ticks, trusting=True))


@pytest.mark.parametrize("name", sorted(PATTERNS.keys() - {"reversal"}))
def test_planted_patterns_keep_their_gain_within_two_points(name):
    moves, cost = PATTERNS[name].moves(100_000, seed=3), 0.1 if name == "faint" else 1.0

    def gain(positions):
        return positions[:-1] @ moves[1:] - cost * np.abs(np.diff(positions)).sum()

    gated, free = (
        gain(
            decide(Ticks.of(*from_moves(moves)), each, threshold_bps=2, cost_bps=cost)["position"][
                1:
            ]
        )
        for each in (False, True)
    )
    assert (free - gated) / gain(PATTERNS[name].best_positions(moves, cost)) < 0.02


@pytest.mark.parametrize(("half_spread_bps", "is_traded"), [(0.1, True), (0, False), (None, False)])
def test_a_reversal_is_traded_only_with_quotes_that_have_a_spread(half_spread_bps, is_traded):
    times, prices = from_moves(PATTERNS["reversal"].moves(MOVES, seed=1))
    ticks = Ticks.of(times, prices)
    if half_spread_bps is not None:
        half = 1e-4 * half_spread_bps * prices
        ticks = ticks._replace(bids=prices - half, asks=prices + half)
    count = trades(decide(ticks, threshold_bps=2, cost_bps=0.5))
    assert count > 10_000 if is_traded else count <= 10


def test_a_position_that_only_the_bounce_supports_is_soon_left():
    instrument, ticks = Instrument(Settings(model="lz78", cost_bps=0.1)), trade_prices()
    with instrument.trusting_prices():
        instrument.observe(ticks.rows(0, 5000))
    means = instrument.state["edge"]["means"]
    means[...] = 0.1  # Every situation then favours a long position.
    instrument.state["feed"]["decision"]["position"] = 1
    instrument.change(instrument.settings.with_options(learning=False), halted=False)
    positions = instrument.observe(ticks)["decision"]["position"]
    assert positions[0] == 1
    assert not positions[LONGEST_WAIT:].any()


def test_noise_is_still_no_edge_and_not_called_bounce():
    decisions = decide(Ticks.of(*from_moves(NOISE.moves(MOVES, seed=1))), threshold_bps=2)
    assert (decisions["reason"] == Reason.NO_EDGE).all()


def test_a_trigger_does_not_offer_the_bounce():
    instrument, outcome = Instrument(Settings(cost_bps=0.1)), new_outcome()
    instrument.advance(batches.pack(trade_prices()), outcome, trigger=True)
    trigger = outcome["trigger"][0]
    assert outcome["has_trigger"][0]
    assert trigger["position_down"] == trigger["position_flat"] == trigger["position_up"] == 0


@pytest.mark.parametrize("learning", [True, False])
def test_an_instrument_of_format_1_keeps_its_position_and_then_stops_trading_the_bounce(learning):
    """The release of format 1 wrote these from the first 5,100 of `trade_prices`."""
    instrument = snapshots.decode((V1 / "bounce" / "lz78.snapshot").read_bytes())
    assert (instrument.ticks, instrument.decision.position) == (5000, -1)
    entries.apply(instrument, (V1 / "bounce" / "ticks.entry").read_bytes())
    assert (instrument.ticks, instrument.decision.position) == (5100, -1)
    for subject in (instrument, snapshots.decode((V1 / "bounce" / "lz78.snapshot").read_bytes())):
        subject.change(subject.settings.with_options(learning=learning), halted=False)
        decisions = subject.observe(trade_prices())["decision"]
        assert not (decisions["reason"] == Reason.EDGE_PAYS).any()
        assert not decisions["position"][100:].any()
