"""The course of an approach, sample by sample, from the kernels that make its report."""

from dataclasses import dataclass, replace

import numpy as np

from evaluator_service.core.arithmetic import Floats, Integers
from evaluator_service.core.dataset_state import DatasetState
from evaluator_service.core.ledger import STRETCH
from evaluator_service.core.limits import missing_pair
from evaluator_service.core.reports import build_reports
from ticktree.datasets import Column, Criteria, Dataset, Samples
from ticktree.errors import InvalidInput
from ticktree.results import Report


@dataclass(frozen=True)
class Trades:
    """Every trade, as columns. One still open has the last sample as its exit."""

    entry_index: Integers
    exit_index: Integers
    entry_price: Floats
    exit_price: Floats
    position: Floats  # At entry.
    gain: Floats  # Net of the trade's own costs.
    closed: Column

    def __len__(self) -> int:
        return len(self.gain)


@dataclass(frozen=True)
class Drawdown:
    """Rows of the maximal drawdown. A peak of −1 is the gain of 0 before the first sample."""

    peak: int
    trough: int
    end: int


@dataclass(frozen=True)
class History:
    """`gain` and `trend` have a row for each sample, and `day_starts` are rows of them."""

    times: Integers | None
    gain: Floats
    trend: Floats
    drawdown: Drawdown | None
    day_starts: Integers
    daily_gains: Floats
    trades: Trades


def daily_gains(dataset: Dataset) -> Floats:
    """A matrix of days × approaches. The days are the distinct UTC dates of the samples."""
    market, samples = dataset.split()
    book = DatasetState(market, keep_daily_gains=True)
    book.add(samples)
    return book.daily_gains()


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
    book = DatasetState(replace(market, approaches=market.approaches[one]), keep_daily_gains=True)

    curve = np.empty(len(samples))
    day_starts, exits, gains = [], [], []
    days = trades = 0
    for first, tape, workings in book.add_by_block(samples, STRETCH):
        curve[first : book.samples] = workings.curve[: len(tape.prices)]
        day_starts.append(first + tape.day_starts[: book.days - days])
        closed = int(book.ledgers["closed_trades"][0]) - trades
        exits.append(first + workings.exits[:closed])
        gains.append(workings.trade_gains[:closed].copy())
        days, trades = book.days, trades + closed

    (report,) = build_reports(book, Criteria())
    if report.open_trade:
        exits.append(np.array([len(samples) - 1]))
        gains.append(np.array([report.open_trade.gain]))
    return History(
        times=samples.times,
        gain=curve,
        trend=report.trend_intercept + report.trend_slope * np.arange(1.0, len(samples) + 1),
        drawdown=_drawdown(report),
        day_starts=np.concatenate(day_starts),
        daily_gains=book.daily_gains()[:, 0],
        trades=_trades(samples, np.concatenate(exits), np.concatenate(gains), trades),
    )


def _drawdown(report: Report) -> Drawdown | None:
    peak = report.drawdown_peak - 1
    rows = Drawdown(peak, peak + report.drawdown_samples_to_trough, peak + report.drawdown_samples)
    return rows if report.max_drawdown else None


def _trades(samples: Samples, exits: Integers, gains: Floats, closed: int) -> Trades:
    positions = np.asarray(samples.positions[0], np.float64)
    prices = np.asarray(samples.prices, np.float64)
    sides = np.sign(positions)
    entries = np.flatnonzero((np.diff(sides, prepend=0) != 0) & (sides != 0))
    return Trades(
        entry_index=entries,
        exit_index=exits,
        entry_price=prices[entries],
        exit_price=prices[exits],
        position=positions[entries],
        gain=gains,
        closed=np.arange(len(gains)) < closed,
    )
