"""Books one sample after another on many markets, in one call."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evaluator_service.core.arithmetic import Floats, Integers, largest_magnitude
from evaluator_service.core.booking import book_block
from evaluator_service.core.prices import UNDECIDED, follow_quotes
from evaluator_service.core.records import Course, FillLists, MarketColumns
from ticktree.jit import Record, kernel


class MarketStack(NamedTuple):
    """The records of many markets' `DatasetState`s, with a row for each market."""

    states: NDArray[np.void]
    ledgers: NDArray[np.void]
    rates: NDArray[np.void]
    position_limits: Floats
    in_doubt: NDArray[np.bool_]
    levels: Floats  # The gain of each approach, as far as the total has been told.


class MixedRows(NamedTuple):
    """Checked samples, each of the market at its place. A column that was not given is empty."""

    places: Integers
    splits: Floats
    prices: Floats
    bids: Floats
    asks: Floats
    times: Integers
    day_clock: Integers
    rebase: Integers
    funding_rates: Floats
    dividends: Floats
    positions: Floats  # rows × approaches
    fill_prices: Floats  # Likewise.


@kernel
def book_plain_rows(
    stack: MarketStack,
    rows: MixedRows,
    start: int,
    no_fills: FillLists,
    no_course: Course,
    gains: Floats,
    indexes: Integers,
) -> int:
    """Write each row's `gains`, and its index in its market. Return the first row not booked.

    It stops at any row that needs `DatasetState`: a market's first, a split, a wild price, the
    sample after one, and one that must be refused.
    """
    approaches, quotes = stack.ledgers.shape[1], min(len(rows.bids), 1)
    mid, spread, is_bad = np.empty(1), np.empty(quotes), np.empty(1, np.bool_)
    before = np.empty(1, stack.states.dtype)
    for row in range(start, len(rows.places)):
        place, end = rows.places[row], row + 1
        state, ledgers = stack.states[place : place + 1], stack.ledgers[place]
        market: Record = state[0]
        largest = largest_magnitude(rows.positions[row])
        if (
            market.samples == 0
            or stack.in_doubt[place]
            or (len(rows.splits) and rows.splits[row] != 1)
            or not largest <= stack.position_limits[place]
            or market.timed != (len(rows.times) > 0)
            or (len(rows.times) and rows.times[row] < market.last_time)
            or (quotes and not market.quotes.has_mid)
        ):
            return row
        before[0], indexes[row], mid[0] = market, market.samples, rows.prices[row]
        if quotes:
            bid, ask = rows.bids[row:end], rows.asks[row:end]
            follow_quotes(state, rows.prices[row:end], bid, ask, mid, spread, is_bad)
            market.quoted = 1
        columns = MarketColumns(
            mid,
            spread,
            rows.times[row:end],
            rows.day_clock[row:end],
            rows.rebase[row:end],
            rows.funding_rates[row:end],
            rows.dividends[row:end],
        )
        positions, paid = rows.positions[row].reshape(approaches, 1), rows.fill_prices[row:end]
        rates, paid = stack.rates[place : place + 1], paid.reshape(paid.size, 1)
        last: Any = np.int64(UNDECIDED)  # As a constant, it would have the kernel compiled again.
        book_block(
            state, ledgers, rates, columns, positions, largest, paid, no_fills, last, no_course
        )
        if market.samples == indexes[row]:
            state[0] = before[0]
            return row
        for approach in range(approaches):
            level = ledgers[approach].gain + ledgers[approach].gain_error
            gains[approach, row] = level - stack.levels[place, approach]
            stack.levels[place, approach] = level
    return len(rows.places)
