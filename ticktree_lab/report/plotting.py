"""The parts that every chart is built from, as Plotly takes them."""

import html
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from ticktree.settings import Style

COLOURS = ("#1f5fbf", "#e08a1e", "#2a9d8f", "#8e6bbf", "#8c7b6b", "#c85a9b", "#5aa9d6", "#7a8b2e")
INK, MUTED, GAIN, LOSS = "#1c2430", "#98a2b3", "#16804a", "#c0392b"


def colours(names: Sequence[str]) -> list[str]:
    """A colour for each line. The styles keep theirs from chart to chart."""
    order = get_args(Style) if set(names) <= set(get_args(Style)) else names
    return [COLOURS[order.index(name) % len(COLOURS)] for name in names]


def extremes(values: NDArray[np.float64], points: int) -> NDArray[np.intp]:
    """About `points` rows: the first, the last, and the highest and lowest of each stretch."""
    if len(values) <= points:
        return np.arange(len(values))
    length = -(-2 * len(values) // points)
    stretches = np.pad(values, (0, -len(values) % length), mode="edge").reshape(-1, length)
    starts = np.arange(0, len(values), length)
    highs, lows = starts + stretches.argmax(axis=1), starts + stretches.argmin(axis=1)
    return np.unique(np.concatenate(([0, len(values) - 1], highs, lows)))


def places(times_ns: NDArray[np.int64] | None, rows: NDArray[np.intp]) -> list[Any]:
    """Where rows lie on the axis: at their times, or else their numbers. Row −1 is the start."""
    if times_ns is None:
        return [int(row) + 1 for row in rows]
    times = times_ns[np.maximum(rows, 0)]
    unit = "ms" if (times % 10**9).any() else "s"
    return list(times.astype("datetime64[ns]").astype(f"datetime64[{unit}]").astype(str))


def from_zero(gain: NDArray[np.float64], rows: NDArray[np.intp]) -> NDArray[np.float64]:
    """The gain at some rows, which is 0 at row −1."""
    return np.where(rows < 0, 0.0, gain[rows])


def label(text: str) -> str:
    """Plotly reads some HTML tags in its labels, so users' text is escaped and kept short."""
    return html.escape(text if len(text) <= 60 else text[:59] + "…", quote=False)


def numbers(values: Any) -> list[float | None]:
    return [float(f"{v:.10g}") if np.isfinite(v) else None for v in np.asarray(values, float)]


def line(name: str, x: Sequence[Any], y: Any, **look: Any) -> dict[str, Any]:
    return {"name": label(name), "x": x, "y": numbers(y), "mode": "lines", "line": look}


def shading(start: Any, end: Any) -> dict[str, Any]:
    """A band behind the lines, for a drawdown."""
    span = {"x0": start, "x1": end, "y0": 0, "y1": 1, "yref": "paper"}
    look = {"fillcolor": LOSS, "opacity": 0.07, "line": {"width": 0}, "layer": "below"}
    return {"type": "rect", **span, **look}


def figure(traces: list[dict[str, Any]], x_label: str, y_label: str) -> dict[str, Any]:
    axis = {"gridcolor": "#e8ebf0", "zerolinecolor": "#aab2bf", "automargin": True}
    axis |= {"exponentformat": "none", "separatethousands": True}
    layout = {
        "xaxis": axis | {"title": {"text": label(x_label)}, "zeroline": False},
        "yaxis": axis | {"title": {"text": label(y_label), "standoff": 10}},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "showlegend": len(traces) > 1,
        "margin": {"l": 64, "r": 12, "t": 32 if len(traces) > 1 else 12, "b": 28},
        "hoverlabel": {"namelength": -1},
    }
    return {"data": traces, "layout": layout}
