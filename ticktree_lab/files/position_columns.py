"""Columns of positions and fill prices, in a price file or in a file of their own."""

import re

import numpy as np
import polars as pl

from ticktree.datasets import DEFAULT_APPROACH
from ticktree.ticks import Flags, Floats
from ticktree_lab.files import vocabulary
from ticktree_lab.files.numbers import carry_forward, read_numbers, read_numbers_leniently
from ticktree_lab.files.table import Table, quoted

_SIDES = {"long": "1", "flat": "0", "short": "-1", "true": "1", "false": "0"}
# position_id and its like describe a position, and are not one.
_DESCRIPTION = re.compile(
    r"(\w+_)?(id|identifier|ticket|no|num|number|side|type|effect|limit|pnl|profit|price|cost|time"
    r"|date|change|diff|delta)",
    re.I,
)
_WORTH = re.compile(r"value|notional|usd|eur|pct|percent|weight", re.I)
_LEAST_TICKET = 10**5


def _prefixed(table: Table, prefix: str) -> dict[str, int]:
    """Each approach's column: the one called `prefix`, and those called `prefix_NAME`."""
    found: dict[str, int] = {}
    for index, name in enumerate(table.names):
        if match := re.fullmatch(prefix + r"(?:_(.+))?", name.strip(), re.I | re.S):
            approach = match[1] or DEFAULT_APPROACH
            if approach in found:
                raise table.error(f"two columns belong to the approach {quoted(approach)}")
            found[approach] = index
    return found


def approach_columns(table: Table) -> dict[str, int]:
    """The columns called `position` and `position_NAME`, by approach."""
    found = _prefixed(table, "position")
    found = {name: index for name, index in found.items() if not _DESCRIPTION.fullmatch(name)}
    units = {name: index for name, index in found.items() if not _WORTH.fullmatch(name)}
    # Beside position_momentum, position_value is another approach. Alone, it is a sum of money.
    return found if units.keys() - {DEFAULT_APPROACH, "size", "qty", "quantity"} else units


def position_columns(table: Table, chosen: str | None) -> dict[str, int]:
    """Each approach's column, by an option or by name. One that is in doubt is refused."""
    if chosen is not None:
        return {DEFAULT_APPROACH: table.chosen(chosen, "--position-column")}
    if columns := approach_columns(table):
        return columns
    index = table.find(vocabulary.POSITION)
    return {} if index is None else {DEFAULT_APPROACH: index}


def why_no_positions(table: Table) -> str:
    """The cause for refusing a table that has no column of positions."""
    if (index := table.find(vocabulary.MAYBE_POSITION)) is not None:
        name = table.names[index]
        return (
            f"{quoted(name)} may hold positions, orders or shares of capital; give "
            f"--position-column {name} if it is the units held, or give the file with --fills "
            f"and --quantity-column {name} if it is the units traded"
        )
    return (
        f"none of its columns ({table.labels(range(len(table.names)))}) is called position or "
        "position_NAME; name one with --position-column, or give a file of positions with "
        "--positions or a list of trades with --fills"
    )


def fill_price_columns(table: Table, approaches: list[str]) -> dict[str, int]:
    found = _prefixed(table, "(?:fill|filled|exec|execution|executed)[_ ]?price")
    if list(found) == [DEFAULT_APPROACH] and len(approaches) == 1:
        return {approaches[0]: found[DEFAULT_APPROACH]}
    for approach, index in found.items():
        if approach not in approaches:
            raise table.error(f"{table.label(index)} has no position column of the same name")
    return found


def read_position_column(table: Table, index: int, excused: Flags | None = None) -> Floats:
    """The position after each row. An empty cell keeps the one before, and the start is flat.

    A cell that says NaN or the like is refused, except in the `excused` rows.
    """
    table.used.add(index)
    column = table.column(index)
    if column.dtype == pl.String and any(word.lower() in _SIDES for word in table.sample(index)):
        table = table.with_column(index, column.str.to_lowercase().replace(_SIDES))
    values = read_numbers(table, index)
    _refuse_unsigned_shorts(table, index, values)
    unknown = np.isnan(values)
    if not unknown.any():
        return values
    if unknown.all():
        raise table.error(f"{table.label(index)} has no positions")
    unexplained = unknown if excused is None else unknown & ~excused
    wrong = unexplained & column.is_not_null().to_numpy()
    if wrong.any():
        row = int(wrong.argmax())
        raise table.error(f"{quoted(column[row])} in {table.label(index)} is not a position", row)
    if unexplained.any():
        table.note(f"empty cells in {table.label(index)} keep the position before them")
    return np.nan_to_num(carry_forward(values))


def refuse_tickets(table: Table, index: int, are_trades: bool) -> None:
    """Brokers head the number that they give a position `Position` too."""
    sample = table.sample(index)
    if not sample or not all(re.fullmatch(r"\d{1,18}(\.0)?", value) for value in sample):
        return
    numbers = np.array(sample, np.float64)
    is_serial = len(set(sample)) > 1 and 0 < np.ptp(numbers) < numbers.min() / 10
    roles = (vocabulary.SIDE, vocabulary.QUANTITY)
    beside_sizes = are_trades and all(vocabulary.matches(table.names, role) for role in roles)
    is_large = numbers.min() >= _LEAST_TICKET and (numbers % 100).any()
    if (is_large and (beside_sizes or is_serial)) or (
        beside_sizes and _ignores_sizes(table, index)
    ):
        raise table.error(
            f"{table.label(index)} seems to hold ticket numbers, such as {sample[0]}; give a list "
            f"of trades with --fills, or --position-column {table.names[index]} if they are units"
        )


def _ignores_sizes(table: Table, index: int) -> bool:
    """Whether a column that is never 0 neither repeats the trades' sizes nor changes by them."""
    values = read_numbers_leniently(table, index)
    size = vocabulary.matches(table.names, vocabulary.QUANTITY)[0]
    sizes = np.abs(read_numbers_leniently(table, size))
    fits = np.isclose(values, sizes) | np.isclose(np.abs(np.diff(values, prepend=0)), sizes)
    return bool(values.all() and fits.mean() < 0.5)


def _refuse_unsigned_shorts(table: Table, index: int, values: Floats) -> None:
    """A statement may give sizes in one column and their sides in another."""
    if (values < 0).any():
        return
    for sides in vocabulary.matches(
        table.names, (*vocabulary.SIDE, "positionside", "positiontype")
    ):
        words = table.words(sides)
        wrong = (words == "short").to_numpy() & (values > 0)
        # A sale from flat, or one after which the position is larger, is a short too.
        wrong |= (words == "sell").to_numpy() & (np.diff(values, prepend=0) > 0) & _is_trades(table)
        cause = f"{table.label(index)} is above 0 on a short; write short positions as negative"
        table.refuse_first(wrong, cause)


def _is_trades(table: Table) -> bool:
    """In a file of prices, a side is that of someone else's trade."""
    return not table.used & set(vocabulary.matches(table.names, vocabulary.CLOSE))
