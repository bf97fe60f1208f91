"""Charts that compare approaches: their gains on each market, and which dominates which."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evaluator_service.core.history import History, history
from ticktree.datasets import Dataset
from ticktree.results import Evaluation, RatedApproach, Report
from ticktree_lab.plurals import how_many
from ticktree_lab.report import plotting, rating_tables, verdicts
from ticktree_lab.report.page import Chart
from ticktree_lab.report.plotting import INK, LOSS, MUTED, figure, label, line, places
from ticktree_lab.report.text import amount

MOST_MARKETS = 12
_FAINT = "#d5dae3"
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
        drawn = figure(
            [*traces, *(each | {"showlegend": False} for each in marks)],
            "Sample" * (course.times is None),
            f"Gain {costs}",
        )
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
    caption = f"{report.approach!r} ends at {amount(report.net_profit)}, and its trend is dashed."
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
        return [_gains_in_order(approaches, reports)]
    gains = {name: [report.net_profit for report in own] for name, own in reports.items()}
    markets = [label(report.dataset) for report in reports[approaches[0].name]]
    second_round = [each for each in approaches if each.efficient_by_gain]
    c_i = {e.name: list(map(rating_tables.compared_c_i, reports[e.name])) for e in second_round}
    charts = [_profiles("gain", markets, gains, [e for e in approaches if not e.efficient_by_gain])]
    if len(second_round) > 1:
        charts.append(_profiles("c_I", markets, c_i, [e for e in second_round if e.dominated_by]))
    return charts


def _profiles(
    measure: str,
    markets: Sequence[str],
    values: Mapping[str, Sequence[float]],
    dominated: Sequence[RatedApproach],
) -> Chart:
    """A line for each approach across the markets, with one dominance at a time in colour."""
    table = np.array(list(values.values()))
    lowest, ranges = table.min(axis=0), np.ptp(table, axis=0)
    ticks = list(range(len(markets)))

    def profile(name: str, colour: str, width: float) -> dict[str, Any]:
        # Scaling a market to its own range changes no order on it.
        heights = (values[name] - lowest) / np.where(ranges > 0, ranges, 1)
        hover = {"text": list(map(amount, values[name])), "hoverinfo": "name+text"}
        marks = {"mode": "lines+markers", "marker": {"size": 2.5 * width}}
        return line(name, ticks, heights, color=colour, width=width) | hover | marks

    pairs = [(str(e.dominated_by), e.name) for e in dominated if e.dominated_by in values]
    coloured = [] if pairs else list(values)[: len(plotting.COLOURS)]
    grey = [name for name in values if name not in coloured]
    traces = [profile(name, _FAINT, 1) | {"showlegend": False} for name in grey]
    traces += [profile(*each, 2) for each in zip(coloured, plotting.colours(coloured), strict=True)]
    buttons = []
    for place, (winner, loser) in enumerate(pairs):
        pair = profile(winner, plotting.COLOURS[0], 3), profile(loser, LOSS, 3)
        traces += [each | {"visible": place == 0} for each in pair]
        visible = [True] * len(grey) + [other // 2 == place for other in range(2 * len(pairs))]
        text = f"{label(winner)} dominates {label(loser)}"
        buttons.append({"label": text, "method": "restyle", "args": [{"visible": visible}]})

    drawn = figure(traces, "", "")
    layout = drawn["layout"]
    layout["xaxis"] |= {"tickvals": ticks, "ticktext": markets}
    layout["yaxis"] |= {"tickvals": [0, 1], "ticktext": ["lowest", "highest"], "zeroline": False}
    if pairs:
        corner = {"x": 0, "xanchor": "left", "y": 1.03, "yanchor": "bottom"}
        layout |= {"updatemenus": [{"buttons": buttons, **corner}], "showlegend": False}
        caption = "The blue line is nowhere under the red one, so it dominates. Choose any pair."
    else:
        caption = "No line is above another on every market, so none dominates."
    if measure == "c_I":
        caption += " Only approaches that none dominates in gain are compared."
    caption += " Each market is scaled to its own range."
    return Chart(f"Dominance in {measure}", caption, drawn, height=360)


def _gains_in_order(
    approaches: Sequence[RatedApproach], reports: Mapping[str, Sequence[Report]]
) -> Chart:
    order = sorted(approaches, key=lambda each: reports[each.name][0].net_profit)
    gains = [reports[each.name][0].net_profit for each in order]
    colours = [plotting.COLOURS[0] if each.efficient_by_c_i else MUTED for each in order]
    bars: dict[str, Any] = {
        "type": "bar",
        "orientation": "h",
        "name": "",
        "marker": {"color": colours},
    }
    bars |= {"x": plotting.numbers(gains), "y": list(range(len(order)))}
    drawn = figure([bars], "Gain", "")
    names = [f"{label(each.name)}: {amount(gain)}" for each, gain in zip(order, gains, strict=True)]
    drawn["layout"]["yaxis"] |= {"tickvals": bars["y"], "ticktext": names, "zeroline": False}
    drawn["layout"]["xaxis"]["zeroline"] = True
    caption = (
        "On one market, each approach dominates all below it that gain less. Of equal gains, the "
        "higher c_I dominates. An efficient approach is blue."
    )
    return Chart("Dominance", caption, drawn, wide=True, height=80 + 26 * len(order))
