import numpy as np
import pytest

from evaluator_service.core.dataset_state import DatasetState
from evaluator_service.core.records import STRETCH
from ticktree import Dataset, InvalidInput

ROWS = 3 * STRETCH
EDGES = [1, STRETCH - 1, STRETCH, STRETCH + 1, 2 * STRETCH, ROWS - 1]


def columns():
    return {
        "prices": 100 + np.sin(np.arange(ROWS)),
        "positions": {"a": np.ones(ROWS), "b": np.ones(ROWS)},
        "times": 1_700_000_000 * 10**9 + np.arange(ROWS) * 3600 * 10**9,
    }


def book(given, size, **terms):
    market, samples = Dataset("x", **given, **terms).split()
    list(DatasetState(market).add_by_block(samples, size))


@pytest.mark.parametrize("size", [0, STRETCH, 700])
@pytest.mark.parametrize("row", EDGES)
class TestAWrongSampleIsNamedWhereverItFalls:
    @pytest.mark.parametrize("price", [np.nan, -np.inf, 1e300])
    def test_a_price(self, row, size, price):
        given = columns()
        given["prices"][row] = price
        with pytest.raises(InvalidInput, match=rf"prices\[{row}\]"):
            book(given, size)

    @pytest.mark.parametrize("position", [np.nan, -2.0])
    def test_a_position(self, row, size, position):
        given = columns()
        given["positions"]["b"][row] = position
        with pytest.raises(InvalidInput, match=rf"positions\[{row}\] of approach 'b'"):
            book(given, size, position_limit=1)

    @pytest.mark.parametrize("day_end", [None, "17:00 America/New_York"])
    def test_a_time(self, row, size, day_end):
        given = columns()
        given["times"][row] = given["times"][row - 1] - 1
        with pytest.raises(InvalidInput, match=rf"times\[{row}\] .* earlier"):
            book(given, size, day_end=day_end)
