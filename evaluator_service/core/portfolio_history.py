"""The course of one approach's portfolio, moment by moment, for charts and tables."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from evaluator_service.core.arithmetic import Floats, Integers
from evaluator_service.core.dataset_state import DatasetState
from evaluator_service.core.limits import missing_pair
from evaluator_service.core.portfolio_groups import currency_groups
from evaluator_service.core.portfolio_returns import MonthEnds, period_ends
from evaluator_service.core.portfolio_roster import check_times_agree
from evaluator_service.core.portfolio_rows import FinalRowReader, FinalRows
from evaluator_service.core.portfolio_total import TOTAL, Moments, Total, count_elapsed_days, joined
from evaluator_service.core.reports import build_reports
from evaluator_service.core.unit_terms import UNTIMED_DAYS_A_YEAR
from ticktree.datasets import Column, Criteria, Dataset, Market, Samples
from ticktree.days import days_a_year
from ticktree.errors import InvalidInput
from ticktree.portfolios import Account, PeriodReturn

_WORST_DRAWDOWNS = 5
_SHORTEST_WINDOW = 20


@dataclass(frozen=True)
class PortfolioDrawdown:
    """A spell below a peak. `peak`, `trough` and `end` count moments, and −1 is the start."""

    depth: float
    # Of the equity at the peak, if there is a capital.
    fraction: float | None
    peak: int
    trough: int
    end: int
    days: int
    recovered: bool


@dataclass(frozen=True)
class PortfolioHistory:
    """A moment is a time at which any market has a sample. Amounts are in `currency`."""

    currency: str
    # For each moment: its time, the total gain, and the gain of holding the average positions.
    times: Integers | None
    gain: Floats
    holding: Floats
    # For each day: its date, its last moment, its gain, and the Sharpe ratio of the `window_days`
    # that end with it, which is NaN until there are so many, or if their gains do not vary.
    dates: Column | None
    day_ends: Integers
    daily_gains: Floats
    rolling_sharpe: Floats
    window_days: int
    months: list[PeriodReturn]
    years: list[PeriodReturn]
    # The deepest, and then the next deepest.
    drawdowns: list[PortfolioDrawdown]


def portfolio_history(
    datasets: Iterable[Dataset],
    approach: str,
    account: Account | None = None,
    currency: str | None = None,
) -> PortfolioHistory:
    """Where currencies are kept apart, that of the named `currency`, or else of the first."""
    account, parts = account or Account(), [dataset.split() for dataset in datasets]
    groups = currency_groups([market for market, _ in parts], account)
    group = next((each for each in groups if currency in (None, each.currency)), None)
    if group is None:
        raise InvalidInput(f"There is no portfolio in {currency or 'these data sets'}.")
    timed, gains, tolerance = None, [], 0.0
    for place, rate in group.rates.items():
        timed = check_times_agree(timed, parts[place][1])
        own, own_tolerance = _gains_and_holding(*parts[place], approach)
        gains.append(own._replace(amounts=rate * own.amounts))
        tolerance += rate * own_tolerance

    total, tolerances = Total(2, account.capital), np.full(2, tolerance)
    moments = joined([total.add(joined(gains), tolerances), total.last_moment(tolerances)])
    gain, holding = moments.amounts
    day_ends, month_ends = period_ends(moments.dates), MonthEnds()
    dates, daily_gains = moments.dates[day_ends], np.diff(gain[day_ends], prepend=0.0)
    yearly: float = UNTIMED_DAYS_A_YEAR
    if timed:
        month_ends.add(moments)
        yearly = days_a_year(int(dates[0]), int(dates[-1]), len(dates))
    # Half a year, or a quarter of a shorter history.
    window = max(min(round(yearly / 2), len(dates) // 4), _SHORTEST_WINDOW)
    return PortfolioHistory(
        currency=group.currency,
        times=moments.times if timed else None,
        gain=gain,
        holding=holding,
        dates=dates.astype("M8[D]") if timed else None,
        day_ends=day_ends,
        daily_gains=daily_gains,
        rolling_sharpe=_rolling_sharpe(daily_gains, window, tolerance) * np.sqrt(yearly),
        window_days=window,
        months=month_ends.months(0, account.capital),
        years=month_ends.years(0, account.capital),
        drawdowns=_worst_drawdowns(gain, moments.dates, tolerance, account.capital),
    )


def _gains_and_holding(market: Market, samples: Samples, approach: str) -> tuple[Moments, float]:
    """Each sample's gain, beside that of holding the average position, and their tolerance."""
    if approach not in market.approaches:
        raise missing_pair(approach, market.name)
    if not len(samples):
        raise InvalidInput(f"Data set {market.name!r} has no samples.")
    one = slice(place := market.approaches.index(approach), place + 1)
    state = DatasetState(replace(market, approaches=(approach,)))
    reader = FinalRowReader(state)
    own = replace(samples, positions=samples.positions[one], fills=samples.fills[one])
    blocks = [*reader.add(own), *reader.finish()]
    rows = FinalRows._make(np.concatenate(column, axis=-1) for column in zip(*blocks, strict=True))
    (report,) = build_reports(state, Criteria())
    amounts = [np.diff(rows.curves[0], prepend=0.0), report.average_position * rows.moves]
    return Moments(rows.times, rows.dates, np.array(amounts)), report.tolerance


def _rolling_sharpe(gains: Floats, window: int, tolerance: float) -> Floats:
    ratios = np.full(len(gains), np.nan)
    # In pieces, as the deviations take a copy of every window.
    for start in range(0, len(gains) - window + 1, 10_000):
        windows = sliding_window_view(gains[start : start + 9999 + window], window)
        deviations = windows.std(axis=1, ddof=1)
        out = ratios[start + window - 1 :][: len(windows)]
        np.divide(windows.mean(axis=1), deviations, out=out, where=deviations > tolerance)
    return ratios


def _worst_drawdowns(
    gain: Floats, dates: Integers, tolerance: float, capital: float | None
) -> list[PortfolioDrawdown]:
    peaks = np.maximum.accumulate(np.maximum(gain, 0.0))
    depths = peaks - gain
    starts, stops = (
        np.flatnonzero(np.diff(depths > tolerance, prepend=0, append=0)).reshape(-1, 2).T
    )
    if not len(starts):
        return []
    deepest = np.maximum.reduceat(depths, starts)
    worst, elapsed = [], np.zeros(len(dates) + 1, np.int64)
    count_elapsed_days(np.zeros(1, TOTAL), dates, elapsed[1:])
    for spell in np.argsort(-deepest, kind="stable")[:_WORST_DRAWDOWNS]:
        start, stop, depth = int(starts[spell]), int(stops[spell]), float(deepest[spell])
        end = min(stop, len(gain) - 1)
        worst.append(
            PortfolioDrawdown(
                depth=depth,
                fraction=depth / (capital + float(peaks[start])) if capital else None,
                peak=start - 1,
                trough=start + int(np.argmax(depths[start:stop] >= depth - tolerance)),
                end=end,
                days=int(elapsed[end + 1] - min(elapsed[start], elapsed[start + 1] - 1)),
                recovered=stop < len(gain),
            )
        )
    return worst
