"""Ticks as columns, however the caller holds them."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ticktree.durations import MINUTE
from ticktree.errors import InvalidInput
from ticktree.flags import to_flags
from ticktree.times import to_nanoseconds

# A tick further ahead of the clock is refused: it would make the true ticks until then look old.
CLOCK_TOLERANCE_NS = 5 * MINUTE


class Ticks(NamedTuple):
    """Columns of equal length, named as in the `TickBatch` message."""

    times_ns: NDArray[np.int64]
    prices: NDArray[np.float64]
    sequences: NDArray[np.int64] | None = None
    bids: NDArray[np.float64] | None = None
    asks: NDArray[np.float64] | None = None
    held_positions: NDArray[np.float64] | None = None
    rebase: NDArray[np.bool_] | None = None

    @classmethod
    def of(
        cls,
        times_ns: ArrayLike,
        prices: ArrayLike,
        *,
        sequences: ArrayLike | None = None,
        bids: ArrayLike | None = None,
        asks: ArrayLike | None = None,
        held_positions: ArrayLike | None = None,
        rebase: ArrayLike | None = None,
    ) -> Self:
        """Convert arrays, series, lists or single values.

        Unless `sequences` are given, ticks of the same time are numbered 0, 1, 2, ...
        """
        times = to_nanoseconds(times_ns, "times_ns")
        ticks = cls(
            times,
            _column("prices", prices, np.float64),
            _numbered(times) if sequences is None else _column("sequences", sequences, np.int64),
            None if bids is None else _column("bids", bids, np.float64),
            None if asks is None else _column("asks", asks, np.float64),
            None if held_positions is None else _column("held_positions", held_positions, float),
            None if rebase is None else to_flags(rebase, "rebase"),
        )
        check_lengths([None if column is None else len(column) for column in ticks])
        return ticks

    def rows(self, start: int, stop: int) -> "Ticks":
        return Ticks._make(None if column is None else column[start:stop] for column in self)


def check_lengths(lengths: list[int | None]) -> None:
    """Refuse columns of `Ticks` that do not line up. One that is absent has no length."""
    count, _, _, bids, asks, _, _ = lengths
    for place, length in enumerate(lengths):
        if length is not None and length != count:
            raise InvalidInput(
                f"{Ticks._fields[place]} has {length} rows but times_ns has {count}."
            )
    if bids != asks:
        raise InvalidInput("bids and asks must be given together.")


def _column(name: str, values: ArrayLike, kind: type) -> NDArray[Any]:
    try:
        column: NDArray[Any] = np.ascontiguousarray(values, dtype=kind)
    except (TypeError, ValueError, OverflowError):
        raise InvalidInput(f"{name} must be numbers.") from None
    if column.ndim != 1:
        raise InvalidInput(f"{name} must be one column, not of shape {column.shape}.")
    return column


def _numbered(times: NDArray[np.int64]) -> NDArray[np.int64] | None:
    """Each tick's place in its run of equal times, or None if every time differs."""
    if len(times) < 2 or not (repeats := times[1:] == times[:-1]).any():
        return None
    rows = np.arange(len(times))
    run_starts = np.maximum.accumulate(np.where(np.append(False, repeats), 0, rows))
    numbers: NDArray[np.int64] = rows - run_starts
    return numbers
