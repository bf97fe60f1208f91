import numpy as np
import pytest

from ticktree.errors import InvalidInput
from ticktree_lab.files import read_prices, with_positions

PRICES = """\
time,price
2024-01-02 10:00,10
2024-01-02 10:01,10.1
2024-01-02 10:01,10.2
2024-01-02 10:03,10.3
"""


@pytest.fixture
def join(write):
    def join(content, names=("a",)):
        files = [read_prices(write(PRICES, f"{name}.csv")) for name in names]
        return with_positions(files, write(content, "positions.csv"))

    return join


def test_a_change_lands_on_the_last_sample_of_its_time_or_else_the_next(join):
    (file,) = join("time,position\n2024-01-02 10:01,1\n2024-01-02 10:02,-2\n2024-01-02 11:00,0\n")
    assert file.positions["position"].tolist() == [0, 0, 1, -2]
    assert "left out 1 row later than the last price" in file.notes[0]


def test_each_approach_changes_on_its_own_rows(join):
    (file,) = join("time,position_x,position_y\n2024-01-02 10:03,,1\n2024-01-02 09:00,-1,\n")
    assert file.positions["x"].tolist() == [-1] * 4
    assert file.positions["y"].tolist() == [0, 0, 0, 1]


def test_a_symbol_column_shares_one_file_among_markets(join):
    a, b = join("time,symbol,position\n2024-01-02 10:03,A,1\n2024-01-02 10:00,B,-1\n", "ab")
    assert a.positions["position"].tolist() == [0, 0, 0, 1]
    assert b.positions["position"].tolist() == [-1] * 4


def test_fills_on_one_sample_are_averaged_by_size(join):
    (file,) = join("time,position,fill_price\n2024-01-02 10:02,1,10\n2024-01-02 10:03,4,12\n")
    np.testing.assert_array_equal(file.fill_prices["position"], [np.nan] * 3 + [11.5])


def test_positions_without_times_pair_with_the_prices(join):
    assert join("position\n1\n0\n-1\n0\n")[0].positions["position"].tolist() == [1, 0, -1, 0]


@pytest.mark.parametrize(
    ("content", "names", "cause"),
    [
        ("time,position\n2024-01-02 10:00,1\n", "ab", "no symbol column"),
        ("time,symbol,position\n2024-01-02 10:00,a,1\n", "ab", "no symbol 'b'"),
        ("time,side,quantity\n2024-01-02 10:00,buy,1\n", "a", "is called position"),
        (
            "time,side,position\n2024-01-02 10:00,short,1\n",
            "a",
            "write short positions as negative",
        ),
        ("time,position\n2025-01-02 10:00,1\n", "a", "later than the last price"),
        ("position\n1\n0\n", "a", "do not pair off"),
        (
            "time,position,fill_price\n2024-01-02 10:02,1,10\n2024-01-02 10:03,0,12\n",
            "a",
            "cannot be merged",
        ),
    ],
)
def test_positions_that_cannot_be_joined_are_refused(join, content, names, cause):
    with pytest.raises(InvalidInput, match=cause):
        join(content, names)
