"""Columns of positions and fill prices, in a price file or in a file of their own."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ticktree_lab.files.numbers import read_numbers
from ticktree_lab.files.table import Table, quoted

DEFAULT_APPROACH = "position"
_SIDES = {"long": "1", "flat": "0", "short": "-1", "true": "1", "false": "0"}


def approach_columns(table: Table, prefix: str) -> dict[str, int]:
    """Each approach's column: the one called `prefix`, and those called `prefix_NAME`."""
    found: dict[str, int] = {}
    for index, name in enumerate(table.names):
        if match := re.fullmatch(prefix + r"(?:_(.+))?", name, re.I | re.S):
            approach = match[1] or DEFAULT_APPROACH
            if approach in found:
                raise table.error(f"two columns belong to the approach {quoted(approach)}")
            found[approach] = index
    return found


def fill_columns(table: Table, approaches: list[str]) -> dict[str, int]:
    found = approach_columns(table, "fill[_ ]price")
    if list(found) == [DEFAULT_APPROACH] and len(approaches) == 1:
        return {approaches[0]: found[DEFAULT_APPROACH]}
    for approach, index in found.items():
        if approaches and approach not in approaches:
            raise table.error(f"{table.label(index)} has no position column of the same name")
    return found if approaches else {}


def read_position_column(
    table: Table, index: int, excused: NDArray[np.bool_] | None = None
) -> NDArray[np.float64]:
    """The position after each row. An empty cell keeps the one before, and the start is flat.

    A cell that says NaN or the like is refused, except in the `excused` rows.
    """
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


def _refuse_unsigned_shorts(table: Table, index: int, values: NDArray[np.float64]) -> None:
    """A statement may give sizes in one column and their sides in another."""
    if (values < 0).any() or (sides := table.find(("side", "direction"))) is None:
        return
    wrong = (table.column(sides).cast(pl.String).str.to_lowercase() == "short") & pl.Series(
        values > 0
    )
    if wrong.any():
        cause = f"{table.label(index)} is above 0 on a short; write short positions as negative"
        raise table.error(cause, int(wrong.arg_true()[0]))


def carry_forward(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Replace each NaN by the last number before it, if there is one."""
    return pl.Series(values, nan_to_null=True).forward_fill().to_numpy(writable=True)
