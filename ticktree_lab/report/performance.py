"""The chapter that an investor reads: one approach's curve, returns, risk and costs."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from evaluator_service.core.portfolio_history import PortfolioHistory
from ticktree.portfolios import Portfolio, Returns
from ticktree.results import Report
from ticktree_lab.report import plotting, portfolio_tables, tables
from ticktree_lab.report.page import Chart, Panel
from ticktree_lab.report.plotting import COLOURS, GAIN, INK, LOSS, MUTED, figure, line, places
from ticktree_lab.report.text import TextTable, amount, cells, decimal, from_columns, percent

_POINTS, _BINS = 3_000, 60
_LEAST_DAYS_FOR_A_HISTOGRAM = 30


def panels(
    course: PortfolioHistory,
    result: Report | Portfolio,
    reports: Sequence[Report],
    rates: Mapping[str, float],
) -> list[Panel]:
    """`result` sums up `reports`, whose currencies are worth `rates` in the total's."""
    returns = result.returns if isinstance(result, Portfolio) else None
    capital = returns.capital if returns else None
    found: list[Panel] = [_curve(course, result.approach, capital)]
    if course.drawdowns:
        found.append(_underwater(course, capital))
    found += [_gain_figures(course, result, returns), _risk_figures(course, result, returns)]
    if course.drawdowns:
        found.append(_worst_drawdowns(course))
    if np.isfinite(course.rolling_sharpe).sum() > 1:
        found.append(_rolling_sharpe(course, result.sharpe_ratio))
    if course.dates is not None and len(course.years) > 1:
        found.append(_years(course, course.dates, result.approach))
    if len(course.daily_gains) >= _LEAST_DAYS_FOR_A_HISTOGRAM:
        found.append(_daily_gains(course))
    if tables.costs_by_kind(reports):
        found.append(_costs(result, reports, rates))
    if course.months:
        found.append(portfolio_tables.by_month(result.approach, course.months, course.years))
    return found


def _axis(course: PortfolioHistory, what: str) -> str:
    return f"{what}, {course.currency}" if course.currency else what


def _over_time(
    course: PortfolioHistory, traces: list[dict[str, object]], y_label: str, in_percent: bool
) -> dict[str, dict[str, object]]:
    drawn = figure(traces, "Sample" * (course.times is None), y_label)
    if in_percent:
        drawn["layout"]["yaxis"] |= {"tickformat": ",.1~%"}
    return drawn


def _thinned(
    course: PortfolioHistory, name: str, values: NDArray[np.float64], **look: object
) -> dict[str, object]:
    rows = np.append(-1, plotting.extremes(values, _POINTS))
    return line(name, places(course.times, rows), plotting.from_zero(values, rows), **look)


def _curve(course: PortfolioHistory, approach: str, capital: float | None) -> Chart:
    scale = capital or 1.0
    traces = [
        _thinned(course, approach, course.gain / scale, color=COLOURS[0], width=2) | {"zorder": 1},
        _thinned(course, "holding", course.holding / scale, color=MUTED, width=1.3),
    ]
    y_label = "Return on the capital" if capital else _axis(course, "Gain")
    drawn = _over_time(course, traces, y_label, bool(capital))
    caption = tables.HOLDING
    if course.drawdowns:
        worst = course.drawdowns[0]
        span = places(course.times, np.array([worst.peak, worst.end]))
        drawn["layout"]["shapes"] = [plotting.shading(*span)]
        caption += " The maximal drawdown is shaded, from its peak to its end."
    return Chart("Against holding", caption, drawn, wide=True, height=340)


def _underwater(course: PortfolioHistory, capital: float | None) -> Chart:
    peaks = np.maximum.accumulate(np.maximum(course.gain, 0))
    depths = (course.gain - peaks) / (capital + peaks if capital else 1.0)
    trace = _thinned(course, "drawdown", depths, color=LOSS, width=1)
    trace |= {"fill": "tozeroy", "fillcolor": "rgba(192, 57, 43, 0.15)"}
    y_label = "Of the equity" if capital else _axis(course, "Drawdown")
    drawn = _over_time(course, [trace], y_label, bool(capital))
    return Chart("Drawdown", "How far the gain lay under its highest point.", drawn, True, 170)


def _pairs(title: str, figures: Mapping[str, str]) -> TextTable:
    return TextTable(title, ["", ""], [cells(name, text) for name, text in figures.items()])


def _gain_figures(
    course: PortfolioHistory, result: Report | Portfolio, returns: Returns | None
) -> TextTable:
    figures = {
        "Net profit": amount(result.net_profit),
        "Gain of holding": amount(float(course.holding[-1])),
    }
    if returns:
        figures["Total return"] = percent(returns.total_return)
        figures["Compound growth a year"] = percent(returns.compound_growth)
    figures["Trades"] = f"{result.trades:,}"
    figures["Winning trades"] = percent(result.percent_profitable)
    figures["Profit factor"] = amount(result.profit_factor)
    if months := [month.net_profit for month in course.months]:
        figures["Months with a gain"] = f"{sum(gain > 0 for gain in months):,} of {len(months):,}"
        figures["Best and worst month"] = f"{amount(max(months))} / {amount(min(months))}"
    return _pairs("Gain", figures)


def _risk_figures(
    course: PortfolioHistory, result: Report | Portfolio, returns: Returns | None
) -> TextTable:
    days, held = course.daily_gains, np.diff(course.holding[course.day_ends], prepend=0)
    figures = {
        "Sharpe ratio": decimal(result.sharpe_ratio),
        "Sortino ratio": decimal(result.sortino_ratio),
        "Maximal drawdown": amount(result.max_drawdown),
    }
    if returns:
        figures["Maximal drawdown of the equity"] = percent(returns.max_drawdown)
        figures["Volatility a year"] = percent(returns.volatility)
    figures["Drawdown at the end"] = amount(result.current_drawdown)
    figures["Best and worst day"] = f"{amount(float(days.max()))} / {amount(float(days.min()))}"
    if len(days) >= _LEAST_DAYS_FOR_A_HISTOGRAM:
        worst = np.sort(days)[: len(days) // 20]
        figures["Mean of the worst 5% of days"] = amount(float(worst.mean()))
        if days.std() and held.std():
            figures["Correlation with holding"] = decimal(float(np.corrcoef(days, held)[0, 1]))
    return _pairs("Risk", figures)


def _worst_drawdowns(course: PortfolioHistory) -> TextTable:
    def when(moment: int) -> str:
        if course.dates is None:
            return f"sample {moment + 1:,}"
        return str(course.dates[np.searchsorted(course.day_ends, moment)])

    worst = course.drawdowns
    columns = {
        "Peak": cells(*(when(each.peak) for each in worst)),
        "Trough": cells(*(when(each.trough) for each in worst)),
        "Recovered": cells(*(when(each.end) if each.recovered else "not yet" for each in worst)),
        "Trading days": cells(*(f"{each.days:,}" for each in worst)),
        "Depth": cells(*(amount(each.depth) for each in worst)),
    }
    if worst[0].fraction is not None:
        columns["Of the equity"] = cells(*(percent(each.fraction) for each in worst))
    return from_columns("The worst drawdowns", columns, (), "Trough", "Recovered")


def _rolling_sharpe(course: PortfolioHistory, overall: float | None) -> Chart:
    days = np.arange(course.window_days - 1, len(course.day_ends))
    days = days[plotting.extremes(np.nan_to_num(course.rolling_sharpe[days]), _POINTS)]
    x = places(course.times, course.day_ends[days])
    name = f"last {course.window_days} trading days"
    traces = [line(name, x, course.rolling_sharpe[days], color=COLOURS[0], width=1.3)]
    if overall is not None:
        whole = line("whole period", [x[0], x[-1]], [overall] * 2, color=INK, width=1, dash="dash")
        traces.append(whole)
    caption = "The mean daily gain over its deviation, scaled to a year."
    return Chart("Rolling Sharpe ratio", caption, _over_time(course, traces, "Sharpe ratio", False))


def _years(course: PortfolioHistory, dates: NDArray[np.datetime64], approach: str) -> Chart:
    calendar_years = dates.astype("datetime64[Y]")
    last_days = np.flatnonzero(np.append(calendar_years[1:] != calendar_years[:-1], True))
    years = calendar_years[last_days].astype(str).tolist()
    traces = [
        {"type": "bar", "name": plotting.label(name), "x": years, "marker": {"color": colour}}
        | {"y": plotting.numbers(np.diff(curve[course.day_ends[last_days]], prepend=0))}
        for name, curve, colour in (
            (approach, course.gain, COLOURS[0]),
            ("holding", course.holding, MUTED),
        )
    ]
    drawn = figure(traces, "", _axis(course, "Gain"))
    drawn["layout"]["xaxis"] |= {"type": "category", "nticks": 12}
    return Chart("Year by year", "The first and the last year may be partial.", drawn)


def _daily_gains(course: PortfolioHistory) -> Chart:
    moved = course.daily_gains[course.daily_gains != 0]
    # One edge lies at 0, so that no bar holds both gains and losses.
    lowest, highest = moved.min(initial=0), moved.max(initial=0)
    width = (highest - lowest) / _BINS or 1.0
    edges = width * np.arange(np.floor(lowest / width) - 1, np.ceil(highest / width) + 2)
    counts = np.histogram(moved, edges)[0]
    middles = (edges[1:] + edges[:-1]) / 2
    bars = {"type": "bar", "name": "days", "x": plotting.numbers(middles), "y": counts.tolist()}
    bars["marker"] = {"color": [GAIN if middle > 0 else LOSS for middle in middles]}
    caption = "The tails show what one day can do."
    if idle := len(course.daily_gains) - len(moved):
        caption += f" Days with no gain or loss are left out: {idle:,}."
    return Chart("Daily gains", caption, figure([bars], _axis(course, "Gain in a day"), "Days"))


def _costs(
    result: Report | Portfolio, reports: Sequence[Report], rates: Mapping[str, float]
) -> Chart:
    worth = [rates.get(report.currency or "", 1.0) for report in reports]
    kinds = tables.costs_by_kind(reports)
    steps = {
        "Before costs": result.gain_before_costs,
        **{kind: float(np.dot(amounts, worth)) for kind, amounts in kinds.items()},
        "Net profit": result.net_profit,
    }
    waterfall = {
        "type": "waterfall",
        "name": "",
        "x": ["<br>".join(textwrap.wrap(step, 11)) for step in steps],
        "y": plotting.numbers(list(steps.values())),
        "text": [amount(step) for step in steps.values()],
        "textposition": "outside",
        "cliponaxis": False,
        "measure": ["absolute", *["relative"] * len(kinds), "total"],
        "increasing": {"marker": {"color": GAIN}},
        "decreasing": {"marker": {"color": LOSS}},
        "totals": {"marker": {"color": COLOURS[0]}},
        "connector": {"line": {"color": MUTED, "width": 1}},
    }
    drawn = figure([waterfall], "", result.currency or "")
    drawn["layout"]["margin"]["t"] = 24
    return Chart("Costs by kind", "From the gain before costs to the net profit.", drawn)
