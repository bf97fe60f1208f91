import numpy as np
import pytest

from ticktree.durations import format_duration, parse_duration
from ticktree_lab.tuning.grid import MEASURED, Grid

NO_LISTS = dict.fromkeys(["bars", "thresholds", "models", "styles", "epsilons"])


@pytest.mark.parametrize(
    ("spacing", "count", "options", "bars"),
    [
        ("1m", 100_000, {}, "1m 5m 15m 1h"),
        ("2m", 100_000, {}, "2m 10m 30m 2h"),
        ("1m", 10_000, {}, "1m 5m"),
        ("1m", 100_000, {"max_gap": "10m"}, "1m 5m"),
        ("370ms", 200_000, {}, "1s 5s 15s 1m"),
        ("1d", 500, {}, "1d"),
        ("31d", 200, {}, "0"),
    ],
)
def test_default_bars_suit_the_data(spacing, count, options, bars):
    times = parse_duration(spacing, "spacing") * np.arange(count)
    found = Grid.of(options, True, **NO_LISTS).bars_for([times])
    assert " ".join(map(format_duration, found)) == bars


def test_default_thresholds_are_quartiles_unless_markets_share_no_scale():
    sizes = np.arange(1.0, 10.0)
    grid = Grid.of({"unit": "price"}, True, **NO_LISTS)
    assert set(grid.thresholds_for([sizes])) == {(3, 3), (5, 5), (7, 7), (3, 5), (5, 3)}
    assert grid.thresholds_for([sizes, sizes]) == grid.thresholds_for([sizes[:0]]) == (MEASURED,)
