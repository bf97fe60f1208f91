"""The rows of one symbol, oldest first."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ticktree_lab.files import vocabulary
from ticktree_lab.files.layout import CellKind, classify
from ticktree_lab.files.numbers import is_missing
from ticktree_lab.files.table import Table, listed, quoted
from ticktree_lab.files.times import Times, find_time_columns, read_times

_NOT_SYMBOLS = {"buy", "sell", "b", "s", "a", "n", "bid", "ask", "true", "false", "long", "short"}


@dataclass(frozen=True)
class TimedTable:
    """A table's rows, oldest first, with their times if it has any."""

    table: Table
    times: Times | None = None
    time_columns: tuple[int, ...] = ()
    order: str = "as written"

    @property
    def times_ns(self) -> NDArray[np.int64] | None:
        return None if self.times is None else self.times.ns


def text_columns(table: Table) -> list[int]:
    """The columns that hold words, not numbers or times."""
    found = []
    for index in range(len(table.names)):
        sample = pl.Series(table.sample(index)[:20], dtype=pl.String)
        words = sample.filter(~is_missing(sample))
        if len(words) and all(classify(word) == CellKind.TEXT for word in words):
            found.append(index)
    return found


def symbol_column(table: Table) -> int | None:
    named = [i for i in vocabulary.matches(table.names, vocabulary.SYMBOL) if table.sample(i)]
    if named:
        return named[0]
    for index in text_columns(table):
        sample = table.sample(index)
        tickers = all(word.isupper() and word.lower() not in _NOT_SYMBOLS for word in sample)
        if (tickers and not table.has_header) or (
            table.options.symbol and table.options.symbol in table.column(index).cast(pl.String)
        ):
            return index
    return None


def symbols(table: Table, index: int) -> pl.Series:
    """Each row's symbol. A report may give it only where it changes."""
    return table.column(index).cast(pl.String).forward_fill().backward_fill()


def one_symbol(table: Table, wanted: str | None) -> tuple[Table, str | None]:
    """The part of the table that belongs to `wanted`, or all of it if it has just one symbol."""
    if table.column_symbols:
        symbol = _choose(table, list(dict.fromkeys(filter(None, table.column_symbols))), wanted)
        owners = zip(table.names, table.column_symbols, strict=True)
        names = [
            name if owner in ("", symbol) else f"{owner} {i + 1}"
            for i, (name, owner) in enumerate(owners)
        ]
        table.used.update(i for i, name in enumerate(names) if name != table.names[i])
        return replace(table, names=names), symbol
    index = symbol_column(table)
    if index is None:
        return table, None
    table.used.add(index)
    column = symbols(table, index)
    found = column.unique(maintain_order=True).to_list()
    symbol = _choose(table, found, wanted)
    return table if len(found) == 1 else table.take((column == symbol).to_numpy()), symbol


def _choose(table: Table, found: list[str], wanted: str | None) -> str:
    names = listed([quoted(symbol) for symbol in found])
    if wanted is None:
        if len(found) > 1:
            raise table.error(
                f"it holds {len(found):,} symbols ({names}); choose one with --symbol"
            )
        return found[0]
    alike = [symbol for symbol in found if symbol.casefold() == wanted.casefold()]
    if wanted not in found and len(alike) != 1:
        raise table.error(f"it has no symbol {quoted(wanted)}, only {names}")
    return wanted if wanted in found else alike[0]


def in_time_order(table: Table, times: Times | None = None) -> TimedTable:
    """Read the times, turn a newest-first table round, and refuse or sort any other disorder."""
    columns = find_time_columns(table) if times is None else []
    if times is None and not columns:
        return TimedTable(table)
    times = times or read_times(table, columns)
    back, forward = times.ns[1:] < times.ns[:-1], times.ns[1:] > times.ns[:-1]
    if not back.any():
        return TimedTable(table, times, tuple(columns), "oldest first")

    newest_first = back.sum() > forward.sum()
    rows = np.arange(len(table))[:: -1 if newest_first else 1].copy()
    order = "newest first"
    if forward.any():
        if not table.options.sort:
            row = int((forward if newest_first else back).argmax()) + 1
            raise table.error(
                f"{iso_time(times.ns[row])} is out of order after {iso_time(times.ns[row - 1])}; "
                "if the file is one series, give --sort",
                row,
            )
        rows, order = rows[np.argsort(times.ns[rows], kind="stable")], "sorted"
    return TimedTable(table.take(rows), times[rows], tuple(columns), order)


def iso_time(time_ns: int) -> str:
    """A UTC time such as 2024-01-31T09:30:00Z, with as much of a fraction as it has."""
    text = str(np.datetime64(int(time_ns), "ns"))
    return text.removesuffix("000").removesuffix("000").removesuffix(".000") + "Z"
