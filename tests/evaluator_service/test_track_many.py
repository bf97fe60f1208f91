import asyncio
from dataclasses import asdict, replace

import grpc
import numpy as np
import pandas as pd
import pytest

from evaluator_service.core import track_checkpoint
from evaluator_service.core.run import evaluate_datasets
from evaluator_service.core.tracking import TrackedPortfolio
from tests import harness
from tests.evaluator_service.core.test_portfolios import START, market
from ticktree import (
    AsyncEvaluator,
    Costs,
    DataLoss,
    Dataset,
    Evaluator,
    InvalidInput,
    LimitExceeded,
    Unsupported,
)
from ticktree.datasets import OPTIONAL_COLUMNS
from ticktree.durations import HOUR
from ticktree.fills import Fills
from ticktree.portfolios import Account
from ticktree.v1 import evaluator_pb2 as pb
from ticktree.v1.evaluator_pb2_grpc import EvaluatorServiceStub

MARKETS = [market("x", 1), market("y", 2, currency="EUR"), market("z", 3, day_end="22:00")]
ACCOUNT = {"capital": 1e4, "currency": "USD", "rates": {"EUR": 1.1}}


@pytest.fixture
def client(evaluator_address):
    with Evaluator(evaluator_address) as client:
        yield client


def rough(dataset, seed):
    """The same with quotes, financing, a split, a bad print and a crash, on shared times."""
    random, prices = np.random.default_rng(seed), dataset.prices.copy()
    prices[100], prices[150:] = 1e4, prices[150:] - 60
    prices[200:] /= 2
    return replace(
        dataset,
        prices=prices,
        times=START + 5 * HOUR * np.arange(300),
        bids=np.where(random.random(300) < 0.1, np.nan, prices - 0.01),
        asks=prices + 0.01,
        rebase=random.random(300) < 0.02,
        funding_rates=random.choice([np.nan, 1e-4], 300),
        dividends=random.choice([0, 0.01], 300),
        splits=np.where(np.arange(300) == 200, 2.0, np.nan),
        fills={name: prices + random.choice([np.nan, 0.02], 300) for name in "ab"},
    )


def opened(client, datasets, name="", **options):
    terms = {
        each.name: {"costs": each.costs, "currency": each.currency, "day_end": each.day_end}
        for each in datasets
    }
    return client.track_many(terms, name, approaches=["a", "b"], **ACCOUNT | options)


def arguments(datasets, rows):
    """What `add` takes for one row or a slice of every market."""

    def cut(column):
        return {k: v[rows] for k, v in column.items()} if isinstance(column, dict) else column[rows]

    return {
        name: {each.name: cut(getattr(each, name)) for each in datasets}
        for name in ("prices", "positions", "fills", *OPTIONAL_COLUMNS)
        if getattr(datasets[0], name) is not None
    }


def assert_same_as_evaluate(tracker, datasets):
    expected = evaluate_datasets(datasets, **ACCOUNT)
    assert tracker.fetch_reports() == expected.reports
    totals = {total.approach: total for total in tracker.totals}
    for found, wanted in zip(tracker.fetch_portfolios(), expected.portfolios, strict=True):
        wanted.returns.months = wanted.returns.years = []
        assert found == wanted
        total = asdict(totals[found.approach])
        assert total == pytest.approx({name: getattr(found, name) for name in total})


@pytest.mark.parametrize("call", ["add", "send"])
def test_a_sample_of_each_market_at_a_time_gives_what_evaluate_gives(client, call):
    datasets = [rough(each, seed) for seed, each in enumerate(MARKETS)]
    with opened(client, datasets) as tracker:
        for row in range(300):
            getattr(tracker, call)(**arguments(datasets, row))
        assert_same_as_evaluate(tracker, datasets)
        assert tracker.fetch_reports()[0].wild_prices == 1
        assert tracker.samples == 900


def test_histories_on_different_calendars_are_joined_by_time(client):
    datasets = [market("x", 1, rows=50_000), market("y", 2, rows=30_000, currency="EUR")]
    with opened(client, datasets) as tracker:
        tracker.add(**arguments(datasets, slice(None)))
        assert_same_as_evaluate(tracker, datasets)


def test_markets_may_tick_one_at_a_time(client):
    ticks = sorted(
        (each.times[row], at, row) for at, each in enumerate(MARKETS) for row in range(300)
    )
    with opened(client, MARKETS) as tracker:
        for _, at, row in ticks:
            tracker.send(**arguments([MARKETS[at]], row))
        tracker.flush()
        assert tracker.samples == 900
        found, wanted = tracker.fetch_portfolios(), evaluate_datasets(MARKETS, **ACCOUNT).portfolios
        assert [each.max_drawdown for each in found] == [each.max_drawdown for each in wanted]


def test_lists_arrays_series_and_fills_serve_too(client):
    with client.track_many(["x", "y"], costs=Costs(commission=1)) as tracker:
        assert tracker.fetch_portfolios() == []
        tracker.add([100, 50], np.array([1, -1]), times=START)
        tracker.add(
            pd.Series({"y": 48.0, "x": 101.0}), pd.Series({"y": -1, "x": 1}), times=START + 1
        )
        fills = {"x": Fills([START + 2], [-1], [105])}
        (total,) = tracker.add({"x": 103, "y": 47}, {"y": -1}, times=START + 3, fills=fills)
        assert total.net_profit == (5 - 2) + (3 - 1)


def test_a_price_with_no_fill_keeps_the_position(client):
    bought = Fills([START], [2], [100])
    with client.track() as tracker:
        tracker.add(100, None, times=START, fills=bought)
        tracker.send(101, None, times=START + 1)
        assert tracker.add(103, None, times=START + 2)[0].net_profit == 6
    with client.track_many({"x": {}, "y": {}}) as tracker:
        tracker.add({"x": 100, "y": 50}, None, times=START, fills={"x": bought})
        assert tracker.add({"x": 104, "y": 49}, None, times=START + 1)[0].net_profit == 8


def test_a_late_sample_counts_at_the_present_and_currencies_stay_apart(client):
    markets = {"x": {"currency": "USD"}, "y": {"currency": "USD"}, "z": {"currency": "EUR"}}
    with client.track_many(markets) as tracker:
        tracker.add([10, 10, 10], 1, times=START)
        tracker.add({"x": 7, "z": 11}, 1, times=START + 9)
        dollars, euros = tracker.add({"y": 13}, 1, times=START + 5)
        assert (dollars.net_profit, dollars.max_drawdown, euros.net_profit) == (0, 0, 1)


@pytest.mark.parametrize(
    ("prices", "positions", "times", "cause"),
    [
        ([1, np.nan], 1, START + 1, r"prices\[1\] in data set 'y'"),
        ([1, 1], [1, 9], START + 1, "in data set 'y' is 9.0, which is beyond the position_limit"),
        ([1, 1], 1, [START, START - 1], "in data set 'y' is earlier"),
        ([1, 1], 1, None, "must all have times"),
        ([1, 1], 1, 1_700_000_000_001, "milliseconds"),
        ([1, 1, 1], 1, START, "one value for each of the 2 markets"),
        ({"w": 1}, 1, START, "'w', which is no tracked market"),
        ({"x": 1}, {"y": 1}, START, "positions names 'y'"),
        ({"x": 1, "y": 1}, {"x": 1}, START, "positions or fills must be given"),
    ],
)
def test_a_refused_add_counts_nothing(client, prices, positions, times, cause):
    with client.track_many({"x": {}, "y": {"position_limit": 2}}) as tracker:
        tracker.add([1, 1], 1, times=START)
        with pytest.raises(InvalidInput, match=cause):
            tracker.add(prices, positions, times=times)
        assert (tracker.add([2, 3], 1, times=START + 1)[0].net_profit, tracker.samples) == (3, 4)


def test_a_killed_replica_reaches_no_caller_and_the_gauges_show_the_total():
    datasets = [rough(each, seed) for seed, each in enumerate(MARKETS)]
    with (
        harness.evaluator() as replica,
        Evaluator(replica.address, timeout=60) as client,
        opened(client, datasets, "desk") as tracker,
    ):
        for row in range(280):
            tracker.add(**arguments(datasets, row))
        replica.kill()
        for row in range(280, 300):
            tracker.send(**arguments(datasets, row))
        replica.restart()
        assert_same_as_evaluate(tracker, datasets)
        gain = replica.metric("ticktree_track_gain", stream="desk", approach="a")
        assert gain == tracker.totals[0].net_profit


@pytest.mark.parametrize("rows", [0, 101, 151])  # After the last two, a price is in doubt.
def test_a_checkpoint_outlives_its_tracker(client, rows):
    datasets = [rough(each, seed) for seed, each in enumerate(MARKETS)]
    with opened(client, datasets) as tracker:
        tracker.add(**arguments(datasets, slice(rows)))
        checkpoint = tracker.fetch_checkpoint()
    with opened(client, datasets, checkpoint=checkpoint) as resumed:
        assert (resumed.samples, resumed.totals) == (3 * rows, tracker.totals)
        resumed.add(**arguments(datasets, slice(rows, None)))
        assert_same_as_evaluate(resumed, datasets)


def test_a_checkpoint_is_checked_and_does_not_grow():
    def tracked(rows, capital=1.0):
        parts = [market(name, 1, rows).split() for name in "xy"]
        portfolio = TrackedPortfolio([declared for declared, _ in parts], Account(capital))
        portfolio.add((declared.name, samples) for declared, samples in parts)
        return portfolio

    saved = track_checkpoint.save(tracked(1000))
    assert len(track_checkpoint.save(tracked(100_000))) < 1.1 * len(saved)
    impossible = tracked(10)
    impossible.totals[0].totals["day_squares"] = np.nan
    for checkpoint, error in (
        (saved[:-1], DataLoss),
        (saved[:50] + bytes([saved[50] ^ 1]) + saved[51:], DataLoss),
        (track_checkpoint.save(impossible), DataLoss),
        (saved[:4] + b"\x02" + saved[5:], Unsupported),
        (track_checkpoint.save(tracked(10, capital=2.0)), InvalidInput),
    ):
        with pytest.raises(error):
            track_checkpoint.restore(tracked(0), checkpoint)


def test_too_many_markets_are_refused(client):
    with pytest.raises(LimitExceeded, match="at most 1,000 data sets"):
        client.track_many(map(str, range(1001)))


def test_rows_sent_twice_count_once_and_only_totals_come_unasked(evaluator_address):
    def rows(first, places, prices):
        batch = {"first_index": first, "prices": prices, "position_matrix": [1] * len(prices)}
        return pb.TrackRequest(batch=batch, row_datasets=places)

    start = {"datasets": [{"name": name, "approaches": ["a"]} for name in "xy"]}
    requests = [rows(0, [0, 1], [5, 7]), rows(1, [1, 1, 0], [7, 9, 6]), rows(4, [2], [1])]
    with grpc.insecure_channel(evaluator_address) as channel:
        call = EvaluatorServiceStub(channel).Track(iter([pb.TrackRequest(start=start), *requests]))
        *_, reply = (next(call) for _ in range(3))
        assert (reply.samples, reply.totals[0].net_profit) == (4, 3)
        assert not any((reply.reports, reply.portfolios, reply.checkpoint))
        with pytest.raises(grpc.RpcError, match="from 0 to 1"):
            next(call)


def test_what_one_market_is_sent_is_copied_and_counted_in_order(client):
    prices, buffer = np.arange(100.0, 200.0), np.empty(10)
    with client.track() as tracker:
        for price in prices[:80]:
            tracker.send(price, 1)
        for start in (80, 90):
            buffer[:] = prices[start : start + 10]
            tracker.send(buffer, np.ones(10))
        harness.eventually(lambda: tracker.samples == 100)
        tracker.send(200, 0)
    whole = Dataset("prices", [*prices, 200], [1] * 100 + [0])
    assert tracker.reports == evaluate_datasets([whole]).reports


def test_a_refused_send_is_raised_once_and_takes_no_other_with_it(client):
    with client.track() as tracker:
        with pytest.raises(InvalidInput, match=r"An earlier send was not counted: prices\[2\]"):  # noqa: PT012
            try:
                for price in (100, 101, np.nan):
                    tracker.send(price, 1)
                tracker.send(103, 1)
            finally:
                tracker.flush()
        (report,) = tracker.add(104, 1)
        assert (report.samples, report.net_profit) == (4, 4)


def test_asyncio_keeps_the_order_of_sends_and_adds(evaluator_address):
    async def trade():
        async with AsyncEvaluator(evaluator_address) as client:
            async with await client.track_many(["x", "y"]) as many:
                await many.send([10, 10], 1)
                totals, _ = await asyncio.gather(many.add([11, 11], 0), many.send([20, 20], 1))
                (portfolio,) = await many.fetch_portfolios()
            async with await client.track() as one:
                await one.send(10, 1)
                await one.send(12, 1)
                await one.flush()
                return totals[0].net_profit, portfolio.net_profit, many.samples, one.samples

    assert asyncio.run(trade()) == (2, 2, 6, 2)


def test_a_sample_with_more_fills_than_a_message_holds_is_refused_by_name(client):
    fills = Fills(None, np.ones(200_000), rows=np.zeros(200_000, int))
    with pytest.raises(LimitExceeded, match="200,000 fills"):
        client.evaluate(Dataset("x", [1.0], fills=fills))
    with client.track() as tracker:
        for call in tracker.add, tracker.send:
            with pytest.raises(LimitExceeded, match="200,000 fills"):
                call([1.0], fills=fills)
        assert tracker.add(1.0, 1)[0].samples == 1
