"""Columns as callers hold them, in lists, NumPy, pandas or Polars, turned into checked arrays."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ticktree.durations import DAY
from ticktree.errors import InvalidInput
from ticktree.times import check_unit, to_nanoseconds

Column: TypeAlias = NDArray[Any]

# Times from 1971 on need no closer look.
SURELY_NANOSECONDS = 365 * DAY


def _array(values: Any, name: str) -> Column:
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError):
        raise InvalidInput(f"{name} must hold numbers only.") from None
    if array.dtype.kind not in "fiub":
        raise InvalidInput(f"{name} must hold numbers, not {array.dtype}.")
    return array


def numbers(values: Any, name: str) -> Column:
    """One number or a column of them, as a column."""
    column = _array(values, name)
    if column.ndim > 1:
        raise InvalidInput(f"{name} must be one column, not an array of shape {column.shape}.")
    return column if column.ndim else column.reshape(1)


def named_columns(columns: Any, name: str, default: str) -> dict[str, Column]:
    """A mapping, a data frame, a matrix of rows × columns, or one column with the default name."""
    if isinstance(columns, Mapping) or hasattr(columns, "columns"):
        keys = list(getattr(columns, "columns", columns))
        if len(set(map(str, keys))) < len(keys):
            raise InvalidInput(f"Two columns of {name} have the same name.")
        return {str(key): numbers(columns[key], f"{name} of {key!r}") for key in keys}
    array = _array(columns, name)
    if array.ndim == 2:
        return {str(number): column for number, column in enumerate(array.T)}
    return {default: numbers(array, name)}


def nanoseconds(times: Any, name: str = "times") -> NDArray[np.int64]:
    """Datetimes of any unit, or integers, as nanoseconds since the epoch."""
    column = to_nanoseconds(times, name)
    if column.size and column[0] < SURELY_NANOSECONDS:  # Or else a coarse one is out of order.
        check_unit(column, name)
    return column


def index_times(column: Any) -> Any:
    """The index of a pandas object if it holds datetimes, and otherwise `None`."""
    index = getattr(column, "index", None)
    return index if getattr(getattr(index, "dtype", None), "kind", "") == "M" else None


def check_indexes(prices: Any, others: Mapping[str, Any], where: str = "") -> None:
    """Rows are matched by place, so pandas objects that are labelled apart are refused."""
    index = getattr(prices, "index", None)
    if index is None or not hasattr(index, "equals"):
        return
    for name, given in others.items():
        for column in given.values() if isinstance(given, Mapping) else [given]:
            other = getattr(column, "index", None)
            if hasattr(other, "equals") and not index.equals(other):
                raise InvalidInput(f"The {name} and prices{where} have different indexes.")
