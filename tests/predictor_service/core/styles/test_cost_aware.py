import numpy as np
import pytest

from predictor_service.core.edge import EDGE, SITUATIONS, check_edge
from predictor_service.core.instrument import Instrument
from predictor_service.core.styles.cost_aware import LONGEST_WAIT
from predictor_service.core.symbols import FLAT, UP
from ticktree.decisions import Reason
from ticktree.errors import DataLoss
from ticktree.settings import Settings
from ticktree.ticks import Ticks
from ticktree_lab.simulated import NOISE, PATTERNS, Pattern, from_moves

BARS = 100_000
MODELS = ("mixture", "lz78")


def decide(moves, cost_bps, spreads_bps=None, **options):
    """The symbol of each move, and the decision after it."""
    times, prices = from_moves(moves)
    quotes = {}
    if spreads_bps is not None:
        half = np.append(0.0, spreads_bps) * prices * 0.5e-4
        quotes = {"bids": prices - half, "asks": prices + half}
    settings = Settings.from_options(threshold_bps=2, cost_bps=cost_bps, **options)
    rows = Instrument(settings).observe(Ticks.of(times, prices, **quotes))[1:]
    return rows["symbol"], rows["decision"]


def gain(moves, positions, cost_bps):
    return positions[:-1] @ moves[1:] - cost_bps * np.abs(np.diff(positions, prepend=0)).sum()


def trades(decisions):
    return np.count_nonzero(decisions["reason"] == Reason.EDGE_PAYS)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("cost", [0.01, 1.0])
def test_on_noise_it_makes_under_one_trade_in_10000_bars(model, cost):
    for seed in range(5):
        _, decisions = decide(NOISE.moves(BARS, seed), cost, model=model)
        assert trades(decisions) < BARS / 10_000
        assert (decisions["reason"] == Reason.NO_EDGE).mean() > 0.99


def test_clustered_heavy_tailed_noise_is_no_edge():
    random = np.random.default_rng(1)
    moves = random.standard_t(3, BARS) * np.repeat(random.lognormal(1, 0.7, BARS // 100), 100)
    assert trades(decide(moves, 0.05)[1]) < BARS / 10_000


def test_many_small_rises_that_a_few_falls_undo_are_no_edge():
    random = np.random.default_rng(2)
    moves = random.normal(0, 1, BARS) + np.where(random.random(BARS) < 0.05, -57.0, 3.0)
    _, decisions = decide(moves, 0.05)
    assert not decisions["position"][5000:].any()


@pytest.mark.parametrize(
    ("name", "cost"),
    [
        ("one-step", 0.0),
        ("one-step", 1.0),
        ("one-step", 3.0),
        ("reversal", 1.0),
        ("momentum", 6.0),
        ("echo", 2.0),
        ("three-step", 1.0),
        ("one-sided", 1.0),
    ],
)
def test_it_earns_nine_tenths_of_what_knowing_the_pattern_earns(name, cost):
    moves = PATTERNS[name].moves(BARS, seed=7)
    best = gain(moves, PATTERNS[name].best_positions(moves, cost), cost)
    # With no quotes, a reversal cannot be told from the bounce between bid and ask.
    spreads = np.full(BARS, 0.001) if name == "reversal" else None
    earned = gain(moves, decide(moves, cost, spreads)[1]["position"], cost)
    assert 0.9 * best < earned < 1.02 * best


@pytest.mark.parametrize("model", MODELS)
def test_an_edge_below_the_cost_is_reported_and_not_traded(model):
    symbols, decisions = decide(PATTERNS["one-step"].moves(BARS, seed=1), 8.0, model=model)
    after_rises = decisions[BARS // 2 :][symbols[BARS // 2 :] == UP]
    assert not decisions["position"].any()
    assert after_rises["expected_move"].mean() == pytest.approx(3.0, abs=0.2)
    assert (after_rises["reason"] == Reason.EDGE_BELOW_COST).mean() > 0.95


def test_it_holds_through_a_pause_in_the_edge():
    symbols, decisions = decide(PATTERNS["one-step"].moves(BARS, seed=1), 1.0)
    pauses = decisions[BARS // 2 :][symbols[BARS // 2 :] == FLAT]
    assert (pauses["reason"] == Reason.HOLDING).mean() > 0.99


def test_when_leaving_is_free_it_holds_only_with_an_edge():
    _, decisions = decide(PATTERNS["one-step"].moves(20_000, seed=1), 0.0)
    assert np.array_equal(decisions["position"], np.sign(decisions["expected_move"]))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("seed", range(3))
def test_it_leaves_for_good_when_the_edge_vanishes(model, seed):
    moves = np.append(PATTERNS["one-step"].moves(50_000, seed), NOISE.moves(50_000, seed + 10))
    _, decisions = decide(moves, 1.0, model=model)
    assert decisions["position"][49_000:50_000].all()
    assert not decisions["position"][51_000:].any()


def test_it_stops_paying_for_an_edge_that_has_faded_below_the_cost():
    faded = Pattern(1, lambda last: 1.8 * last).moves(50_000, seed=10)
    moves = np.append(PATTERNS["one-step"].moves(50_000, seed=1), faded)
    assert gain(faded, decide(moves, 3.0)[1]["position"][50_000:], 3.0) > -2000


def test_it_leaves_a_market_that_has_stopped():
    moves = np.append(PATTERNS["one-step"].moves(20_000, seed=1), np.zeros(200))
    positions = decide(moves, 1.0)[1]["position"]
    assert positions[20_000] != 0
    assert not positions[20_000 + LONGEST_WAIT + 10 :].any()


def test_it_follows_an_edge_that_turns_round():
    after = PATTERNS["reversal"].moves(20_000, seed=2)
    moves = np.append(PATTERNS["one-step"].moves(50_000, seed=1), after)
    best = gain(after, PATTERNS["reversal"].best_positions(after, 1.0), 1.0)
    _, decisions = decide(moves, 1.0, np.full(len(moves), 0.001))
    assert gain(after, decisions["position"][50_000:], 1.0) > 0.8 * best


def test_it_does_not_enter_while_the_spread_is_wide():
    wide = np.arange(50_000) % 720 < 60
    _, decisions = decide(PATTERNS["one-step"].moves(50_000, 1), 0.0, np.where(wide, 30.0, 1.0))
    assert trades(decisions[wide & np.roll(wide, 5)]) == 0
    assert trades(decisions[~wide]) > 5000


@pytest.mark.parametrize(("field", "value"), [("pending", -1), ("pending", SITUATIONS + 1)])
def test_a_damaged_record_is_refused(field, value):
    edge = np.zeros(1, EDGE)
    check_edge(edge[0])
    edge[field] = value
    with pytest.raises(DataLoss, match="damaged"):
        check_edge(edge[0])
