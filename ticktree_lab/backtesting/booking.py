"""The one way from a predictor's accepted ticks to what the evaluator books."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ticktree.costs import Costs
from ticktree.datasets import Column, Dataset
from ticktree.decisions import Decisions
from ticktree_lab.backtesting.series import TickSeries


def _latest_good(flagged: NDArray[np.bool_]) -> NDArray[np.intp]:
    return np.maximum.accumulate(np.where(flagged, 0, np.arange(len(flagged))))


def decision_columns(series: TickSeries, decisions: Decisions) -> dict[str, Column]:
    """A row for each accepted tick, under the headings that `evaluate` reads back.

    Prices are as printed. Nothing trades at a bad print, so its row keeps the position before it.
    """
    ticks = series.ticks.take(decisions.rows)
    columns = {
        "time": ticks.times_ns.astype("datetime64[ns]") if series.timed else None,
        "price": decisions.prices,
        "p_down": decisions.p_down,
        "p_flat": decisions.p_flat,
        "p_up": decisions.p_up,
        "position": decisions.positions[_latest_good(decisions.flagged)],
        "bid": ticks.bids,
        "ask": ticks.asks,
        "rebase": ticks.rebase if ticks.rebase is not None and ticks.rebase.any() else None,
    }
    return {name: column for name, column in columns.items() if column is not None}


@dataclass(frozen=True)
class BookedSamples:
    """The accepted ticks. A bad print repeats the last good sample, so is no gain and no fill.

    `good` is, for each sample, the latest sample up to it that is not a bad print.
    """

    series: TickSeries
    good: NDArray[np.intp]
    prices: Column
    times: Column | None
    bids: Column | None
    asks: Column | None
    rebase: Column | None

    @classmethod
    def of(cls, series: TickSeries, rows: NDArray[np.int64], flagged: NDArray[np.bool_]) -> Self:
        """The samples at some rising rows of a series, of which some are `flagged` as bad."""
        ticks = series.ticks if len(rows) == len(series.ticks.prices) else series.ticks.take(rows)
        good = _latest_good(flagged)
        return cls(
            series,
            good,
            ticks.prices[good],
            ticks.times_ns if series.timed else None,
            None if ticks.bids is None else ticks.bids[good],
            None if ticks.asks is None else ticks.asks[good],
            # A search books several bars on one list, so a roll may lie on another bar's bad print.
            None if ticks.rebase is None else np.diff(ticks.rebase.cumsum()[good], prepend=0) > 0,
        )

    def filled(self, targets: Column) -> Column:
        """The position held at each sample, if each target is filled at the next good price."""
        return targets[self.good]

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
        columns |= {"costs": costs, "position_limit": limit, "day_end": self.series.day_end}
        return Dataset(self.series.name, positions=held, **columns)
