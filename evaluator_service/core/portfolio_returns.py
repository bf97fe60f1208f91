"""A portfolio's gain as fractions of its equity, which is the capital plus the gain so far."""

import math
from typing import Any

import numpy as np

from evaluator_service.core.arithmetic import Floats, Integers
from evaluator_service.core.luck_gains import period_starts
from evaluator_service.core.portfolio_total import Moments
from ticktree.errors import LimitExceeded
from ticktree.portfolios import PeriodReturn, Returns

MAX_MONTHLY_GAINS = 1_000_000
_FASTEST_GROWTH = math.log(1e300)


def period_ends(periods: Integers) -> Integers:
    """The last row of each value in a column that never decreases."""
    return np.append(period_starts(periods)[1:] - 1, len(periods) - 1)


class MonthEnds:
    """Each approach's total at the end of each calendar month."""

    def __init__(self) -> None:
        self._levels: dict[int, Floats] = {}

    def add(self, totals: Moments) -> None:
        if not len(totals.dates):
            return
        days = period_ends(totals.dates)
        months = totals.dates[days].astype("M8[D]").astype("M8[M]").astype(np.int64)
        ends = period_ends(months)
        if (len(self._levels) + len(ends)) * len(totals.amounts) > MAX_MONTHLY_GAINS:
            raise LimitExceeded(f"Returns take at most {MAX_MONTHLY_GAINS:,} months × approaches.")
        self._levels.update(zip(months[ends].tolist(), totals.amounts.T[days[ends]], strict=True))

    def months(self, approach: int, capital: float | None) -> list[PeriodReturn]:
        levels = self._levels.items()
        ends = {(1970 + month // 12, month % 12 + 1): each[approach] for month, each in levels}
        return _returns_between(ends, capital)

    def years(self, approach: int, capital: float | None) -> list[PeriodReturn]:
        ends = {(1970 + month // 12, None): each[approach] for month, each in self._levels.items()}
        return _returns_between(ends, capital)


def _returns_between(ends: dict[Any, Any], capital: float | None) -> list[PeriodReturn]:
    periods, before = [], 0.0
    for (year, month), level in ends.items():
        gain, equity = float(level) - before, capital + before if capital else 0.0
        periods.append(PeriodReturn(year, month, gain, gain / equity if equity > 0 else None))
        before = float(level)
    return periods


def build_returns(
    total: Any, net_profit: float, capital: float, years: float, days_a_year: float
) -> Returns:
    """From one approach's running sums, which span so many years. The tables are left empty."""
    ruined = min(total.lowest, net_profit) <= -capital
    growth = volatility = None
    if total.days > 1 and not ruined:
        rate = math.log1p(net_profit / capital) / years
        growth = math.expm1(rate) if rate < _FASTEST_GROWTH else None
        variance = (total.return_squares - total.returns**2 / total.days) / (total.days - 1)
        volatility = math.sqrt(max(variance, 0.0) * days_a_year)
    fall = total.max_fall if total.max_drawdown else 0.0
    return Returns(capital, net_profit / capital, growth, volatility, fall, ruined, [], [])
