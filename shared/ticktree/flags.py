"""Columns of true and false, however a file, a data frame or a program spells them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ticktree.errors import InvalidInput

# An empty cell is false, under each name that Python, NumPy, pandas and Polars give it.
_EMPTY = ("", "none", "nan", "<na>", "null")
_MEANINGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "-0.0", *_EMPTY), False),
}


def to_flags(
    values: Any, field: str, place: Callable[[int], str] = "row {}".format
) -> NDArray[np.bool_]:
    """One flag or a column. `place` words a row's place for the error, such as "line 7".

    >>> to_flags([True, "false", None, float("nan"), 1], "rebase").tolist()
    [True, False, False, False, True]
    """
    column = np.atleast_1d(values)
    if column.ndim != 1:
        raise InvalidInput(f"{field} must be one column, not of shape {column.shape}.")
    if column.dtype.kind == "b":
        return np.ascontiguousarray(column)
    spellings, spelling_of_row = np.unique(
        column if column.dtype.kind in "fiu" else column.astype(str), return_inverse=True
    )
    meanings = [_MEANINGS.get(str(each).strip().lower(), -1) for each in spellings.tolist()]
    flags = np.array(meanings, np.int8)[spelling_of_row]
    if (wrong := np.flatnonzero(flags < 0)).size:
        row = int(wrong[0])
        raise InvalidInput(
            f"{field} at {place(row)} must be true or false, not {str(column[row])[:40]!r}."
        )
    return flags.view(np.bool_)
