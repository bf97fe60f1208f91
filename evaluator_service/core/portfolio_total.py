"""Each approach's gain over several markets, moment by moment, in constant memory.

A moment is all the samples of one time. They are booked as one, so that a hedge shows no drawdown
between its legs. The latest moment stays open, as more samples of its time may follow.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evaluator_service.core.arithmetic import Floats, Integers, add_exactly, larger, smaller
from evaluator_service.core.checks import native
from evaluator_service.core.days import start_day
from evaluator_service.core.ledger import book_drawdown
from ticktree.jit import Record, kernel, step

AMOUNTS = (
    *("gain", "gain_error", "open_gain", "squares", "peak", "max_drawdown"),
    *("day_open", "day_squares", "day_loss_squares"),
    *("highest", "lowest", "max_fall", "returns", "return_squares"),
)
DATES = ("first_date", "last_date", "last_gap")
# A ledger's steps count days and follow the drawdown, so these have a ledger's names.
COUNTS = (
    *("moments", "days", "elapsed_days", "peak_at", "sunk_on_day"),
    *("underwater_samples", "underwater_days"),
    *("drawdown_peak", "drawdown_trough", "drawdown_end", "drawdown_days"),
)
TOTAL = np.dtype([(name, "<f8") for name in AMOUNTS] + [(name, "<i8") for name in DATES + COUNTS])
OPEN_MOMENT = np.dtype([("exists", "<i8"), ("time", "<i8"), ("date", "<i8")])

_STRETCH = 512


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
def _book_curve(
    total: Record, dates: Integers, amounts: Floats, capital: float, elapsed: Integers
) -> None:
    """Overwrite each gain with the total after it, and number the days as a drawdown needs."""
    elapsed[0] = total.elapsed_days
    for moment in range(len(dates)):
        if total.days == 0 or dates[moment] > total.last_date:
            _close_day(total, capital)
            start_day(total, dates[moment], False)
        elapsed[moment + 1] = total.elapsed_days
        total.squares += amounts[moment] * amounts[moment]
        total.gain, total.gain_error = add_exactly(total.gain, total.gain_error, amounts[moment])
        level = amounts[moment] = total.gain + total.gain_error
        if capital > 0:
            total.highest, total.lowest = larger(level, total.highest), smaller(level, total.lowest)
            fall = (total.highest - level) / (capital + total.highest)
            total.max_fall = larger(fall, total.max_fall)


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
    tolerance, elapsed = np.empty(min(len(dates), _STRETCH)), np.empty(_STRETCH + 1, np.int64)
    for approach in range(len(totals)):
        total: Record = totals[approach]
        tolerance[:] = tolerances[approach]
        for start in range(0, len(dates), _STRETCH):
            rows = slice(start, min(start + _STRETCH, len(dates)))
            curve = amounts[approach][rows]
            _book_curve(total, dates[rows], curve, capital, elapsed)
            book_drawdown(total, curve, tolerance, elapsed, total.moments)
            total.moments += len(curve)
        if ends_day:
            _close_day(total, capital)


@kernel
def _gather_moments(
    totals: NDArray[np.void],
    open_moment: NDArray[np.void],
    gains: Moments,
    order: Integers,
    closed: Moments,
) -> int:
    """Add the gains up by time, in this order. Return how many moments they close."""
    moment: Record = open_moment[0]
    if not moment.exists:
        moment.exists, moment.time, moment.date = 1, gains.times[order[0]], gains.dates[order[0]]
    places, count = np.empty(len(order), np.int64), 0
    for number in range(len(order)):
        time, date = gains.times[order[number]], gains.dates[order[number]]
        if time > moment.time:
            closed.times[count], closed.dates[count] = moment.time, moment.date
            moment.time, count = time, count + 1
        # Where the markets' days end at different times, the first to end closes the total's.
        moment.date, places[number] = max(moment.date, date), count
    for approach in range(len(totals)):
        given, sums = gains.amounts[approach], closed.amounts[approach]
        sums[0], sums[1 : count + 1] = totals[approach].open_gain, 0.0
        for number in range(len(order)):
            sums[places[number]] += given[order[number]]
        totals[approach].open_gain = sums[count]
    return count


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
        gains, most = (
            Moments._make(native(each, each.dtype.type) for each in gains),
            len(gains.times),
        )
        times, dates = np.empty((2, most), np.int64)
        closed = Moments(times, dates, np.empty((len(self.totals), most + 1)))
        order = np.argsort(gains.times, kind="stable")
        count = _gather_moments(self.totals, self.open_moment, gains, order, closed)
        dates = closed.dates[:count]
        _book_moments(self.totals, dates, closed.amounts, tolerances, self._capital, False)
        return Moments(closed.times[:count], dates, closed.amounts[:, :count])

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
