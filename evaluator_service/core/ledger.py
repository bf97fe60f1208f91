"""One approach's books: gain, trend, drawdown, trades and days, in constant memory.

Each step is one pass over a stretch of samples, with its state in locals while it runs. How the
samples are cut changes no bit of the state.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evaluator_service.core.arithmetic import TOLERANCE, Floats, Integers, add_exactly, larger
from evaluator_service.core.unit_terms import UnitTerms
from ticktree.jit import Record, kernel, step, view_step

AMOUNTS = (
    *("position", "gain", "gain_error", "tolerance"),
    *("turnover", "traded_value", "slippage"),
    *("slope", "slope_change", "above_trend", "residual"),
    *("peak", "max_drawdown"),
    *("settled", "profit", "profit_error", "loss", "loss_error", "largest_win", "largest_loss"),
    *("entry_price", "day_open", "day_squares", "day_loss_squares"),
)
COUNTS = (
    *("samples_long", "samples_short", "filled"),
    *("peak_at", "sunk_on_day", "underwater_samples", "underwater_days"),
    *("drawdown_peak", "drawdown_trough", "drawdown_end", "drawdown_days"),
    *("closed_trades", "wins", "losses", "entry_index"),
)
LEDGER = np.dtype([(name, "<f8") for name in AMOUNTS] + [(name, "<i8") for name in COUNTS])


# A stretch's columns stay in the processor's nearest caches from one step to the next.
STRETCH = 1024


class Scratch(NamedTuple):
    """What the steps hand to each other. Afterwards it holds the last approach's last stretch."""

    slips: Floats  # s_t, where fills make it the approach's own.
    held: Floats  # u_{t−1}
    gains: Floats  # g_t
    curve: Floats  # G_t
    tolerances: Floats
    trade_gains: Floats  # Of the trades that close in this stretch,
    exits: Integers  # and the rows where they do.


@step
def _shift_positions(ledger: Record, positions: Floats, out: Scratch) -> None:
    out.held[0] = ledger.position
    for row in range(len(positions) - 1):
        out.held[row + 1] = positions[row]
    ledger.position = positions[len(positions) - 1]


@step
def _slip_by_fills(
    ledger: Record,
    positions: Floats,
    fills: Floats,
    tape: UnitTerms,
    point_value: float,
    out: Scratch,
) -> None:
    """Where a trade has a fill, the fill's distance from the price is the slippage."""
    for row in range(len(positions)):
        out.slips[row] = tape.slips[row]
        if not np.isnan(fills[row]) and positions[row] != out.held[row]:
            distance = point_value * (fills[row] - tape.prices[row])
            out.slips[row] = distance if positions[row] > out.held[row] else -distance
            ledger.filled += 1


@step
def _one_step_gains(
    positions: Floats, tape: UnitTerms, slips: Floats, point_value: float, out: Scratch
) -> None:
    """g_t = V·(y_t − y_{t−1})·u_{t−1} − C_t·|u_t − u_{t−1}|, and the tolerance of V·|y·u|."""
    for row in range(len(positions)):
        traded = abs(positions[row] - out.held[row])
        out.gains[row] = tape.moves[row] * out.held[row] - (tape.fees[row] + slips[row]) * traded
        units = larger(abs(positions[row]), abs(out.held[row]))
        out.tolerances[row] = TOLERANCE * point_value * abs(tape.prices[row]) * units


@step
def _book_curve(ledger: Record, tape: UnitTerms, first: int, out: Scratch) -> int:
    """Sum G_t, and add it to its least-squares line by its recursive residual, the `surprise`.

    Nothing cancels, because the line is kept as its slope and as how far G is `above` it.
    While the additions keep the loop waiting, it turns the flags in `exits` into a list of rows,
    and returns their number.
    """
    total, error, tolerance = ledger.gain, ledger.gain_error, ledger.tolerance
    slope, change = ledger.slope, ledger.slope_change
    above, residual = ledger.above_trend, ledger.residual
    changes = 0
    for row in range(len(tape.prices)):
        flag = out.exits[row]
        out.exits[np.uint64(changes)] = row
        changes += flag

        gain = out.gains[row]
        total, error = add_exactly(total, error, gain)
        out.curve[row] = total + error
        tolerance = larger(larger(out.tolerances[row], TOLERANCE * abs(total)), tolerance)
        out.tolerances[row] = tolerance

        surprise = (gain - slope + above) - change
        above = surprise * tape.residual_shares[row]
        change += surprise * tape.slope_shares[row]
        residual += surprise * above
        # Late corrections are too small to survive being added to the slope one at a time.
        if (first + row) & (first + row - 1) == 0:
            slope, change = add_exactly(slope, 0.0, change)
    ledger.gain, ledger.gain_error, ledger.tolerance = total, error, tolerance
    ledger.slope, ledger.slope_change = slope, change
    ledger.above_trend, ledger.residual = above, residual
    return changes


@step
def _surface(ledger: Record, tape: UnitTerms, first: int, peak_at: int, t: int) -> None:
    """End a spell under water at sample t."""
    if peak_at >= first:
        ledger.sunk_on_day = tape.days[peak_at - first]
    days = tape.days[t - first - 1] - ledger.sunk_on_day + 1
    ledger.underwater_samples = max(ledger.underwater_samples, t - peak_at)
    ledger.underwater_days = max(ledger.underwater_days, days)
    if ledger.drawdown_trough > peak_at:
        ledger.drawdown_peak, ledger.drawdown_end, ledger.drawdown_days = peak_at, t, days


@step
def _book_drawdown(ledger: Record, tape: UnitTerms, first: int, out: Scratch) -> None:
    """Follow the largest G_p − G_q. A spell still open is written down as if it ended here."""
    rows = len(tape.prices)
    peak, peak_at, deepest = ledger.peak, ledger.peak_at, ledger.max_drawdown
    for row in range(rows):
        t, depth = first + row + 1, peak - out.curve[row]
        if depth <= out.tolerances[row]:
            if t > peak_at + 1:
                _surface(ledger, tape, first, peak_at, t)
            peak, peak_at = larger(peak, out.curve[row]), t
        elif depth > deepest + out.tolerances[row]:
            deepest, ledger.drawdown_trough = depth, t
    if peak_at < first + rows:
        _surface(ledger, tape, first, peak_at, first + rows)
    ledger.peak, ledger.peak_at, ledger.max_drawdown = peak, peak_at, deepest


@step
def _leaves(held: float, position: float) -> bool:
    """Whether a long or a short ends here."""
    return ((held > 0) & (position <= 0)) | ((held < 0) & (position >= 0))


@step
def _book_sides(ledger: Record, positions: Floats, out: Scratch) -> None:
    """Count the samples on each side, and flag in `exits` the rows that trade."""
    long = short = 0
    for row in range(len(positions)):
        long += positions[row] > 0
        short += positions[row] < 0
        out.exits[row] = positions[row] != out.held[row]
    ledger.samples_long += long
    ledger.samples_short += short


@step
def _book_entry(
    ledger: Record, positions: Floats, tape: UnitTerms, first: int, changes: int, out: Scratch
) -> None:
    """Find where the last trade began. Seen backwards, an entry is an exit."""
    for change in range(changes - 1, -1, -1):
        row = out.exits[change]
        if _leaves(positions[row], out.held[row]):
            ledger.entry_index, ledger.entry_price = first + row, tape.prices[row]
            break


@step
def _book_turnover(
    ledger: Record, positions: Floats, tape: UnitTerms, slips: Floats, changes: int, out: Scratch
) -> int:
    """Sum what was traded, and keep in `exits` only the rows that close a trade: so many."""
    turnover, value, slipped = ledger.turnover, ledger.traded_value, ledger.slippage
    exits = 0
    for change in range(changes):
        row = np.uint64(out.exits[change])
        traded = abs(positions[row] - out.held[row])
        turnover += traded
        value += traded * abs(tape.prices[row])
        slipped += traded * slips[row]
        out.exits[np.uint64(exits)] = row
        exits += _leaves(out.held[row], positions[row])
    ledger.turnover, ledger.traded_value, ledger.slippage = turnover, value, slipped
    return exits


@step
def _book_trades(
    ledger: Record, positions: Floats, tape: UnitTerms, slips: Floats, exits: int, out: Scratch
) -> None:
    """G stands still while flat, so a trade's gain is the change in G since the exit before it."""
    settled, wins, losses = ledger.settled, ledger.wins, ledger.losses
    profit, profit_error, best = ledger.profit, ledger.profit_error, ledger.largest_win
    loss, loss_error, worst = ledger.loss, ledger.loss_error, ledger.largest_loss
    for trade in range(exits):
        row = np.uint64(out.exits[trade])
        # The units that a reversal opens are the next trade's to pay for.
        level = out.curve[row] + (tape.fees[row] + slips[row]) * abs(positions[row])
        gain, settled = level - settled, level
        gain = gain if abs(gain) > out.tolerances[row] else 0.0
        out.trade_gains[trade] = gain
        won = larger(gain, 0.0)
        lost = won - gain
        wins += gain > 0
        losses += gain < 0
        profit, profit_error = add_exactly(profit, profit_error, won)
        loss, loss_error = add_exactly(loss, loss_error, lost)
        best, worst = larger(won, best), larger(lost, worst)
    ledger.closed_trades += exits
    ledger.settled, ledger.wins, ledger.losses = settled, wins, losses
    ledger.profit, ledger.profit_error, ledger.largest_win = profit, profit_error, best
    ledger.loss, ledger.loss_error, ledger.largest_loss = loss, loss_error, worst


@step
def _book_days(
    ledger: Record, before: float, tape: UnitTerms, start: int, gains: Floats, out: Scratch
) -> None:
    """As each day starts, book the gain of the one before, which is 0 before the first."""
    opened, squares, loss_squares = ledger.day_open, ledger.day_squares, ledger.day_loss_squares
    for day in range(len(gains)):
        row = tape.day_starts[day] - start
        close = out.curve[np.uint64(row - 1)] if row else before
        gain, opened = close - opened, close
        gains[day] = gain
        squares += gain * gain
        loss_squares += gain * (gain - abs(gain)) / 2
    ledger.day_open, ledger.day_squares, ledger.day_loss_squares = opened, squares, loss_squares


@view_step
def _stretch_of(tape: UnitTerms, rows: slice, days: slice) -> UnitTerms:
    return UnitTerms(
        tape.prices[rows],
        tape.moves[rows],
        tape.fees[rows],
        tape.slips[rows],
        tape.residual_shares[rows],
        tape.slope_shares[rows],
        tape.days[rows],
        tape.day_starts[days],
    )


@kernel
def advance_ledgers(
    ledgers: NDArray[np.void],
    positions: Floats,
    fills: Floats,
    block: UnitTerms,
    point_value: float,
    first: int,
    daily_gains: Floats,
    out: Scratch,
) -> None:
    """Book one block. `positions`, `fills` (if any) and `daily_gains` have a row per ledger.

    `daily_gains` may instead be one row, which each ledger overwrites.
    """
    days_before, day = block.days[-1] - daily_gains.shape[1], 0
    for start in range(0, len(block.prices), STRETCH):
        stop = min(start + STRETCH, len(block.prices))
        rows, days = slice(start, stop), slice(day, block.days[stop - 1] - days_before)
        tape, day = _stretch_of(block, rows, days), days.stop
        for approach in range(len(ledgers)):
            ledger: Record = ledgers[approach]
            taken, slips = positions[approach][rows], tape.slips
            _shift_positions(ledger, taken, out)
            if len(fills):
                _slip_by_fills(ledger, taken, fills[approach][rows], tape, point_value, out)
                slips = out.slips
            before = ledger.gain + ledger.gain_error
            _one_step_gains(taken, tape, slips, point_value, out)
            _book_sides(ledger, taken, out)
            changes = _book_curve(ledger, tape, first + start, out)
            _book_drawdown(ledger, tape, first + start, out)
            _book_entry(ledger, taken, tape, first + start, changes, out)
            exits = _book_turnover(ledger, taken, tape, slips, changes, out)
            _book_trades(ledger, taken, tape, slips, exits, out)
            gains = daily_gains[approach % len(daily_gains)][days]
            _book_days(ledger, before, tape, start, gains, out)
