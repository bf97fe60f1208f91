from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ticktree import Dataset, InvalidInput
from ticktree.datasets import join_positions
from ticktree_lab import evaluate

PRICES = [100, 99, 98, 110]
POSITIONS = {"a": [1, 1, 1, 0], "b": [0, -1, 1, 1]}
TIMES = [datetime(2024, 3, day, hour, tzinfo=UTC) for day in (4, 5) for hour in (1, 23)]


def test_numpy_pandas_and_polars_agree():
    nanoseconds = np.array([int(time.timestamp()) * 10**9 for time in TIMES])
    expected = evaluate(np.array(PRICES), POSITIONS, commission=2.5, times=nanoseconds)
    assert (expected.reports[0].net_profit, expected.reports[0].days) == (5, 2)
    index = pd.DatetimeIndex(TIMES).tz_convert("Asia/Tokyo")
    for prices, positions, times in (
        (pd.Series(PRICES, index), pd.DataFrame(POSITIONS, index), None),
        (pl.Series(PRICES), pl.DataFrame(POSITIONS), pl.Series(TIMES)),
        (PRICES, POSITIONS, TIMES),
    ):
        assert evaluate(prices, positions, commission=2.5, times=times) == expected


def test_several_markets_by_name():
    result = evaluate({"x": PRICES, "y": PRICES[::-1]}, {"x": POSITIONS, "y": POSITIONS})
    assert result.report("a", "y").net_profit == -10


@pytest.mark.parametrize(
    ("prices", "positions", "more", "message"),
    [
        (PRICES, [1, 0], {}, "4 prices but 2 positions"),
        (["1"], [1], {}, "must hold numbers"),
        ([1, None], [1, 1], {}, r"prices\[1\]"),
        (pd.Series([1, 2]), pd.Series([1, 0], [1, 0]), {}, "different indexes"),
        ([1, 2], [1, 1], {"times": [1_700_000_000, 1_700_000_060]}, "nanoseconds"),
        ([1, 2], [1, 1], {"times": np.array(["2024", "NaT"], "datetime64[s]")}, "no gaps"),
        (Dataset("x", [1], [1]), None, {"commission": 1}, "its own costs"),
    ],
)
def test_what_would_be_misread_is_refused(prices, positions, more, message):
    with pytest.raises(InvalidInput, match=message):
        evaluate(prices, positions, **more)


def test_a_change_takes_effect_at_the_last_sample_of_its_time_or_the_next():
    joined = join_positions([1, 2, 2, 5, 6], [2, 3, 4, 9], [1, 7, -1, 3])
    assert joined.tolist() == [0, 0, 1, -1, -1]


def test_a_notebook_shows_the_verdict_with_names_as_text():
    html = evaluate([1, 2, 3], {"<b>": [1, 1, 0]})._repr_html_()
    assert "&lt;b&gt;" in html
    assert "<table" in html
