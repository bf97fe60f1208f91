"""Turns the markets' reports and their joined total into a portfolio for each approach."""

import math
from collections import namedtuple
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evaluator_service.core.portfolio_groups import CurrencyGroup
from evaluator_service.core.portfolio_returns import build_returns
from evaluator_service.core.portfolio_total import TOTAL
from evaluator_service.core.ratios import sharpe_and_sortino
from evaluator_service.core.unit_terms import UNTIMED_DAYS_A_YEAR
from ticktree.days import days_a_year
from ticktree.portfolios import Portfolio
from ticktree.results import Report

# The fields of a report that add up over markets: money at each one's rate, and counts.
_MONEY = (
    *("net_profit", "gain_before_costs", "total_cost", "total_slippage", "holding_profit"),
    *("gross_profit", "gross_loss", "tolerance"),
)
_COUNTS = ("trades", "winning_trades", "losing_trades")
_added_fields = attrgetter(*_MONEY, *_COUNTS)
# As Python numbers, which are many times quicker to read than NumPy's.
_Added: Any = namedtuple("_Added", _MONEY + _COUNTS)  # type: ignore[misc]
_Total: Any = namedtuple("_Total", TOTAL.names)  # type: ignore[arg-type, misc]


def build_portfolios(
    group: CurrencyGroup,
    reports: Sequence[Sequence[Report]],
    totals: NDArray[np.void],
    capital: float | None,
    timed: bool,
) -> list[Portfolio]:
    """`reports` has each market's, in the order of `totals`, or none before its first sample.

    The portfolios keep that order.
    """
    rates = [rate for market, rate in group.rates.items() if reports[market]]
    by_market = [reports[market] for market in group.rates if reports[market]]
    if not (by_market and totals["days"].all()):
        return []
    figures = np.array([list(map(_added_fields, own)) for own in by_market])
    figures[:, :, : len(_MONEY)] *= np.array(rates)[:, None, None]
    portfolios = [
        _portfolio(group.currency, own, profits, _Added(*added), _Total(*total), capital, timed)
        for own, profits, added, total in zip(
            zip(*by_market, strict=True),
            figures[:, :, _MONEY.index("net_profit")].T.tolist(),
            figures.sum(axis=0).tolist(),
            totals.tolist(),
            strict=True,
        )
    ]
    for rank, portfolio in enumerate(sorted(portfolios, key=lambda each: -each.net_profit), 1):
        portfolio.rank = rank
    return portfolios


def _portfolio(
    currency: str,
    reports: Sequence[Report],
    profits: Sequence[float],
    added: Any,
    total: Any,
    capital: float | None,
    timed: bool,
) -> Portfolio:
    net = added.net_profit if abs(added.net_profit) > added.tolerance else 0.0
    net_profits = {each.dataset: profit for each, profit in zip(reports, profits, strict=True)}
    yearly = (
        days_a_year(total.first_date, total.last_date, total.days) if timed else UNTIMED_DAYS_A_YEAR
    )
    years = (total.last_date - total.first_date) / (365.25 if timed else UNTIMED_DAYS_A_YEAR)
    sharpe, sortino = sharpe_and_sortino(
        net, total.day_squares, total.day_loss_squares, total.days, yearly, added.tolerance
    )
    decided = added.winning_trades + added.losing_trades
    unbeaten = math.inf if added.winning_trades else None
    return Portfolio(
        approach=reports[0].approach,
        currency=currency,
        rank=0,
        days=total.days,
        before_costs=any(report.before_costs for report in reports),
        net_profit=net,
        gain_before_costs=added.gain_before_costs,
        total_cost=added.total_cost,
        total_slippage=added.total_slippage,
        holding_profit=added.holding_profit,
        trades=int(added.trades),
        percent_profitable=added.winning_trades / decided if decided else None,
        profit_factor=added.gross_profit / -added.gross_loss if added.gross_loss else unbeaten,
        max_drawdown=total.max_drawdown,
        drawdown_days=total.drawdown_days,
        drawdown_recovered=total.drawdown_trough <= total.peak_at,
        current_drawdown=total.peak - net if total.peak_at < total.moments else 0.0,
        sharpe_ratio=sharpe,
        sortino_ratio=sortino,
        net_profits=net_profits,
        shares={name: profit / net + 0.0 for name, profit in net_profits.items()} if net else {},
        doubted_markets=[report.dataset for report in reports if report.objection],
        returns=build_returns(total, net, float(capital), years, yearly) if capital else None,
    )
