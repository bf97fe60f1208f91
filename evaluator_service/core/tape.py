"""A market's side of the evaluation, done once for all approaches: moves, costs, days, bounds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evaluator_service.core.arithmetic import Floats, Integers, larger
from ticktree.jit import Record, kernel, step

DAY = 86_400 * 10**9

# The highest gain of one unit that ends long, flat or short.
_HINDSIGHT = np.dtype([("long", "<f8"), ("flat", "<f8"), ("short", "<f8")])

MARKET = np.dtype(
    [
        ("samples", "<i8"),
        ("days", "<i8"),
        ("first_time", "<i8"),
        ("last_time", "<i8"),
        ("last_price", "<f8"),
        ("largest_position", "<f8"),
        ("best", _HINDSIGHT),
        ("worst", _HINDSIGHT),  # Negated, so that it too is a highest gain.
        ("digest", "<u8"),
        ("timed", "<i8"),
        ("quoted", "<i8"),
    ]
)


class Tape(NamedTuple):
    """What one unit meets at each sample of a block, in money."""

    prices: Floats
    moves: Floats  # V·(y_t − y_{t−1})
    fees: Floats  # c_t
    slips: Floats  # s_t
    residual_shares: Floats  # How much of a surprise in G_t is left over after refitting the line,
    slope_shares: Floats  # and how much of it goes into the slope.
    days: Integers  # Distinct dates so far.
    day_starts: Integers  # The rows that start a day, in as many places as there are such rows.


def new_market() -> NDArray[np.void]:
    """The state before the first sample, in which only being flat is possible."""
    state = np.zeros(1, MARKET)
    for bound in ("best", "worst"):
        state[bound]["long"] = state[bound]["short"] = -np.inf
    return state


@step
def _hindsight(
    ends: tuple[float, float, float], move: float, cost: float
) -> tuple[float, float, float]:
    """One step of the dynamic programme over the positions {1, 0, −1}."""
    long, flat, short = ends[0] + move, ends[1], ends[2] - move
    return (
        larger(larger(long, flat - cost), short - 2 * cost),
        larger(flat, larger(long, short) - cost),
        larger(larger(short, flat - cost), long - 2 * cost),
    )


@step
def _advance_bounds(market: Record, tape: Tape) -> None:
    """The lowest gain is minus the highest in a market that pays its costs to the trader."""
    best = market.best.long, market.best.flat, market.best.short
    worst = market.worst.long, market.worst.flat, market.worst.short
    for row in range(len(tape.prices)):
        cost = tape.fees[row] + tape.slips[row]
        best = _hindsight(best, tape.moves[row], cost)
        worst = _hindsight(worst, tape.moves[row], -cost)
    market.best.long, market.best.flat, market.best.short = best
    market.worst.long, market.worst.flat, market.worst.short = worst


@step
def _weigh_trend(first: int, tape: Tape) -> None:
    """The gains of recursive least squares, which on t = 1, 2, 3, … have a closed form."""
    for row in range(len(tape.prices)):
        t = first + 1.0 + np.int32(row)
        weight = 1 / (t * (t + 1))
        tape.residual_shares[row] = (t - 1) * (t - 2) * weight
        tape.slope_shares[row] = 6 * weight


@step
def _count_days(market: Record, times: Integers, tape: Tape) -> int:
    """Number the UTC dates, and return how many start here. Without times, a sample is a day."""
    before = market.days
    if len(times) == 0:
        for row in range(len(tape.prices)):
            tape.days[row] = before + row + 1
            tape.day_starts[row] = row
        return len(tape.prices)
    if market.samples == 0:
        market.first_time = times[0]
    date = times[0] // DAY - 1 if market.samples == 0 else market.last_time // DAY
    started = 0
    for row in range(len(times)):
        tape.day_starts[started] = row
        started += times[row] // DAY != date
        date = times[row] // DAY
        tape.days[row] = before + started
    market.last_time = times[len(times) - 1]
    return started


@kernel
def advance_market(
    state: NDArray[np.void],
    tape: Tape,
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
    _weigh_trend(market.samples, tape)
    started = _count_days(market, times, tape)
    market.days += started
    market.samples += rows
    market.last_price = prices[rows - 1]
    return started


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
