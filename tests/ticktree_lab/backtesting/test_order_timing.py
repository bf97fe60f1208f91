"""Backtests of quotes with sizes: the choice of model, the delay and timing. All are simulated."""

import json

import numpy as np
import polars as pl
import pytest

from ticktree import InvalidInput, Settings, Ticks
from ticktree.durations import HOUR, MILLISECOND, SECOND
from ticktree_lab import backtest, simulated_book, tune
from ticktree_lab.backtesting.booking import BookedSamples
from ticktree_lab.backtesting.order_timing import Crossings, ImaginedOrders
from ticktree_lab.backtesting.series import TickSeries
from ticktree_lab.cli.main import run
from ticktree_lab.simulated import START_NS

QUOTES = simulated_book.queues(30_000, seed=1)


def quotes_at(times_ns, mids, **columns):
    mids = np.asarray(mids, float)
    return Ticks.of(
        START_NS + np.asarray(times_ns), mids, bids=mids - 0.5, asks=mids + 0.5, **columns
    )


def booked(ticks, rows=None, flagged=(), **options):
    rows = np.arange(len(ticks.prices)) if rows is None else np.array(rows)
    settings = Settings(style="aggressive", **options)
    return BookedSamples.of(TickSeries("x", ticks), rows, np.isin(rows, flagged), settings)


BURST = quotes_at(np.array([0, 400, 1000, 1300, 5000, 5100]) * 1000, [10, 11, 12, 13, 14, 15])
TARGETS = np.arange(1.0, 7)


@pytest.mark.parametrize(
    ("ticks", "options", "held"),
    [
        (BURST, {}, [0, 0, 1, 4, 4, 6]),
        (BURST, {"delay": "0"}, [1, 2, 3, 4, 5, 6]),
        (BURST, {"delay": "4ms"}, [0, 0, 0, 2, 3, 6]),
        (BURST, {"flagged": [2]}, [0, 0, 0, 4, 4, 6]),
        (BURST._replace(rebase=np.arange(6) == 2), {}, [0, 2, 2, 4, 4, 6]),
        (BURST._replace(bids=None, asks=None), {}, [1, 2, 3, 4, 5, 6]),
        (BURST._replace(bids=None, asks=None), {"delay": "1ms"}, [0, 0, 1, 4, 4, 6]),
    ],
)
def test_an_order_is_filled_at_the_tick_that_stands_after_its_delay(ticks, options, held):
    assert booked(ticks, **options).filled(TARGETS).tolist() == held


def test_an_order_may_be_filled_at_a_tick_that_its_bar_skipped():
    samples = booked(BURST, rows=[0, 4])
    assert (samples.asks.tolist(), samples.filled(TARGETS[:2]).tolist()) == ([12.5, 15.5], [1, 2])


def test_a_gain_that_needs_fills_within_microseconds_is_gone_by_default():
    # Each burst is three steps one way, 10 µs apart.
    steps = np.repeat(np.random.default_rng(0).choice([-1.0, 1.0], 2000), 3)
    rows = np.arange(len(steps))
    ticks = quotes_at(rows // 3 * SECOND + rows % 3 * 10_000, 5000 + 10 * np.cumsum(steps))

    def gain(**options):
        styles = backtest(ticks, style="aggressive", threshold_bps=0, **options).styles
        return styles["aggressive"].report.net_profit

    assert gain(delay=0) > 10_000 > 1000 > gain()


def test_a_delay_needs_times():
    with pytest.raises(InvalidInput, match="delay needs times"):
        backtest([1.0, 2.0], delay="1ms")


@pytest.mark.parametrize(("delay_ns", "saved"), [(0, 0.5), (100 * MILLISECOND, 0.45)])
def test_the_saving_on_a_sawtooth_is_what_the_clock_gives(delay_ns, saved):
    # The mid is high for a second and low for a second. Half of all orders save one spread.
    rows = np.arange(2001)
    orders = ImaginedOrders.on(quotes_at(rows * SECOND, 100 + rows % 2), 10 * SECOND, delay_ns)
    saving = orders.saving(Crossings(buyer=rows % 2 == 0, seller=rows % 2 == 1))
    # With a delay, a tenth of those would have got the better price by crossing at once.
    assert saving.spreads == pytest.approx(saved, abs=0.01)
    assert saving.standard_error < 0.01
    assert orders.saving(Crossings(rows >= 0, rows >= 0)).spreads == 0


def test_no_order_is_open_across_a_pause():
    rows = np.arange(200)
    ticks = quotes_at(rows * SECOND + HOUR * (rows >= 100), 100 - 50 * (rows >= 100))
    orders = ImaginedOrders.on(ticks, 10 * SECOND, 0)
    assert orders.saving(Crossings(buyer=rows < 0, seller=rows >= 0)).spreads == 0
    assert ImaginedOrders.on(ticks, 100 * SECOND, 0) is None


def test_on_noise_the_saving_is_within_its_standard_error():
    timings = [
        backtest(simulated_book.noise(20_000, seed), style="aggressive").timing
        for seed in range(12)
    ]
    scores = [each.imbalance.spreads / each.imbalance.standard_error for each in timings]
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.6


def test_backtest_and_tune_choose_the_book_model_for_quotes_with_sizes():
    result = backtest(QUOTES, deadline="10s")
    assert result.settings.model == "book"
    assert result.timing.advice.spreads > 3 * result.timing.advice.standard_error
    assert "within 10s saved 0." in repr(result)
    assert {each.model for each in tune(QUOTES, cost_bps=0).candidates.values()} == {"book"}
    both = tune(QUOTES, models="book,mixture", bars="0", thresholds="0,1", styles="aggressive")
    assert len(both.candidates) == 3

    other = backtest(QUOTES, threshold_bps=0.1)
    assert (other.settings.model, other.timing) == ("mixture", None)
    assert "does not read the sizes" in repr(other)
    unsized = QUOTES._replace(bid_sizes=None, ask_sizes=None)
    assert backtest(unsized).settings.model == "mixture"
    assert "has no sizes" in repr(backtest(unsized, model="book"))


def test_the_command_writes_forecasts_and_advice_that_evaluate_reads_back(tmp_path, capsys):
    def answer(*words):
        assert run([*map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    file, written, page = (tmp_path / name for name in ("book.csv", "decisions.csv", "page.html"))
    columns = {
        name.removesuffix("s"): getattr(QUOTES, name)
        for name in ("bids", "asks", "bid_sizes", "ask_sizes")
    }
    pl.DataFrame({"time": QUOTES.times_ns, **columns}).write_csv(file)
    options = "--style", "aggressive", "--delay", "50ms", "--decisions", written, "--report", page
    found = answer("backtest", file, *options)
    assert found["timing"]["delay_ns"] == 50 * MILLISECOND
    assert found["timing"]["advice"]["spreads"] > 0
    decisions = pl.read_csv(written)
    assert decisions["p_next_up"].to_list() == backtest(QUOTES).decisions.p_next_up.tolist()
    assert set(decisions["seller_advice"]) == {"cross", "wait"}
    (report,) = answer("evaluate", written)["reports"]
    assert report["net_profit"] == pytest.approx(found["styles"]["aggressive"]["net_profit"])
    assert "Spreads saved by timing an order within 30s" in page.read_text("utf-8")
