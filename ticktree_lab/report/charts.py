"""The report's charts, as Plotly figures in plain data."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from ticktree.results import Evaluation, Report
from ticktree.settings import Style
from ticktree_lab.report.curves import Curve, extremes
from ticktree_lab.report.page import CalibrationBin, Line
from ticktree_lab.report.text import amount

_COLOURS = ("#1f5fbf", "#e08a1e", "#2a9d8f", "#8e6bbf", "#8c7b6b", "#c85a9b", "#5aa9d6", "#7a8b2e")
_INK, _GRID, _LOSS = "#1c2430", "#e8ebf0", "#c0392b"
_MAX_LINES, _POINTS_ON_A_LINE = 12, 500


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    figure: dict[str, Any]


def _colours(names: Sequence[str]) -> list[str]:
    """A colour for each line. The styles keep theirs from chart to chart."""
    order = get_args(Style) if set(names) <= set(get_args(Style)) else names
    return [_COLOURS[order.index(name) % len(_COLOURS)] for name in names]


def gain_chart(curves: Sequence[Curve], evaluation: Evaluation) -> Chart:
    """One market's curves. The first has its trend line and its maximal drawdown marked."""
    first = curves[0]
    report = evaluation.report(first.approach, first.dataset)
    colours = _colours([curve.approach for curve in curves[: len(_COLOURS)]])
    traces: list[dict[str, Any]] = [
        _trace(curve.approach, _places(curve), curve.gain, color=colour, width=1.1)
        | ({"opacity": 0.7} if curve is not first else {"zorder": 1})
        for curve, colour in zip(curves, colours, strict=False)
    ]
    traces[0]["line"]["width"] = 2
    # The trend is straight in samples, so across nights and weekends it bends in time.
    some = np.unique(np.linspace(1, len(first.rows) - 1, 200).astype(int))
    trend = report.trend_intercept + report.trend_slope * (first.rows[some] + 1)
    places = traces[0]["x"]
    traces.append(
        _trace("trend", [places[i] for i in some], trend, color=_INK, width=1, dash="dash")
    )
    costs = "before costs" if report.before_costs else "after costs"
    layout = _layout("Sample" if first.times_ns is None else "", f"Gain {costs}")
    caption = f"{first.approach!r} ends at {amount(report.net_profit)} {costs}"
    if report.max_drawdown:
        _mark_drawdown(first, report, places, traces, layout)
        days = f"{report.drawdown_days:,} trading day{'' if report.drawdown_days == 1 else 's'}"
        ending = (
            f"took {days} to recover"
            if report.drawdown_recovered
            else f"was still open after {days}"
        )
        caption += f". Its maximal drawdown (shaded) of {amount(report.max_drawdown)} {ending}"
    return Chart(first.dataset, caption + ".", {"data": traces, "layout": layout})


def _mark_drawdown(
    curve: Curve, report: Report, places: list[Any], traces: list[Any], layout: dict[str, Any]
) -> None:
    lengths = np.array([0, report.drawdown_samples_to_trough, report.drawdown_samples])
    peak, trough, end = np.searchsorted(curve.rows, report.drawdown_peak - 1 + lengths)
    marks = _trace("maximal drawdown", [places[peak], places[trough]], curve.gain[[peak, trough]])
    symbols = ["triangle-down", "triangle-up"]
    marker = {"color": _LOSS, "size": 11, "symbol": symbols}
    traces.append(marks | {"mode": "markers", "marker": marker, "zorder": 2})
    span = {"x0": places[peak], "x1": places[end], "y0": 0, "y1": 1, "yref": "paper"}
    look = {"fillcolor": _LOSS, "opacity": 0.07, "line": {"width": 0}, "layer": "below"}
    layout["shapes"] = [{"type": "rect", **span, **look}]


def _places(curve: Curve) -> list[Any]:
    if curve.times_ns is None:
        return [int(row) + 1 for row in curve.rows]
    unit = "ms" if (curve.times_ns % 10**9).any() else "s"
    return list(curve.times_ns.astype("datetime64[ns]").astype(f"datetime64[{unit}]").astype(str))


def line_chart(title: str, caption: str, lines: Sequence[Line], x_label: str) -> Chart:
    traces, colours = [], _colours([line.name for line in lines[:_MAX_LINES]])
    for line, colour in zip(lines, colours, strict=False):
        order = np.argsort(line.x, kind="stable")
        x, y = np.asarray(line.x, float)[order], np.asarray(line.y, float)[order]
        rows = extremes(y, _POINTS_ON_A_LINE)
        trace = _trace(line.name, _numbers(x[rows]), y[rows], color=colour)
        traces.append(trace | {"mode": "lines+markers" if len(rows) <= 40 else "lines"})
    if len(lines) > _MAX_LINES:
        caption += f" {len(lines) - _MAX_LINES:,} more lines are not shown."
    return Chart(title, caption, {"data": traces, "layout": _layout(x_label, "Net gain")})


def calibration_chart(bins: Sequence[CalibrationBin]) -> Chart:
    bins = [each for each in bins if each.count]
    counts = np.array([each.count for each in bins], float)
    forecasts = _numbers([each.mean_probability for each in bins])
    seen = _trace("forecasts", forecasts, [each.frequency for each in bins]) | {
        "mode": "markers",
        "marker": {"color": _COLOURS[0], "size": _numbers(6 + 18 * np.sqrt(counts / counts.max()))},
        "text": [f"{b.count:,} forecasts from {b.lower:.0%} to {b.upper:.0%}" for b in bins],
    }
    ideal = _trace("perfect", [0, 1], [0, 1], color=_INK, width=1, dash="dash")
    layout = _layout("Forecast probability", "How often it came true")
    for axis in ("xaxis", "yaxis"):
        layout[axis] |= {"range": [-0.02, 1.02], "tickformat": ".0%", "zeroline": False}
    caption = "Honest probabilities lie on the diagonal. Larger dots hold more forecasts."
    return Chart("Calibration", caption, {"data": [seen, ideal], "layout": layout})


def _text(text: str) -> str:
    """Plotly reads some HTML tags in its labels, so users' text is escaped and kept short."""
    return html.escape(text if len(text) <= 60 else text[:59] + "…", quote=False)


def _numbers(values: Any) -> list[float | None]:
    return [float(f"{v:.10g}") if np.isfinite(v) else None for v in np.asarray(values, float)]


def _trace(name: str, x: Sequence[Any], y: Any, **line: Any) -> dict[str, Any]:
    return {"name": _text(name), "x": x, "y": _numbers(y), "mode": "lines", "line": line}


def _layout(x_label: str, y_label: str) -> dict[str, Any]:
    axis = {"gridcolor": _GRID, "zerolinecolor": "#aab2bf", "automargin": True}
    return {
        "xaxis": axis | {"title": {"text": _text(x_label)}, "zeroline": False},
        "yaxis": axis | {"title": {"text": _text(y_label), "standoff": 10}},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": _INK},
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "showlegend": True,
        "margin": {"l": 56, "r": 12, "t": 36, "b": 36},
        "hoverlabel": {"namelength": -1},
    }
