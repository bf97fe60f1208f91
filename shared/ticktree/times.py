"""Times, however the caller holds them, as nanoseconds since the epoch."""

from datetime import UTC, date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ticktree.errors import InvalidInput


def to_nanoseconds(times: Any, field: str) -> NDArray[np.int64]:
    """One time or a column: integers, or datetimes of any unit. Those with no zone are UTC."""
    if type(times) is int and abs(times) < 2**63:
        return np.array([times], np.int64)
    # A pandas column with a zone turns into objects unless it is asked for its UTC values.
    zoned = getattr(getattr(times, "dtype", None), "tz", None) is not None
    column = np.atleast_1d(np.asarray(times, f"M8[{times.dtype.unit}]") if zoned else times)
    if column.dtype.kind == "O" and all(isinstance(each, date) for each in column.flat):
        column = np.array([_instant(each) for each in column])
    if column.ndim != 1 or (column.size and column.dtype.kind not in "Miu"):
        raise InvalidInput(f"{field} must be one column of datetimes or of integer nanoseconds.")
    if column.dtype.kind != "M":
        return np.ascontiguousarray(column, np.int64)
    ends = np.array([column.min(), column.max()]) if column.size else column
    years = ends.astype("datetime64[Y]")
    if not np.all((years > np.datetime64("1677")) & (years < np.datetime64("2262"))):
        raise InvalidInput(f"{field} must have no gaps and lie between the years 1678 and 2261.")
    return np.ascontiguousarray(column, "datetime64[ns]").view(np.int64)


def _instant(moment: Any) -> Any:
    if hasattr(moment, "to_datetime64"):  # A pandas timestamp, which may have nanoseconds.
        return moment.to_datetime64()
    if getattr(moment, "tzinfo", None):
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(moment)
