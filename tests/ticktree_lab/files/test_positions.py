# ruff: noqa: E501 - each case reads best on one line.

import numpy as np
import pytest

from ticktree.errors import InvalidInput
from ticktree_lab import evaluate
from ticktree_lab.files import read_datasets

PRICES = """\
time,price
2024-01-02 10:00,10
2024-01-02 10:01,10.1
2024-01-02 10:01,10.2
2024-01-02 10:03,10.3
"""


def timed(header, *rows):
    return "\n".join([f"time,{header}", *(f"2024-01-02 10:0{row}" for row in rows)])


@pytest.fixture
def join(write):
    def join(content, names=("a",)):
        files = [write(PRICES, f"{name}.csv") for name in names]
        read = read_datasets(files, [write(content, "positions.csv")])
        held = [{k: v.tolist() for k, v in each.positions.items()} for each in read.datasets]
        return held, read.notes

    return join


def test_a_change_lands_on_the_last_sample_of_its_time_or_else_the_next(join):
    held, notes = join(timed("position", "1,1", "2,-2", "9,0"))
    assert held == [{"position": [0, 0, 1, -2]}]
    assert "left out 1 row later than the last price" in notes[0]


def test_each_approach_changes_on_its_own_rows(join):
    held, _ = join("time,position_x,position_y\n2024-01-02 10:03,,1\n2024-01-02 09:00,-1,\n")
    assert held == [{"x": [-1] * 4, "y": [0, 0, 0, 1]}]


def test_a_symbol_column_shares_one_file_among_markets(join):
    held, notes = join(timed("symbol,position", "3,A,1", "0,B,-1", "0,C,1"), "ab")
    assert held == [{"position": [0, 0, 0, 1]}, {"position": [-1] * 4}]
    assert notes == ["positions.csv: left out the rows of 'C'."]


def test_the_symbol_option_picks_the_positions_too(gain):
    assert gain(PRICES, timed("symbol,position", "0,X,10", "0,Y,7", "3,X,0"), symbol="X") == 3


@pytest.mark.parametrize(
    "content", ["position\n1\n0\n-1\n0\n", timed("position", "0,1", "1,0", "1,-1", "3,0")]
)
def test_rows_that_match_the_prices_are_paired_with_them(join, content):
    assert join(content)[0] == [{"position": [1, 0, -1, 0]}]


def test_approaches_and_their_fills_in_a_price_file(evaluated):
    content = "price,Position_Fast,position_slow,fill_price_Fast\n10,1,long,10.1\n,3,,\n11,0.5,Short,\n12,,,\n"
    result = evaluated(content)
    assert result.report("Fast").net_profit == pytest.approx(0.9 + 0.5)
    assert result.report("slow").net_profit == 1 - 1


@pytest.mark.parametrize(
    ("prices", "positions", "options", "expected"),
    [
        (PRICES, timed("position,fill_price", "2,1,10", "3,4,11", "3,0,12"), {}, 48 - 43),
        (PRICES, timed("position,price,commission", "0,100,10.05,1.5", "3,0,10.25,1.5"), {}, 17),
        (PRICES, timed("position,fee,swap", "0,100,1,", "1,100,,-4", "3,0,-0.5,"), {}, 30 - 4.5),
        # This price only repeats the market's, so slippage is still paid.
        (PRICES, timed("position,price", "0,100,10", "3,0,10.3"), {"slippage": 0.01}, 28),
        (PRICES, timed("side,qty,position", "0,buy,100000,100000"), {}, 30000),
        (PRICES, timed("position,multiplier", "0,1,50", "3,0,50"), {}, 15),
        (PRICES, timed("signal", "0,10", "3,0"), {"position_column": "signal"}, 3),
        (PRICES, timed("position,cost", "0,10,5", "3,0,5"), {"ignore_column": ["Cost"]}, 3),
        (timed("close,position,fees", "0,10,5,2", "1,12,5,0", "2,13,0,1"), None, {}, 15 - 3),
        (timed("close,position,fill_price", "0,60,10,50", "1,70,0,55"), None, {"cost_bps": 100}, 39.5),
        (timed("close,position", "0,60,50", "1,61,0"), None, {"fee_per_order": 1.25}, 47.5),
        (timed("close,funding_rate,position", "0,100,0.5,2", "1,,0.01,", "2,110,0.01,0"), None, {}, 15.6),
    ],
)  # fmt: skip
def test_columns_that_change_the_answer_are_used(gain, prices, positions, options, expected):
    assert gain(prices, positions, **options) == expected


def test_a_short_pays_for_borrowing(gain):
    assert gain(
        "date,close,position\n2023-01-01,100,-1\n2024-01-01,100,0", borrow_rate=0.05
    ) == pytest.approx(-5, rel=1e-3)


def test_other_columns_are_named(evaluated):
    result = evaluated(
        timed(
            "close,volume,position,position_id,position_value", "0,10,5,1,777,10", "1,11,5,0,777,0"
        )
    )
    assert [report.approach for report in result.reports] == ["position"]
    assert result.notes == ["prices.csv: did not use 'volume', 'position_id', 'position_value'."]


def test_the_dust_of_a_running_sum_is_flat(report):
    positions = np.cumsum([0.1, 0.2, -0.3, 0] * 2).tolist()
    rows = (f"{p},{u!r}" for p, u in zip([50, 50, 60, 60, 60, 60, 56, 56], positions, strict=True))
    result = report("\n".join(["price,position", *rows]))
    assert (result.trades, result.losing_trades, result.samples_flat) == (2, 1, 4)


@pytest.mark.parametrize(
    ("odd", "drawdown", "remark"),
    [
        ((6000, 64), 30, "divided the price by 100 in 1 row"),
        ((0.6, 64), 30, "multiplied the price by 100 in 1 row"),
        ((0, 0), 10, "skipped 2 rows with no price"),
        ((1234, 64), 10, "did not book the wild price"),
    ],
)
def test_a_wild_price_decides_nothing_and_its_line_is_named(evaluated, odd, drawdown, remark):
    closes = (61, 63, 62, *odd, 66, 65, 68)
    result = evaluated("close,position\n" + "".join(f"{close},10\n" for close in closes))
    expected = (70, drawdown)
    assert (result.reports[0].net_profit, result.reports[0].max_drawdown) == pytest.approx(expected)
    assert any(remark in note and "line 5" in note for note in result.notes)


def test_a_true_crash_is_booked_in_full(report):
    closes = (20, 19.9, 19.8, 18.3, -37.6, 10, 13.8)
    content = "close,position\n" + "".join(f"{close},1\n" for close in closes)
    assert report(content).max_drawdown == pytest.approx(57.6)


@pytest.mark.parametrize("step", ["1h", "5m"])
def test_a_funding_rate_that_is_repeated_between_payments_is_refused(gain, step):
    times = np.datetime64("2024-01-02T00:00") + np.arange(48) * np.timedelta64(
        int(step[0]), step[1]
    )
    rows = "".join(f"{time},100,0.000{1 + row // 8},1\n" for row, time in enumerate(times))
    with pytest.raises(InvalidInput, match="repeated between payments"):
        gain("time,close,funding_rate,position\n" + rows)


def test_a_drawdown_on_weekly_rows_lasts_more_days_than_it_has_rows(write):
    dates = np.datetime64("2020-01-03") + 7 * np.arange(120)
    closes = [100, 2000, *[1990] * 116, 2500, 3000]
    rows = "".join(f"{date},{close},1\n" for date, close in zip(dates, closes, strict=True))
    report = evaluate(write("date,close,position\n" + rows)).reports[0]
    assert [each.name for each in report.conditions if not each.passed] == ["drawdown_days"]


@pytest.mark.parametrize(
    ("content", "names", "cause"),
    [
        (timed("position", "0,1"), "ab", "no symbol column"),
        (timed("symbol,position", "0,a,1"), "ab", "no symbol 'b'"),
        (timed("side,quantity", "0,buy,1"), "a", "with --fills"),
        (timed("position_id,volume", "0,40001234,1"), "a", "with --fills"),
        (timed("Position,Type,Volume", "0,40001234,buy,1"), "a", "ticket numbers"),
        (timed("position", "0,40001234", "1,40001251"), "a", "ticket numbers"),
        (timed("signal", "0,1"), "a", "'signal' may hold positions, orders"),
        (timed("side,position", "0,short,1"), "a", "write short positions as negative"),
        (timed("side,position", "0,sell,1"), "a", "write short positions as negative"),
        (timed("position", "0,1", "1,NaN"), "a", "line 3: 'NaN' in 'position' is not a position"),
        (timed("position,Position", "0,1,1"), "a", "two columns belong to the approach"),
        (timed("position,fill_price_x", "0,1,1"), "a", "has no position column"),
        (timed("position,commission", "0,1,2", "1,1,2"), "a", "a rate or a running total"),
        (timed("position,fee_rate", "0,1,0.001"), "a", "is a rate"),
        (timed("position_x,position_y,fee", "0,1,1,2"), "a", "which approach paid"),
        (timed("position,entry_price", "0,1,9"), "a", "may be what was paid"),
        (timed("position,slippage", "0,1,2"), "a", "--ignore-column 'slippage'"),
        (timed("position,funding_rate", "0,1,0.01"), "a", "belongs in the price file"),
        (timed("position", "0,1") + "\ntime,side,price\n2024-01-02 10:00,buy,1", "a", "2 tables"),
        ("time,position\n2025-01-02 10:00,1\n", "a", "later than the last price"),
        ("position\n1\n0\n", "a", "do not pair off"),
    ],
)
def test_positions_in_doubt_are_refused(join, content, names, cause):
    with pytest.raises(InvalidInput, match=cause):
        join(content, names)


@pytest.mark.parametrize(
    ("closes", "converted"),
    [
        ((0.05, 0.05, 5, 5.2, 5, 0.05, 0.05, 0.06), 0.01),  # An option may truly do this,
        ((31, 30, 3000, 3100, 29, 45, 44), 13),  # and so may electricity.
        ((488, 492, 490, 4.91), 3),
        ((4.88, 492, 490, 491), 3),
    ],
)
def test_a_jump_by_100_times_that_may_be_true_is_never_rewritten(evaluated, closes, converted):
    content = "close,position\n" + "".join(f"{close},1\n" for close in closes)
    with pytest.raises(InvalidInput, match="--unit-jumps keep"):
        evaluated(content)
    assert tuple(evaluated(content, unit_jumps="keep").datasets[0].prices) == closes
    assert evaluated(content, unit_jumps="convert").reports[0].net_profit == pytest.approx(
        converted
    )


@pytest.mark.parametrize(
    ("prices", "positions", "cause"),
    [
        (PRICES, timed("position,type,volume", "0,1201,buy,1", "3,1201,sell,1"), "ticket"),
        (timed("close,Position", "0,10,53001231", "1,11,53001299"), None, "ticket"),
        (PRICES, timed("position,size", "0,long,100", "3,flat,0"), "size of each position"),
        (PRICES, timed("position,txn_cost", "0,1,2", "3,0,2"), "--ignore-column 'txn_cost'"),
        (timed("close,commission", "0,10,2"), timed("position", "0,1"), "belongs beside"),
        (timed("close,borrow_fee_rate", "0,10,0.1"), timed("position", "0,-1"), "--borrow-rate"),
    ],
)
def test_a_column_that_could_change_the_answer_is_not_passed_over(gain, prices, positions, cause):
    with pytest.raises(InvalidInput, match=cause):
        gain(prices, positions)


@pytest.mark.parametrize(
    ("heading", "rate"), [("Funding Rate", "1%"), ("Funding Rate (%)", "1"), ("fundingRate", ".01")]
)
def test_a_funding_rate_may_be_in_per_cent(gain, heading, rate):
    assert gain(timed(f"close,{heading},position", "0,100,,-2", f"1,100,{rate},0")) == 2


def test_every_market_of_one_file_has_its_own_prices_and_fees(write):
    rows = ("0,A,1,10.1,1", "0,B,1,10.2,2", "3,A,0,12,1", "3,B,0,13,0")
    positions = write(timed("symbol,position,Price USD,fee", *rows), "positions.csv")
    result = evaluate([write(PRICES, "A.csv"), write(PRICES, "B.csv")], positions)
    assert [each.net_profit for each in result.reports] == pytest.approx([-0.1, 0.8])
