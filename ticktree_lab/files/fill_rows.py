"""Which rows of a list of trades are trades."""

import re

import polars as pl

from ticktree.ticks import Flags
from ticktree_lab.files import vendors, vocabulary
from ticktree_lab.files.fees import charge_columns
from ticktree_lab.files.fill_columns import find_fill_columns, first_named, named
from ticktree_lab.files.options import TradeOptions
from ticktree_lab.files.sides import read_sides
from ticktree_lab.files.table import Table, listed, quoted
from ticktree_lab.plurals import how_many

_UNFILLED = r"cancel|reject|invalid|fail|expire|working|pending|inactive|placed|^new$|submitted"


def only_trades(table: Table, options: TradeOptions) -> Table:
    """Without deposits, totals, orders that were not filled, and second mentions of a trade."""
    if (index := table.find(vocabulary.LEVEL_OF_DETAIL)) is not None:
        table.used.add(index)
        levels = table.words(index)
        level = next((each for each in vendors.LEVELS_OF_DETAIL if each in levels), None)
        table = _without(table, (levels != (level or levels[0])).to_numpy(), index)
    sides = read_sides(table)
    if sides.column is not None:
        times = named(table.names, (*vocabulary.TIME, *vocabulary.ENTRY_TIME))
        sizes = named(table.names, vocabulary.QUANTITY)
        undated = _have_no_digit(table, times)
        lacking = (sides.signs == 0) & (undated | _have_no_digit(table, sizes))
        idle = sides.trades_nothing | lacking
        if table.words(sides.column).filter(idle).str.contains("divid|interest").any():
            table.note("its rows of dividends and interest are not part of the gain")
        table, paying = _with_lone_fees(table, idle & (sides.signs == 0) & ~undated, options)
        table = _without(table, idle & ~paying, sides.column)
    if (index := table.find(vocabulary.STATUS)) is not None and len(table):
        table.used.add(index)
        unfilled = table.words(index).str.contains(_UNFILLED).to_numpy()
        lists_fills = table.find(("leavesqty",)) is not None
        if (filled := first_named(table, vocabulary.FILLED)) is not None:
            unfilled = ~table.words(filled).str.contains("[1-9]").to_numpy()
        elif (partial := table.words(index).str.contains("partial").to_numpy()).any():
            cause = "this order was partly filled; name the filled size with --quantity-column"
            table.refuse_first(partial & (not options.quantity_column and not lists_fills), cause)
        table = _without(table, unfilled, index)
    if not len(table):
        raise table.error("none of its rows is a trade")
    return table


def _have_no_digit(table: Table, columns: list[int]) -> Flags:
    """The rows with no digit in any of these columns, if there are such columns."""
    found = pl.repeat(not columns, len(table), eager=True)
    for index in columns:
        column = table.column(index)
        found |= column.str.contains(r"\d") if column.dtype == pl.String else column.is_not_null()
    return ~found.fill_null(False).to_numpy()


def _without(table: Table, rows: Flags, index: int) -> Table:
    """Leave these rows out, and say what they were by their words in one column."""
    if not rows.any():
        return table
    kinds = (
        table.column(index).cast(pl.String).filter(rows).drop_nulls().unique(maintain_order=True)
    )
    words = [quoted(kind) for kind in kinds if not re.search(r"\d\d", kind)]
    table.note(
        f"left out {how_many(int(rows.sum()), 'row')} that traded nothing or repeat a trade"
        f"{f' ({listed(words)})' if words else ''}, the first at {table.place(int(rows.argmax()))}"
    )
    return table.take(~rows)


def _with_lone_fees(table: Table, rows: Flags, options: TradeOptions) -> tuple[Table, Flags]:
    """Of these rows that trade nothing, those with a fee stay, as fills of no size."""
    paying = rows & False
    for index in charge_columns(table) if rows.any() else ():
        paying |= rows & table.words(index).str.contains("[1-9]").to_numpy()
    if not paying.any() or (columns := find_fill_columns(table, options)).exit is not None:
        return table, rows & False
    sizes = table.column(columns.quantity).cast(pl.String).set(pl.Series(paying), "0")
    return table.with_column(columns.quantity, sizes), paying
