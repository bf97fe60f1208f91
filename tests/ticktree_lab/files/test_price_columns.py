import numpy as np
import pytest


def walk(seed, count=60, steps=6):
    moves = np.random.default_rng(seed).normal(0, 0.1, count * steps)
    return (100 + moves.cumsum()).round(2).reshape(count, steps)


def bars(seed=0):
    ticks = walk(seed)
    volume = np.random.default_rng(seed).integers(1, 9000, len(ticks))
    return {"o": ticks[:, 0], "h": ticks.max(1), "l": ticks.min(1), "c": ticks[:, -1], "v": volume}


def unnamed(*columns, step=60, order=1):
    times = 1706607000 + step * np.arange(len(columns[0]))
    return "\n".join(
        [",".join(map(str, row)) for row in zip(times, *columns, strict=True)][::order]
    )


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("layout", ["ohlcv", "ochlv", "lhocv", "hlocv", "chlov", "vchlo"])
def test_the_close_is_found_in_any_order_of_bars(read, layout, order):
    columns = bars()
    file = read(unnamed(*(columns[letter] for letter in layout), order=order))
    assert file.prices.tolist() == columns["c"].tolist()


def test_a_header_in_an_unknown_language_is_read_by_its_bars(read):
    columns = bars()
    volumes = [f"{volume}K" for volume in columns["v"]]
    content = unnamed(*(columns[letter] for letter in "cohl"), volumes)
    file = read("Aika,Päätös,Avaus,Ylin,Alin,Vaihto\n" + content)
    assert file.prices.tolist() == columns["c"].tolist()


@pytest.mark.parametrize("layout", ["oc", "lh", "hlc", "ocv"])
def test_unnamed_columns_in_doubt_are_settled_by_the_option(read, refusal, layout):
    columns = bars()
    content = unnamed(*(columns[letter] for letter in layout))
    assert "--price-column" in refusal(content)
    assert read(content, price_column="3").prices.tolist() == columns[layout[1]].tolist()


def test_four_instruments_are_not_bars(refusal):
    levels = [walk(seed)[:, 0] + level for seed, level in enumerate((20, 60, 0, 40))]
    assert "ambiguous which column" in refusal(unnamed(*levels))


def test_unnamed_trades_and_quotes(read):
    columns = bars()
    assert read(unnamed(columns["c"], columns["v"])).prices.tolist() == columns["c"].tolist()
    file = read(unnamed(columns["c"], columns["c"] + 0.02, columns["v"] * 0, step=1))
    np.testing.assert_allclose(file.prices, columns["c"] + 0.01)
    assert file.bids.tolist() == columns["c"].tolist()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("date,open,high,low,volume\n2024-01-01,2,3,1,9\n", "--price-column"),
        ("date,Close,Close.1\n2024-01-01,1,2\n", "columns 2 and 3 are both called 'Close'"),
        ("date,position\n2024-01-01,1\n", "--price-column"),
        ("date,Close,Close\n2024-01-01,1,2\n", "columns 2 and 3 are both called 'Close'"),
    ],
)
def test_no_other_column_stands_in_for_the_close(refusal, content, cause):
    assert cause in refusal(content)


def test_columns_can_be_chosen(read, refusal):
    content = "date,Close,Adj Close,x,y\n2024-01-01,1,2,3,4\n"
    assert read(content, price_column="adj close").prices.tolist() == [2]
    assert read(content, bid_column="x", ask_column="y").prices.tolist() == [3.5]
    assert "not exactly one of its columns" in refusal(content, price_column="z")
