"""Which columns of a list of trades hold what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ticktree_lab.files import vocabulary
from ticktree_lab.files.options import TradeOptions
from ticktree_lab.files.table import Table
from ticktree_lab.files.times import find_time_columns, is_clock


@dataclass(frozen=True)
class Leg:
    """The columns of one fill in each row: its time, perhaps as a date and a clock, and price."""

    time: list[int]
    price: int | None


@dataclass(frozen=True)
class FillColumns:
    """A list with an `exit` has a row for each round trip, and one without a row for each fill."""

    quantity: int
    entry: Leg
    exit: Leg | None = None


def named(names: Sequence[str], role: Sequence[str]) -> list[int]:
    """The columns of a role, best first, whatever currency their names add."""
    return vocabulary.matches(list(map(vocabulary.trade_key, names)), role)


def first_named(table: Table, role: Sequence[str]) -> int | None:
    """The best column of a role that is not empty."""
    return next((index for index in named(table.names, role) if table.sample(index)), None)


def table_of_fills(headers: list[Sequence[str]]) -> int | None:
    """Of a report's tables, the first with sizes, prices and fees, or else with the first two."""
    prices = (*vocabulary.FILL_PRICE, *vocabulary.ENTRY_PRICE)
    places = [
        place
        for place, names in enumerate(headers)
        if named(names, vocabulary.QUANTITY) and named(names, prices)
    ]
    results = (*vocabulary.FEE, *vocabulary.PROFIT)
    return next(iter([place for place in places if named(headers[place], results)] or places), None)


def find_fill_columns(table: Table, options: TradeOptions) -> FillColumns:
    if options.quantity_column:
        quantity: int | None = table.chosen(options.quantity_column, "--quantity-column")
    else:
        sizes = named(table.names, vocabulary.QUANTITY)
        quantity = next((index for index in sizes if table.sample(index)), next(iter(sizes), None))
    if quantity is None:
        raise table.error(
            f"none of its columns ({table.labels(range(len(table.names)))}) is the size of a fill; "
            "name it with --quantity-column, or give a file of positions with --positions"
        )
    return _round_trips(table, quantity) or FillColumns(
        quantity, Leg(_fill_time(table), _fill_price(table))
    )


def _fill_price(table: Table) -> int | None:
    index = first_named(table, (*vocabulary.FILL_PRICE, *vocabulary.ENTRY_PRICE))
    others = [i for i, name in enumerate(table.names) if "price" in vocabulary.words(name)]
    if index is None and others:
        raise table.error(
            f"it is unclear whether {table.label(others[0])} is the price of each fill; head it "
            "`price` if so, or else leave it out with --ignore-column"
        )
    return index


def _fill_time(table: Table) -> list[int]:
    index = first_named(table, vocabulary.FILL_TIME)
    if index is not None and not is_clock(table.sample(index)[0]):
        return [index]
    if table.find(vocabulary.STATUS) is not None and not named(table.names, vocabulary.TIME):
        closing = _with_clock(table, vocabulary.EXIT_TIME)  # An order closes when it is filled.
        if closing and not named(table.names, vocabulary.ENTRY_TIME):
            return closing
    columns = find_time_columns(table) or _with_clock(table, vocabulary.ENTRY_TIME)
    if not columns:
        raise table.error("it has no column of times, which a list of fills needs")
    return columns


def _with_clock(table: Table, role: Sequence[str]) -> list[int]:
    """The best column of dates in a role, and its column of clock times if it has one."""
    found = [index for index in named(table.names, role) if table.sample(index)]
    clocks = [index for index in found if is_clock(table.sample(index)[0])]
    dates = [index for index in found if index not in clocks]
    if clocks and not dates:
        dates = named(table.names, ("date", "tradedate"))
    return dates[:1] + clocks[:1] if dates else []


def _standing_twice(table: Table) -> list[int]:
    keys = list(map(vocabulary.trade_key, table.names))
    return [index for index, key in enumerate(keys) if key and keys.count(key) == 2]


def _round_trips(table: Table, quantity: int) -> FillColumns | None:
    """An entry and an exit are named so, or else `Time` and `Price` each stand twice."""
    twice = _standing_twice(table)
    prices = [i for i in named(table.names, vocabulary.FILL_PRICE) if i in twice]
    prices = prices or named(table.names, ("price",))
    times = [i for i in twice if any(re.search(r"\d:\d\d", each) for each in table.sample(i)[:1])]
    times = times if len(times) > 1 else named(table.names, ("time",))
    entry_prices = named(table.names, vocabulary.ENTRY_PRICE) or prices
    exit_prices = named(table.names, vocabulary.EXIT_PRICE) or prices[1:]
    exit_time = _with_clock(table, vocabulary.EXIT_TIME) or times[1:2]
    if not entry_prices or not exit_prices:
        return None
    if not exit_time and not named(table.names, vocabulary.EXIT_TIME):
        if first_named(table, vocabulary.FILL_PRICE) is None:
            raise table.error(f"it has {table.label(exit_prices[0])} but no column of exit times")
        return None  # The second price is the market's, beside a fill or an open trade.
    entry_time = _with_clock(table, vocabulary.ENTRY_TIME) or times[:1]
    entry_time = entry_time or _with_clock(table, ("datetime", "timestamp", "date"))
    if not entry_time:
        raise table.error("it has a column of exit times but none of entry times")
    return FillColumns(quantity, Leg(entry_time, entry_prices[0]), Leg(exit_time, exit_prices[0]))
