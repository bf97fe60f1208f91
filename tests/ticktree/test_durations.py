from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies

from ticktree import InvalidInput
from ticktree.durations import DAY, HOUR, MINUTE, SECOND, format_duration, parse_duration

FIVE_MINUTES = [
    *("5m", "5min", " 5 m", "5 mins", "5 Mins", "5 minutes", "5-minute", "5MIN", "5T", "M5"),
    *("300s", "300 secs", "300000ms", "PT5M", "00:05:00", "0:05:00", "4m60s", "4 min 60 sec"),
    *(timedelta(minutes=5), pd.Timedelta("5min"), np.timedelta64(5, "m")),
]


@pytest.mark.parametrize("value", FIVE_MINUTES)
def test_ways_to_write_five_minutes(value):
    assert parse_duration(value, "bar") == 5 * MINUTE


@pytest.mark.parametrize(
    ("value", "length"),
    [
        *((text, HOUR) for text in ("1h", "1H", "1 hr", "1 hour", "H1", "PT1H")),
        *((text, DAY) for text in ("1d", "1D", "1 day", "D1", "P1D")),
        ("1 week", 7 * DAY),
        (".5s", SECOND // 2),
        ("250µs", 250_000),
        (pd.Timedelta(1500, "ns"), 1500),
        (0, 0),
    ],
)
def test_other_lengths(value, length):
    assert parse_duration(value, "bar") == length


@pytest.mark.parametrize(
    "value", ["5", 120, "", "m", "5 mi", "1mo", "1 month", "P1M", "1y", "-5m", "1,5m", "05:00", "P"]
)
def test_what_is_no_length_of_time_is_refused(value):
    with pytest.raises(InvalidInput, match="bar must be a length of time"):
        parse_duration(value, "bar")


@pytest.mark.parametrize(
    ("value", "cause"), [("1M", "months"), ("1MS", "months"), ("0.1ns", "less than a nanosecond")]
)
def test_what_would_be_misread_is_refused(value, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_duration(value, "bar")


@given(strategies.integers(0, 10**6), strategies.sampled_from([1, 1000, SECOND, MINUTE, DAY]))
def test_what_is_written_is_read_back(count, unit):
    assert parse_duration(format_duration(count * unit), "bar") == count * unit
