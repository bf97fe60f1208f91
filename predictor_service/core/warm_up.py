"""Measuring the thresholds of an instrument that was given none."""

import numpy as np
from numpy.typing import NDArray

from predictor_service.core.records import EARLIEST, LATEST
from predictor_service.core.symbols import LARGEST_MOVE, move_between
from ticktree.durations import DAY
from ticktree.jit import Record, step

LEAST_MOVES = 1000
MOST_MOVES = 100_000


@step
def ends_from(state: Record, moves: int) -> int:
    """The time from which a warm-up that has this many moves is over."""
    if moves < LEAST_MOVES:
        return LATEST
    return int(state.warm_up_start + DAY) if moves < MOST_MOVES else EARLIEST + 1


@step
def keep(
    state: Record, moves: NDArray[np.void], time_ns: int, reference: float, price: float
) -> None:
    move: Record = moves[state.warm_up_moves]
    move.time_ns, move.reference, move.price = time_ns, reference, price
    move.previous_ns = state.feed.decision.time_ns
    move.fresh, state.afresh = state.afresh, False
    state.warm_up_moves += 1


@step
def lower_tertile(moves: NDArray[np.void], relative: bool) -> float:
    """The smallest |r| that at least a third of the moves do not exceed.

    Bisection finds it exactly with no memory of its own, and compiles far faster than a sort.
    """
    low, high = 0.0, LARGEST_MOVE
    while low < high:
        middle = low + (high - low) / 2
        middle = middle if middle < high else low
        within, largest_within, smallest_beyond = 0, 0.0, LARGEST_MOVE
        for index in range(len(moves)):
            move: Record = moves[index]
            size = abs(move_between(move.reference, move.price, relative))
            if size <= middle:
                within, largest_within = within + 1, max(largest_within, size)
            else:
                smallest_beyond = min(smallest_beyond, size)
        if 3 * within >= len(moves):
            high = largest_within
        else:
            low = smallest_beyond
    return high
