"""Columns that were not read, though by their names or their values they could change the gain."""

from collections.abc import Iterator

import numpy as np

from ticktree.errors import InvalidInput
from ticktree.ticks import Floats, Integers
from ticktree_lab.files import vocabulary
from ticktree_lab.files.numbers import read_numbers_leniently
from ticktree_lab.files.table import Table, quoted

_COSTS = {"cost", "costs", "tcost", "comm", "comms", "funding", "borrow", "levy", "duty"}
_NOT_PAID = {"cum", "cumulative", "basis", "net", "after", "before", "time", "date", "id"}
_SIZES = ("quantity", "qty", "contracts", "shares", "units", "lots", "size", "positionsize")
_NEAR = 0.1  # As a share of the price.


def doubt(table: Table, index: int, cause: str) -> InvalidInput:
    name = quoted(table.names[index])
    return table.error(f"{name} {cause}, or leave it out with --ignore-column {name}")


def refuse_costs(table: Table, values: Floats | None = None) -> None:
    """`values` is the worth of each row's trade, which some programs call its cost."""
    for index, amounts in _numbers(table, _COSTS):
        if vocabulary.words(table.names[index]) & _NOT_PAID:
            continue
        if values is None or np.nansum(np.abs(amounts)) < 0.2 * np.nansum(np.abs(values)):
            cause = "could change the answer, but its unit is unclear; head money paid `fee`"
            raise doubt(table, index, cause)


def refuse_costs_of_prices(table: Table) -> None:
    """A price file's fees are read only beside its own positions, and its borrow rates never."""
    for index, _ in _numbers(table, {"borrow"}):
        raise doubt(table, index, "is not read from a price file; give --borrow-rate without it")
    for index, _ in _numbers(table, {"commission", "commissions", "fee", "fees"}):
        raise doubt(table, index, "belongs beside the positions or fills; move it there")


def refuse_adjusted_fills(table: Table, rows: Integers, closes: Floats, paid: Floats) -> None:
    """Fills at adjusted prices hold the dividends already, which must not be paid again."""
    index = table.find(vocabulary.ADJUSTED)
    if index is None or np.isnan(paid).all():
        return
    adjusted = read_numbers_leniently(table, index)[rows]
    apart = (np.abs(adjusted / closes[rows] - 1) > 0.01) & ~np.isnan(paid)
    is_nearer = 4 * np.abs(paid - adjusted) < np.abs(paid - closes[rows])
    if apart.any() and is_nearer[apart].mean() > 0.8:
        raise table.error(
            f"the fills' prices follow {table.label(index)}, not the close; give --price-column "
            f"{table.label(index)}, or --ignore-column {table.label(index)} if they were so traded"
        )


def refuse_prices(table: Table, market: Floats) -> None:
    """In a list with no known column of prices, one that keeps near the market's is in doubt."""
    for index, values in _numbers(table):
        if _are_near(values, market):
            raise doubt(table, index, "may be the price of each fill; head it `price` if so")


def refuse_exits(table: Table, prices: Floats) -> None:
    """A list that was read as a fill to a row must not hold an exit in each row as well."""
    for index, values in _numbers(table, {"exit"}):
        if _are_near(values, prices):
            cause = "may be the price of an exit; head the exits `exit_price` and `exit_time`"
            raise doubt(table, index, cause)


def refuse_sizes(table: Table, positions: Floats) -> None:
    """Beside positions that may be only directions, a size must be that of each change."""
    sizes = (np.abs(positions), np.abs(np.diff(positions, prepend=0)))
    for index, values in _numbers(table):
        if vocabulary.key(table.names[index]) not in _SIZES or np.abs(positions).max() != 1:
            continue
        if not any(np.allclose(np.abs(np.nan_to_num(values)), each) for each in sizes):
            cause = "may be the size of each position; write that size in the position column"
            raise doubt(table, index, cause)


def _are_near(values: Floats, prices: Floats) -> bool:
    return bool(np.mean(np.abs(values - prices) <= _NEAR * np.abs(prices)) > 0.5)


def _numbers(table: Table, words: set[str] | None = None) -> Iterator[tuple[int, Floats]]:
    """The unread columns with numbers other than 0, if their names have one of these words."""
    for index in table.unused():
        dtype = table.cells[str(index)].dtype
        if (words is None or vocabulary.words(table.names[index]) & words) and not (
            dtype.is_temporal()
        ):
            values = read_numbers_leniently(table, index)
            if np.nan_to_num(values).any():
                yield index, values
