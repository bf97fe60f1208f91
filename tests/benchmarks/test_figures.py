"""How the benchmarks judge and show what they measure."""

import time

import pytest

from benchmarks.figures import Comparison, Disagreement, Timing, require_close, shown
from benchmarks.timing import WARM_UP_CALLS, interleaved, on_schedule


@pytest.mark.parametrize(
    ("sense", "goal", "cells"),
    [
        ("as fast", 4, ["4× as fast", "≥ 4×", "met"]),
        ("as fast", 5, ["4× as fast", "≥ 5×", "**missed**"]),
        ("as long", 0.5, ["0.25× as long", "≤ 0.5×", "met"]),
        ("as long", 0.2, ["0.25× as long", "≤ 0.2×", "**missed**"]),
    ],
)
def test_goals_are_judged_for_each_item(sense, goal, cells):
    ours, peer = Timing("ours", [2.0], items=8), Timing("peer", [1.0])
    assert Comparison(ours, peer, sense, goal).cells()[-3:] == cells


def test_values_take_three_figures_and_a_prefix():
    values = shown(0.0002834), shown(92_150_000, "bytes"), shown(1_234_567, "a second")
    assert values == ("283 µs", "92.2 MB", "1,230,000 a second")


def test_answers_of_another_length_or_value_disagree():
    for theirs in ([1.0], [1.0, 1.001]):
        with pytest.raises(Disagreement):
            require_close("they", [1.0, 1.0], theirs)


def test_rounds_take_turns():
    clock = iter(range(4))
    first, second = interleaved(dict.fromkeys("ab", lambda: [next(clock)]), 2)
    assert (first.seconds, second.seconds) == ([0, 2], [1, 3])


def test_one_stall_counts_against_every_call_that_it_holds_up():
    pauses = iter([0] * WARM_UP_CALLS + [0.2] + [0] * 99)
    delays = on_schedule(lambda: time.sleep(next(pauses)), 100, a_second=1000)
    assert min(delays) >= 0.1
