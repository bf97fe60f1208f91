from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ticktree.errors import InvalidInput
from ticktree.fills import Fills
from ticktree_lab import evaluate
from ticktree_lab.backtesting.series import series_of
from ticktree_lab.files import ReadOptions, read_prices

DAYS = pd.date_range("2024-06-03", periods=4)
CLOSES = [10.0, 12.0, 17.0, 15.0]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"Close": CLOSES, "rebase": [np.nan, 1, np.nan, 0]}, DAYS),
        pd.DataFrame({"Close": CLOSES, "rebase": ["false", "true", None, "False"]}, DAYS),
        pd.DataFrame({"Close": [10, np.nan, 17, 15]}, DAYS.tz_localize("Asia/Tokyo")),
        pd.DataFrame({"Close": pd.array([10, None, 17, 15], "Int64")}, DAYS[::-1]),
        pd.DataFrame({"Close": map(Decimal, CLOSES), "date": DAYS.date}),
        pd.DataFrame({"Close": np.float32([1.1, 1.2, 1.3, 1.4])}, DAYS.to_period()),
        pd.DataFrame({"Close": CLOSES, "day": DAYS.date}, DAYS + pd.Timedelta("9h")),
        pd.DataFrame({"Close": CLOSES, "time": DAYS.as_unit("ms").asi8}).iloc[[0, 2, 3]],
        pd.DataFrame({"last": 1.0, "bid": [10, 12, np.nan, 15], "ask": 18.0}, DAYS),
        pd.DataFrame({"symbol": "A", "date": DAYS, "close": CLOSES}).set_index(["symbol", "date"]),
        pd.DataFrame({"Close": CLOSES}, DAYS.tz_localize("+05:30")),
        pl.DataFrame(
            {"date": DAYS.to_numpy(), "close": CLOSES, "rebase": [None, True, None, False]}
        ),
    ],
)
def test_a_frame_and_its_file_are_the_same_ticks(write, frame):
    text = frame.write_csv() if isinstance(frame, pl.DataFrame) else frame.to_csv()
    for own, filed in zip(series_of(frame).ticks, series_of(write(text)).ticks, strict=True):
        np.testing.assert_array_equal(own, filed)


def test_an_empty_or_false_rebase_cell_is_no_roll():
    frame = pd.DataFrame({"close": CLOSES, "position": 1, "rebase": [np.nan, "false", True, None]})
    assert evaluate(frame).reports[0].net_profit == 2 - 2


def test_two_levels_of_labels_name_columns_and_symbols():
    labels = pd.MultiIndex.from_product([["Close", "Open"], ["A", "B"]])
    frame = pd.DataFrame([[1, 2, 3, 4]] * 4, DAYS, labels)
    assert read_prices(frame, ReadOptions(symbol="B")).prices.tolist() == [2] * 4
    with pytest.raises(InvalidInput, match="2 symbols"):
        read_prices(frame.swaplevel(axis=1))


def test_columns_given_beside_a_frame_follow_its_rows():
    frame = pd.DataFrame({"close": [15, 17, np.nan, 10]}, DAYS[::-1])
    assert series_of(frame, held_positions=[4, 3, 2, 1]).ticks.held_positions.tolist() == [1, 3, 4]


@pytest.mark.parametrize(
    "positions",
    [
        [1, 1, 0, 0],
        {"a": [1, 1, 0, 0]},
        pd.Series([1, 0], DAYS[[0, 2]]),
        pd.DataFrame({"a": [1, 0]}, DAYS[[0, 2]]),
        pl.DataFrame({"date": ["2024-06-03", "2024-06-05"], "position": [1, 0]}),
    ],
)
def test_positions_in_any_form_go_with_a_frame_of_prices(positions):
    assert evaluate(pd.DataFrame({"Close": CLOSES}, DAYS), positions).reports[0].net_profit == 7


def test_a_frame_of_fills_goes_with_a_column_of_prices():
    fills = pd.DataFrame({"time": DAYS[[0, 2]], "quantity": [2, -2], "price": [11, 16]})
    for prices, times in ((pd.Series(CLOSES, DAYS), None), (CLOSES, DAYS), (None, None)):
        assert evaluate(prices, fills=fills, times=times).reports[0].net_profit == 10


def test_a_mapping_of_fills_names_the_approaches():
    listed = pd.DataFrame({"time": DAYS[[0, 2]], "quantity": [2, -2], "price": [11, 16]})
    fills = {"a": listed, "b": Fills(DAYS[[1]], [1], [13])}
    result = evaluate(pd.DataFrame({"Close": CLOSES}, DAYS), fills=fills, name="X")
    assert [result.report(name, "X").net_profit for name in fills] == [10, 2]
