"""A market's side of the evaluation, done once for all approaches: moves, costs and bounds."""

import numpy as np

from evaluator_service.core.arithmetic import Integers
from evaluator_service.core.pairs import halves, larger_halves, pair
from evaluator_service.core.prefetch import prefetch_next_stretch
from evaluator_service.core.records import MarketColumns, UnitTerms
from ticktree.durations import DAY
from ticktree.jit import Record, step

UNTIMED_DAYS_A_YEAR = 252
_YEAR = 365.0 * DAY


@step
def weigh_trend(first: int, rows: int, terms: UnitTerms) -> None:
    """The gains of recursive least squares, which on t = 1, 2, 3, … have a closed form."""
    for row in range(rows):
        t = first + 1.0 + np.int32(row)
        weight = 1 / (t * (t + 1))
        terms.residual_shares[row] = (t - 1) * (t - 2) * weight
        terms.slope_shares[row] = 6 * weight


@step
def _advance_bounds(
    market: Record,
    columns: MarketColumns,
    rows: int,
    may_be_flat: bool,
    is_borrowing: bool,
    terms: UnitTerms,
) -> None:
    """The worst is the best with every amount negated, so one pair holds both programmes.

    While their steps keep the loop waiting, it also sums the gain of holding.
    """
    best, worst, signs = market.best, market.worst, pair(1.0, -1.0)
    long, short = pair(best.long, -worst.long), pair(best.short, -worst.short)
    flat = pair(best.flat, -np.inf)
    holding, units = market.holding_gain, market.split_factor
    for row in range(rows):
        prefetch_next_stretch(columns.prices, row)
        prefetch_next_stretch(columns.times, row)
        move, cost = terms.moves[row], terms.fees[row] + terms.slips[row]
        holding += units * move
        loss = move + terms.borrowing[row] if is_borrowing else move
        long_gain, short_loss = pair(move, move) * signs, pair(loss, loss) * signs
        reversal = pair(cost, cost) * (signs + signs)
        was_long, was_short = long + long_gain, short - short_loss
        long, short = (
            larger_halves(was_long, short - (short_loss + reversal)),
            larger_halves(was_short, long + (long_gain - reversal)),
        )
        if may_be_flat:
            order = pair(cost, np.inf)
            long, short = larger_halves(long, flat - order), larger_halves(short, flat - order)
            if is_borrowing:
                flat = larger_halves(flat, larger_halves(was_long, was_short) - order)
    best.long, best.flat, best.short = halves(long)[0], halves(flat)[0], halves(short)[0]
    worst.long, worst.short = 0.0 - halves(long)[1], 0.0 - halves(short)[1]
    market.holding_gain, market.last_move = holding, units * terms.moves[rows - 1]


@step
def advance_bounds(
    market: Record, columns: MarketColumns, rows: int, is_borrowing: bool, terms: UnitTerms
) -> None:
    """Two dynamic programmes over the positions {1, 0, −1}.

    Being flat is midway between long and short, so the worst never needs it. The best needs it
    only until those two have done better on average, or where a short pays for borrowing.
    """
    best = market.best
    if market.samples == 0:
        entry = terms.fees[0] + terms.slips[0]
        best.long = best.short = -entry
        market.worst.long = market.worst.short = entry  # The first reversal makes this −entry.
    lead = best.long + best.short - 2 * best.flat
    if not is_borrowing and lead > 1e-6 * (abs(best.long) + abs(best.short)):
        _advance_bounds(market, columns, rows, False, False, terms)
    else:
        _advance_bounds(market, columns, rows, True, is_borrowing, terms)


@step
def price_trading(rates: Record, columns: MarketColumns, rows: int, terms: UnitTerms) -> None:
    point_value, commission, slippage = rates.point_value, rates.commission, rates.slippage
    proportional = rates.cost_bps * 1e-4 * point_value
    for row in range(rows):
        terms.moves[row] *= point_value
        terms.fees[row] = commission + proportional * abs(terms.prices[row])
        terms.slips[row] = slippage
    for row in range(len(columns.spreads)):
        spread, booked, quoted = columns.spreads[row], terms.prices[row], columns.prices[row]
        if abs(quoted) > abs(booked):  # A wild quote is too wide by as much as it is too high.
            spread *= abs(booked / quoted)
        terms.slips[row] += point_value * spread / 2
        if spread > 0:
            terms.half_spreads[row] = -1.0


@step
def price_holding(
    market: Record, rates: Record, columns: MarketColumns, rows: int, terms: UnitTerms
) -> None:
    """Dividends, funding and borrowing. Nothing is held into the very first sample."""
    previous, previous_time, times = market.last_price, market.last_time, columns.times
    for row in range(rows):
        dividend = columns.dividends[row] if len(columns.dividends) else 0.0
        rate = columns.funding_rates[row] if len(columns.funding_rates) else 0.0
        span = float(times[row]) - previous_time if len(times) else _YEAR / UNTIMED_DAYS_A_YEAR
        if len(times) and abs(span) < 1e18:  # Exact, unless that would overflow.
            span = float(times[row] - previous_time)
        if market.samples + row == 0:
            dividend = span = 0.0
        terms.dividends[row] = rates.point_value * dividend
        terms.funding[row] = rates.point_value * terms.prices[row] * rate
        terms.borrowing[row] = rates.point_value * abs(previous) * rates.borrow_rate * span / _YEAR
        terms.spans[row] = span
        if market.samples + row:
            terms.moves[row] += terms.dividends[row] - terms.funding[row]
        previous, previous_time = terms.prices[row], times[row] if len(times) else 0


@step
def _hash(words: Integers, first_index: int) -> np.uint64:
    """A hash of a column that adds up over its batches, modulo 2⁶⁴. Zeros add nothing."""
    odd, half = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
    factor = np.uint64(2 * first_index + 1) * odd
    total = np.uint64(0)
    for row in range(len(words)):
        word = np.uint64(words[row])
        mixed = (word ^ word >> half) * factor
        total += mixed ^ mixed >> half
        factor += odd + odd
    return total


@step
def add_to_digest(market: Record, columns: MarketColumns) -> None:
    first = market.samples
    market.digest += _hash(columns.prices.view(np.int64), first)
    market.digest += np.uint64(3) * _hash(columns.times, first)
    market.digest += np.uint64(5) * _hash(columns.spreads.view(np.int64), first)
    market.digest += np.uint64(7) * _hash(columns.rebase, first)
    market.digest += np.uint64(9) * _hash(columns.funding_rates.view(np.int64), first)
    market.digest += np.uint64(11) * _hash(columns.dividends.view(np.int64), first)


@step
def close_stretch(market: Record, times: Integers, rows: int, terms: UnitTerms) -> None:
    market.samples += rows
    market.last_price = terms.prices[rows - 1]
    if len(times):
        market.last_time = times[rows - 1]
