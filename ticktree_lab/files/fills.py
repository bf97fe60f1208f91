"""Lists of trades, with a row for each fill or for each round trip, as fills in order of time."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ticktree.ticks import Flags, Floats, Integers
from ticktree_lab.files import unread, vendors, vocabulary
from ticktree_lab.files.fees import read_fees
from ticktree_lab.files.fill_columns import FillColumns, Leg, find_fill_columns, first_named
from ticktree_lab.files.numbers import read_numbers, read_numbers_leniently
from ticktree_lab.files.options import TradeOptions
from ticktree_lab.files.sides import Sides, read_sides
from ticktree_lab.files.table import Table, quoted
from ticktree_lab.files.times import Times, read_trade_times
from ticktree_lab.plurals import how_many


@dataclass(frozen=True)
class FillList:
    """Fills, oldest first. `table` has each one's row, so a round trip's row stands twice.

    `prices` and `fees` are None if the file has no such column. `profits` is the file's own
    reckoning, on the fills that close, and `trades` numbers each fill's round trip if it is known.
    """

    table: Table
    times: Times
    quantities: Floats
    prices: Floats | None
    fees: Floats | None
    profits: Floats | None
    trades: NDArray[Any] | None

    def __getitem__(self, rows: NDArray[Any]) -> "FillList":
        optional = (
            None if each is None else each[rows]
            for each in (self.prices, self.fees, self.profits, self.trades)
        )
        return FillList(self.table.take(rows), self.times[rows], self.quantities[rows], *optional)


def read_fills(table: Table, options: TradeOptions) -> FillList:
    """The fills in a table of one market's trades."""
    columns = find_fill_columns(table, options)
    table.used.add(columns.quantity)
    for index in vocabulary.matches(table.names, vocabulary.CONTRACT):
        if table.column(index).drop_nulls().n_unique() > 1:
            cause = "shows several contracts under one symbol; give each a symbol of its own"
            raise unread.doubt(table, index, cause)
    sides = read_sides(table, columns.exit is not None)
    quantities = _quantities(table, columns, sides)
    if columns.exit is None:
        return _of_fills(table, columns.entry, quantities, sides, options)
    if sides.column is None and not (quantities < 0).any():
        _check_all_long(table, columns.entry, columns.exit, quantities)
    return _of_round_trips(table, columns.entry, columns.exit, quantities, options)


def _quantities(table: Table, columns: FillColumns, sides: Sides) -> Floats:
    """Signed by the side, or by their own signs. Where both are there, they must agree."""
    sizes, label = _sizes(table, columns.quantity), table.label(columns.quantity)
    undated = table.column(columns.entry.time[0]).is_null().to_numpy()
    sizes[sides.closes & undated] = 0  # The exit of a trade that is still open may be blank.
    table.refuse_first(np.isnan(sizes), f"{label} has no size")
    if any(re.search("[$€£¥]", size) for size in table.sample(columns.quantity)):
        raise table.error(f"{label} is money, not a size; name the size with --quantity-column")
    if sides.column is None:
        if columns.exit is None and len(sizes) > 1 and not (sizes < 0).any():
            raise table.error(
                f"no column says buy or sell, and nothing in {label} is below 0; add a column "
                "called side, or write sales as negative"
            )
        return sizes
    signs = _with_closing_sides(table, sides)
    if (unknown := (signs == 0) & (sizes != 0)).any():
        row = int(unknown.argmax())
        word = quoted(table.column(sides.column)[row] or "")
        raise table.error(f"{word} in {table.label(sides.column)} is not buy or sell", row)
    signs = np.where(vendors.cancels_a_fill(table.words(sides.column)).to_numpy(), -signs, signs)
    if (sizes < 0).any() and not sides.closes.any():
        cause = f"the sign of {label} contradicts {table.label(sides.column)}"
        table.refuse_first(sizes * signs < 0, cause)
    return np.abs(sizes) * signs


def _sizes(table: Table, index: int) -> Floats:
    """Every size may name the same unit, as in `0.5BTC` or `2 Lots`."""
    column = table.column(index)
    if unit := re.search(r"(?<=\d) ?[A-Za-z]{3,}$", next(iter(table.sample(index)), "")):
        table = table.with_column(index, column.str.strip_suffix(unit[0]))
    return read_numbers(table, index)


def _check_all_long(table: Table, entry: Leg, exit: Leg, sizes: Floats) -> None:
    """Round trips with no side and no size below 0 are long, unless something says otherwise."""
    advice = "add a column called side with long or short, or write a short's size as negative"
    if (index := first_named(table, ("side", "direction", "type", "action"))) is not None:
        raise table.error(f"the words in {table.label(index)} are not known as sides; {advice}")
    profit = first_named(table, vocabulary.PROFIT)
    if profit is not None and entry.price is not None and exit.price is not None:
        moves = sizes * (read_numbers(table, exit.price) - read_numbers(table, entry.price))
        profits = read_numbers(table, profit)
        is_short = (profits * moves < 0) & ((profits > 0) | (np.abs(profits) > 0.98 * moves))
        table.refuse_first(is_short, f"this trade's profit is that of a short; {advice}")
    table.note("it has no column of sides and no size below 0, so every trade was taken as long")


def _with_closing_sides(table: Table, sides: Sides) -> Integers:
    """A row that says only `close` takes the other side from the entry of the same number."""
    unsigned = sides.closes & (sides.signs == 0)
    number = first_named(table, (*vocabulary.TRADE_NUMBER, *vocabulary.ORDER_NUMBER))
    if not unsigned.any() or number is None:
        return sides.signs
    entries = pl.DataFrame({"number": table.column(number), "sign": sides.signs * ~sides.closes})
    entered = entries.select(pl.col("sign").sum().sign().over("number")).to_series().to_numpy()
    return np.where(unsigned, -entered, sides.signs)


def _numbers(table: Table, index: int | None) -> Floats | None:
    if index is None:
        return None
    table.used.add(index)
    return read_numbers(table, index)


def _profits(table: Table) -> Floats | None:
    """The list's own profits, unless they are percentages."""
    index = first_named(table, vocabulary.PROFIT)
    return None if index is None or "%" in table.sample(index)[0] else _numbers(table, index)


def _fees_in_net_values(table: Table, values: Floats) -> Floats | None:
    """Fees that show only as a little more paid, or less received, than the fills are worth."""
    index = first_named(table, vocabulary.NET_VALUE)
    if index is None:
        return None
    fees: Floats = np.abs(read_numbers_leniently(table, index)) * np.sign(values) - values
    if not ((fees > -0.0051) & (fees <= 0.05 * np.abs(values))).all() or fees.max() < 0.0051:
        return None
    table.used.add(index)
    table.note(f"{table.label(index)} shows {fees.sum():,.2f} of fees, which were booked")
    return fees


def _of_fills(
    table: Table, leg: Leg, quantities: Floats, sides: Sides, options: TradeOptions
) -> FillList:
    prices, fees = _numbers(table, leg.price), read_fees(table, options.fee_sign)
    profits = _profits(table)
    number, trades = first_named(table, vocabulary.TRADE_NUMBER), None
    if profits is not None and number is not None and sides.closes.any():
        # The entry's row and the exit's both show the trade's profit.
        trades = table.words(number).rank("dense").to_numpy()
        profits = np.where(sides.closes, profits, 0.0)
    paid = None if fees is None else fees.total()
    if prices is not None:
        paid = _fees_in_net_values(table, quantities * prices) if paid is None else paid
        unread.refuse_exits(table, prices)
        unread.refuse_costs(table, quantities * prices)
    still_open = sides.closes & table.column(leg.time[0]).is_null().to_numpy()
    if (signal := table.find(("signal",))) is not None:
        signals = table.column(signal).cast(pl.String)
        still_open |= sides.closes & vendors.marks_open_trade(signals).to_numpy()
    _note_open(table, still_open)
    rows = np.flatnonzero(~still_open & ((quantities != 0) | (paid is not None and paid != 0)))
    if not len(rows):
        raise table.error("none of its rows is a trade")

    times = read_trade_times(table.take(rows), leg.time, options.trade_timezone)
    optional = (None if each is None else each[rows] for each in (prices, paid, profits, trades))
    fills = FillList(table.take(rows), times, quantities[rows], *optional)
    ranks = _ranks(fills.table, times.ns)
    order = np.lexsort((sides.closes[rows], ranks, times.ns))
    _refuse_unopened(fills[order], sides.closes[rows][order])
    return _checked(fills[order])


def _of_round_trips(
    table: Table, entry: Leg, exit: Leg, quantities: Floats, options: TradeOptions
) -> FillList:
    entry_prices, exit_prices = _numbers(table, entry.price), _numbers(table, exit.price)
    assert entry_prices is not None
    assert exit_prices is not None
    closed = np.zeros(len(table), np.bool_)
    if exit.time:
        closed = table.words(exit.time[0]).str.contains("[1-9]").to_numpy(writable=True)
    if (status := table.find(vocabulary.STATUS)) is not None:
        closed &= (table.words(status) != "open").to_numpy()
    _note_open(table, ~closed)
    count, exits = len(table), np.flatnonzero(closed)
    trips = np.concatenate([np.arange(count), exits])

    # Both legs are read as one column, so that they agree on the order of day and month.
    legs = table.take(trips)
    for own, other in zip(entry.time, exit.time if len(exits) else entry.time, strict=False):
        both = [table.column(own), table.column(other).gather(exits)]
        alike = both[0].dtype == both[1].dtype
        legs = legs.with_column(own, pl.concat([c if alike else c.cast(pl.String) for c in both]))
    table.used.update(exit.time)
    times = read_trade_times(legs, entry.time, options.trade_timezone)
    if vocabulary.key(table.names[entry.time[0]]) not in vocabulary.BUY_TIME:
        cause = "this trade's exit is earlier than its entry"
        table.take(exits).refuse_first(times.ns[count:] < times.ns[exits], cause)

    paid = None
    if fees := read_fees(table, options.fee_sign):
        at_exit = closed * (fees.trading / 2 + fees.exit + fees.holding)
        paid = np.concatenate([fees.total() - at_exit, at_exit[exits]])
    profits = _profits(table)
    fills = FillList(
        legs,
        times,
        np.concatenate([quantities, -quantities[exits]]),
        np.concatenate([entry_prices, exit_prices[exits]]),
        paid,
        None if profits is None else np.concatenate([np.zeros(count), profits[exits]]),
        trips,
    )
    unread.refuse_costs(table, quantities * entry_prices)
    # At one time, an older trade's exit comes before a newer one's entry.
    ranks = _ranks(table, times.ns[:count])
    last = np.full(count, np.iinfo(np.int64).max)
    last[exits] = times.ns[count:]
    return _checked(fills[np.lexsort((ranks[trips], last[trips], times.ns[trips], times.ns))])


def _ranks(table: Table, times_ns: Integers) -> NDArray[Any]:
    """The order of rows that have the same time: by trade number, or as the file runs."""
    number = first_named(table, vocabulary.TRADE_NUMBER)
    if number is not None and all(value.isdecimal() for value in table.sample(number)):
        table.used.add(number)
        return read_numbers(table, number)
    return np.arange(len(times_ns)) * (-1 if np.sign(np.diff(times_ns)).sum() < 0 else 1)


def _note_open(table: Table, still_open: Flags) -> None:
    if count := int(still_open.sum()):
        table.note(f"booked only the entry of {how_many(count, 'open trade')}")


def _refuse_unopened(fills: FillList, closes: Flags) -> None:
    """An exit with no entry before it would be booked as a new position on the other side."""
    ends = np.searchsorted(fills.times.ns, fills.times.ns, "right") - 1
    wrong = np.zeros(len(closes), np.bool_)
    for sign in (1, -1) if closes.any() else ():
        own = sign * fills.quantities
        held = np.cumsum(np.where(closes, own.clip(max=0), own.clip(min=0)))
        wrong |= closes & (own < 0) & (held[ends] < -1e-9 * np.abs(own).max())
    if fills.profits is not None and first_named(fills.table, vocabulary.REALIZED) is not None:
        fee = 0 if fills.fees is None else abs(fills.fees[0])
        wrong[0] |= ends[0] == 0 and abs(fills.profits[0]) > fee + 0.01
    fills.table.refuse_first(
        wrong,
        "this fill closes a position that the file does not open; export the trades from a time "
        "when the account was flat",
    )


def _checked(fills: FillList) -> FillList:
    if fills.prices is None:
        return fills
    traded = fills.quantities != 0
    fills.table.refuse_first(np.isnan(fills.prices) & traded, "this fill has no price")
    held = np.cumsum(fills.quantities)
    is_free = (fills.prices == 0) & (np.abs(held) > np.abs(held - fills.quantities))
    if np.nanmin(fills.prices, initial=0) >= 0:  # Only a closing fill may be at 0, as at an expiry.
        fills.table.refuse_first(
            is_free, "this fill's price is 0; remove orders that were not filled"
        )
    return replace(fills, prices=np.where(traded, fills.prices, np.nan))


def refuse_partly_closed(table: Table, prices: Floats | None) -> None:
    """An open trade's exit is only a mark at some market price, and so pays no fee."""
    status, exit = table.find(vocabulary.STATUS), table.find(("avgexitprice",))
    if status is None or exit is None:
        return
    table = table.take((table.words(status) == "open").to_numpy())
    wrong = np.zeros(len(table), np.bool_)
    if len(table) and (fee := table.find(vocabulary.EXIT_FEE)) is not None:
        wrong |= np.abs(read_numbers(table, fee)) > 0
    if len(table) and prices is not None:
        marks, ordered = read_numbers(table, exit), np.sort(prices)
        above = ordered[
            np.searchsorted(ordered, marks - 1e-6 * abs(marks)).clip(max=len(prices) - 1)
        ]
        wrong |= np.abs(above - marks) > 2e-6 * np.abs(marks)
    table.refuse_first(
        wrong,
        "this open trade is partly closed, and its row does not say by how much; give the list "
        "of orders instead",
    )


def refuse_trips_over_splits(fills: FillList, growth: Floats) -> None:
    """`growth` is what one unit at the start has become by each fill."""
    if fills.trades is None or not len(growth):
        return
    first = np.zeros(fills.trades.max() + 1)
    first[fills.trades[::-1]] = growth[::-1]
    is_whole = np.isclose(np.bincount(fills.trades, fills.quantities), 0)[fills.trades]
    fills.table.refuse_first(
        is_whole & (first[fills.trades] != growth),
        "this trade is held through a split but has one size; give a row for each fill, or name "
        "the adjusted close with --price-column if the trade's prices are adjusted",
    )


def one_fill_for_each_order(fills: FillList) -> FillList:
    """Join the parts of an order that follow one another, so that it pays one fee for the order."""
    number = first_named(fills.table, vocabulary.ORDER_NUMBER)
    if number is None or fills.prices is None:
        return fills
    numbers, signs = fills.table.words(number).to_numpy(), np.sign(fills.quantities)
    is_part = (numbers[1:] == numbers[:-1]) & (numbers[1:] != "") & (signs[1:] * signs[:-1] > 0)
    if not is_part.any():
        return fills
    fills.table.used.add(number)
    firsts = np.flatnonzero(np.append(True, ~is_part))
    quantities = np.add.reduceat(fills.quantities, firsts)
    values = np.add.reduceat(fills.quantities * fills.prices, firsts)
    return replace(
        fills[np.flatnonzero(np.append(~is_part, True))],
        quantities=quantities,
        prices=values / np.where(quantities == 0, np.nan, quantities),
        fees=None if fills.fees is None else np.add.reduceat(fills.fees, firsts),
        profits=None if fills.profits is None else np.add.reduceat(fills.profits, firsts),
    )
