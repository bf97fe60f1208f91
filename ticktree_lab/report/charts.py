"""Charts that compare approaches: their gains on each market, and which dominates which."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evaluator_service.core.history import History, history
from ticktree.datasets import Dataset
from ticktree.results import Evaluation, RatedApproach, Report
from ticktree_lab.report import plotting, rating_tables, verdicts
from ticktree_lab.report.page import Chart
from ticktree_lab.report.plotting import INK, LOSS, MUTED, figure, label, line, places
from ticktree_lab.report.text import amount, how_many

MOST_MARKETS = 12
_MOST_CURVES, _MOST_COMPARED = 6, 40
_POINTS_ON_A_PAGE, _POINTS_ON_A_CURVE = 72_000, 4_000


def gain_charts(evaluation: Evaluation, datasets: Sequence[Dataset], first: str) -> list[Chart]:
    """For each market, the curves of `first` and of the next by rank."""
    ranked = [first, *(each.name for each in evaluation.rating.approaches)]
    names, shown = list(dict.fromkeys(ranked))[:_MOST_CURVES], datasets[:MOST_MARKETS]
    points = min(_POINTS_ON_A_CURVE, _POINTS_ON_A_PAGE // (len(names) * len(shown)))
    charts = []
    for dataset in shown:
        report, traces = evaluation.report(first, dataset.name), []
        for name, colour in zip(names, plotting.colours(names), strict=True):
            course = history(dataset, name)
            marked = vars(course.drawdown).values() if course.drawdown else ()
            rows = np.union1d(plotting.extremes(course.gain, points), [-1, *marked])
            x, y = places(course.times, rows), plotting.from_zero(course.gain, rows)
            if name == first:
                traces.append(line(name, x, y, color=colour, width=2) | {"zorder": 1})
                marks, shapes = _marks(course)
            else:
                traces.append(line(name, x, y, color=colour, width=1.1) | {"opacity": 0.7})
        costs = verdicts.costs_words([report])
        drawn = figure(traces + marks, "Sample" * (course.times is None), f"Gain {costs}")
        drawn["layout"]["shapes"] = shapes
        caption = _gain_caption(report)
        if dataset is shown[-1] and len(datasets) > len(shown):
            caption += f" These are the first {len(shown)} of {len(datasets)} markets."
        charts.append(Chart(f"Gain on {dataset.name}", caption, drawn, len(shown) == 1, 340))
    return charts


def _marks(course: History) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The traces and the shapes that show a curve's trend line and its maximal drawdown."""
    # The trend is straight in samples, so across nights and weekends it bends in time.
    rows = np.unique(np.linspace(0, len(course.gain) - 1, 200).astype(np.intp))
    x = places(course.times, rows)
    traces = [line("trend", x, course.trend[rows], color=INK, width=1, dash="dash")]
    if not course.drawdown:
        return traces, []
    rows = np.array([course.drawdown.peak, course.drawdown.trough, course.drawdown.end])
    peak, trough, end = places(course.times, rows)
    marker = {"color": LOSS, "size": 11, "symbol": ["triangle-down", "triangle-up"]}
    ends = line("maximal drawdown", [peak, trough], plotting.from_zero(course.gain, rows[:2]))
    traces.append(ends | {"mode": "markers", "marker": marker, "zorder": 2})
    return traces, [plotting.shading(peak, end)]


def _gain_caption(report: Report) -> str:
    caption = f"{report.approach!r} ends at {amount(report.net_profit)}."
    if report.max_drawdown:
        days = how_many(report.drawdown_days, "trading day")
        ending = "took {} to recover" if report.drawdown_recovered else "was still open after {}"
        caption += f" Its maximal drawdown (shaded) of {amount(report.max_drawdown)} "
        caption += f"{ending.format(days)}."
    return caption


def dominance_charts(evaluation: Evaluation) -> list[Chart]:
    """Who dominates whom, drawn so that it can be checked by eye."""
    approaches = rating_tables.shown_approaches(evaluation, _MOST_COMPARED)
    if len(approaches) < 2:
        return []
    reports = {e.name: verdicts.reports_of(evaluation, e.name)[:_MOST_COMPARED] for e in approaches}
    if verdicts.market_count(evaluation) == 1:
        return [_gain_against_c_i(approaches, reports)]
    by_gain = [each for each in approaches if each.efficient_by_gain]
    rule = "A line that is nowhere under another, and somewhere above it, dominates it."
    return [
        Chart(
            "Dominance in gain",
            f"{rule} Grey lines are dominated. Each market is scaled to its own range.",
            _profiles(approaches, reports, lambda r: r.net_profit, lambda a: a.efficient_by_gain),
            height=380,
        ),
        Chart(
            "Dominance in c_I",
            "The approaches that none dominates in gain, compared again. Those in colour are "
            "efficient.",
            _profiles(by_gain, reports, rating_tables.compared_c_i, lambda a: a.efficient_by_c_i),
            height=380,
        ),
    ]


def _standing(approach: RatedApproach) -> str:
    return "efficient" if approach.efficient_by_c_i else verdicts.dominance_words(approach)


def _profiles(
    approaches: Sequence[RatedApproach],
    reports: dict[str, list[Report]],
    measure: Callable[[Report], float],
    stands: Callable[[RatedApproach], bool],
) -> dict[str, Any]:
    """A line for each approach across the markets. Scaling a market changes no order on it."""
    values = np.array([[measure(report) for report in reports[each.name]] for each in approaches])
    ranges = np.ptp(values, axis=0)
    scaled = (values - values.min(axis=0)) / np.where(ranges > 0, ranges, 1)
    markets = [label(report.dataset) for report in reports[approaches[0].name]]
    standing = [each.name for each in approaches if stands(each)]
    colours = dict(zip(standing, plotting.colours(standing), strict=True))
    traces = []
    for each, own, heights in zip(approaches, values, scaled, strict=True):
        look = {"color": colours.get(each.name, MUTED), "width": 2 if stands(each) else 1}
        traces.append(
            line(each.name, list(range(len(markets))), heights, **look)
            | {"mode": "lines+markers", "marker": {"size": 5}, "zorder": int(stands(each))}
            | {"showlegend": each.name in standing[: len(plotting.COLOURS)]}
            | {"text": [f"{amount(value)}: {label(_standing(each))}" for value in own]}
            | {"hoverinfo": "name+text"}
        )
    drawn = figure(traces, "", "")
    drawn["layout"]["showlegend"] = True
    drawn["layout"]["xaxis"] |= {"tickvals": list(range(len(markets))), "ticktext": markets}
    drawn["layout"]["yaxis"] |= {"tickvals": [0, 1], "ticktext": ["lowest", "highest"]}
    return drawn


def _gain_against_c_i(
    approaches: Sequence[RatedApproach], reports: dict[str, list[Report]]
) -> Chart:
    traces = []
    for efficient, name in ((True, "efficient"), (False, "dominated")):
        group = [each for each in approaches if each.efficient_by_c_i == efficient]
        own = [reports[each.name][0] for each in group]
        gains = plotting.numbers([report.net_profit for report in own])
        traces.append(
            line(name, gains, list(map(rating_tables.compared_c_i, own)))
            | {"mode": "markers+text" if efficient or len(group) < 6 else "markers"}
            | {"marker": {"size": 10, "color": plotting.COLOURS[0] if efficient else MUTED}}
            | {"text": [label(each.name) for each in group], "textposition": "top center"}
            | {"cliponaxis": False}
        )
    caption = (
        "On one market, an approach dominates in gain all that lie to its left. Of equal gains, "
        "the higher c_I dominates."
    )
    drawn = figure(traces, "Gain", "c_I")
    drawn["layout"]["margin"]["r"] = 64
    return Chart("Dominance", caption, drawn, wide=True, height=260)
