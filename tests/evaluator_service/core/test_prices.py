"""Quotes, wild prices and dust. Every market here is simulated, but for crude oil's closes."""

from math import nan

import numpy as np
import pytest

from evaluator_service.core import checkpoint
from evaluator_service.core.dataset_state import DatasetState
from evaluator_service.core.history import history
from evaluator_service.core.reports import build_reports
from ticktree import Costs, Criteria, Dataset, Evaluator, InvalidInput
from ticktree_lab import evaluate

YEN = np.round(157.25 + np.random.default_rng(0).normal(0, 0.01, 300).cumsum(), 3)


def report_of(prices, positions, **details):
    return evaluate(Dataset("x", prices, positions, **details)).reports[0]


def test_the_price_is_the_mid_beside_a_stale_last_price():
    quotes = {"bids": [2.40, 2.45, 2.35], "asks": [2.50, 2.55, 2.45]}
    report = report_of([2.0, 2.0, 2.6], [10, 10, 0], costs=Costs(point_value=100), **quotes)
    assert report.net_profit == pytest.approx(-150)


@pytest.mark.parametrize("bid", [0, -1, nan, 0.01])
def test_a_false_bid_is_no_loss(bid):
    dataset = Dataset(
        "x", None, [100, 100, 0], bids=[170, 170.5, bid], asks=[170.02, 170.52, 170.62]
    )
    report = evaluate(dataset).reports[0]
    assert (report.net_profit, report.bad_quotes) == (pytest.approx(58), 1)
    assert history(dataset).bad_quote_rows.tolist() == [2]


@pytest.mark.parametrize("first", [nan, 0])
def test_samples_before_any_price_are_refused(first):
    with pytest.raises(InvalidInput, match=r"Sample 0 .* no real quote or price"):
        report_of(None, [1, 1], bids=[first, 50], asks=[first, 51])


@pytest.mark.parametrize("row", [1, 2, 40, 298])
@pytest.mark.parametrize("wild", [0, -1, 15.725, 1572.5, 15_725])
def test_a_wild_price_that_comes_back_is_not_booked(row, wild):
    clean, rough, positions = YEN.copy(), YEN.copy(), np.where(np.arange(300) < row, 1e4, 2e4)
    clean[row], rough[row] = YEN[row - 1], wild
    report, expected = report_of(rough, positions), report_of(clean, positions)
    assert report.wild_prices == 1
    assert history(Dataset("x", rough, positions)).wild_rows.tolist() == [row]
    for name in ("net_profit", "max_drawdown", "max_gain", "trend_residual", "tolerance"):
        assert getattr(report, name) == getattr(expected, name)


def test_a_trade_at_a_quote_in_the_wrong_unit_pays_the_usual_spread():
    quotes = {"bids": [50, 51, 5100, 51], "asks": [50.1, 51.1, 5110, 51.1]}
    assert report_of(None, [1, 1, 0, 0], **quotes).net_profit == pytest.approx(0.9)


def test_a_print_one_percent_off_is_wild_once_the_usual_move_is_known():
    rough = YEN * np.where(np.arange(300) == 100, 1.01, 1)
    assert report_of(rough, np.ones(300)).wild_prices == 1


@pytest.mark.parametrize("after", [[], [80.1], [80.1, 157.2, 157.3], [130, 130.1]])
def test_a_crash_is_booked_in_full(after):
    report = report_of([*YEN, 80, *after], np.ones(301 + len(after)))
    assert report.max_drawdown == pytest.approx(YEN.max() - 80)
    assert (report.wild_prices, report.last_price_in_doubt) == (0, not after)


def test_crude_oil_was_really_below_zero():
    prices = [*np.tile([20.11, 19.87], 50), 18.27, -37.63, 10.01, 13.78]
    assert report_of(prices, np.ones(104)).max_drawdown == pytest.approx(20.11 + 37.63)


def test_a_price_in_doubt_outlives_a_checkpoint():
    dataset = Dataset(
        "x", [*YEN[:50], 1572.5, *YEN[50:]], np.arange(301) % 3 - 1, Costs(cost_bps=1)
    )
    market, samples = dataset.split()
    state = DatasetState(market)
    state.add(samples[:51])
    state = checkpoint.restore(market, checkpoint.save(state))
    assert state.in_doubt
    state.add(samples[51:])
    assert build_reports(state, Criteria()) == evaluate(dataset).reports


def test_one_bad_print_in_a_live_loop_leaves_no_drawdown(evaluator_address):
    prices = [157.25, 157.26, 157.24, 1572.4, 157.25]
    with Evaluator(evaluator_address) as client, client.track() as tracker:
        reports = [tracker.add(price, 10_000)[0] for price in prices]
    assert [report.last_price_in_doubt for report in reports] == [False] * 3 + [True, False]
    assert reports[-1].max_drawdown == pytest.approx(200)
    assert reports[-1] == evaluate(prices, [10_000] * 5).reports[0]


@pytest.mark.parametrize("size", [1e-6, 1, 1e9])
def test_dust_is_flat_and_no_order(size):
    positions = size * np.cumsum([0.1, 0.2, -0.3, 0] * 2)
    prices = [100, 100, 110, 110, 110, 110, 104, 104]
    report = report_of(prices, positions)
    assert (report.trades, report.samples_flat, report.open_trade) == (2, 4, None)
    assert report.profit_factor == pytest.approx(3 / 1.8)
    assert report_of([1, 2, 3], size * np.array([0.3, 0.1 + 0.2, 0.3])).orders == 1


@pytest.mark.parametrize("size", [1, 1000, 1e6])
def test_dust_of_single_precision_is_flat_too(size):
    orders = np.array([0.1, 0.6, -0.7, 0], "f4") * np.float32(size)
    assert report_of([1, 2, 3, 4], orders.cumsum()).samples_flat == 2
    assert report_of([1, 2, 3], [1e7, 1, 1]).samples_flat == 0


def test_dust_alone_is_flat_but_a_small_position_is_not():
    assert report_of([1, 2], [5.6e-17, 5.6e-17]).position_limit_assumed
    assert report_of([1, 2, 3], [1, 1e-8, 1e-8]).samples_long == 3
