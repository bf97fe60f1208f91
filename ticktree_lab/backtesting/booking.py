"""The one way from a predictor's accepted ticks to what the evaluator books."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ticktree.costs import Costs
from ticktree.datasets import Column, Dataset
from ticktree.decisions import Advice, Decisions
from ticktree.settings import Settings
from ticktree.ticks import Ticks
from ticktree_lab.backtesting.series import TickSeries


def _latest_good(flagged: NDArray[np.bool_]) -> NDArray[np.intp]:
    return np.maximum.accumulate(np.where(flagged, 0, np.arange(len(flagged))))


def _advice_words(codes: NDArray[np.uint8]) -> NDArray[np.str_]:
    known, places = np.unique(codes, return_inverse=True)
    return np.array([Advice(code).name.lower() for code in known], str)[places]


def decision_columns(
    series: TickSeries, decisions: Decisions, settings: Settings
) -> dict[str, Any]:
    """A row for each accepted tick, under the headings that `evaluate` reads back.

    Prices are as printed. The position is what a backtest holds: nothing trades at a bad print,
    and an order is filled at the tick that stands when its delay has passed. If a bar skipped
    that tick, the row has its prices.
    """
    samples = BookedSamples.of(series, decisions.rows, decisions.flagged, settings)
    ticks = series.ticks.take(decisions.rows)
    skipped = samples.priced > decisions.rows

    def booked(printed: Column | None, filled: Any) -> Column | None:
        return None if printed is None else np.where(skipped, filled, printed)

    columns: dict[str, Any] = {
        "time": ticks.times_ns.astype("datetime64[ns]") if series.timed else None,
        "price": booked(decisions.prices, samples.prices),
        "p_down": decisions.p_down,
        "p_flat": decisions.p_flat,
        "p_up": decisions.p_up,
        "position": samples.filled(decisions.positions),
        "bid": booked(ticks.bids, samples.bids),
        "ask": booked(ticks.asks, samples.asks),
        "rebase": ticks.rebase if ticks.rebase is not None and ticks.rebase.any() else None,
    }
    if settings.reads_book:
        columns |= {
            "p_next_up": decisions.p_next_up,
            "buyer_advice": _advice_words(decisions.buyer_advice),
            "seller_advice": _advice_words(decisions.seller_advice),
        }
    return {name: column for name, column in columns.items() if column is not None}


def _arrivals(ticks: Ticks, rows: NDArray[np.int64], delay_ns: int) -> NDArray[np.int64]:
    """For an order sent at each of some rows, the row that stands when it reaches the market."""
    arrivals = np.searchsorted(ticks.times_ns, ticks.times_ns[rows] + delay_ns, "right") - 1
    if ticks.rebase is not None:  # An order is for the contract that it was sent in.
        rolls = np.append(np.flatnonzero(ticks.rebase), len(ticks.rebase))
        arrivals = np.minimum(arrivals, rolls[np.searchsorted(rolls, rows, "right")] - 1)
    return arrivals


@dataclass(frozen=True)
class BookedSamples:
    """The accepted ticks. A bad print repeats the last good sample, so is no gain and no fill.

    `good` is, for each sample, the latest sample up to it that is not a bad print.
    `in_force` is, for each sample, the one whose order was the last to be filled, or −1.
    `priced` is the row of the series that each sample has its prices from.
    """

    series: TickSeries
    good: NDArray[np.intp]
    in_force: NDArray[np.intp]
    priced: NDArray[np.int64]
    delay_ns: int
    prices: Column
    times: Column | None
    bids: Column | None
    asks: Column | None
    rebase: Column | None

    @classmethod
    def of(
        cls,
        series: TickSeries,
        rows: NDArray[np.int64],
        flagged: NDArray[np.bool_],
        settings: Settings,
    ) -> Self:
        """The samples at some rising rows of a series, of which some are `flagged` as bad."""
        whole = series.ticks
        ticks = whole if len(rows) == len(whole.prices) else whole.take(rows)
        in_force = good = _latest_good(flagged)
        priced, delay_ns = rows[good], settings.delay_for(whole.bids is not None) * series.timed
        if delay_ns:
            arrivals = _arrivals(whole, rows, delay_ns)
            sent = np.searchsorted(arrivals, np.append(rows[1:], len(whole.prices))) - 1
            in_force = np.where(sent < 0, -1, good[sent])[good]
            # An order may arrive at a tick that a bar skipped. Its sample then has that price.
            priced = np.maximum(rows, np.where(sent < 0, 0, arrivals[sent]))[good]
        return cls(
            series,
            good,
            in_force,
            priced,
            delay_ns,
            whole.prices[priced],
            ticks.times_ns if series.timed else None,
            None if whole.bids is None else whole.bids[priced],
            None if whole.asks is None else whole.asks[priced],
            # A search books several bars on one list, so a roll may lie on another bar's bad print.
            None if ticks.rebase is None else np.diff(ticks.rebase.cumsum()[good], prepend=0) > 0,
        )

    def filled(self, targets: Column) -> Column:
        """The position held at each sample, if each target is filled after the delay."""
        held = targets[self.in_force]
        held[: np.searchsorted(self.in_force, 0)] = 0
        return held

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
