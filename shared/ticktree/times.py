"""Times, however the caller holds them, as nanoseconds since the epoch."""

from datetime import UTC, date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ticktree.durations import SECOND
from ticktree.errors import InvalidInput

# Epoch seconds from 1973 on, and milliseconds and microseconds up to 2286, lie between these.
_COARSE_FROM, _COARSE_UNTIL = 10**8, 10**16


def is_coarse(time_ns: Any) -> Any:
    """Whether a time, or each of a column, is plainly in seconds, milliseconds or microseconds.

    Read as nanoseconds, those fall within four months of 1 January 1970, where a real time would
    be a whole second. Kernels compile this too, so it is arithmetic alone.
    """
    size = abs(time_ns)
    return (size >= _COARSE_FROM) & (size < _COARSE_UNTIL) & (time_ns % SECOND != 0)


def coarse_unit(time_ns: int) -> str:
    """The unit that a coarse time is most likely in."""
    size = abs(time_ns)
    return "seconds" if size < 10**10 else "milliseconds" if size < 10**13 else "microseconds"


def check_unit(times_ns: NDArray[np.int64], field: str, first_row: int = 0) -> None:
    """Refuse a column of times that are not in nanoseconds."""
    if times_ns.size and times_ns.min() < _COARSE_UNTIL and (coarse := is_coarse(times_ns)).any():
        row = int(coarse.argmax())
        raise InvalidInput(
            f"{field} at row {first_row + row} is {times_ns[row]}, which is in "
            f"{coarse_unit(int(times_ns[row]))}; times must be in nanoseconds since the epoch."
        )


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
    counts = column.view(column.dtype.byteorder + "i8")  # Quicker to compare. A gap is the least.
    ends = column[[counts.argmin(), counts.argmax()]] if column.size else column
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
