"""Each approach's gain over several markets, moment by moment, in constant memory.

A moment is all the samples of one time. They are booked as one, so that a hedge shows no drawdown
between its legs. The latest moment stays open, as more samples of its time may follow.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evaluator_service.core.arithmetic import Floats, Integers, add_exactly, larger
from evaluator_service.core.days import start_day
from evaluator_service.core.luck_gains import period_starts
from ticktree.jit import Record, kernel, step

AMOUNTS = (
    *("gain", "gain_error", "open_gain", "squares", "peak", "max_drawdown", "max_fall", "lowest"),
    *("day_open", "day_squares", "day_loss_squares", "returns", "return_squares"),
)
DATES = ("first_date", "last_date", "last_gap")
DAY_COUNTS = ("days", "elapsed_days", "peak_day", "sunk_on_day", "in_deepest", "drawdown_days")
TOTAL = np.dtype([(name, "<f8") for name in AMOUNTS] + [(n, "<i8") for n in DATES + DAY_COUNTS])
OPEN_MOMENT = np.dtype([("exists", "<i8"), ("time", "<i8"), ("date", "<i8")])


class Moments(NamedTuple):
    """Times with their trading dates, and a row of amounts for each approach."""

    times: Integers
    dates: Integers
    amounts: Floats


def joined(parts: list[Moments]) -> Moments:
    return Moments._make(np.concatenate(column, axis=-1) for column in zip(*parts, strict=True))


@step
def _close_day(total: Record, capital: float) -> None:
    level = total.gain + total.gain_error
    gain, equity = level - total.day_open, capital + total.day_open
    total.day_open = level
    total.day_squares += gain * gain
    total.day_loss_squares += gain * gain if gain < 0 else 0.0
    if capital > 0 and equity > 0:
        total.returns += gain / equity
        total.return_squares += (gain / equity) ** 2


@step
def _follow_drawdown(total: Record, level: float, tolerance: float, capital: float) -> None:
    depth = total.peak - level
    if depth > tolerance:
        total.sunk_on_day = total.sunk_on_day or min(total.peak_day + 1, total.elapsed_days)
        total.lowest = min(total.lowest, level)
        if capital > 0:
            total.max_fall = larger(total.max_fall, depth / (capital + total.peak))
        if depth > total.max_drawdown + tolerance:
            total.max_drawdown, total.in_deepest = depth, 1
    if total.in_deepest:
        total.drawdown_days = total.elapsed_days - total.sunk_on_day + 1
    if depth <= tolerance:
        total.peak, total.peak_day = larger(total.peak, level), total.elapsed_days
        total.sunk_on_day = total.in_deepest = 0


@kernel
def _book_moments(
    totals: NDArray[np.void],
    dates: Integers,
    amounts: Floats,
    tolerances: Floats,
    capital: float,
    ends_day: bool,
) -> None:
    """Book a gain for each of the dates, and overwrite it with the total after it."""
    for approach in range(len(totals)):
        total: Record = totals[approach]
        for moment in range(len(dates)):
            if total.days == 0 or dates[moment] > total.last_date:
                _close_day(total, capital)
                start_day(total, dates[moment], False)
            gain = amounts[approach, moment]
            total.squares += gain * gain
            total.gain, total.gain_error = add_exactly(total.gain, total.gain_error, gain)
            amounts[approach, moment] = total.gain + total.gain_error
            _follow_drawdown(total, amounts[approach, moment], tolerances[approach], capital)
        if ends_day:
            _close_day(total, capital)


@kernel
def count_elapsed_days(total: NDArray[np.void], dates: Integers, elapsed: Integers) -> None:
    """Number the days of a fresh total's dates from 1, as the length of a drawdown counts them."""
    record: Record = total[0]
    for moment in range(len(dates)):
        if record.days == 0 or dates[moment] > record.last_date:
            start_day(record, dates[moment], False)
        elapsed[moment] = record.elapsed_days


class Total:
    """The running sums of one currency's portfolios. `tolerances` are for each approach."""

    def __init__(self, approaches: int, capital: float | None) -> None:
        self.totals = np.zeros(approaches, TOTAL)
        self.open_moment = np.zeros(1, OPEN_MOMENT)
        self._capital = float(capital or 0)

    def add(self, gains: Moments, tolerances: Floats) -> Moments:
        """Take gains in any order, and return the total after each moment that they close.

        A gain from before the open moment comes too late for its own time, and joins that moment.
        """
        times, dates, amounts = gains
        exists, time, date = self.open_moment.item()
        if exists:
            times, dates = np.append(time, np.maximum(times, time)), np.append(date, dates)
            amounts = np.concatenate((self.totals["open_gain"][:, None], amounts), axis=1)
        order = np.argsort(times, kind="stable")
        times = times[order]
        starts = period_starts(times)
        # Where the markets' days end at different times, the first to end closes the total's.
        dates = np.maximum.accumulate(np.maximum.reduceat(dates[order], starts))
        amounts = np.add.reduceat(amounts.take(order, axis=1), starts, axis=1)
        self.open_moment[0] = 1, times[-1], dates[-1]
        self.totals["open_gain"] = amounts[:, -1]
        _book_moments(self.totals, dates[:-1], amounts, tolerances, self._capital, False)
        return Moments(times[starts[:-1]], dates[:-1], amounts[:, :-1])

    def so_far(self, tolerances: Floats, extra: Floats | float = 0.0) -> NDArray[np.void]:
        """The sums if no more samples came, and the open moment had `extra` gains."""
        totals, dates = (
            self.totals.copy(),
            self.open_moment["date"][: self.open_moment["exists"][0]],
        )
        amounts = (totals["open_gain"] + extra).reshape(-1, 1)
        _book_moments(totals, dates.copy(), amounts, tolerances, self._capital, True)
        return totals

    def last_moment(self, tolerances: Floats) -> Moments:
        """The total after the open moment."""
        totals, moment = self.so_far(tolerances), self.open_moment
        return Moments(moment["time"], moment["date"], totals["day_open"][:, None])
