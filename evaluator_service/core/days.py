"""Numbers the trading days of a stretch of samples."""

import numpy as np

from evaluator_service.core.arithmetic import Integers
from evaluator_service.core.records import UnitTerms
from ticktree import days
from ticktree.durations import DAY
from ticktree.jit import Record, step

_LATEST = 2**63 - 1
# So many samples of one day are numbered at once.
_RUN = 32
# Rows are weekly or rarer where two gaps running are of so many days, as a holiday can shorten a
# week. One gap alone must be longer than the week or so for which exchanges have been closed.
_WEEKLY_GAP, _LONG_GAP = 5, 14
# Once there are so many days, rows are also sparse if they have come on under half of all dates.
_PACING_DAYS = 10

_open_days = step(days.open_days)


@step
def _last_moment_of_day(time_ns: int) -> int:
    left = DAY - 1 - time_ns % DAY
    return min(time_ns, _LATEST - left) + left


@step
def start_day(market: Record, date: int, are_rows_sparse: bool) -> None:
    elapsed = 1
    if market.days == 0:
        market.first_date = date
    else:
        gap = date - market.last_date
        before = market.last_gap if market.days > 1 else _WEEKLY_GAP * (gap >= 7)
        if market.days >= _PACING_DAYS and date - market.first_date > 2 * market.days:
            are_rows_sparse = True
        if are_rows_sparse or gap >= _LONG_GAP or min(gap, before) >= _WEEKLY_GAP:
            elapsed = max(_open_days(date, 5) - _open_days(market.last_date, 5), 1)
        market.last_gap = gap
    market.last_date = date
    market.days += 1
    market.elapsed_days += elapsed


@step
def count_days(
    market: Record, clock: Integers, rows: int, are_rows_sparse: bool, terms: UnitTerms
) -> int:
    """Return how many days start among these rows. Without a clock, each sample is a day."""
    elapsed = terms.elapsed_days[1:]
    terms.elapsed_days[0] = market.elapsed_days
    if len(clock) == 0:
        for row in range(rows):
            elapsed[row] = market.elapsed_days + row + 1
            terms.day_starts[row] = row
        market.days += rows
        market.elapsed_days += rows
        return rows
    started = row = 0
    while row < rows:
        if market.days == 0 or clock[row] // DAY > market.last_date:
            start_day(market, clock[row] // DAY, are_rows_sparse)
            terms.day_starts[started] = row
            started += 1
        # Comparing with midnight is quicker than dividing.
        last, today = _last_moment_of_day(clock[row]), market.elapsed_days
        while row + _RUN <= rows and clock[row + _RUN - 1] <= last:
            for each in range(_RUN):
                elapsed[np.uint64(row + each)] = today
            row += _RUN
        while row < rows and clock[row] <= last:
            elapsed[row] = today
            row += 1
    return started
