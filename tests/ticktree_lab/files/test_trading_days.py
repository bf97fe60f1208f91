import numpy as np
import pandas as pd
import pytest

from ticktree.days import trading_days
from ticktree_lab import evaluate
from ticktree_lab.backtesting.series import series_of
from ticktree_lab.files.trading_days import find_day_end


def sessions(zone, opens, hours, step, days=260, last=True):
    """The times of weekday sessions. `opens` is in hours from the start of the session's date."""
    within = pd.timedelta_range(f"{opens}h", f"{opens + hours}h", freq=step)
    within = within if last else within[:-1]
    dates = pd.bdate_range("2023-01-02", periods=days).to_numpy()
    return pd.DatetimeIndex((dates[:, None] + within.to_numpy()).ravel()).tz_localize(zone)


def ns(times):
    return times.as_unit("ns").asi8


@pytest.mark.parametrize("days", [10, 260])
@pytest.mark.parametrize(
    "market",
    [
        ("Australia/Sydney", 10, 6, "1h"),
        ("Pacific/Auckland", 10, 7, "5min"),
        ("America/Chicago", -7, 23, "5min"),
        ("America/Chicago", -7, 23, "1h"),
        ("America/New_York", 4, 16, "15min"),
        ("America/New_York", -7, 24, "5min"),
    ],
)
def test_each_session_is_one_day(market, days):
    times = ns(sessions(*market, days=days, last=False))
    assert len(np.unique(trading_days(times, find_day_end(times).time))) == days


@pytest.mark.parametrize(
    "times",
    [
        sessions("America/New_York", 9.5, 6.5, "5min"),
        sessions("Asia/Tokyo", 9, 6, "5min"),
        sessions("Asia/Tokyo", 0, 0, "1h"),
        pd.date_range("2023-01-02 10:00", periods=24 * 30, freq="1h"),
        pd.date_range("2023-01-02 23:00", periods=120, freq="1min"),
        pd.date_range("2023-01-02 10:00", periods=1440 * 3, freq="1min"),
    ],
)
def test_utc_dates_stay_where_no_session_plainly_crosses_them(times):
    assert find_day_end(ns(times)).time is None


def test_a_file_a_frame_and_a_column_have_the_same_days_and_say_so(write):
    times = sessions("Australia/Sydney", 10, 6, "2h", days=40)
    prices = 700 + np.random.default_rng(0).normal(size=len(times)).cumsum()
    frame = pd.DataFrame({"close": prices, "position": 1}, times)
    path = write(frame.to_csv())
    for result in (evaluate(path), evaluate(frame), evaluate(frame.close, frame.position)):
        assert result.reports[0].days == 40
        assert "--day-end" in result.notes[0]
    assert {series_of(each).day_end for each in (path, frame, frame.close)} == {"14:00 UTC"}
    assert evaluate(path, day_end="00:00").reports[0].days == 48
