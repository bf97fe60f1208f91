"""The prices and positions that the benchmarks run on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ticktree.durations import DAY, MINUTE
from ticktree.ticks import Ticks
from ticktree_lab import simulated
from ticktree_lab.files import read_prices

Floats = NDArray[np.float64]

DATA_FILE = "intraday/USDJPY_1m.csv.gz"
START_NS = 1_514_764_800 * 10**9  # 2018-01-01 00:00 UTC
_LONGEST_NS = 5 * 365 * DAY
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
        times = START_NS + MINUTE * np.arange(len(prices))
        return cls(f"{len(prices):,} simulated minute bars with a pattern", Ticks(times, prices))

    def ticks(self, count: int) -> Ticks:
        """The bars' prices, there and back as often as needed, at most a minute apart."""
        prices = np.resize(np.append(self.bars.prices, self.bars.prices[-2:0:-1]), count)
        apart_ns = min(MINUTE, _LONGEST_NS // count)
        return Ticks(START_NS + apart_ns * np.arange(count), prices)


def momentum(prices: Floats, approaches: int) -> dict[str, Floats]:
    """Long or short as the price has risen or fallen over the last 5, 6, 7, … samples."""
    positions = {}
    for number in range(approaches):
        lag = 5 + number % max(len(prices) // 2, 1)
        column = np.zeros(len(prices))
        column[lag:] = np.sign(prices[lag:] - prices[:-lag])
        positions[f"momentum_{number}"] = column
    return positions
