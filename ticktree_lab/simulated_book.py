"""Seeded simulated order books: the best bid and ask with their sizes. None of it is real data."""

import numpy as np

from ticktree.durations import MILLISECOND
from ticktree.ticks import Ticks
from ticktree_lab.simulated import START_NS, START_PRICE

TICK_SIZE = 0.01
LOT = 100
_MEAN_INTERVAL_MS = 100
_MOST_NEW_LOTS = 20
# Orders add or take up to so many lots, and taking is the likelier.
_MOST_LOTS_ADDED, _MOST_LOTS_TAKEN = 3, 4
# The chance, at each update, that a new order narrows a spread of more than one tick.
_REFILL = 0.3


def queues(n: int, seed: int) -> Ticks:
    """n quotes whose queues grow and shrink at random. A price gives way when its queue is empty.

    The thinner side is therefore the likelier to go, as in real markets.
    """
    random = np.random.default_rng(seed)
    draws = zip(
        random.integers(2, size=n).tolist(),
        random.choice([*range(-_MOST_LOTS_TAKEN, 0), *range(1, _MOST_LOTS_ADDED + 1)], n).tolist(),
        random.integers(1, _MOST_NEW_LOTS + 1, n).tolist(),
        (random.random(n) < _REFILL).tolist(),
        strict=True,
    )
    # The bid's and the ask's, in ticks and in lots.
    levels, lots, rows = [0, 1], [10, 10], []
    for side, added, new_lots, refill in draws:
        outward = 2 * side - 1
        if refill and levels[1] - levels[0] > 1:
            levels[side], lots[side] = levels[side] - outward, new_lots
        elif lots[side] + added > 0:
            lots[side] += added
        else:
            levels[side], lots[side] = levels[side] + outward, new_lots
        rows.append((*levels, *lots))
    return _ticks(random, *np.array(rows).T)


def noise(n: int, seed: int, move_share: float = 0.3) -> Ticks:
    """n quotes whose mid moves at random, at some share of them, whatever the sizes."""
    random = np.random.default_rng(seed)
    levels = np.cumsum(random.choice([-1, 1], n) * (random.random(n) < move_share))
    return _ticks(random, levels, levels + 1, *random.integers(1, _MOST_NEW_LOTS + 1, (2, n)))


def _ticks(random: np.random.Generator, *columns: np.ndarray) -> Ticks:
    bid_levels, ask_levels, bid_lots, ask_lots = columns
    bids, asks = (np.round(START_PRICE + TICK_SIZE * each, 2) for each in (bid_levels, ask_levels))
    times = START_NS + MILLISECOND * np.cumsum(random.geometric(1 / _MEAN_INTERVAL_MS, len(bids)))
    sizes = {"bid_sizes": LOT * bid_lots, "ask_sizes": LOT * ask_lots}
    return Ticks.of(times, (bids + asks) / 2, bids=bids, asks=asks, **sizes)
