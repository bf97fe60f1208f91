"""The sections of a backtest's HTML report."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from ticktree.results import Report
from ticktree.settings import Unit
from ticktree_lab.backtesting import replay
from ticktree_lab.evaluation import evaluate
from ticktree_lab.report import CalibrationBin, Line, Page, TreeNode, gain_curves
from ticktree_lab.report import backtests as wording

if TYPE_CHECKING:
    from ticktree_lab.backtesting.results import Backtest

_SYMBOLS = ("down", "flat", "up")
_TREE_DEPTH = 2
_QUANTILES = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9)


def page(result: "Backtest") -> Page:
    unit = result.settings.unit
    reports = {name: style.report for name, style in result.styles.items()}
    return Page(
        result.evaluation,
        gain_curves([result.dataset], result.evaluation),
        title=f"Backtest of {result.series.name}",
        verdict=result.verdict,
        tables=wording.tables(result),
        gain_by_threshold=_gain_by_threshold(result),
        threshold_label=f"Threshold, {unit}",
        notes=[*wording.remarks(result), *result.series.notes],
        **cost_section(reports, unit),
        **model_sections(result),
    )


def cost_section(reports: Mapping[str, Report], unit: Unit) -> dict[str, Any]:
    """The same trades at other costs, to beyond both the cost paid and the break-even cost."""
    traded, marks = {}, [0.0]
    for name, report in reports.items():
        break_even = report.break_even_cost_bps if unit == "bps" else report.break_even_cost
        if break_even:
            traded[name] = report.gain_before_costs / break_even
            marks += [break_even, (report.gain_before_costs - report.net_profit) / traded[name]]
    costs = np.linspace(0, 1.5 * max(marks) or 1.0, 16)
    lines = [
        Line(name, costs.tolist(), (reports[name].gain_before_costs - costs * units).tolist())
        for name, units in traded.items()
    ]
    label = f"One-way cost of the same trades, {'bps' if unit == 'bps' else 'money'}"
    return {"gain_by_cost": lines, "cost_label": label}


def model_sections(result: "Backtest") -> dict[str, Any]:
    """Calibration and the top of the tree."""
    paths = (path for depth in range(_TREE_DEPTH + 1) for path in product(range(3), repeat=depth))
    fading = " Old counts fade, so busy nodes look smaller." * (result.settings.model == "mixture")
    return {
        "tree_caption": Page.tree_caption + fading,
        "calibration": [
            CalibrationBin(b.lower, b.upper, round(b.count), b.mean_probability, b.frequency)
            for b in result.scores.calibration
        ],
        "tree": [
            TreeNode([_SYMBOLS[symbol] for symbol in path], *counts)
            for path in paths
            if (counts := result.instrument.counts_after(path)) and any(counts)
        ],
    }


def _gain_by_threshold(result: "Backtest") -> list[Line]:
    settings, tape = result.settings, result.samples
    sizes = replay.move_sizes(tape.prices, settings.unit)
    if not sizes.any():
        return []
    tried = {float(f"{size:.2g}") for size in np.quantile(sizes[sizes > 0], _QUANTILES)}
    thresholds = sorted(tried | {0.0, result.threshold or 0.0})

    def net_profits(threshold: float) -> list[float]:
        base = replace(settings, threshold=threshold, threshold_down=None)
        variants = [base.with_options(style=style) for style in result.styles]
        sides = replay.walk_forward(variants, result.series.ticks)
        positions = dict(zip(result.styles, map(tape.filled, sides * settings.size), strict=True))
        reports = evaluate(tape.dataset(positions, settings.costs, settings.size)).reports
        return [report.net_profit for report in reports]

    with ThreadPoolExecutor(replay.cores()) as pool:
        by_style = zip(*pool.map(net_profits, thresholds), strict=True)
    return [Line(name, thresholds, y) for name, y in zip(result.styles, by_style, strict=True)]
