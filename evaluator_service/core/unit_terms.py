"""A market's side of the evaluation, done once for all approaches: moves, costs, days, bounds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evaluator_service.core.arithmetic import Floats, Integers, larger, smaller
from ticktree.jit import Record, kernel, step

DAY = 86_400 * 10**9
_LATEST = 2**63 - 1
# So many samples of one day are numbered at once.
_RUN = 32

MARKET = np.dtype(
    [
        ("samples", "<i8"),
        ("days", "<i8"),
        ("first_time", "<i8"),
        ("last_time", "<i8"),
        ("last_price", "<f8"),
        ("largest_position", "<f8"),
        # The highest and lowest gains of one unit, by the position that it ends in.
        ("best", [("long", "<f8"), ("flat", "<f8"), ("short", "<f8")]),
        ("worst", [("long", "<f8"), ("short", "<f8")]),
        ("digest", "<u8"),
        ("timed", "<i8"),
        ("quoted", "<i8"),
    ]
)


class UnitTerms(NamedTuple):
    """What one unit meets at each sample of a block, in money."""

    prices: Floats
    moves: Floats  # V·(y_t − y_{t−1})
    fees: Floats  # c_t
    slips: Floats  # s_t
    residual_shares: Floats  # How much of a surprise in G_t is left over after refitting the line,
    slope_shares: Floats  # and how much of it goes into the slope.
    days: Integers  # Distinct dates so far.
    day_starts: Integers  # The rows that start a day, in as many places as there are such rows.


@step
def _weigh_trend(t: float, tape: UnitTerms, row: int) -> None:
    """The gains of recursive least squares, which on t = 1, 2, 3, … have a closed form."""
    weight = 1 / (t * (t + 1))
    tape.residual_shares[row] = (t - 1) * (t - 2) * weight
    tape.slope_shares[row] = 6 * weight


@step
def _advance_bounds(market: Record, tape: UnitTerms) -> None:
    """Two dynamic programmes over the positions {1, 0, −1}. The worst never gains by being flat."""
    if market.samples == 0:
        entry = tape.fees[0] + tape.slips[0]
        market.best.long = market.best.short = -entry
        market.worst.long = market.worst.short = entry  # The first reversal makes this −entry.
    long, flat, short = market.best.long, market.best.flat, market.best.short
    worst_long, worst_short = market.worst.long, market.worst.short
    for row in range(len(tape.prices)):
        move, cost = tape.moves[row], tape.fees[row] + tape.slips[row]
        long, short = long + move, short - move
        long, flat, short = (
            larger(larger(long, flat - cost), short - 2 * cost),
            larger(flat, larger(long, short) - cost),
            larger(larger(short, flat - cost), long - 2 * cost),
        )

        worst_long, worst_short = worst_long + move, worst_short - move
        worst_long, worst_short = (
            smaller(worst_long, worst_short - 2 * cost),
            smaller(worst_short, worst_long - 2 * cost),
        )
    market.best.long, market.best.flat, market.best.short = long, flat, short
    market.worst.long, market.worst.short = worst_long, worst_short


@step
def _last_moment_of_day(time_ns: int) -> int:
    left = DAY - 1 - time_ns % DAY
    return min(time_ns, _LATEST - left) + left


@step
def _count_days(market: Record, times: Integers, tape: UnitTerms) -> int:
    """Number the UTC dates, and return how many start here. Without times, a sample is a day."""
    before = market.days
    if len(times) == 0:
        for row in range(len(tape.prices)):
            tape.days[row] = before + row + 1
            tape.day_starts[row] = row
        return len(tape.prices)
    if market.samples == 0:
        market.first_time = times[0]
    # The first day starts at the first sample. Comparing with midnight is quicker than dividing.
    last = _last_moment_of_day(market.last_time if market.samples else times[0])
    started = int(market.samples == 0)
    tape.day_starts[0] = 0
    row = 0
    while row < len(times):
        if times[row] > last:
            last = _last_moment_of_day(times[row])
            tape.day_starts[started] = row
            started += 1
        run = _RUN if row + _RUN <= len(times) and times[row + _RUN - 1] <= last else 1
        for each in range(run):
            tape.days[np.uint64(row + each)] = before + started
        row += run
    market.last_time = times[len(times) - 1]
    return started


@kernel
def advance_market(
    state: NDArray[np.void],
    tape: UnitTerms,
    times: Integers,
    spreads: Floats,
    rebased: Integers,
    point_value: float,
    commission: float,
    slippage: float,
    cost_bps: float,
) -> int:
    """Fill in the tape from its prices, and return how many days start on it."""
    market: Record = state[0]
    prices, rows = tape.prices, len(tape.prices)
    tape.moves[0] = point_value * (prices[0] - market.last_price) if market.samples else 0.0
    for row in range(rows - 1):
        tape.moves[row + 1] = point_value * (prices[row + 1] - prices[row])
    for index in range(len(rebased)):
        tape.moves[rebased[index]] = 0.0
    for row in range(rows):
        tape.fees[row] = commission + cost_bps * 1e-4 * point_value * abs(prices[row])
        tape.slips[row] = slippage
    for row in range(len(spreads)):
        tape.slips[row] += point_value * larger(spreads[row], 0.0) / 2
    _advance_bounds(market, tape)
    first = market.samples
    for row in range(rows):
        _weigh_trend(first + 1.0 + np.int32(row), tape, row)
    started = _count_days(market, times, tape)
    market.days += started
    market.samples += rows
    market.last_price = prices[rows - 1]
    return started


@kernel
def goes_back(times: Integers) -> bool:
    found = 0
    for row in range(len(times) - 1):
        found += times[row + 1] < times[row]
    return found > 0


@kernel
def digest(words: NDArray[np.uint64], first_index: int) -> int:
    """A hash of a column that adds up over its batches, modulo 2⁶⁴. Zeros add nothing."""
    odd, half = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
    factor = np.uint64(2 * first_index + 1) * odd
    total = np.uint64(0)
    for row in range(len(words)):
        mixed = (words[row] ^ words[row] >> half) * factor
        total += mixed ^ mixed >> half
        factor += odd + odd
    return total  # type: ignore[return-value]
