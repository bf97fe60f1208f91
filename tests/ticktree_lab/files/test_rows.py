import pytest

DISORDERED = "date,close\n2024-01-01,1\n2024-01-03,3\n2024-01-02,2\n2024-01-04,4\n"
TWO_SYMBOLS = (
    "date,ticker,close\n2024-01-01,A,10\n2024-01-01,B,50\n2024-01-02,A,11\n2024-01-02,B,51\n"
)
SIDE_BY_SIDE = """\
Price,Close,Close,Open,Open
Ticker,A,B,A,B
Date,,,,
2024-01-01,10,50,1,1
2024-01-02,11,51,1,1
"""


def test_rows_out_of_order_are_refused_or_sorted(read, refusal):
    assert "line 4" in refusal(DISORDERED)
    assert "--sort" in refusal(DISORDERED)
    assert read(DISORDERED, sort=True).prices.tolist() == [1, 2, 3, 4]


def test_a_reversed_file_reverses_its_ties_too(read):
    file = read("date,close,held\n2024-01-02,3,0\n2024-01-01,2,1\n2024-01-01,1,-1\n")
    assert file.prices.tolist() == [1, 2, 3]
    assert file.tick_columns["held_positions"].tolist() == [-1, 1, 0]


@pytest.mark.parametrize(
    "content",
    [
        TWO_SYMBOLS,
        TWO_SYMBOLS.split("\n", 1)[1],
        TWO_SYMBOLS.replace("ticker", "Wertpapier"),
        SIDE_BY_SIDE,
        "date,A,B\n2024-01-01,10,50\n2024-01-02,11,51\n",
        "date,close_A,close_B\n2024-01-01,10,50\n2024-01-02,11,51\n",
    ],
)
def test_several_symbols_are_never_one_series(read, refusal, content):
    assert "choose one with --" in refusal(content, sort=True)
    assert read(content, symbol="B").prices.tolist() == [50, 51]


def test_a_symbol_that_is_not_there_is_refused(refusal):
    assert "no symbol 'C', only 'A', 'B'" in refusal(TWO_SYMBOLS, symbol="C")


def test_symbols_with_no_column_are_caught_by_their_prices(refusal):
    rows = [f"2024-01-{day:02},{level + day / 10}" for level in (10, 50) for day in range(1, 9)]
    assert "several symbols" in refusal("\n".join(["date,close", *rows]), sort=True)


def test_trades_of_one_time_and_two_sides_are_one_series(read):
    rows = [
        f"2024-01-01 10:00:0{i // 4},{100 + i % 2 / 4},{['BUY', 'SELL'][i % 2]}" for i in range(30)
    ]
    assert len(read("\n".join(["time,price,taker", *rows])).prices) == 30


def test_a_split_is_pointed_out_unless_it_is_marked(read):
    content = "close,rebase\n200,\n201,\n202,\n100.4,{}\n101,\n102,\n"
    assert "line 5 looks like a 2-for-1 stock split" in read(content.format("")).notes[0]
    assert read(content.format("true")).notes == ()
