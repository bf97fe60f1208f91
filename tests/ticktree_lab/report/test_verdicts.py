import numpy as np
import pytest

from ticktree_lab.evaluation import evaluate
from ticktree_lab.report import verdicts

RISING = [100, 400, 900]


@pytest.mark.parametrize(
    ("positions", "sentence"),
    [
        (
            {"a": [1, 1, 0]},
            "'a' is applicable: it gains 798.00 on prices after costs and meets all 6 conditions.",
        ),
        (
            {"a": [-1, -1, 0]},
            "'a' is not applicable: it loses 802.00 on prices after costs and meets 1 of 6",
        ),
        ({"a": [0, 0, 0]}, "'a' is not applicable: it never trades and meets 1 of 6 conditions."),
        ({"a": [0, 0, 0], "b": [1, 1, 0]}, "'b' is the best of 2 approaches and is applicable"),
    ],
)
def test_the_verdict(positions, sentence):
    assert verdicts.verdict(evaluate(RISING, positions, commission=1)).startswith(sentence)


def test_a_gain_that_may_be_luck_says_so():
    assert "do not confirm an edge" in verdicts.verdict(evaluate(RISING, [1, 1, 0], luck=True))


def test_the_ranking_places_doing_nothing_and_says_what_it_leaves_out():
    positions = {str(size): np.full(3, size) for size in (2, 1, -1, -2)}
    grid = verdicts.ranking(evaluate(RISING, positions), most=3)
    assert [row[1].text for row in grid.rows] == ["2", "1", "(doing nothing)", "-1"]
    assert [row[5].text for row in grid.rows[:2]] == ["efficient", "behind 2 in gain"]
    assert "1 more" in grid.caption
