"""Every market here is simulated."""

import numpy as np
import pytest

from ticktree import Costs, Criteria, Dataset, Evaluator
from ticktree.durations import DAY, MINUTE
from ticktree.fills import Fills
from ticktree_lab import backtest, evaluate, simulated
from ticktree_lab.evaluation import rank

ROWS = 20_000
TIMES = simulated.START_NS + MINUTE * np.arange(ROWS)
# Limits that any steady gain meets.
LENIENT = Criteria(percent_profitable=0.1, profit_factor=1, profit_per_trade=0)


def report_of(prices, positions, **options):
    return evaluate(prices, positions, criteria=LENIENT, **options).reports[0]


def last_direction(prices):
    signs = np.sign(np.diff(prices, prepend=prices[0]))
    return signs[np.maximum.accumulate(np.where(signs, np.arange(len(signs)), 0))]


def next_direction(prices):
    return np.sign(np.diff(prices, append=prices[-1]))


def bouncing(kind, rows=ROWS):
    """Mids, and trades at their bid or ask, which are a cent apart."""
    rng = np.random.default_rng(0)
    if kind == "smooth":
        mids, sides = 50 + rng.normal(0, 0.004, rows).cumsum(), rng.choice([-1, 1], rows)
    else:  # The quotes seldom move, and trades come in runs on one side.
        mids = 50.005 + 0.01 * rng.choice([-1, 0, 1], rows, p=[0.01, 0.98, 0.01]).cumsum()
        sides = np.where((rng.random(rows) < 0.2).cumsum() % 2, 1, -1)
    return mids, mids + 0.005 * sides


@pytest.mark.parametrize("kind", ["smooth", "sticky"])
@pytest.mark.parametrize("cost_bps", [None, 0, 0.1])
def test_fading_the_bounce_is_named_and_priced_as_the_real_quotes_would(kind, cost_bps):
    mids, trades = bouncing(kind)
    positions = -1000 * last_direction(trades)
    report = report_of(trades, positions, times=TIMES, cost_bps=cost_bps)
    assert (report.conditions_met, report.applicable, report.objection) == (6, False, "bounce")
    assert report.notes[0].startswith("No order could have earned this gain")
    assert report.hidden_spread == pytest.approx(0.005, rel=0.15)
    at_quotes = report_of(mids, positions, bids=mids - 0.005, asks=mids + 0.005)
    assert report.net_profit_after_spread == pytest.approx(at_quotes.net_profit, rel=0.25)


@pytest.mark.parametrize("spacing", [MINUTE, DAY])
@pytest.mark.parametrize("rows", [200, 5000])
def test_fading_only_large_moves_or_few_samples_does_not_escape(spacing, rows):
    _, trades = bouncing("smooth", rows)
    moves = np.diff(trades, prepend=trades[0])
    times = simulated.START_NS + spacing * np.arange(rows)
    report = report_of(trades, -np.sign(moves) * (abs(moves) > 0.012), times=times)
    assert report.objection == "bounce"


def test_the_spread_is_not_charged_twice():
    mids, trades = bouncing("smooth")
    drift = 0.001 * np.sign(np.sin(np.arange(ROWS) / 40))
    mids, trades, positions = mids + drift.cumsum(), trades + drift.cumsum(), np.sign(drift)
    free = report_of(trades, positions, times=TIMES)
    assert free.net_profit - free.net_profit_after_spread == pytest.approx(
        0.005 * free.turnover, rel=0.15
    )
    for charged in (
        {"slippage": 0.005},
        {"cost_bps": 1},
        {"spread_charged": True},
        {"bids": mids - 0.005, "asks": mids + 0.005},
        {"fills": mids + 0.005 * positions},
    ):
        report = report_of(trades, positions, times=TIMES, **charged)
        assert report.net_profit_after_spread == report.net_profit
        assert report.applicable


def test_quotes_of_no_width_hide_no_bounce():
    _, trades = bouncing("smooth")
    assert report_of(trades, -last_direction(trades), bids=trades, asks=trades).objection


@pytest.mark.parametrize(
    ("rows", "spoil"),
    [
        (40, lambda signs, chance: signs),
        (ROWS, lambda signs, chance: signs),
        (ROWS, lambda signs, chance: signs.clip(0)),
        (ROWS, lambda signs, chance: signs * (chance < 0.005)),
        (ROWS, lambda signs, chance: np.where(chance < 0.1, -signs, signs)),
    ],
    ids=["short", "whole", "long only", "seldom", "one in ten wrong"],
)
def test_the_sign_of_the_next_move_is_look_ahead(rows, spoil):
    _, prices = simulated.noise(rows, 1)
    positions = spoil(next_direction(prices), np.random.default_rng(0).random(rows))
    report = report_of(prices, positions, cost_bps=0.1)
    assert (report.objection, report.applicable) == ("look-ahead", False)


@pytest.mark.parametrize("cost_bps", [0.1, 1])
@pytest.mark.parametrize("name", sorted(simulated.PATTERNS))
def test_true_patterns_stand(name, cost_bps):
    pattern = simulated.PATTERNS[name]
    moves = pattern.moves(ROWS - 1, 2)
    times, prices = simulated.from_moves(moves)
    positions = np.append(0, pattern.best_positions(moves, cost_bps))
    # Without quotes, nothing tells a true reversal from bounce.
    quotes = {"bids": prices - 1e-4, "asks": prices + 1e-4} if name == "reversal" else {}
    report = report_of(prices, positions, times=times, cost_bps=cost_bps, **quotes)
    assert report.objection is None
    assert report.net_profit > 0 or name == "faint"
    assert report_of(prices, next_direction(prices), times=times).objection == "look-ahead"


@pytest.mark.parametrize("name", ["echo", "three-step", "one-sided"])
def test_a_pattern_stands_though_it_is_nearly_always_right_and_late_fills_kill_it(name):
    pattern = simulated.PATTERNS[name]
    moves = pattern.moves(ROWS - 1, 3)
    signs = [0, 0, 0, *(np.sign(moves) * (abs(moves) > simulated.THRESHOLD_BPS))]
    means = [pattern.mean_bps(*signs[row + 3 - pattern.depth : row + 3]) for row in range(ROWS)]
    report = report_of(simulated.from_moves(moves)[1], np.sign(means), times=TIMES, cost_bps=0.5)
    assert report.hit_rate > 0.85
    assert report.late_net_profit < 0.2 * report.net_profit
    assert report.applicable


def test_a_true_pattern_stands_under_a_style_that_trades_at_every_whim():
    times, prices = simulated.from_moves(simulated.PATTERNS["three-step"].moves(ROWS, 1))
    result = backtest(prices, times, cost_bps=0.1, threshold_bps=2)
    for style in result.styles.values():
        assert style.report.hidden_spread > 0
        assert (style.report.net_profit > 0, style.report.objection) == (True, None)


def test_fading_a_faint_bounce_is_still_bounce():
    rng = np.random.default_rng(0)
    trades = 50 + rng.normal(0, 0.02, ROWS).cumsum() + rng.choice([-0.005, 0.005], ROWS)
    assert report_of(trades, -last_direction(trades), times=TIMES).objection == "bounce"


def test_bounce_that_stays_on_one_side_for_a_while_is_still_bounce():
    rng = np.random.default_rng(0)
    sides = np.where(rng.random(ROWS) < 0.1, -1, 1).cumprod()
    trades = 100 + rng.normal(0, 0.02, ROWS).cumsum() + 0.04 * sides
    styles = backtest(trades, TIMES, cost_bps=0.1).styles
    assert styles["aggressive"].report.objection == "bounce"
    assert styles["cost-aware"].report.trades == 0


def test_winning_every_trade_on_ones_own_fills_is_no_look_ahead():
    rng = np.random.default_rng(0)
    sides, entries = rng.choice([-1, 1], 300), 100 + rng.normal(0, 1, 300).cumsum()
    prices = np.column_stack([entries, entries + 0.1 * sides]).ravel()
    fills = Fills(TIMES[:600], np.column_stack([sides, -sides]).ravel(), prices)
    assert evaluate(Dataset("x", fills=fills)).reports[0].objection is None


def test_late_fills_and_holding_equal_evaluations_of_their_own():
    _, prices = simulated.planted(3000, 4)
    positions = np.random.default_rng(0).choice([-1, 0, 2, 2], 3000)
    report = report_of(prices, positions, cost_bps=1)
    late = report_of(prices, np.append(0, positions[:-1]), cost_bps=1)
    assert report.late_net_profit == pytest.approx(late.net_profit)
    assert report.average_position == pytest.approx(positions[:-1].mean())
    assert report.holding_profit == pytest.approx(positions[:-1].mean() * (prices[-1] - prices[0]))
    outcomes = positions[:-1] * np.diff(prices)
    assert report.hit_rate == (outcomes > 0).sum() / (outcomes != 0).sum()


def test_every_door_refuses_the_same_gain(evaluator_address):
    _, trades = bouncing("smooth", 3000)
    positions = {"fade": -last_direction(trades), "peek": next_direction(trades)}
    dataset = Dataset("x", trades, positions, Costs(cost_bps=0.1), times=TIMES[:3000])
    result = evaluate(dataset, criteria=LENIENT)
    assert result.rating.best is None
    assert [(each.objection, each.conditions_met) for each in result.rating.approaches] == [
        ("look-ahead", 6),
        ("bounce", 6),
    ]
    with Evaluator(evaluator_address) as client:
        assert client.evaluate(dataset, criteria=LENIENT).reports == result.reports
        assert client.rank(result.reports) == rank(result.reports) == result.rating
        options = {"costs": dataset.costs, "criteria": LENIENT, "approaches": list(positions)}
        with client.track(dataset="x", **options) as tracker:
            assert tracker.add(trades, positions, times=dataset.times) == result.reports


def test_a_gain_that_fails_does_not_keep_an_honest_one_from_being_best():
    times, prices = simulated.planted(ROWS, 5)
    positions = {"peek": next_direction(prices), "honest": last_direction(prices)}
    rating = evaluate(prices, positions, times=times, criteria=LENIENT).rating
    assert rating.best == "honest"
    assert [(each.name, each.dominated_by) for each in rating.approaches] == [
        ("peek", None),
        ("honest", "peek"),
    ]


def test_a_gain_that_is_a_wild_last_price_stands_only_once_it_is_confirmed():
    prices = simulated.noise(500, 0).prices
    prices = np.append(prices, 10 * prices[-1])
    result = evaluate(prices, np.ones(501), times=TIMES[:501], criteria=LENIENT)
    assert (result.reports[0].objection, result.rating.best) == ("wild price", None)
    assert "looks like a bad print" in result.verdict
    assert report_of(np.append(prices, prices[-1]), np.ones(502), times=TIMES[:502]).applicable
    assert report_of([10, 11, 100], [1, 1, 1]).applicable
    assert report_of(prices, np.append(np.zeros(500), 1)).objection is None
