import numpy as np
import pytest

from ticktree.errors import InvalidInput


def daily(header, *rows):
    return "\n".join([f"Date,{header}", *(f"2024-05-1{i},{row}" for i, row in enumerate(rows, 3))])


LISTED = "Close,Adj Close,Dividends,Stock Splits,position"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (daily(LISTED, "80,77,0,0,10", "78,78,3,0,10", "79,79,0,0,0"), 20),
        (daily("Close,Adj Close,position", "80,76,10", "76,76,10", "79,79,0"), 30),
        (daily("Close,Adj Close,position", "80,76,-10", "76,76,-10", "79,79,0"), -30),
        (daily("X.Close,X.Adjusted,position", "80,76,10", "76,76,10", "79,79,0"), 30),
        (daily("close,adj_factor,position", "80,1,10", "41,2,20", "42,2,0"), 40),
        (daily("close,cfacpr,position", "80,2,10", "41,1,20", "42,1,0"), 40),
        # This close is adjusted for the split, though not for the dividend.
        (daily(LISTED, "80,77,0,0,10", "80,77,0,4,10", "77,77,3,0,0"), 0),
        (daily("Close,Dividends,Stock Splits,position", "77,0,0,10", "77,3,4,10", "79,0,0,0"), 20),
        (daily("close,dividend,split,position", "80,0,,10", "40,0,2:1,20", "39,1.5,,0"), 10),
        (daily("close,dividend,split,position", "80,,,10", ",,2,", "40,,,20", ",2,,", "38,,,0"), 0),
        (daily("close,split_ratio,position", "80,1,10", "40,0.5,20", "41,1,0"), 20),
        (daily("bid,ask,Stock Splits,position", "80,80,0,10", "40,40,2,20", "41,41,0,0"), 20),
        # A future that is adjusted by adding earns nothing from its roll.
        (daily("close,adjusted,position", "60,65,1", "62,67,1", "68,68,1", "69,69,0"), 4),
    ],
)
def test_a_holder_earns_each_dividend_once(gain, content, expected):
    assert gain(content) == expected


@pytest.mark.parametrize(
    ("prices", "positions"),
    [
        (daily(LISTED, "30,20,0,0,100", "20.2,20.2,0,1.5,150", "21,21,0,0,0"), None),
        (daily(LISTED, "30,20,0,0,100", "20.2,20.2,0,1.5,100", "21,21,0,0,0"), None),
        (daily("Close,Adj Close", "30,20", "20.2,20.2", "21,21"), "2024-05-13,100\n2024-05-15,0"),
        (
            daily("Close,Adj Close", "30,20", "20.2,20.2", "21,21"),
            "date,position,fee\n2024-05-13,100,0\n2024-05-14,150,0\n2024-05-15,0,0",
        ),
    ],
)
def test_a_split_is_neither_a_loss_nor_a_trade(report, prices, positions):
    result = report(prices, positions)
    assert (result.net_profit, result.turnover, result.trades) == (pytest.approx(150), 250, 1)


def test_a_reverse_split(gain):
    assert gain(daily("Close,Adj Close,position", "2,20,100", "21,21,10", "22,22,0")) == 20


def test_the_rounding_of_an_adjusted_close_is_no_dividend(evaluated):
    closes = 50 + np.random.default_rng(0).normal(0, 0.5, 300).cumsum().round(2)
    rows = (f"{close:.2f},{close * 0.8371:.2f},1" for close in closes)
    assert evaluated("\n".join(["close,adj close,position", *rows])).datasets[0].dividends is None


def test_dividends_beside_a_close_that_may_include_them_are_refused(gain):
    content = daily("close,dividend,position", "80,0,10", "78,3,0")
    with pytest.raises(InvalidInput, match="--dividends included or --dividends separate"):
        gain(content)
    assert (gain(content, dividends="separate"), gain(content, dividends="included")) == (10, -20)


def test_a_backtest_reads_a_split_as_a_rebase(read):
    file = read(daily("Close,Adj Close", "30,20", "20.2,20.2", "21,21"))
    assert file.tick_columns["rebase"].tolist() == [False, True, False]


def test_a_row_in_another_unit_is_no_split(evaluated):
    rows = ("488,488,1", "4.9,490,1", "489,489,1", "491,491,1")
    assert evaluated(daily("Close,Adj Close,position", *rows)).datasets[0].splits is None


def test_a_round_trip_over_a_split_is_refused_and_its_fills_are_booked(gain):
    prices = daily("Close,Adj Close", "2,20", "21,21", "22,22")
    assert gain(prices, fills=daily("qty,price", "100,2", "-10,21")) == 10
    trip = "size,entry_time,entry_price,exit_time,exit_price\n100,2024-05-13,2,2024-05-14,21"
    with pytest.raises(InvalidInput, match="held through a split"):
        gain(prices, fills=trip)


def test_fills_at_adjusted_prices_do_not_earn_the_dividend_again(gain):
    prices, fills = daily("Close,Adj Close", "50,48", "48,48"), daily("qty,price", "9,48", "-9,48")
    with pytest.raises(InvalidInput, match="--price-column 'Adj Close'"):
        gain(prices, fills=fills)
    assert gain(prices, fills=fills, price_column="Adj Close") == 0


def test_a_split_that_only_the_price_and_the_position_show_is_refused(gain):
    rows = ("101,10", "100,10", "50,20", "50.5,20", "50,20")
    with pytest.raises(InvalidInput, match=r"line 4: .* split, with 2 in this row"):
        gain(daily("close,position", *rows))
    for ratio, expected in ((2, -10), (1, -510)):
        marked = (f"{row},{ratio if i == 2 else ''}" for i, row in enumerate(rows))
        assert gain(daily("close,position,split", *marked)) == expected
