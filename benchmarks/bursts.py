"""The busiest stretch of a market's ticks, with the times at which they arrived."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.prices import START_NS
from ticktree.durations import SECOND
from ticktree.ticks import Ticks
from ticktree_lab import simulated

TRADES_FILE, QUOTES_FILE = "intraday/ES_trades.csv.gz", "quotes/BTC_perp.csv.gz"
# A burst has at least so many ticks before it, and the model learns at most so many of them.
_LEAST_HISTORY, _MOST_HISTORY = 2000, 100_000


@dataclass(frozen=True)
class Burst:
    description: str
    history: Ticks
    ticks: Ticks

    @property
    def due(self) -> list[float]:
        """The seconds from the first tick's arrival to each one's."""
        return list(((self.ticks.times_ns - self.ticks.times_ns[0]) / SECOND).tolist())


def bursts(folder: Path | None, seconds: int) -> Iterator[Burst]:
    """Those of a file of trades and of a file of quotes; with no folder, a simulated one."""
    if folder is None:
        random, count = np.random.default_rng(0), 50_000
        # Most ticks share a millisecond with the one before, as when an order sweeps a level.
        gaps_ms = np.where(random.random(count) < 0.8, 0, random.exponential(50, count).round())
        times = START_NS + 10**6 * np.cumsum(gaps_ms).astype(np.int64)
        ticks = Ticks.of(times, simulated.planted(count, seed=1)[1].round(3))
        yield _busiest("simulated trades", ticks, seconds)
        return
    trades = pl.read_csv(folder / TRADES_FILE, try_parse_dates=True)
    yield _busiest("ES trades", Ticks.of(trades["timestamp"], trades["close"]), seconds)
    quotes = pl.read_csv(folder / QUOTES_FILE, infer_schema_length=None)
    bids, asks = quotes["bid"], quotes["ask"]
    ticks = Ticks.of(quotes["time"], (bids + asks) / 2, bids=bids, asks=asks)
    yield _busiest("BTC_perp quotes", ticks, seconds)


def _busiest(kind: str, ticks: Ticks, seconds: int) -> Burst:
    times = ticks.times_ns
    ends = np.searchsorted(times, times + seconds * SECOND)
    row = _LEAST_HISTORY + int((ends - np.arange(len(times)))[_LEAST_HISTORY:].argmax())
    start, end = int(np.searchsorted(times, times[row])), int(ends[row])
    return Burst(
        f"the busiest {seconds} s of {kind} ({end - start:,})",
        ticks.rows(max(start - _MOST_HISTORY, 0), start),
        ticks.rows(start, end),
    )
