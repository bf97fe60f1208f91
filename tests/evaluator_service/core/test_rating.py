from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ticktree import Dataset, InvalidInput
from ticktree_lab.evaluation import evaluate, rank

PRICES = [10, 12, 11, 15]


@given(st.lists(st.tuples(*[st.integers(-2, 2)] * 3), min_size=1, max_size=12))
def test_efficiency_by_gain_equals_the_definition(gains):
    table = np.array(gains)
    datasets = [Dataset(str(n), [0, 1], np.array([table[:, n]] * 2)) for n in range(3)]
    for rated in evaluate(datasets).rating.approaches:
        own = table[int(rated.name)]
        above = (table >= own).all(axis=1) & (table > own).any(axis=1)
        assert rated.efficient_by_gain == (not above.any())
        assert rated.efficient_by_gain or above[int(rated.dominated_by)]


def test_rounding_neither_dominates_nor_breaks_a_tie():
    positions = {"first": [0, 1, 0, 0], "second": [1, 0, 0, 0], "third": [0, 0, 1, 0]}
    result = evaluate([1.1, 1.2, 1.3, 1.4], positions)
    assert len({report.net_profit for report in result.reports}) > 1
    assert [each.name for each in result.rating.approaches] == list(positions)
    assert all(each.efficient_by_gain for each in result.rating.approaches)


@pytest.mark.parametrize("bounds", [{}, {"min_gain": 0}])
def test_reports_of_separate_calls_rank_as_one_call_does(bounds):
    positions = {"flat": [0] * 4, "small": [0.1, 0, 0.1, 0], "large": [0.5, 0.5, -0.5, 0]}
    apart = [
        evaluate(PRICES, {name: column}, commission=0.5, **bounds).reports[0]
        for name, column in positions.items()
    ]
    assert rank(apart) == evaluate(PRICES, positions, commission=0.5, **bounds).rating


def test_reports_that_cannot_be_compared_are_refused():
    def report(name, prices=PRICES, **options):
        return evaluate(prices, {name: [1, 1, 0, 0]}, **options).reports[0]

    for other in (report("b", [10, 11, 12, 15]), report("b", commission=1)):
        with pytest.raises(InvalidInput, match="differ in their samples, costs"):
            rank([report("a"), other])
    with pytest.raises(InvalidInput, match="'a' has not run on data set 'y'"):
        rank([report("a"), replace(report("b"), dataset="y")])
    with pytest.raises(InvalidInput, match="two reports"):
        rank([report("a"), report("a")])
    with pytest.raises(InvalidInput, match="net_profit cannot be nan"):
        rank([replace(report("a"), net_profit=np.nan)])
