"""The kernel that books a block of one market's samples for every approach."""

from typing import Any, cast

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from evaluator_service.core.arithmetic import Floats, larger, largest_of
from evaluator_service.core.checks import are_sound
from evaluator_service.core.days import count_days
from evaluator_service.core.horizons import (
    compare_prices,
    is_followed,
    note_horizons,
    note_periods,
    remember_prices,
)
from evaluator_service.core.ledger import (
    book_carry,
    book_curve,
    book_days,
    book_drawdown,
    book_trades,
    gains_of_holding,
)
from evaluator_service.core.orders import (
    book_entry,
    book_orders,
    leaves,
    orders_of_fills,
    orders_of_positions,
)
from evaluator_service.core.prices import read_prices
from evaluator_service.core.records import (
    STRETCH,
    Course,
    FillLists,
    MarketColumns,
    Scratch,
    UnitTerms,
)
from evaluator_service.core.sceptic import (
    note_positions,
    note_runs,
    note_surprises,
    review_suspicion,
)
from evaluator_service.core.unit_terms import (
    add_to_digest,
    advance_bounds,
    close_stretch,
    price_holding,
    price_trading,
    weigh_trend,
)
from ticktree.jit import Function, Record, kernel, step, view_step

# Room for the rows before a stretch, which also keeps the columns out of each other's cache sets.
_MARGIN = 8
_CACHE_LINE = 64
# What the kernel returns on meeting a sample that `BlockChecks` would refuse.
REFUSED = -1


def cutting_step(function: Function) -> Function:
    """Mark a function that returns views to a step, which it can by being written into it."""
    register: Any = register_jitable
    return cast(Function, register(inline="always")(function))


@view_step
def _blank_columns(count: int, rows: int, kind: Any) -> Any:
    """In a long block each starts a cache line, so that no wide load or store spans two."""
    length = rows + _MARGIN
    room = np.empty(count * length + _CACHE_LINE // 8, kind)
    skipped = -np.int64(room.ctypes.data) % _CACHE_LINE // 8
    return room[skipped : skipped + count * length].reshape(count, length)


@view_step
def _blank_terms(rows: int) -> UnitTerms:
    f, i = _blank_columns(14, rows, np.float64), _blank_columns(5, rows, np.int64)
    return UnitTerms(
        f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7], f[8], f[9], f[10], f[11], f[12], f[13],
        i[0], i[1], i[2], i[3], i[4],
    )  # fmt: skip


@view_step
def _blank_scratch(rows: int, orders: int) -> Scratch:
    by_row = _blank_columns(5, rows, np.float64)
    f, i = _blank_columns(6, orders, np.float64), _blank_columns(2, orders, np.int64)
    return Scratch(
        by_row[0], by_row[1], by_row[2], by_row[3], by_row[4],
        i[0], f[0], f[1], f[2], f[3],
        i[1], f[4], f[5],
    )  # fmt: skip


@cutting_step
def _columns_between(columns: MarketColumns, start: int, stop: int) -> MarketColumns:
    return MarketColumns(
        columns.prices[start:stop],
        columns.spreads[start:stop],
        columns.times[start:stop],
        columns.day_clock[start:stop],
        columns.rebase[start:stop],
        columns.funding_rates[start:stop],
        columns.dividends[start:stop],
    )


@cutting_step
def _fills_between(fills: FillLists, approach: int, start: int, stop: int) -> FillLists:
    first = fills.spans[2 * approach]
    rows = fills.rows[first : fills.spans[2 * approach + 1]]
    own = slice(first + np.searchsorted(rows, start), first + np.searchsorted(rows, stop))
    return FillLists(
        fills.spans,
        fills.rows[own],
        fills.quantities[own],
        fills.prices[own],
        fills.fees[own],
        fills.leads[own],
    )


@step
def _list_orders(
    listed: NDArray[np.void], held: float, first: int, orders: int, out: Scratch
) -> None:
    exits = 0
    for number in range(orders):
        order: Record = listed[number]
        order.row, order.target = first + out.order_rows[number], out.targets[number]
        order.held = held
        order.price, order.cost = out.order_prices[number], out.order_costs[number]
        order.trade_gain = out.trade_gains[exits] if leaves(held, order.target) else 0.0
        exits += leaves(held, order.target)
        held = order.target


@step
def _any_suspect(ledgers: NDArray[np.void], first: int) -> bool:
    found = False
    for approach in range(len(ledgers)):
        ledger: Record = ledgers[approach]
        if first % STRETCH == 0:
            review_suspicion(ledger)
        found |= not ledger.is_cleared
    return found


@step
def _scale(values: Floats, factor: float, scaled: Floats) -> None:
    for row in range(len(scaled)):
        scaled[row] = factor * values[row]


@step
def _book_stretches(
    state: NDArray[np.void],
    ledgers: NDArray[np.void],
    declared: NDArray[np.void],
    columns: MarketColumns,
    positions: Floats,
    allowed: float,
    fill_prices: Floats,
    fills: FillLists,
    last: int,
    course: Course,
    terms: UnitTerms,
    out: Scratch,
) -> int:
    """This is a step, because a kernel would count references to every column that it cuts."""
    market: Record = state[0]
    rates: Record = declared[0]
    nothing = columns.prices[:0]
    has_carry = rates.borrow_rate > 0 or len(columns.funding_rates) + len(columns.dividends) > 0
    start = listed = 0
    while start < len(columns.prices):
        rows = min(STRETCH - market.samples % STRETCH, len(columns.prices) - start)
        if not are_sound(columns.prices[start : start + rows], columns.times[start:][: rows + 1]):
            return REFUSED
        rows = read_prices(market, columns, start, rows, last, terms)
        if rows == 0:
            break
        first, stop = market.samples, start + rows
        stretch = _columns_between(columns, start, stop)
        days = count_days(market, stretch.day_clock, rows, rates.priced_by_fills > 0, terms)
        note_surprises(market, rows, _any_suspect(ledgers, first), terms)
        note_periods(market, rows, terms)
        note_runs(market, rows, terms)
        price_trading(rates, stretch, rows, terms)
        if has_carry:
            price_holding(market, rates, stretch, rows, terms)
        advance_bounds(market, stretch, rows, rates.borrow_rate > 0, terms)
        weigh_trend(first, rows, terms)
        add_to_digest(market, stretch)
        close_stretch(market, stretch.times, rows, terms)
        _scale(terms.prices, 1.0, course.prices[start:stop])
        _scale(terms.moves, market.split_factor, course.moves[start:stop])

        are_compared = False
        for approach in range(len(ledgers)):
            ledger: Record = ledgers[approach]
            out.positions[0], out.positions[1] = ledger.earlier_position, ledger.position
            leads, given = nothing, positions[approach][start:stop]
            largest = largest_of(given)
            if not largest <= allowed:
                return REFUSED
            if len(fills.spans) and fills.spans[2 * approach] >= 0:
                own = _fills_between(fills, approach, start, stop)
                orders, leads = orders_of_fills(ledger, own, start, rows, out), own.leads
            else:
                paid = fill_prices[approach][start:stop] if len(fill_prices) else nothing
                bound = larger(largest, ledger.largest_position)
                orders = orders_of_positions(ledger, given, bound, paid, out)

            before = ledger.gain + ledger.gain_error
            gains_of_holding(ledger, terms, rates.point_value, rows, out)
            if has_carry:
                book_carry(ledger, terms, rows, out)
            exits = book_orders(ledger, rates, terms, first, orders, leads, out)
            book_entry(ledger, first, orders, out)
            note_positions(ledger, terms, rows, out)
            if is_followed(ledger, orders):
                if not are_compared:
                    compare_prices(market, rows, terms)
                are_compared = True
                note_horizons(ledger, terms, rows, out)
            book_curve(ledger, terms, first, given, out)
            book_drawdown(ledger, out.curve[:rows], out.tolerances, terms.elapsed_days, first)
            book_trades(ledger, exits, out)
            book_days(ledger, before, terms, days, out)

            if len(course.curves):
                _scale(out.curve, 1.0, course.curves[approach][start:stop])
                unsplit = 1 / market.split_factor
                _scale(out.positions[2:], unsplit, course.positions[approach][start:stop])
            if len(course.orders):
                _list_orders(course.orders[listed:], ledger.position, first, orders, out)
                listed += orders
            ledger.earlier_position, ledger.position = out.positions[rows], out.positions[rows + 1]
            market.largest_position = larger(ledger.largest_position, market.largest_position)
        remember_prices(market, rows, terms)
        start = stop
    return listed


@kernel
def book_block(
    state: NDArray[np.void],
    ledgers: NDArray[np.void],
    declared: NDArray[np.void],
    columns: MarketColumns,
    positions: Floats,
    allowed: float,
    fill_prices: Floats,
    fills: FillLists,
    last: int,
    course: Course,
) -> int:
    """Return how many orders were listed. A wild last price that is `UNDECIDED` is left unbooked.

    `positions`, and `fill_prices` if there are any, have a row for each ledger. Prices, times and
    positions are checked here, which saves a trip through memory: the answer is `REFUSED` if one is
    wrong, as is a position beyond `allowed`.
    """
    size = min(len(columns.prices), STRETCH)
    terms, out = _blank_terms(size), _blank_scratch(size, max(size, len(fills.rows)))
    return _book_stretches(
        state,
        ledgers,
        declared,
        columns,
        positions,
        allowed,
        fill_prices,
        fills,
        last,
        course,
        terms,
        out,
    )
