"""The prices and positions that the benchmarks run on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ticktree.ticks import Ticks
from ticktree_lab import simulated
from ticktree_lab.files import read_prices

Floats = NDArray[np.float64]

DATA_FILE = "intraday/USDJPY_1m.csv.gz"
SECOND_NS = 10**9
_START_NS = 1_514_764_800 * SECOND_NS  # 2018-01-01 00:00 UTC
_TWO_YEARS_OF_MINUTES = 744_000


@dataclass(frozen=True)
class Prices:
    """Two years of minute bars."""

    description: str
    bars: Ticks

    @classmethod
    def load(cls, folder: Path | None) -> Self:
        if folder is not None:
            file = read_prices(folder / DATA_FILE)
            assert file.times_ns is not None
            return cls(
                f"{len(file.prices):,} bars of {DATA_FILE}", Ticks(file.times_ns, file.prices)
            )
        prices = simulated.planted(_TWO_YEARS_OF_MINUTES, seed=1)[1].round(3)
        times = _START_NS + 60 * SECOND_NS * np.arange(len(prices))
        return cls(f"{len(prices):,} simulated minute bars with a pattern", Ticks(times, prices))

    def ticks(self, count: int, start: int = 0, apart_ns: int = SECOND_NS) -> Ticks:
        """Any stretch of an endless feed, which runs through the bars' prices and back again."""
        numbers, last = np.arange(start, start + count), len(self.bars.prices) - 1
        rows = last - np.abs(numbers % (2 * last) - last)
        return Ticks(_START_NS + apart_ns * numbers, self.bars.prices[rows])


def momentum(prices: Floats, approaches: int) -> dict[str, Floats]:
    """Long or short as the price has risen or fallen over the last 5, 6, 7, … samples."""
    positions = {}
    for number in range(approaches):
        lag = 5 + number % max(len(prices) // 2, 1)
        column = np.zeros(len(prices))
        column[lag:] = np.sign(prices[lag:] - prices[:-lag])
        positions[f"momentum_{number}"] = column
    return positions
