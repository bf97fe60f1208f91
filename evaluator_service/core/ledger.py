"""One approach's books: gain, trend, drawdown, trades and days, in constant memory.

Each step is one pass over a stretch of samples, with its state in locals while it runs. How the
samples are cut changes no bit of the state.
"""

import numpy as np

from evaluator_service.core.arithmetic import TOLERANCE, Floats, Integers, add_exactly, larger
from evaluator_service.core.pairs import halves, larger_halves, pair
from evaluator_service.core.prefetch import prefetch_next_stretch
from evaluator_service.core.records import Scratch, UnitTerms
from ticktree.jit import Record, step

# So many samples are looked at together for a new peak or trough.
_GLANCE = 256
_NO_TROUGH, _UNCLEAR = -1, -2


@step
def gains_of_holding(
    ledger: Record, terms: UnitTerms, point_value: float, rows: int, out: Scratch
) -> None:
    """V·(y_t − y_{t−1})·u_{t−1}, the tolerance of V·|y·u|, and the samples on each side."""
    held, taken = out.positions[1:], out.positions[2:]
    for row in range(rows):
        out.gains[row] = terms.moves[row] * held[row]
        units = larger(abs(taken[row]), abs(held[row]))
        out.tolerances[row] = TOLERANCE * point_value * abs(terms.prices[row]) * units
    long = short = 0
    for row in range(rows):
        long += taken[row] > 0
        short += taken[row] < 0
    ledger.samples_long += long
    ledger.samples_short += short


@step
def book_carry(ledger: Record, terms: UnitTerms, rows: int, out: Scratch) -> None:
    """Charge for borrowing. Dividends and funding are in the moves already, and are only summed."""
    held = out.positions[1:]
    for row in range(rows):
        borrowing = larger(-held[row], 0.0) * terms.borrowing[row]
        out.gains[row] -= borrowing
        ledger.borrowing += borrowing
        ledger.funding += held[row] * terms.funding[row]
        ledger.dividends += held[row] * terms.dividends[row]


@step
def book_curve(ledger: Record, terms: UnitTerms, first: int, given: Floats, out: Scratch) -> None:
    """Sum G_t, and add it to its least-squares line by its recursive residual, the `surprise`.

    Nothing cancels, because the line is kept as its slope and as how far G is `above` it.
    While the additions keep the loop waiting, it makes the sceptic's two sums, and fetches the
    positions that follow those `given`.
    """
    total, error, tolerance = ledger.gain, ledger.gain_error, ledger.tolerance
    slope, change = ledger.slope, ledger.slope_change
    above, residual = ledger.above_trend, ledger.residual
    exposure, lateness, held = ledger.exposure, ledger.lateness, out.positions[1:]
    for row in range(len(given)):
        prefetch_next_stretch(given, row)
        exposure += held[row]
        lateness += out.lateness[row]

        gain = out.gains[row]
        total, error = add_exactly(total, error, gain)
        out.curve[row] = total + error
        tolerance = larger(larger(out.tolerances[row], TOLERANCE * abs(total)), tolerance)
        out.tolerances[row] = tolerance

        surprise = (gain - slope + above) - change
        above = surprise * terms.residual_shares[row]
        change += surprise * terms.slope_shares[row]
        residual += surprise * above
        # Late corrections are too small to survive being added to the slope one at a time.
        if (first + row) & (first + row - 1) == 0:
            slope, change = add_exactly(slope, 0.0, change)
    ledger.gain, ledger.gain_error, ledger.tolerance = total, error, tolerance
    ledger.slope, ledger.slope_change = slope, change
    ledger.above_trend, ledger.residual = above, residual
    ledger.exposure, ledger.lateness = exposure, lateness


@step
def _surface(ledger: Record, elapsed: Integers, first: int, peak_at: int, t: int) -> None:
    """End a spell under water at sample t."""
    if peak_at >= first:
        ledger.sunk_on_day = min(elapsed[peak_at - first] + 1, elapsed[peak_at - first + 1])
    days = elapsed[t - first] - ledger.sunk_on_day + 1
    ledger.underwater_samples = max(ledger.underwater_samples, t - peak_at)
    ledger.underwater_days = max(ledger.underwater_days, days)
    if ledger.drawdown_trough > peak_at:
        ledger.drawdown_peak, ledger.drawdown_end, ledger.drawdown_days = peak_at, t, days


@step
def _plain_trough(curve: Floats, tolerances: Floats, peak: float, deepest: float) -> int:
    """The row of a new trough or `_NO_TROUGH`, where a glance at many rows at once can tell.

    It is `_UNCLEAR` if the curve comes back to its peak, or if rounding might decide.
    """
    surfacings = bits = 0
    for row in range(len(curve)):
        depth = peak - curve[row]
        surfacings += depth <= tolerances[row]
        bits = max(bits, int(np.float64(depth).view(np.int64)))  # In the order of positive floats.
    lowest, least, most = np.int64(bits).view(np.float64), tolerances[0], tolerances[len(curve) - 1]
    if surfacings:
        return _UNCLEAR
    if lowest <= deepest + least:
        return _NO_TROUGH
    near, trough = lowest - 2 * most, len(curve) - 1
    for row in range(len(curve)):
        trough = min(trough, row if peak - curve[row] >= near else len(curve))
    return trough if deepest < near and peak - curve[trough] >= lowest - least / 2 else _UNCLEAR


@step
def book_drawdown(
    ledger: Record, curve: Floats, tolerances: Floats, elapsed_days: Integers, first: int
) -> None:
    """Follow the largest G_p − G_q. A spell still open is written down as if it ended here.

    `elapsed_days` has the count before the first row, and then one for each.
    """
    peak, peak_at, deepest = ledger.peak, ledger.peak_at, ledger.max_drawdown
    trough = ledger.drawdown_trough
    for start in range(0, len(curve), _GLANCE):
        levels, noise = curve[start : start + _GLANCE], tolerances[start:]
        found = _plain_trough(levels, noise, peak, deepest)
        if found >= 0:
            deepest, trough = peak - levels[found], first + start + found + 1
        for row in range(len(levels) if found == _UNCLEAR else 0):
            t, depth = first + start + row + 1, peak - levels[row]
            if depth <= noise[row]:
                if t > peak_at + 1:
                    ledger.drawdown_trough = trough
                    _surface(ledger, elapsed_days, first, peak_at, t)
                peak, peak_at = larger(peak, levels[row]), t
            elif depth > deepest + noise[row]:
                deepest, trough = depth, t
    ledger.drawdown_trough = trough
    if peak_at < first + len(curve):
        _surface(ledger, elapsed_days, first, peak_at, first + len(curve))
    ledger.peak, ledger.peak_at, ledger.max_drawdown = peak, peak_at, deepest


@step
def book_trades(ledger: Record, exits: int, out: Scratch) -> None:
    """G stands still while flat, so a trade's gain is the change in G since the exit before it."""
    settled, largest = ledger.settled, pair(ledger.largest_win, ledger.largest_loss)
    totals, errors = pair(ledger.profit, ledger.loss), pair(ledger.profit_error, ledger.loss_error)
    for trade in range(exits):
        row = np.uint64(out.exit_rows[trade])
        level = out.curve[row] + out.later_costs[trade]
        gain, settled = level - settled, level
        gain = gain if abs(gain) > out.tolerances[row] else 0.0
        out.trade_gains[trade] = gain
        won_and_lost = larger_halves(pair(gain, -gain), pair(0.0, 0.0))
        totals, errors = add_exactly(totals, errors, won_and_lost)
        largest = larger_halves(won_and_lost, largest)
    wins = losses = 0
    for trade in range(exits):
        wins += out.trade_gains[trade] > 0
        losses += out.trade_gains[trade] < 0
    ledger.closed_trades += exits
    ledger.settled, ledger.wins, ledger.losses = settled, ledger.wins + wins, ledger.losses + losses
    ledger.profit, ledger.loss = halves(totals)
    ledger.profit_error, ledger.loss_error = halves(errors)
    ledger.largest_win, ledger.largest_loss = halves(largest)


@step
def book_days(ledger: Record, before: float, terms: UnitTerms, days: int, out: Scratch) -> None:
    """As each day starts, book the gain of the one before, which is 0 before the first."""
    opened, squares, loss_squares = ledger.day_open, ledger.day_squares, ledger.day_loss_squares
    for day in range(days):
        row = terms.day_starts[day]
        close = out.curve[np.uint64(row - 1)] if row else before
        gain, opened = close - opened, close
        squares += gain * gain
        loss_squares += gain * (gain - abs(gain)) / 2
    ledger.day_open, ledger.day_squares, ledger.day_loss_squares = opened, squares, loss_squares
