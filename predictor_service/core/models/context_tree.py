"""The mixture's prefix tree: what followed each run of up to DEPTH symbols.

The tree is complete and laid out like a heap. Node 0 is the empty context, and the child of node
n for symbol z is node 3n + 1 + z.
"""

from typing import NamedTuple

import numpy as np

from predictor_service.core.symbols import DOWN, FLAT, NO_SYMBOL, UP
from ticktree.jit import Record, step

DEPTH = 6
NODES = (3 ** (DEPTH + 1) - 1) // 2
# A context's estimate counts that of the next shorter context as this many observations.
SHRINKAGE = 50.0
# A node's counts are halved when one reaches this, so that old evidence fades.
COUNT_LIMIT = 16384.0

TREE = np.dtype(
    [
        ("depth", np.int64),  # symbols in the current context
        ("path", np.uint32, DEPTH + 1),  # path[d] is the node of the last d symbols
        ("counts", np.float32, (NODES, 3)),
    ],
    align=True,
)


class Estimate(NamedTuple):
    """What the counts say about the next symbol."""

    moves: float  # P(not flat)
    rises: float  # P(up | not flat)
    support: float  # the count at the longest context that has been seen


class Depths(NamedTuple):
    """The estimates from contexts of some lengths."""

    root: Estimate
    two: Estimate
    three: Estimate
    four: Estimate
    deepest: Estimate


@step
def _depth_after(tree: Record, symbol: int) -> int:
    """The length of the context once `symbol` has arrived."""
    return 0 if symbol == NO_SYMBOL else min(int(tree.depth) + 1, DEPTH)


@step
def estimates_after(tree: Record, symbol: int) -> Depths:
    """The estimates for the context that ends in `symbol`, as if it had just arrived."""
    root = estimate_of_root(tree.counts[0])
    two = _refine(tree, symbol, 2, _refine(tree, symbol, 1, root))
    three = _refine(tree, symbol, 3, two)
    deepest = four = _refine(tree, symbol, 4, three)
    for depth in range(5, DEPTH + 1):
        deepest = _refine(tree, symbol, depth, deepest)
    return Depths(root, two, three, four, deepest)


@step
def _refine(tree: Record, symbol: int, depth: int, shorter: Estimate) -> Estimate:
    """The estimate from the context of one depth, given that from the next shorter one."""
    if depth > _depth_after(tree, symbol):
        return shorter
    node = np.uint64(3 * tree.path[depth - 1] + 1 + symbol)
    return shrink(tree.counts[node], shorter, SHRINKAGE)


@step
def estimate_of_root(counts: Record) -> Estimate:
    down, flat, up = np.float64(counts[DOWN]), np.float64(counts[FLAT]), np.float64(counts[UP])
    total = down + flat + up
    return Estimate((down + up + 2.0) / (total + 3.0), (up + 1.0) / (down + up + 2.0), total)


@step
def shrink(counts: Record, parent: Estimate, shrinkage: float) -> Estimate:
    """A node's counts, with its parent's estimate counted as `shrinkage` observations more."""
    down, flat, up = np.float64(counts[DOWN]), np.float64(counts[FLAT]), np.float64(counts[UP])
    total = down + flat + up
    return Estimate(
        (down + up + shrinkage * parent.moves) * (1.0 / (total + shrinkage)),
        (up + shrinkage * parent.rises) * (1.0 / (down + up + shrinkage)),
        total if total > 0.0 else parent.support,
    )


@step
def count_symbol(tree: Record, symbol: int) -> None:
    """Count `symbol` as what followed the current context, at every depth."""
    for depth in range(tree.depth + 1):
        counts = tree.counts[tree.path[depth]]
        counts[symbol] += np.float32(1.0)
        if counts[symbol] >= COUNT_LIMIT:
            for each in range(3):
                counts[each] = (np.int64(counts[each]) + 1) // 2


@step
def extend_context(tree: Record, symbol: int) -> None:
    """Make `symbol` the newest of the context."""
    tree.depth = _depth_after(tree, symbol)
    for depth in range(DEPTH, 0, -1):
        tree.path[depth] = 3 * tree.path[depth - 1] + 1 + symbol if depth <= tree.depth else 0


def tree_is_sound(tree: Record) -> bool:
    """Whether the steps would stay inside a loaded tree."""
    level_ends = (3 ** np.arange(1, DEPTH + 2) - 1) // 2
    return bool(
        0 <= tree["depth"] <= DEPTH
        and (tree["path"] < level_ends).all()
        and (tree["counts"] >= 0).all()
    )
