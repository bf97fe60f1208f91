"""Seeded simulated markets, where the right answer is known. None of this is real data."""

import numpy as np
from numpy.typing import NDArray

START_NS = 1_704_067_200 * 10**9  # 2024-01-01 00:00 UTC
BAR_NS = 120 * 10**9
START_PRICE = 100.0

Market = tuple[NDArray[np.int64], NDArray[np.float64]]


def from_moves(moves_bps: NDArray[np.float64]) -> Market:
    """Times and prices of two-minute bars with these moves between them."""
    prices = START_PRICE * np.cumprod(np.append(1.0, 1.0 + 1e-4 * moves_bps))
    return START_NS + BAR_NS * np.arange(len(prices), dtype=np.int64), prices


def noise(n: int, seed: int) -> Market:
    """n bars of a random walk whose moves have a standard deviation of 5 bps."""
    return from_moves(np.random.default_rng(seed).normal(0.0, 5.0, n - 1))


def planted(n: int, seed: int) -> Market:
    """The same walk with momentum: a move beyond ±2 bps adds 3 bps of its sign to the next.

    The pattern pays at one-way costs of up to about 3 bps.
    """
    moves = np.random.default_rng(seed).normal(0.0, 5.0, n - 1).tolist()
    for index in range(1, len(moves)):
        last = moves[index - 1]
        moves[index] += 3.0 * ((last > 2.0) - (last < -2.0))
    return from_moves(np.array(moves))
