"""The samples that positions are booked on: accepted ticks, less what could not be traded."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ticktree.costs import Costs
from ticktree.datasets import Column, Dataset
from ticktree.decisions import Decisions
from ticktree.ticks import Ticks
from ticktree_lab.backtesting.series import Series


def rebased(ticks: Ticks, rows: NDArray[np.int64]) -> Column | None:
    """Which rows follow a roll. It is no gain, whichever tick between two rows had its mark."""
    return None if ticks.rebase is None else np.diff(np.cumsum(ticks.rebase)[rows], prepend=0) > 0


def accepted_ticks(ticks: Ticks, rows: NDArray[np.int64]) -> Ticks:
    """Some rows of the ticks. The mark of a roll on a row that is left out goes to the next."""
    picked = Ticks._make(None if column is None else column[rows] for column in ticks)
    return picked._replace(rebase=rebased(ticks, rows))


def decision_columns(series: Series, decisions: Decisions) -> dict[str, Column]:
    """A row for each accepted tick, under the headings that `evaluate` reads back."""
    ticks = accepted_ticks(series.ticks, decisions.rows)
    columns = {
        "time": ticks.times_ns.astype("datetime64[ns]") if series.timed else None,
        "price": decisions.prices,
        "p_down": decisions.p_down,
        "p_flat": decisions.p_flat,
        "p_up": decisions.p_up,
        "position": decisions.positions,
        "bid": ticks.bids,
        "ask": ticks.asks,
        "rebase": ticks.rebase if ticks.rebase is not None and ticks.rebase.any() else None,
    }
    return {name: column for name, column in columns.items() if column is not None}


@dataclass(frozen=True)
class BookedSamples:
    """A bad print repeats the last good sample, so it is neither a gain nor a fill.

    `good` is, for each sample, the latest sample up to it that is not a bad print.
    """

    name: str
    good: NDArray[np.intp]
    prices: Column
    times: Column | None
    bids: Column | None
    asks: Column | None
    rebase: Column | None

    @classmethod
    def of(cls, series: Series, rows: NDArray[np.int64], flagged: NDArray[np.bool_]) -> Self:
        """The samples at some rows of a series."""
        ticks = series.ticks
        good = np.maximum.accumulate(np.where(flagged, 0, np.arange(len(rows))))
        sources = rows[good]
        return cls(
            series.name,
            good,
            ticks.prices[sources],
            ticks.times_ns[rows] if series.timed else None,
            None if ticks.bids is None else ticks.bids[sources],
            None if ticks.asks is None else ticks.asks[sources],
            rebased(ticks, sources),
        )

    def filled(self, targets: Column) -> Column:
        """The position held at each sample, if each target is filled at the next good price."""
        return targets[self.good]

    def filled_late(self, targets: Column) -> Column:
        """The same if each target is filled one sample later."""
        return self.filled(np.append(np.zeros(1, targets.dtype), targets[:-1]))

    def dataset(
        self, positions: Mapping[str, Column], costs: Costs, limit: float, start: int = 0
    ) -> Dataset:
        """What the evaluator takes, from sample `start` on. `positions` are already filled."""
        columns: dict[str, Any] = {
            name: column[start:]
            for name in ("prices", "times", "bids", "asks", "rebase")
            if (column := getattr(self, name)) is not None
        }
        held = {name: column[start:] for name, column in positions.items()}
        return Dataset(self.name, positions=held, costs=costs, position_limit=limit, **columns)
