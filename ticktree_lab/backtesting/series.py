"""One market's ticks, from a file, a data frame or columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from ticktree.datasets import DEFAULT_DATASET, nanoseconds
from ticktree.durations import MINUTE
from ticktree.errors import InvalidInput
from ticktree.settings import Settings
from ticktree.ticks import Ticks
from ticktree_lab.files import vocabulary

COLUMNS = ("bids", "asks", "held_positions", "rebase")
_ROLES = {
    "prices": vocabulary.CLOSE,
    "bids": vocabulary.BID,
    "asks": vocabulary.ASK,
    "held_positions": vocabulary.HELD,
    "rebase": vocabulary.REBASE,
}
# Prices with no times are spaced so that a warm-up ends by its count of moves, not by its day.
_UNTIMED_STEP_NS = 2 * MINUTE


@dataclass(frozen=True)
class Series:
    """Ticks, oldest first. Unless `timed`, their times are stand-ins that are never shown."""

    name: str
    ticks: Ticks
    timed: bool = True
    notes: tuple[str, ...] = ()

    def check_times_for(self, settings: Settings) -> None:
        timely = {"bar": settings.bar_ns, "max_gap": settings.gap_ns, "hours": settings.hours}
        for name, value in timely.items():
            if value and not self.timed:
                raise InvalidInput(f"{name} needs times, and {self.name} has none.")


def series_of(prices: Any, times: Any = None, name: str | None = None, **columns: Any) -> Series:
    """`prices` is a path, a `PriceFile`, `Ticks`, a data frame, or one column."""
    if isinstance(prices, str | PathLike):
        from ticktree_lab.files import read_prices

        prices = read_prices(prices)
    given = {key: value for key, value in (columns | {"times": times}).items() if value is not None}
    found: dict[str, Any]
    if hasattr(prices, "times_ns"):
        found = {key: getattr(prices, key, None) for key in ("prices", "sequences", *COLUMNS)}
        found["times"], name = prices.times_ns, name or getattr(prices, "name", None)
    elif hasattr(prices, "columns"):
        found = _frame_columns(prices, want_times=times is None)
    else:
        found = {"prices": prices, "times": _index_times(prices)}
    _check_indexes(prices, given)
    found |= given
    name = name or DEFAULT_DATASET

    times, values = found.pop("times"), found.pop("prices")
    if times is None:
        times_ns = _UNTIMED_STEP_NS * np.arange(np.size(values), dtype=np.int64)
    else:
        times_ns = nanoseconds(times)
    ticks = Ticks.of(times_ns, values, **found)
    if not len(ticks.prices):
        raise InvalidInput(f"There are no prices in {name}.")
    if (back := np.flatnonzero(times_ns[1:] < times_ns[:-1])).size:
        raise InvalidInput(
            f"times[{back[0] + 1}] of {name} is earlier than the time before it; "
            "sort the rows oldest first."
        )
    notes = getattr(prices, "notes", ()) if hasattr(prices, "times_ns") else ()
    return Series(name, ticks, times is not None, notes)


def _index_times(prices: Any) -> Any:
    index = getattr(prices, "index", None)
    return index if getattr(getattr(index, "dtype", None), "kind", "") == "M" else None


def _check_indexes(prices: Any, columns: dict[str, Any]) -> None:
    """Rows are matched by place, so pandas objects that are labelled apart are refused."""
    index: Any = getattr(prices, "index", None)
    for name, column in columns.items():
        other = getattr(column, "index", None)
        if hasattr(index, "equals") and hasattr(other, "equals") and not index.equals(other):
            raise InvalidInput(f"The {name} and the prices have different indexes.")


def _frame_columns(frame: Any, want_times: bool) -> dict[str, Any]:
    labels = list(frame.columns)

    def named(role: Sequence[str]) -> list[Any]:
        return [frame[labels[i]] for i in vocabulary.matches(list(map(str, labels)), role)]

    for symbols in named(vocabulary.SYMBOL)[:1]:
        if len(symbols.unique()) > 1:
            raise InvalidInput("The data frame has several symbols; give the rows of one.")
    found: dict[str, Any] = {key: next(iter(named(role)), None) for key, role in _ROLES.items()}
    if found["bids"] is None or found["asks"] is None:
        found["bids"] = found["asks"] = None
    if found["prices"] is None:
        if found["bids"] is None:
            raise InvalidInput(
                "The data frame has no column called price or close, nor bid and ask; "
                "give the column of prices itself."
            )
        found["prices"] = (found["bids"] + found["asks"]) / 2
    found["times"] = _index_times(frame)
    if want_times and found["times"] is None:
        found["times"] = next(iter(named(vocabulary.TIME)), None)
    return found
