"""Lists of fills, and what holding pays and costs."""

from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from math import nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluator_service.core import checkpoint
from evaluator_service.core.dataset_state import DatasetState
from evaluator_service.core.history import history
from evaluator_service.core.reports import build_reports
from ticktree import Costs, Criteria, Dataset, Evaluator, InvalidInput
from ticktree.durations import DAY, HOUR
from ticktree.fills import Fills
from ticktree_lab import evaluate

START = 19_786 * DAY  # Monday 4 March 2024
DATES = START + DAY * np.arange(5)
POINT, COMMISSION, BPS, PER_ORDER = 10, Fraction(1, 5), 3, Fraction(3, 2)
COSTS = Costs(POINT, float(COMMISSION), cost_bps=BPS)


def tenths(lowest, highest):
    return st.integers(lowest, highest).map(lambda number: Fraction(number, 10))


# A sample's price, and the quantity, price and fee of each fill that led up to it.
FILL = st.tuples(tenths(-4, 4).filter(bool), tenths(990, 1010), tenths(-5, 20))
SAMPLES = st.lists(
    st.tuples(tenths(990, 1010), st.lists(FILL, max_size=4)), min_size=1, max_size=12
)


def cash_ledger(samples):
    """What the account is worth at each sample, and the cash that each trade brought in."""
    cash, position, worth, trades = 0, 0, [], []
    for mark, fills in samples:
        for quantity, price, fee in fills:
            fees = abs(quantity) * (COMMISSION + POINT * price * BPS / 10_000) + PER_ORDER + fee
            flow = -quantity * price * POINT - fees
            closing = min(abs(position) / abs(quantity), 1) if position * quantity < 0 else 1
            if position:
                trades[-1] += flow * closing
            if not position or closing < 1:
                trades.append(flow * (1 - closing) if position else flow)
            cash, position = cash + flow, position + quantity
        worth.append(cash + position * mark * POINT)
    if position:
        trades[-1] += position * mark * POINT
    return worth, trades


def dataset_of(samples):
    times = START + HOUR * np.arange(1, len(samples) + 1)
    rows = [
        (times[row] - len(fills) + place + 1, *map(float, fill))
        for row, (_, fills) in enumerate(samples)
        for place, fill in enumerate(fills)
    ]
    fills = Fills(*(zip(*rows, strict=True) if rows else [[]] * 4))
    prices = [float(mark) for mark, _ in samples]
    return Dataset("x", prices, None, COSTS, times, fills=fills, fee_per_order=float(PER_ORDER))


def report_of(*arguments, **details):
    return evaluate(Dataset("x", *arguments, **details)).reports[0]


@settings(max_examples=300)
@given(SAMPLES)
def test_random_fills_agree_with_a_cash_ledger(samples):
    dataset, (worth, trades) = dataset_of(samples), cash_ledger(samples)
    report, course = evaluate(dataset).reports[0], history(dataset)
    assert course.gain == pytest.approx(np.array(worth, float), abs=1e-9)
    assert course.trades.gain == pytest.approx(np.array(trades, float), abs=1e-9)
    assert (report.trades, report.winning_trades, report.losing_trades) == (
        len(trades),
        sum(gain > 0 for gain in trades),
        sum(gain < 0 for gain in trades),
    )
    assert report.net_profit == pytest.approx(report.gross_profit + report.gross_loss, abs=1e-9)
    paid = -report.total_cost - report.total_slippage
    assert course.trades.cost.sum() == pytest.approx(paid, abs=1e-9)
    fees = [fee for _, fills in samples for *_, fee in fills]
    assert report.total_fill_fees == pytest.approx(-float(sum(fees)), abs=1e-9)
    assert report.total_order_fees == -PER_ORDER * len(fees)


@given(SAMPLES, st.lists(st.integers(0, 12), max_size=5))
def test_cuts_change_no_bit_of_fills_with_everything_that_holding_costs(samples, cuts):
    rng, rows = np.random.default_rng(0), len(samples)
    dataset = replace(
        dataset_of(samples),
        borrow_rate=0.3,
        day_end="04:30 Europe/London",
        funding_rates=rng.choice([nan, 0.001], rows),
        dividends=rng.choice([0, 0.5], rows),
        splits=rng.choice([0, 1, nan, 1.1], rows),
    )
    market, columns = dataset.split()
    state = DatasetState(market)
    for start, stop in pairwise([0, *sorted(cuts), 12]):
        state = checkpoint.restore(market, checkpoint.save(state))
        state.add(columns[start:stop])
    assert build_reports(state, Criteria()) == evaluate(dataset).reports


def test_a_server_books_more_fills_than_one_message_holds(evaluator_address):
    rng, count = np.random.default_rng(0), 200_000
    times = START + np.sort(rng.integers(0, 4 * DAY, count))
    fills = Fills(times, rng.choice([-1, 1], count), rng.uniform(99, 101, count), rng.random(count))
    dataset = Dataset(
        "x",
        [100, 101, 100, 99, 100],
        {"held": [1, 1, 2, 2, 0]},
        times=DATES + 1,
        fills={"filled": fills},
        funding_rates=[0.001] * 5,
        dividends=[0, 1, 0, 0, 0],
        splits=[0, 0, 1.01, 0, 0],
        borrow_rate=0.1,
        currency="EUR",
    )
    with Evaluator(evaluator_address) as client:
        assert client.evaluate(dataset).reports == evaluate(dataset).reports


def test_track_takes_fills_as_they_come(evaluator_address):
    with Evaluator(evaluator_address) as client, client.track(fee_per_order=1) as tracker:
        tracker.add(100, None, times=START + 5, fills=Fills(START + 1, 3, 99.5, -0.25))
        both = Fills([START + 6, START + 7], [-1, -1], [101, 102])
        (report,) = tracker.add(103, None, times=START + 9, fills=both)
    assert report.net_profit == 101 + 102 + 103 - 3 * 99.5 - 3 + 0.25


def test_trades_show_the_real_prices_and_times():
    times = [DATES[1] + 10 * HOUR, DATES[1] + 11 * HOUR, DATES[3] + 9 * HOUR]
    fills = Fills(times, [2, -3, 1], [100.5, 101.5, 103.5], [2, 3, 1])
    trades = history(Dataset("x", [100, 101, 102, 103, 104], times=DATES, fills=fills)).trades
    frame = trades.to_frame()
    assert frame.select(
        "entry_index", "exit_index", "entry_price", "exit_price", "gain"
    ).rows() == [
        (1, 1, 100.5, 101.5, -2),
        (1, 3, 101.5, 103.5, -4),
    ]
    assert frame["exit_time"].dt.hour().to_list() == [11, 9]


def test_the_proportional_fee_is_on_the_price_really_paid():
    dataset = Dataset("x", [120, 130], [100, 0], Costs(cost_bps=100), fills=[100, 110])
    assert evaluate(dataset).reports[0].total_bps_fees == pytest.approx(-210)
    assert history(dataset).trades.exit_price.tolist() == [110]


def test_round_trips_with_no_price_between_two_samples_pay_their_costs():
    fills = Fills(None, [5, -10, 5, 5, -5], rows=[1, 1, 1, 2, 2])
    report = report_of([100] * 3, None, Costs(commission=2, slippage=1), fills=fills)
    assert (report.turnover, report.total_cost, report.total_slippage, report.trades) == (
        30,
        -60,
        -30,
        3,
    )


def test_without_prices_the_fills_own_serve_and_the_report_says_so():
    fills = {"a": Fills(DATES[[0, 4]], [2, -2], [100, 110]), "b": Fills(DATES[[1]], [1], [90])}
    a, b = evaluate(Dataset("x", fills=fills)).reports
    assert (a.net_profit, a.max_drawdown, a.drawdown_days, b.net_profit) == (20, 20, 4, 20)
    assert any("whatever a position lost between two fills" in note for note in a.notes)


def test_funding_is_paid_on_the_position_held_at_its_time():
    times, rates = START + 8 * HOUR * np.arange(4), [0, 0.001, 0.001, 0]
    prices = [40_000, 40_000, 40_050, 40_050]
    report = report_of(prices, [1, 1, 1, 0], times=times, funding_rates=rates)
    assert (report.net_profit, report.total_funding) == pytest.approx((-30.05, -80.05))
    fills = Fills([times[1] - HOUR, times[2] - HOUR], [-1, 1], [40_000, 40_000])
    report = report_of(prices, times=times, fills=fills, funding_rates=rates)
    assert (report.net_profit, report.gross_profit) == pytest.approx((40, 40))


def test_only_a_short_pays_for_borrowing_and_by_the_clock():
    times = START + DAY * np.array([0, 73, 146])
    assert report_of(
        [50] * 3, [-10, 10, 0], times=times, borrow_rate=0.05
    ).net_profit == pytest.approx(-5)
    fills = Fills([times[1] - 2 * DAY - 1, times[1] + 5 * DAY], [-730, 730], [50, 50])
    report = report_of([50] * 3, times=times + 1, fills=fills, borrow_rate=0.05)
    assert report.total_borrowing == pytest.approx(-35)


@pytest.mark.parametrize("side", [1, -1])
def test_a_dividend_is_paid_to_a_long_and_by_a_short(side):
    report = report_of(
        [50, 50, 48, 48.5], np.array([100, 100, 100, 0]) * side, dividends=[0, 0, 2, nan]
    )
    assert (report.net_profit, report.total_dividends) == (50 * side, 200 * side)
    assert report.holding_profit == report.net_profit


@pytest.mark.parametrize("ratio", [1.25, 1.1, 20, 0.1])
def test_a_split_is_neither_a_loss_nor_a_trade(ratio):
    prices, splits = [25, 25.25, 25.375 / ratio, 25.5 / ratio], [0, 0, ratio, 0]
    after = round(100 * ratio)
    for traded in (
        {"positions": [100, 100, after, 0]},
        {"fills": Fills(None, [100, -after], rows=[0, 3])},
    ):
        report = report_of(prices, splits=splits, **traded)
        assert (report.net_profit, report.holding_profit) == pytest.approx((50, 50))
        assert (report.orders, report.trades, report.max_drawdown, report.open_trade) == (
            2,
            1,
            0,
            None,
        )
        assert report.late_net_profit == pytest.approx(25)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fills": Fills(DATES[[1, 0]], [1, 1])}, "Fill 1 of 'position' is earlier"),
        ({"fills": Fills([DATES[4] + DAY], [1])}, "Fill 0 .* after the last price"),
        ({"fills": Fills(DATES[:2], [1, nan])}, "quantity of a fill of 'position' at sample 1"),
        ({"fills": Fills(DATES[:2], [1, 1], [1, np.inf])}, "price of a fill"),
        ({"fills": Fills(DATES[:2], [1, 1], [1])}, "2 quantities but 1 prices"),
        ({"fills": Fills(None, [1], rows=[5])}, "must be from 0 to 4"),
        ({"fills": Fills([1_700_000_123_000], [1])}, "milliseconds"),
        ({"position_limit": 1.5}, "position after a fill .* position_limit of 1.5"),
        ({"times": None}, "the prices need times"),
        ({"positions": [1] * 5}, "either positions or Fills"),
        ({"splits": [0, -2, 0, 0, 0]}, r"splits\[1\]"),
        ({"dividends": [0, np.inf, 0, 0, 0]}, r"dividends\[1\]"),
        ({"fee_per_order": -1}, "fee_per_order .* 0 or more"),
        ({"borrow_rate": nan}, "borrow_rate"),
        ({"name": "two\nlines"}, "control characters"),
        ({"rebase": ["maybe"] * 5}, "true or false"),
    ],
)
def test_bad_input_is_named(changes, message):
    good = Dataset("x", [100] * 5, times=DATES, fills=Fills(DATES[:2], [1, 1]))
    with pytest.raises(InvalidInput, match=message):
        evaluate(replace(good, **changes))
