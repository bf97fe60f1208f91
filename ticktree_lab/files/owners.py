"""Which market and which approach each row of positions or fills belongs to."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ticktree_lab.files import vocabulary
from ticktree_lab.files.rows import one_symbol, symbol_column, symbols
from ticktree_lab.files.table import Table, folded, listed, quoted

_APPROACH = "approach"


def symbols_in(table: Table) -> list[str]:
    index = symbol_column(table)
    return [] if index is None else symbols(table, index).unique(maintain_order=True).to_list()


def with_one_spelling(table: Table) -> Table:
    """One trader's `xyz` and `XYZ` are one symbol, though in a whole exchange's they may not be."""
    index, found = symbol_column(table), symbols_in(table)
    firsts = {folded(symbol): symbol for symbol in reversed(found)}
    if index is None or len(firsts) == len(found):
        return table
    spellings = [firsts[folded(symbol)] for symbol in found]
    return table.with_column(index, symbols(table, index).replace(found, spellings))


def by_market(
    table: Table, markets: Sequence[Sequence[str]], option: str, may_be_idle: bool = False
) -> list[Table]:
    """Each market's rows. A market is given as the names that it may go by, its file's last.

    If markets `may_be_idle` and every row has its market, the other markets get no rows.
    """
    found = symbols_in(table)
    if len(markets) > 1 and not found:
        raise table.error(
            "it has no symbol column to say which market a row is in; "
            f"add one, or give {option} once for each price file"
        )
    parts: list[tuple[Table, str | None]] = []
    spelled = [_spelled_as_in(found, names) for names in markets]
    for names, symbol in zip(markets, spelled, strict=True):
        if may_be_idle and symbol is None and found and set(found) <= set(spelled):
            table.note(f"it has no trade in {quoted(names[-1])}")
            parts.append((table.take(np.zeros(len(table), np.bool_)), None))
            continue
        # A lone market that is known only by its file's name takes a file's only symbol.
        otherwise = None if len(markets) == len(names) == 1 else names[0]
        parts.append(one_symbol(table, symbol or otherwise))
    taken = {symbol for _, symbol in parts}
    if others := [quoted(symbol) for symbol in found if symbol not in taken]:
        table.note(f"left out the rows of {listed(others)}")
    return [part for part, _ in parts]


def _spelled_as_in(found: list[str], names: Sequence[str]) -> str | None:
    for spelling in (str, str.casefold, vocabulary.key):  # EUR/USD is EURUSD.
        for name in names:
            alike = [symbol for symbol in found if spelling(symbol) == spelling(name)]
            if len(alike) == 1:
                return alike[0]
    return None


def with_owner_columns(table: Table, has_one_market: bool) -> Table:
    """Head `approach` the first column that tells several strategies or accounts apart.

    A simulator's `Column` is the market, unless there is only one.
    """
    for index in vocabulary.matches(table.names, vocabulary.APPROACH):
        if table.column(index).n_unique() == 1:
            continue
        is_market = vocabulary.key(table.names[index]) == "column" and not has_one_market
        if is_market and symbol_column(table) is None:
            table = table.renamed(index, "symbol")
        else:
            table.note(f"took each {table.label(index)} as an approach; --ignore-column joins them")
            return table.renamed(index, _APPROACH)
    return table


def by_approach(table: Table) -> dict[str | None, Table]:
    """Each approach's rows, so that they are not netted. Rows that name none are under None."""
    index = table.find((_APPROACH,))
    if index is None:
        return {None: table}
    table.used.add(index)
    names = table.column(index).cast(pl.String)
    return {
        name: table.take(names.eq_missing(name).to_numpy())
        for name in names.unique(maintain_order=True)
    }
