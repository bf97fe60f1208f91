"""A simulated feed that sets off every control."""

import numpy as np

from ticktree.durations import DAY
from ticktree.ticks import Ticks
from ticktree_lab import simulated

HOURS = {"hours": "Mon-Fri 03:00-20:00", "hours_zone": "America/New_York"}


def rough_ticks(count, seed):
    """Planted momentum with pauses, repeated times, bad prints, rolls, quotes and rejects."""
    random = np.random.default_rng(seed)
    _, prices = simulated.planted(count, seed)
    steps = random.choice([0, 1, 2, 30, 720], count, p=[0.05, 0.5, 0.44, 0.008, 0.002])
    times = simulated.START_NS + int(random.integers(7 * DAY)) + 60 * 10**9 * np.cumsum(steps)
    rebase = random.random(count) < 0.005
    prices = prices * 1.02 ** np.cumsum(rebase) * np.where(random.random(count) < 0.01, 1.5, 1)
    held = np.where(random.random(count) < 0.05, random.integers(-2, 3, count), np.nan)
    spreads = random.uniform(-0.001, 0.005, count)
    return Ticks.of(
        times,
        prices,
        bids=prices - spreads,
        asks=prices + spreads,
        held_positions=held,
        rebase=rebase,
    )
