"""Tables of the markets added up, and of gains by month and year."""

from calendar import month_abbr
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ticktree.portfolios import PeriodReturn, Portfolio
from ticktree.results import Evaluation
from ticktree_lab.plurals import how_many
from ticktree_lab.report import verdicts
from ticktree_lab.report.text import (
    ABSENT,
    TextCell,
    TextTable,
    amount,
    cells,
    decimal,
    from_columns,
    listed,
    money,
    not_shown,
    percent,
    signed,
)

_MOST_YEARS = 10


def portfolios_of(evaluation: Evaluation, approach: str) -> list[Portfolio]:
    """One for each currency that cannot be added to the others."""
    return [each for each in evaluation.portfolios if each.approach == approach]


def portfolios(evaluation: Evaluation, approach: str, most: int = 15) -> list[TextTable]:
    """The approaches by their totals. `approach` is marked, and its markets' shares are given."""
    named, tables = (approach, verdicts.rating_choice(evaluation)), []
    for own in portfolios_of(evaluation, approach):
        rivals = [each for each in evaluation.portfolios if each.currency == own.currency]
        shown = [each for each in rivals if each.rank <= most or each.approach in named]
        markets = list(own.net_profits)
        title = markets[0] if len(markets) == 1 else f"{how_many(len(markets), 'market')} added up"
        title += f", in {own.currency}" if own.currency else ""
        title += f", on a capital of {amount(own.returns.capital)}" if own.returns else ""
        legend = [*_shares(own), *not_shown(len(rivals), len(shown), "approaches")]
        legend += [
            f"{each.approach!r} lost all the capital."
            for each in shown
            if each.returns and each.returns.ruined
        ]
        columns = _columns(shown, approach, bool(evaluation.luck))
        tables.append(from_columns(f"Portfolio: {title}", columns, legend, "Approach", "Objection"))
    return tables


def _columns(shown: Sequence[Portfolio], marked: str, tested: bool) -> dict[str, list[TextCell]]:
    def mark(each: Portfolio, text: str) -> TextCell:
        return TextCell(text, "strong" if each.approach == marked else "")

    columns = {
        "Rank": [mark(each, str(each.rank)) for each in shown],
        "Approach": [mark(each, each.approach) for each in shown],
        "Net profit": [
            TextCell(amount(e.net_profit)) if e.doubted_markets else signed(e.net_profit)
            for e in shown
        ],
        "Holding": cells(*(amount(each.holding_profit) for each in shown)),
        "Maximal\ndrawdown": cells(*(amount(each.max_drawdown) for each in shown)),
        "Sharpe": cells(*(decimal(each.sharpe_ratio) for each in shown)),
    }
    if returns := [each.returns for each in shown if each.returns]:
        columns["Growth\na year"] = [signed(each.compound_growth, percent) for each in returns]
        columns["Volatility"] = cells(*(percent(each.volatility) for each in returns))
        columns["Drawdown\nof equity"] = cells(*(percent(each.max_drawdown) for each in returns))
    if tested:
        columns["SPA\np-value"] = cells(*(decimal(each.spa_p_value, 3) for each in shown))
        columns["Edge"] = [TextCell("yes", "good") if e.edge else TextCell("no") for e in shown]
    if any(each.doubted_markets for each in shown):
        columns["Objection"] = [
            TextCell(f"on {listed(each.doubted_markets, 2)}", "bad")
            if each.doubted_markets
            else TextCell("")
            for each in shown
        ]
    return columns


def _shares(own: Portfolio) -> list[str]:
    if len(own.net_profits) < 2 or not own.trades:
        return []
    largest = sorted(own.net_profits, key=lambda market: -abs(own.net_profits[market]))
    parts = [
        f"{market} {money(own.net_profits[market], own.currency)}"
        + (f" ({own.shares[market]:.0%})" if market in own.shares else "")
        for market in largest
    ]
    return [f"The total of {own.approach!r} comes from {listed(parts, 7)}."]


def returns_by_month(evaluation: Evaluation, approach: str) -> list[TextTable]:
    """The table by month and year, if a capital was given and the samples have times."""
    returns = (each.returns for each in portfolios_of(evaluation, approach))
    tables = []
    for each in returns:
        if each and each.months:
            table = by_month(approach, each.months, each.years[-_MOST_YEARS:])
            earlier = ["The report and the JSON have the earlier years."]
            tables.append(replace(table, legend=earlier * (len(each.years) > _MOST_YEARS)))
    return tables


def by_month(
    approach: str, months: Sequence[PeriodReturn], years: Sequence[PeriodReturn]
) -> TextTable:
    """Returns where there is a capital, and otherwise money."""
    in_percent = months[0].total_return is not None

    def value(period: PeriodReturn) -> float | None:
        return period.total_return if in_percent else period.net_profit

    def cell(period: PeriodReturn | None, large: float) -> TextCell:
        if period is None or (figure := value(period)) is None:
            return TextCell("" if period is None else ABSENT)
        text = decimal(100 * figure, 1) if in_percent else amount(figure)
        return TextCell(text, shade=max(-1.0, min(figure / large, 1.0)))

    month_scale, year_scale = (
        float(np.quantile([abs(value(each) or 0) for each in periods], 0.95)) or 1.0
        for periods in (months, years)
    )
    found = {(each.year, each.month): each for each in months}
    rows = [
        [
            TextCell(str(year.year)),
            *(cell(found.get((year.year, month)), month_scale) for month in range(1, 13)),
            cell(year, year_scale)._replace(tone="strong"),
        ]
        for year in years
    ]
    title = (
        f"Monthly returns of {approach!r}, %" if in_percent else f"Monthly gains of {approach!r}"
    )
    return TextTable(title, ["", *month_abbr[1:], "Year"], rows)
