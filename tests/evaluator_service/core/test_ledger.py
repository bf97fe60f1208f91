import tracemalloc
from fractions import Fraction
from itertools import accumulate, pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluator_service.core import checkpoint
from evaluator_service.core.dataset_state import DatasetState
from evaluator_service.core.history import history
from evaluator_service.core.reports import build_reports
from tests.evaluator_service.samples import simulated
from ticktree import Costs, Criteria, Dataset
from ticktree.datasets import Market, Samples
from ticktree_lab import evaluate

DAY = 86_400 * 10**9
FEE = Fraction(1, 10)


def series(longest):
    tenths = st.integers(-3, 3).map(lambda move: Fraction(move, 10))
    rows = st.tuples(tenths, st.sampled_from([-2, -1, 0, 1, 2]))
    return st.lists(rows, min_size=1, max_size=longest).map(
        lambda rows: ([1100 + y for y in accumulate(m for m, _ in rows)], [u for _, u in rows])
    )


def exact_curve(prices, positions):
    steps = zip(pairwise([prices[0], *prices]), pairwise([0, *positions]), strict=True)
    return [0, *accumulate((y - x) * held - FEE * abs(u - held) for (x, y), (held, u) in steps)]


def exact_trades(prices, positions):
    trades = []
    for (x, y), (held, u) in zip(
        pairwise([prices[0], *prices]), pairwise([0, *positions]), strict=True
    ):
        if held:
            trades[-1] += (y - x) * held - FEE * (abs(u - held) if u * held > 0 else abs(held))
        if u and u * held <= 0:
            trades.append(-FEE * abs(u))
    return trades


def report_of(prices, positions, **options):
    return evaluate(np.array(prices, float), positions, **options).reports[0]


@settings(max_examples=300)
@given(series(25))
def test_trades_and_drawdown_equal_exact_arithmetic(data):
    report, curve, trades = (
        report_of(*data, commission=0.1),
        exact_curve(*data),
        exact_trades(*data),
    )
    assert report.net_profit == pytest.approx(float(curve[-1]), abs=1e-9)
    assert report.net_profit == pytest.approx(report.gross_profit + report.gross_loss, abs=1e-9)
    assert report.trades == len(trades)
    assert report.winning_trades == sum(gain > 0 for gain in trades)
    assert report.losing_trades == sum(gain < 0 for gain in trades)
    assert (report.largest_win or 0) == pytest.approx(float(max([0, *trades])))
    assert (report.largest_loss or 0) == pytest.approx(float(min([0, *trades])))

    depths = [peak - gain for peak, gain in zip(accumulate(curve, max), curve, strict=True)]
    last, trough = len(curve) - 1, depths.index(max(depths))
    dry = [t for t, depth in enumerate(depths) if depth == 0]
    peak = max(t for t in dry if t <= trough)
    end = min([t for t in dry if t >= trough], default=None)
    assert report.max_drawdown == pytest.approx(float(max(depths)), abs=1e-9)
    assert (report.drawdown_peak, report.drawdown_samples_to_trough) == (peak, trough - peak)
    assert report.drawdown_samples == (last if end is None else end) - peak
    assert report.drawdown_recovered == (end is not None)
    spells = [b - a for a, b in pairwise(dry) if b - a > 1]
    assert report.underwater_samples == max([*spells, last - dry[-1]])


@given(series(5))
def test_bounds_equal_brute_force(data):
    prices, positions = data
    gains = [exact_curve(prices, path)[-1] for path in product([-2, 0, 1, 2], repeat=len(prices))]
    report = report_of(prices, positions, commission=0.1, position_limit=2)
    assert report.max_gain == pytest.approx(float(max(gains)), abs=1e-9)
    assert report.min_gain == pytest.approx(float(min(gains)), abs=1e-9)


@given(st.integers(0, 1000), st.lists(st.integers(0, 60), max_size=12))
def test_batching_and_checkpoints_change_no_bit(seed, cuts):
    market, samples = simulated(60, seed=seed).split()
    whole, pieces = DatasetState(market), DatasetState(market)
    whole.add(samples)
    for start, stop in pairwise([0, *sorted(cuts), 60]):
        pieces = checkpoint.restore(market, checkpoint.save(pieces))
        pieces.add(samples[start:stop])
    assert build_reports(pieces, Criteria()) == build_reports(whole, Criteria())


def test_cuts_change_no_bit_of_a_long_and_rough_series():
    """Long enough for every short cut that the kernels take, with ties, bounce and wild prices."""
    rng, rows = np.random.default_rng(0), 90_000
    prices = np.round(500 + rng.normal(0, 0.01, rows).cumsum() + rng.choice([0, 0.01], rows), 2)
    moves = np.diff(prices, append=prices[-1])
    wild = rng.choice(rows - 2, 12) + 1
    prices[wild] *= 10
    positions = {
        "fading": -np.sign(np.roll(moves, 1)),
        "following": np.sign(np.roll(moves, 1)),
        "peeking later": np.where(np.arange(rows) < 3000, 1, np.sign(moves)),
    }
    market, samples = Dataset("x", prices, positions, Costs(commission=0.001)).split()
    whole, pieces = DatasetState(market), DatasetState(market)
    whole.add(samples)
    for start, stop in pairwise([0, *sorted([*rng.choice(rows, 400), *wild + 1]), rows]):
        pieces.add(samples[start:stop])
    assert checkpoint.save(pieces) == checkpoint.save(whole)

    reports = build_reports(whole, Criteria())
    assert [report.objection for report in reports] == ["bounce", None, "look-ahead"]
    curve = history(Dataset("x", prices, positions, market.costs), "following").gain
    depths = np.maximum.accumulate(np.append(0, curve))[1:] - curve
    assert reports[1].max_drawdown == pytest.approx(depths.max())
    trough = reports[1].drawdown_peak + reports[1].drawdown_samples_to_trough
    assert trough == 1 + np.argmax(depths > depths.max() - 1e-7)


@pytest.mark.parametrize("borrow_rate", [0, 3])
def test_long_bounds_equal_a_plain_programme(borrow_rate):
    rng, sides = np.random.default_rng(1), np.array([-1, 0, 1])
    prices, spreads = 100 + rng.normal(0, 1, 1500).cumsum() / 3, rng.uniform(0, 2, 1500)
    best, worst = np.array([-np.inf, 0, -np.inf]), np.array([np.inf, 0, np.inf])
    for before, price, spread in zip([prices[0], *prices], prices, spreads, strict=False):
        held = sides * (price - before) - (sides < 0) * before * borrow_rate / 252
        steps = held[:, None] - abs(sides[:, None] - sides) * spread / 2
        best, worst = (best[:, None] + steps).max(axis=0), (worst[:, None] + steps).min(axis=0)
    quotes = {"bids": prices - spreads / 2, "asks": prices + spreads / 2}
    report = report_of(prices, np.ones(1500), borrow_rate=borrow_rate, **quotes)
    assert (report.max_gain, report.min_gain) == pytest.approx((best.max(), worst.min()))


def test_the_residual_is_accurate_on_a_long_and_nearly_straight_curve():
    rows = 2_000_000
    wobble = np.tile([1, -1, -1, 1], rows // 4) / 1024  # At right angles to every line.
    report = report_of(np.arange(rows) * 1000 + wobble, np.ones(rows))
    assert report.trend_residual == pytest.approx(rows / 1024**2, rel=1e-9)
    assert report.trend_slope == pytest.approx(1000, rel=1e-14)


def test_limits_met_exactly_in_decimals_are_not_passed():
    limits = Criteria(net_profit=0.1, profit_per_trade=0.05, percent_profitable=0.5)
    report = report_of([1.0, 1.3, 1.3, 1.1], [1, 0, 1, 0], criteria=limits)
    assert report.profit_factor == pytest.approx(1.5)
    assert [each.name for each in report.conditions if each.passed] == ["drawdown_days"]


def test_fills_replace_modelled_slippage_and_match_the_statement():
    report = report_of(
        [100, 104, 110], [2, 1, 0], point_value=10, slippage=3, fills=[100.5, np.nan, 110.25]
    )
    assert report.total_slippage == -10 - 3 + 2.5
    assert report.net_profit == 10 * (104 + 110.25 - 2 * 100.5) - 3


def test_a_rebase_books_no_gain_and_does_not_widen_the_bounds():
    report = report_of([100, 101, 50, 52], [1, 1, 1, 1], rebase=[0, 0, 1, 0])
    assert (report.net_profit, report.max_gain, report.max_drawdown, report.trades) == (3, 3, 0, 1)


def test_the_break_even_costs_break_even():
    prices, positions = [100, 104, 110, 107], [1, 2, -1, -1]
    report = report_of(prices, positions, commission=1, point_value=5)
    for cost in ({"commission": report.break_even_cost}, {"cost_bps": report.break_even_cost_bps}):
        assert report_of(prices, positions, point_value=5, **cost).net_profit == 0
    assert report.open_trade.to_dict() == {
        "position": -1,
        "entry_index": 2,
        "entry_price": 110,
        "gain": 14,
    }


def test_only_reports_with_no_cost_of_any_kind_are_before_costs():
    assert "before costs" in report_of([1, 2], [1, 0]).notes[0]
    for cost in ({"commission": 0}, {"bids": [1, 2], "asks": [1, 2]}, {"fills": [1, 2]}):
        assert not report_of([1, 2], [1, 0], **cost).before_costs


def test_history_and_daily_figures_agree_with_numpy_across_blocks():
    dataset = simulated(70_000, approaches=2)
    report, course = evaluate(dataset).report("a1"), history(dataset, "a1")
    dates = dataset.times // DAY
    closes = course.gain[np.flatnonzero(np.diff(dates, append=-1))]
    daily = np.diff(closes, prepend=0)
    assert course.daily_gains == pytest.approx(daily, abs=1e-6)
    assert course.day_starts.tolist() == np.flatnonzero(np.diff(dates, prepend=-1)).tolist()
    yearly = daily.mean() * np.sqrt(365.25 * (len(daily) - 1) / (dates[-1] - dates[0]))
    assert report.sharpe_ratio == pytest.approx(yearly / daily.std(ddof=1))
    assert report.sortino_ratio == pytest.approx(yearly / np.sqrt(np.mean(daily.clip(max=0) ** 2)))

    t = np.arange(len(course.gain))
    assert np.allclose(course.trend, np.polyval(np.polyfit(t, course.gain, 1), t))
    peak, trough, end = vars(course.drawdown).values()
    assert np.append(course.gain, 0)[peak] - course.gain[trough] == pytest.approx(
        report.max_drawdown
    )
    assert report.drawdown_days == len(np.unique(dates[peak + 1 : end + 1]))
    assert len(course.trades) == len(course.trades.entry_index) == report.trades
    assert course.trades.gain.sum() == pytest.approx(report.net_profit)


def test_trades_are_listed_with_their_rows():
    trades = history(Dataset("x", [100, 110, 104], [1, -2, -2], Costs(commission=1))).trades
    columns = trades.entry_index, trades.exit_index, trades.position, trades.gain, trades.closed
    assert list(zip(*columns, strict=True)) == [(0, 1, 1, 8, True), (1, 2, -2, 10, False)]


def test_memory_does_not_grow_with_the_samples():
    book, samples = (
        DatasetState(Market("x", ("a",))),
        Samples(np.arange(1e5), [np.arange(1e5) % 3 - 1]),
    )
    book.add(samples)
    tracemalloc.start()
    for _ in range(20):
        book.add(samples)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 100_000
