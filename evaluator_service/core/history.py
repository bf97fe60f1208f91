"""The course of an approach, sample by sample, from the kernels that make its report."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from evaluator_service.core.arithmetic import Floats, Integers
from evaluator_service.core.dataset_state import DatasetState
from evaluator_service.core.limits import missing_pair
from evaluator_service.core.reports import build_reports
from ticktree.datasets import Column, Criteria, Dataset, Samples
from ticktree.errors import InvalidInput
from ticktree.fills import JoinedFills
from ticktree.results import Report

if TYPE_CHECKING:
    import polars


@dataclass(frozen=True)
class Trades:
    """Every trade, as columns. One still open has the last sample as its exit."""

    entry_index: Integers
    exit_index: Integers
    # The prices of its first and last fills, or where it has none, those of the samples.
    entry_price: Floats
    exit_price: Floats
    # At entry.
    position: Floats
    # Net of the trade's own costs.
    gain: Floats
    closed: Column
    # The fees and the slippage of its orders.
    cost: Floats
    # Nanoseconds since the epoch: the fills' own times, or else the samples'.
    entry_time: Integers | None
    exit_time: Integers | None

    def __len__(self) -> int:
        return len(self.gain)

    def to_frame(self) -> "polars.DataFrame":
        """A row for each trade."""
        import polars

        columns = {name: column for name, column in vars(self).items() if column is not None}
        times = polars.col("^.*_time$").cast(polars.Datetime("ns", "UTC"))
        return polars.DataFrame(columns).with_columns(times)


@dataclass(frozen=True)
class Drawdown:
    """Rows of the maximal drawdown. A peak of −1 is the gain of 0 before the first sample."""

    peak: int
    trough: int
    end: int


@dataclass(frozen=True)
class History:
    """One approach on one data set, with a row for each sample unless it says otherwise."""

    times: Integers | None
    # The cumulative gain, and its least-squares line.
    gain: Floats
    trend: Floats
    drawdown: Drawdown | None
    # For each trading day: its first row, its gain, and its date in days since 1970.
    day_starts: Integers
    daily_gains: Floats
    days: Integers
    trades: Trades
    # As they were booked: mids of quotes, and no wild prices or dust.
    prices: Floats
    positions: Floats
    # The cumulative gain of holding the approach's average position.
    holding: Floats
    # The rows whose price was not booked, and those whose quote had a false side.
    wild_rows: Integers
    bad_quote_rows: Integers


def history(dataset: Dataset, approach: str | None = None) -> History:
    """The history of the named approach, or else of the first."""
    market, samples = dataset.split()
    if not (len(samples) and market.approaches):
        raise InvalidInput(f"Data set {market.name!r} has no samples.")
    if approach is not None and approach not in market.approaches:
        raise missing_pair(approach, market.name)
    index = 0 if approach is None else market.approaches.index(approach)
    one = slice(index, index + 1)
    samples = replace(samples, positions=samples.positions[one], fills=samples.fills[one])
    state = DatasetState(replace(market, approaches=market.approaches[one]))

    # Blocks as long as can be, so that none revises the one before. Only splits cut them.
    blocks, units = [], []
    for block in state.add_by_block(samples, len(samples), curves=True, orders=True):
        blocks.append(block)
        units.append(np.full(len(block.prices), state.market_state["split_factor"][0]))
    (report,) = build_reports(state, Criteria())

    def joined(name: str) -> Any:
        return np.concatenate([getattr(block, name) for block in blocks], axis=-1)

    dates, prices, gain = joined("dates"), joined("prices"), joined("curves")[0]
    day_starts = np.flatnonzero(np.diff(dates, prepend=dates[0] - 1))
    daily_gains = np.diff(gain[np.append(day_starts[1:] - 1, -1)], prepend=0.0)
    return History(
        times=samples.times,
        gain=gain,
        trend=report.trend_intercept + report.trend_slope * np.arange(1.0, len(samples) + 1),
        drawdown=_drawdown(report),
        day_starts=day_starts,
        daily_gains=np.where(np.abs(daily_gains) > report.tolerance, daily_gains, 0.0),
        days=dates[day_starts],
        trades=_trades(joined("orders"), samples, prices[-1], report),
        prices=prices,
        positions=joined("positions")[0] * np.concatenate(units),
        holding=report.average_position * joined("moves").cumsum(),
        wild_rows=np.flatnonzero(joined("is_wild")),
        bad_quote_rows=np.flatnonzero(joined("is_bad_quote")),
    )


def _drawdown(report: Report) -> Drawdown | None:
    peak = report.drawdown_peak - 1
    rows = Drawdown(peak, peak + report.drawdown_samples_to_trough, peak + report.drawdown_samples)
    return rows if report.max_drawdown else None


def _trades(orders: NDArray[Any], samples: Samples, last_price: float, report: Report) -> Trades:
    held, target, rows = orders["held"], orders["target"], orders["row"]
    turns = np.sign(held) != np.sign(target)
    entries, exits = np.flatnonzero(turns & (target != 0)), np.flatnonzero(turns & (held != 0))

    def with_open(of_exits: Any, of_open: Any) -> Any:
        return np.append(of_exits, of_open) if report.open_trade else of_exits

    # The units that a reversal opens are the next trade's to pay for.
    opened = np.abs(target[exits] / (target[exits] - held[exits]))
    paid = np.cumsum(orders["cost"])
    paid_by_exit = with_open(paid[exits] - opened * orders["cost"][exits], paid[-1:])

    entry_time = exit_time = None
    if samples.times is not None:
        fills = samples.fills[0] if samples.fills else None
        own = fills.times if isinstance(fills, JoinedFills) else None
        times = samples.times[rows] if own is None else own
        entry_time = times[entries]
        exit_time = with_open(times[exits], times.max(initial=samples.times[-1]))
    return Trades(
        entry_index=rows[entries],
        exit_index=with_open(rows[exits], len(samples) - 1),
        entry_price=orders["price"][entries],
        exit_price=with_open(orders["price"][exits], last_price),
        position=target[entries],
        gain=with_open(orders["trade_gain"][exits], report.open_trade and report.open_trade.gain),
        closed=np.arange(len(entries)) < len(exits),
        cost=np.diff(paid_by_exit, prepend=0.0),
        entry_time=entry_time,
        exit_time=exit_time,
    )
