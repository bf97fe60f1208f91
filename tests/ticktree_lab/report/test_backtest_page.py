import numpy as np
import pytest

from ticktree_lab import backtest, simulated
from ticktree_lab.report.backtest_page import page


def test_the_lines_pass_through_what_other_backtests_find():
    times, prices = simulated.planted(4000, 1)
    shown = page(backtest(prices, times, cost_bps=1))
    for by_threshold, by_cost in zip(shown.gain_by_threshold, shown.gain_by_cost, strict=True):
        style, threshold = by_threshold.name, by_threshold.x[3]
        other = backtest(prices, times, cost_bps=1, style=style, threshold_bps=threshold)
        assert by_threshold.y[3] == other.styles[style].report.net_profit
        if style != "cost-aware":
            dearer = backtest(prices, times, cost_bps=2, style=style).styles[style].report
            assert np.interp(2, by_cost.x, by_cost.y) == pytest.approx(dearer.net_profit)
    after_up = next(node for node in shown.tree if node.path == ["up"])
    assert after_up.up > 2 * after_up.down
