# ruff: noqa: E501 - each case reads best on one line.

import numpy as np
import pytest


def quoted(header, *rows):
    lines = (f"2024-04-08 10:00:0{second},{row}" for second, row in enumerate(rows))
    return "\n".join([f"time,{header}", *lines])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        # The last price bounces between quotes that never move.
        (quoted("price,bid,ask,position", *["20,20,20.2,10", "20.2,20,20.2,0"] * 3), -6),
        (quoted("last,bid,ask,position", "3,3.4,3.5,100", "3,3.5,3.6,100", "3.7,3.3,3.4,0"), -20),
        (quoted("last,bid,ask,position", "800,800,801,1", "0,800,801,1", "805,805,806,0"), 4),
        (quoted("bid,ask,last,position", "90,90.02,90,100", "90.4,90.42,90.4,100", "-1,90.52,90.5,0"), 48),
        (quoted("bid,ask,position", "90,90.02,100", "0.01,99999,0", "91,91.02,0"), -2),
        (quoted("bid,ask,position", "90,90.02,100", "90.12,90.1,0"), 8),
        # The quote is stale once a trade lies outside it.
        (quoted("last,bid,ask,position", "50,50,50.2,10", "50.2,,,10", "53,,,0"), 27),
    ],
)  # fmt: skip
def test_trades_cross_the_real_quotes(gain, content, expected):
    assert gain(content) == expected


def test_a_bid_of_zero_is_no_drawdown_and_its_line_is_named(evaluated):
    rows = ("700,701,1", "720,721,1", "0,695,1", "694,695,1", "712,713,0")
    result = evaluated(quoted("bid,ask,position", *rows))
    assert (result.reports[0].net_profit, result.reports[0].max_drawdown) == (11, 26)
    assert "as no quote in 1 row, the first at line 4" in result.notes[0]


@pytest.mark.parametrize(
    "names",
    [
        "bid_price_1,ask_price_1",
        "bidPrice1,askPrice1",
        "bids[0].price,asks[0].price",
        "Bid1,Ask1",
        "X.Bid,X.Ask",
    ],
)
def test_the_first_level_of_a_book_is_the_quote(gain, names):
    rows = ("700.5,700,701,699,702,10", "702.5,702,703,701,704,0")
    assert gain(quoted(f"last_price,{names},bid_price_2,ask_price_2,position", *rows)) == 10


def test_a_chosen_column_that_is_no_last_price_replaces_the_quotes(read):
    content = quoted("last,vwap,bid,ask", "5,6,7,8")
    assert read(content, price_column="last").prices.tolist() == [7.5]
    assert read(content, price_column="vwap").bids is None


@pytest.mark.parametrize("names", ["bid_size,ask_size", "bidVolume,askVolume", "BIDSIZ,OFRSIZ"])
def test_the_sizes_of_quotes_never_stop_a_file(read, names):
    file = read(quoted(f"{names},bid,ask", "5,inf,10,11", "many,,10,12", "0,-2,10,13"))
    assert file.prices.tolist() == [10.5, 11, 11.5]
    sizes = [file.tick_columns[name] for name in ("bid_sizes", "ask_sizes")]
    np.testing.assert_array_equal(sizes, [[5, np.nan, 0], [np.nan, np.nan, -2]])


def test_the_largest_float_is_no_quote(gain):
    assert gain("bid,ask,position\n100,101,1\n100,1.7976931348623157e308,1\n110,111,0") == 9


@pytest.mark.parametrize(
    "rows",
    [
        ("0,B,100,1", "0,A,101,1", "1,B,100,1", "1,A,101,1"),
        ("0,bid,100,1", "1,ask,101,1", "2,bid,99,0", "3,ask,102,1"),
    ],
)
def test_the_changes_of_a_book_are_not_trades(refusal, rows):
    lines = (f"2024-04-08 09:00:0{row}" for row in rows)
    assert "order book" in refusal("\n".join(["time,side,price,size", *lines]))
