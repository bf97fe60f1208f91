from zoneinfo import ZoneInfo

import grpc
import numpy as np
import pytest

from evaluator_service.core.history import history
from ticktree import Dataset, InvalidInput
from ticktree.days import trading_days
from ticktree.durations import DAY
from ticktree.v1 import evaluator_pb2 as pb
from ticktree.v1.evaluator_pb2_grpc import EvaluatorServiceStub
from ticktree_lab import evaluate


def report_of(times, prices=None, **details):
    falling = 1000.0 - np.arange(len(times))
    prices = falling if prices is None else prices
    return evaluate(prices, np.ones(len(times)), times=times, **details).reports[0]


def weekdays(first, count):
    return np.busday_offset(first, np.arange(count))


def hours_of(dates, hours, zone):
    """UTC times of some hours on the zone's clock, counted from each date's midnight."""
    clock = (dates[:, None] + np.array(hours, "m8[h]")).ravel().astype("M8[us]").tolist()
    return [moment.replace(tzinfo=ZoneInfo(zone)) for moment in clock]


@pytest.mark.parametrize(
    ("first", "hours", "zone", "day_end"),
    [
        ("2023-09-04", [10, 11, 16], "Australia/Sydney", "00:00"),
        ("2024-02-19", [-7, -1, 9, 16], "America/Chicago", "16:00"),
        ("2024-10-07", [-6, 0, 16, 17], "America/New_York", "17:00"),
    ],
)
def test_sessions_across_midnight_and_a_change_of_clocks_are_one_day(first, hours, zone, day_end):
    dates = weekdays(first, 40)
    times = hours_of(dates, hours, zone)
    assert report_of(times, day_end="00:00 UTC").days > 40
    dataset = Dataset(
        "x", np.arange(len(times)), np.ones(len(times)), times=times, day_end=f"{day_end} {zone}"
    )
    assert evaluate(dataset).reports[0].days == 40
    assert history(dataset).days.tolist() == dates.astype(int).tolist()


def test_a_week_that_opens_at_the_end_of_the_day_has_no_sunday():
    opening = np.array(["2024-03-03T22:00", "2024-03-04T22:00"], "M8[ns]").view(np.int64)
    assert (
        trading_days(opening, "17:00 America/New_York").astype("M8[D]").astype(str).tolist()
        == ["2024-03-04"] * 2
    )


@pytest.mark.parametrize("day_end", ["5pm", "17:00 Mars/Olympus", "25:00", "17:00 ../x", ""])
def test_a_day_end_that_cannot_be_read_is_refused(day_end):
    with pytest.raises(InvalidInput, match="day_end must be"):
        report_of([0, DAY], day_end=day_end)


@pytest.mark.parametrize(
    "dates",
    [
        np.arange("2010-01", "2020-02", dtype="M8[M]").astype("M8[D]"),
        np.arange("2010-01-01", "2020-01-04", 7, dtype="M8[D]"),
    ],
    ids=["monthly", "weekly"],
)
def test_a_drawdown_on_rare_rows_lasts_its_weekdays(dates):
    report = report_of(dates)
    assert report.drawdown_days == pytest.approx(np.busday_count(dates[0], dates[-1]), abs=1)
    assert report.days == len(dates)
    assert report.days_a_year == pytest.approx(len(dates) / 10, rel=0.01)


@pytest.mark.parametrize("step", [2, 3])
def test_a_drawdown_on_rows_every_few_days_lasts_nearly_all_its_weekdays(step):
    dates = weekdays("2010-01-04", 400)[::step]
    assert report_of(dates).drawdown_days == pytest.approx(400, abs=11 * step)


def test_a_week_without_trading_among_daily_rows_counts_for_nothing():
    assert report_of(np.delete(weekdays("2001-09-03", 20), [6, 7, 8, 9])).drawdown_days == 15


@pytest.mark.parametrize(
    ("first", "count"), [("2024-03-04", 5), ("2024-03-07", 4), ("2024-03-04", 400)]
)
def test_weekdays_make_the_same_year_however_few_they_are(first, count):
    prices = 100 + np.random.default_rng(0).normal(0, 1, count).cumsum()
    gains = np.diff(prices, prepend=prices[0])
    sharpe = gains.mean() / gains.std(ddof=1) * np.sqrt(365.25 * 5 / 7)
    assert report_of(weekdays(first, count), prices).sharpe_ratio == pytest.approx(sharpe)


def test_a_market_that_never_closes_has_a_whole_year():
    assert report_of(np.arange("2024-03-04", "2024-03-11", dtype="M8[D]")).days_a_year == 365.25


@pytest.mark.parametrize(
    ("unit", "name"), [(1, "seconds"), (10**3, "milliseconds"), (10**6, "microseconds")]
)
def test_the_server_itself_refuses_times_in_another_unit(evaluator_address, unit, name):
    times = [unit * (1_700_000_123 + 86_400 * day) for day in range(2)]
    request = pb.EvaluateRequest(
        datasets=[{"name": "x", "approaches": ["a"]}],
        batch={"dataset": "x", "prices": [1, 2], "position_matrix": [1, 1], "times_ns": times},
    )
    with (
        grpc.insecure_channel(evaluator_address) as channel,
        pytest.raises(grpc.RpcError) as caught,
    ):
        list(EvaluatorServiceStub(channel).Evaluate(iter([request])))
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert f"which is in {name};" in caught.value.details()
