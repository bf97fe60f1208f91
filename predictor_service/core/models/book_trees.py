"""The `book` model's four prefix trees, which count what the mid did after each state of the book.

A tree's path is a few small symbols, coarsest first. Each node's estimate is shrunk toward its
parent's, as in the mixture's tree. Node 0 is the root of all four.
"""

from typing import NamedTuple

import numpy as np

from predictor_service.core.arithmetic import clamp
from predictor_service.core.models.book_features import Features, side_ahead, side_behind
from predictor_service.core.models.context_tree import Estimate, estimate_of_root, shrink
from predictor_service.core.models.contract import TreeShape
from ticktree.jit import Record, step

TREES, DEPTH = 4, 4
SHRINKAGE = 12.0
# A node's counts are halved when one reaches this, so that old evidence fades.
COUNT_LIMIT = 16384
SIZE_SYMBOLS = 29

# How many symbols each tree has at each depth. `_paths` says what they mean.
BRANCHING = (
    (3, 8, 6, 4),
    (2, 11, 4, 3),
    (2, 2, SIZE_SYMBOLS, 2),
    (2, 2, SIZE_SYMBOLS, 2),
)
_LEVEL_SIZES = np.cumprod(BRANCHING, axis=1)
_LEVEL_STARTS = 1 + np.cumsum(_LEVEL_SIZES).reshape(TREES, DEPTH) - _LEVEL_SIZES
NODES = 1 + int(_LEVEL_SIZES.sum())

FOREST = np.dtype(
    [
        ("paths", np.uint16, (TREES, DEPTH)),  # the nodes of the last quote
        ("counts", np.uint16, (NODES, 3)),  # of the mid turning back, staying and going on
    ],
    align=True,
)


class Estimates(NamedTuple):
    """What each tree says. `rises` is the probability that a move goes on the way of the last."""

    queues: Estimate
    events: Estimate
    size_ahead: Estimate
    size_behind: Estimate


@step
def _bucket(value: float, lowest_edge: float, width: float, buckets: int) -> int:
    return int(clamp((value - lowest_edge) / width + 1.0, 0.0, buckets - 1.0))


@step
def _sign(value: float) -> int:
    return int(value > 0.0) - int(value < 0.0)


@step
def _size_symbol(size: float) -> int:
    """A hash of the exact size. A dealer's habitual size tells whose quote it is."""
    return int(np.float64(size).view(np.int64) % 1_000_003 % SIZE_SYMBOLS)


@step
def _paths(market: Record, features: Features) -> tuple[tuple[int, int, int, int], ...]:
    ahead, behind, conditions = features.ahead, features.behind, features.conditions
    moved, one_tick = int(conditions.moved), int(conditions.one_tick)
    width = 0 if one_tick else _bucket(conditions.wide, -0.3, 0.6, 3)
    ticks = _bucket(conditions.spread_ticks, 0.2, 0.25, 4)
    ratio = _bucket(behind.log_size - ahead.log_size, -1.2, 0.4, 8)
    thinnest = _bucket(min(behind.log_size, ahead.log_size), -1.6, 0.35, 6)
    steps = 3 * _sign(ahead.step) + _sign(behind.step)
    event = 4 + steps if steps else 9 + int(behind.flow > ahead.flow)
    imbalance = _bucket(features.pressure.imbalance, -1 / 3, 2 / 3, 3)
    return (
        (width, ratio, thinnest, 2 * moved + int(conditions.flicker)),
        (moved, event, ticks, imbalance),
        (ticks // 2, ticks % 2, _size_symbol(side_ahead(market).given_size), moved),
        (ticks // 2, ticks % 2, _size_symbol(side_behind(market).given_size), moved),
    )


@step
def root_estimate(forest: Record) -> Estimate:
    return estimate_of_root(forest.counts[0])


@step
def _descend(
    forest: Record, tree: int, symbols: tuple[int, int, int, int], root: Estimate
) -> Estimate:
    place, estimate = 0, root
    for depth in range(DEPTH):
        place = place * BRANCHING[tree][depth] + symbols[depth]
        node = forest.paths[tree, depth] = _LEVEL_STARTS[tree, depth] + place
        estimate = shrink(forest.counts[np.uint64(node)], estimate, SHRINKAGE)
    return estimate


@step
def enter_state(forest: Record, market: Record, features: Features, root: Estimate) -> Estimates:
    """Move each tree to the book's present state."""
    paths = _paths(market, features)
    return Estimates(
        _descend(forest, 0, paths[0], root),
        _descend(forest, 1, paths[1], root),
        _descend(forest, 2, paths[2], root),
        _descend(forest, 3, paths[3], root),
    )


@step
def _count(forest: Record, node: int, symbol: int) -> None:
    counts = forest.counts[node]
    counts[symbol] += 1
    if counts[symbol] >= COUNT_LIMIT:
        for each in range(3):
            counts[each] = (counts[each] + 1) // 2


@step
def count_outcome(forest: Record, symbol: int) -> None:
    """Count a mirrored symbol as what followed the present state."""
    _count(forest, 0, symbol)
    for tree in range(TREES):
        for depth in range(DEPTH):
            _count(forest, forest.paths[tree, depth], symbol)


def shape_of_forest(forest: Record) -> TreeShape:
    """The states seen so far, with the root, and how many of them have a child."""
    seen = forest["counts"].any(axis=1)
    levels = zip(_LEVEL_STARTS[:, -1], _LEVEL_SIZES[:, -1], strict=True)
    leaves = sum(int(seen[start : start + size].sum()) for start, size in levels)
    return TreeShape(max(int(seen.sum()), 1), int(seen.sum()) - leaves)
