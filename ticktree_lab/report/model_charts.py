"""The panels that backtests and searches add to a report: thresholds, costs and the model."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ticktree.instruments import CalibrationBin
from ticktree.results import Report
from ticktree.settings import Unit
from ticktree_lab.report import plotting
from ticktree_lab.report.page import Chart, Panel, TreeNode, TreeTop
from ticktree_lab.report.plotting import COLOURS, INK, figure, line, numbers

if TYPE_CHECKING:
    from ticktree_lab.backtesting.results import ModelRun

_SYMBOLS = ("down", "flat", "up")
_TREE_DEPTH = 2
_MOST_LINES = 12


class GainLine(NamedTuple):
    """Net profits at some rising values of a setting."""

    name: str
    settings: Sequence[float]
    gains: Sequence[float]


def _gain_chart(title: str, caption: str, lines: Sequence[GainLine], x_label: str) -> list[Chart]:
    shown = lines[:_MOST_LINES]
    traces = [
        line(each.name, numbers(each.settings), each.gains, color=colour)
        | {"mode": "lines+markers"}
        for each, colour in zip(shown, plotting.colours([e.name for e in shown]), strict=True)
    ]
    if len(lines) > len(shown):
        caption += f" {len(lines) - len(shown):,} more lines are not shown."
    drawn = figure(traces, x_label, "Net profit")
    drawn["layout"]["showlegend"] = True
    return [Chart(title, caption, drawn, height=320)] if lines else []


def threshold_chart(lines: Sequence[GainLine], x_label: str) -> list[Chart]:
    caption = "A real edge holds over a range of thresholds; a lone spike is usually luck."
    return _gain_chart("Gain against threshold", caption, lines, x_label)


def cost_chart(reports: Mapping[str, Report], unit: Unit) -> list[Chart]:
    """The same trades at other costs, to beyond both the cost paid and the break-even cost."""
    traded, marks = {}, [0.0]
    for name, report in reports.items():
        break_even = report.break_even_cost_bps if unit == "bps" else report.break_even_cost
        if break_even:
            traded[name] = report.gain_before_costs / break_even
            marks += [break_even, (report.gain_before_costs - report.net_profit) / traded[name]]
    costs = np.linspace(0, 1.5 * max(marks) or 1.0, 16)
    lines = [
        GainLine(name, costs.tolist(), (reports[name].gain_before_costs - costs * units).tolist())
        for name, units in traded.items()
    ]
    caption = "Where a line crosses zero, costs have taken the whole gain."
    x_label = f"One-way cost of the same trades, {'bps' if unit == 'bps' else 'money'}"
    return _gain_chart("Gain against cost", caption, lines, x_label)


def model_panels(run: "ModelRun") -> list[Panel]:
    """Calibration and the top of the tree."""
    paths = (path for depth in range(_TREE_DEPTH + 1) for path in product(range(3), repeat=depth))
    nodes = [
        TreeNode([_SYMBOLS[symbol] for symbol in path], *counts)
        for path in sorted(paths)
        if (counts := run.instrument.counts_after(path)) and any(counts)
    ]
    caption = "What came next after each path of moves."
    if run.settings.model == "mixture":
        caption += " Old counts fade, so busy nodes look smaller."
    bins = [each for each in run.scores.calibration if round(each.count)]
    panels: list[Panel] = [_calibration(run.series.name, bins)] if bins else []
    return [*panels, TreeTop("The top of the prefix tree", caption, nodes)] if nodes else panels


def _calibration(market: str, bins: Sequence[CalibrationBin]) -> Chart:
    counts = np.array([each.count for each in bins], float)
    forecasts = numbers([each.mean_probability for each in bins])
    seen = line("forecasts", forecasts, [each.frequency for each in bins]) | {
        "mode": "markers",
        "marker": {"color": COLOURS[0], "size": numbers(6 + 18 * np.sqrt(counts / counts.max()))},
        "text": [f"{b.count:,.0f} forecasts from {b.lower:.0%} to {b.upper:.0%}" for b in bins],
    }
    ideal = line("perfect", [0, 1], [0, 1], color=INK, width=1, dash="dash")
    drawn = figure([seen, ideal], "Forecast probability", "How often it came true")
    for axis in ("xaxis", "yaxis"):
        drawn["layout"][axis] |= {"range": [-0.02, 1.02], "tickformat": ".0%", "zeroline": False}
    caption = "Honest probabilities lie on the diagonal. Larger dots hold more forecasts."
    return Chart(f"Calibration on {market}", caption, drawn, height=380)
