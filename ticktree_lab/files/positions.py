"""Positions, in a price file or in a file of their own, as what the evaluator books."""

from dataclasses import dataclass, field, replace

import numpy as np

from ticktree.datasets import DEFAULT_APPROACH
from ticktree.fills import Fills
from ticktree.ticks import Flags, Floats, Integers
from ticktree_lab.files import unread, vocabulary
from ticktree_lab.files.fees import charge_columns, read_fees
from ticktree_lab.files.fill_columns import first_named
from ticktree_lab.files.joining import TradeTimes, sample_rows
from ticktree_lab.files.numbers import carry_forward, read_numbers
from ticktree_lab.files.options import TradeOptions
from ticktree_lab.files.position_columns import (
    fill_price_columns,
    position_columns,
    read_position_column,
    refuse_tickets,
    why_no_positions,
)
from ticktree_lab.files.prices import PriceTable
from ticktree_lab.files.rows import TimedTable, in_time_order, symbol_column
from ticktree_lab.files.table import Table, quoted
from ticktree_lab.files.times import find_time_columns, read_trade_times
from ticktree_lab.plurals import how_many

# These would change the answer, but their units, or their place in this file, are unclear.
_UNCLEAR = (
    *("cost", "costs", "transactioncost", "transactioncosts", "tradingcost", "slippage"),
    *("funding", "borrowrate", "costbps", "slippagebps", "leverage"),
)
_MAYBE_PAID = ("entryprice", "exitprice", "avgprice", "averageprice", "avgfillprice", "fill")
_OF_PRICES = (*vocabulary.FUNDING_RATE, *vocabulary.DIVIDEND, *vocabulary.SPLIT, "rebase")


@dataclass
class Approaches:
    """Each approach has `positions`, perhaps with a column of prices in `fills`, or `Fills`."""

    positions: dict[str, Floats] = field(default_factory=dict)
    fills: dict[str, Floats | Fills] = field(default_factory=dict)

    def names(self) -> list[str]:
        return list(self.positions | self.fills)

    def add(self, others: "Approaches", table: Table) -> None:
        for name in others.names():
            if name in self.names():
                table.note(f"it replaces the approach {quoted(name)} in the price file")
                self.positions.pop(name, None)
                self.fills.pop(name, None)
        self.positions |= others.positions
        self.fills |= others.fills


@dataclass(frozen=True)
class _Changes:
    """One approach's rows: the position after each, its sample, and any fill price and fee."""

    positions: Floats
    samples: Integers
    prices: Floats | None
    fees: Floats | None


def positions_among_prices(
    read: PriceTable, splits: Floats | None, options: TradeOptions
) -> Approaches:
    """The approaches in a price file. A row with no price trades at the next price."""
    table = read.whole
    columns = position_columns(table, options.position_column)
    return _approaches(read, table, columns, read.next_samples(), splits, options, ~read.priced)


def positions_joined(
    read: PriceTable, table: Table, splits: Floats | None, options: TradeOptions
) -> Approaches:
    """The approaches in one market's rows of a positions file, joined to its prices by time."""
    time_columns = find_time_columns(table)
    timed = TimedTable(table)
    if time_columns:
        timed = in_time_order(table, read_trade_times(table, time_columns, options.trade_timezone))
    table = timed.table
    columns = position_columns(table, options.position_column)
    if not columns and not table.has_header:
        others = sorted(set(range(len(table.names))) - {*time_columns, symbol_column(table)})
        columns = {DEFAULT_APPROACH: others[0]} if len(others) == 1 else {}
    if not columns:
        raise table.error(why_no_positions(table))
    _refuse_unread(table, _OF_PRICES, read.whole, "belongs in the price file; move it there")
    samples = _samples(read, timed, list(columns), options)
    return _approaches(read, table, columns, samples, splits, options)


def _samples(
    read: PriceTable, timed: TimedTable, approaches: list[str], options: TradeOptions
) -> Integers:
    table, count, name = timed.table, len(read.file.prices), read.file.name
    if timed.times is None:
        is_tidy = read.priced.all() and read.kept.order in ("as written", "oldest first")
        if len(table) != count or not is_tidy:
            raise table.error(f"it has no times, and its rows do not pair off with {name}'s prices")
        table.note("it has no times, so its rows are paired with the prices in order")
        return np.arange(count)
    index = next(iter(fill_price_columns(table, approaches).values()), None)
    prices = None if index is None else read_numbers(table, index)
    samples = sample_rows(read, TradeTimes(table, timed.times, prices), options)
    late = int((samples == count).sum())
    if late == len(samples):
        raise table.error(f"every position is later than the last price of {name}")
    if late:
        table.note(f"left out {how_many(late, 'row')} later than the last price of {name}")
    assert read.file.times_ns is not None
    early = int(((timed.times.ns < read.file.times_ns[0]) & (samples == 0)).sum())
    if early > 1:
        table.note(f"of {early:,} rows before the first price of {name}, only the last counts")
        samples[: early - 1] = -1
    return samples


def _approaches(
    read: PriceTable,
    table: Table,
    columns: dict[str, int],
    samples: Integers,
    splits: Floats | None,
    options: TradeOptions,
    excused: Flags | None = None,
) -> Approaches:
    found = Approaches()
    if not columns:
        return found
    for index in columns.values() if options.position_column is None else ():
        refuse_tickets(table, index, are_trades=table is not read.whole)
    count = len(read.file.prices)
    inside = (samples >= 0) & (samples < count)
    positions = {name: read_position_column(table, i, excused) for name, i in columns.items()}
    priced = fill_price_columns(table, list(columns))
    if not priced:
        priced = _plain_price(read, table, list(columns), samples, inside)
    if not priced and table is not read.whole:
        cause = "may be what was paid; if so, head the prices paid fill_price"
        _refuse_unread(table, _MAYBE_PAID, None, cause)
    table.used.update(priced.values())
    fees = _fees(table, positions, options, {*columns.values(), *priced.values()})
    if table is not read.whole:
        unread.refuse_costs(table)
        unread.refuse_sizes(table, next(iter(positions.values())))
    _refuse_unread(
        table,
        _UNCLEAR,
        None,
        "could change the answer, but its unit is unclear; head money paid `fee`",
    )
    if (spread := table.find(("spread",))) is not None and read.file.bids is None:
        table.used.add(spread)
        table.note(
            f"{table.label(spread)} has no known unit, so it is not charged; give --slippage"
        )
    for name, column in positions.items():
        prices = read_numbers(table, priced[name])[inside] if name in priced else None
        changes = _Changes(
            column[inside], samples[inside], prices, None if fees is None else fees[inside]
        )
        _book(found, name, changes, count, splits)
    return found


def _plain_price(
    read: PriceTable, table: Table, approaches: list[str], samples: Integers, inside: Flags
) -> dict[str, int]:
    """Beside positions, `price` is what was paid, unless it only repeats the market's price."""
    index = first_named(table, ("tradeprice", "price", "px"))
    if index is None or (table is read.whole and index in table.used):
        return {}
    prices = read_numbers(table, index)[inside]
    is_copy = np.isclose(prices, read.file.prices[samples[inside]], 1e-9, 0) | np.isnan(prices)
    if is_copy.all() or table.find(vocabulary.BID) is not None:
        return {}
    if len(approaches) > 1 or table is read.whole:
        raise table.error(
            f"{table.label(index)} differs from the market's price; head it fill_price or "
            "fill_price_NAME if it is what was paid, or leave it out with --ignore-column"
        )
    table.note(f"took {table.label(index)} as the price of each fill")
    return {approaches[0]: index}


def _fees(
    table: Table, positions: dict[str, Floats], options: TradeOptions, taken: set[int]
) -> Floats | None:
    fees = read_fees(table, options.fee_sign, taken)
    if fees is None:
        return None
    labels = table.labels(i for i in charge_columns(table) if i not in taken)
    leave_out = "or leave it out with --ignore-column"
    if len(positions) > 1 and fees.total().any():
        raise table.error(
            f"it is unclear which approach paid {labels}; give each approach a file, {leave_out}"
        )
    idle = np.diff(next(iter(positions.values())), prepend=0) == 0
    table.refuse_first(
        idle & (fees.trading != 0),
        f"{labels} has an amount on a row that trades nothing, so it may be a rate or a running "
        f"total; write the money paid on each trade, {leave_out} and give --commission",
    )
    return fees.total()


def _refuse_unread(table: Table, role: tuple[str, ...], other: Table | None, cause: str) -> None:
    """Refuse a column of this role that has values, unless the `other` table has it too."""
    for index in vocabulary.matches(table.names, role):
        is_copy = other and vocabulary.matches(other.names, [vocabulary.key(table.names[index])])
        if not is_copy and table.words(index).str.contains("[1-9]|true").any():
            raise unread.doubt(table, index, cause)


def _book(
    found: Approaches, name: str, changes: _Changes, count: int, splits: Floats | None
) -> None:
    """Give a column of positions if each sample has at most one trade, and otherwise fills.

    A position that the file does not change at a split is held through it, and so is multiplied.
    """
    moved = np.diff(changes.positions, prepend=0) != 0
    samples, held = changes.samples[moved], changes.positions[moved]
    growth = None if splits is None else np.cumprod(splits)
    prices = None if changes.prices is None else changes.prices[moved]
    if changes.fees is None and np.diff(samples).all():
        found.positions[name] = _spread(held, samples, count)
        if growth is not None:
            found.positions[name] *= growth / _spread(growth[samples], samples, count, start=1)
        if prices is not None:
            found.fills[name] = column = np.full(count, np.nan)
            column[samples] = prices
        return
    before = np.append(0, held[:-1])
    if growth is not None:
        before[1:] *= growth[samples[1:]] / growth[samples[:-1]]
    quantities = np.zeros(len(moved))
    quantities[moved] = np.where(np.isclose(held, before, 1e-12, 0), 0, held - before)
    rows = moved if changes.fees is None else moved | (changes.fees != 0)
    kept = replace(changes, **{k: v[rows] for k, v in vars(changes).items() if v is not None})
    found.fills[name] = Fills(None, quantities[rows], kept.prices, kept.fees, kept.samples)


def _spread(values: Floats, samples: Integers, count: int, start: float = 0) -> Floats:
    """Each value from its sample on, and `start` before the first."""
    column = np.full(count, np.nan)
    column[samples] = values
    return np.nan_to_num(carry_forward(column), nan=start)
