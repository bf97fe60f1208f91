"""Zhou's model: a trie of phrases, each the shortest not seen before."""

import math

import numpy as np
from numpy.typing import NDArray

from predictor_service.core.models.contract import Counts, Nodes, TreeShape, new_nodes
from predictor_service.core.symbols import DOWN, FLAT, NO_SYMBOL, UP, Forecast
from ticktree.errors import DataLoss
from ticktree.jit import Record, Records, kernel, step

# nodes[node, COUNT, z] is the count of edge z, and nodes[node, CHILD, z] its child.
# No edge leads back to the root, so ROOT also stands for "no child".
COUNT, CHILD = 0, 1
ROOT = 0

RECORD = np.dtype(
    [(name, np.int64) for name in ("cursor", "nodes", "internal_nodes", "symbols", "phrases")]
)


def new() -> Records:
    tries = np.zeros(1, RECORD)
    tries["nodes"] = 1
    return tries


@step
def laplace(count: float, support: float, alphabet: int, alpha: float) -> float:
    """P(z) = (count(z) + α) / (Σ counts + kα)."""
    return (count + alpha) / (support + alphabet * alpha)


@step
def _after(trie: Record, nodes: Nodes, symbol: int) -> int:
    return ROOT if symbol == NO_SYMBOL else int(nodes[trie.cursor, CHILD, symbol])


@step
def forecast(trie: Record, rule: Record, nodes: Nodes, symbol: int) -> Forecast:
    node = _after(trie, nodes, symbol)
    # A phrase of one symbol ends on the node whose edge it has just counted.
    counted = symbol if rule.learning and node == trie.cursor else NO_SYMBOL
    down = float(nodes[node, COUNT, DOWN]) + (counted == DOWN)
    flat = float(nodes[node, COUNT, FLAT]) + (counted == FLAT)
    up = float(nodes[node, COUNT, UP]) + (counted == UP)
    support = down + flat + up
    return Forecast(
        laplace(down, support, 3, rule.alpha),
        laplace(flat, support, 3, rule.alpha),
        laplace(up, support, 3, rule.alpha),
        support,
    )


@step
def _learn(trie: Record, nodes: Nodes, symbol: int, learn: bool, max_nodes: int) -> None:
    """Count the cursor's edge and follow it; a new edge ends the phrase."""
    node, child = trie.cursor, _after(trie, nodes, symbol)
    trie.cursor = child
    if symbol == NO_SYMBOL or not learn:
        return
    nodes[node, COUNT, symbol] += 1
    trie.phrases += node == ROOT or trie.symbols == 0
    trie.symbols += 1
    if child == ROOT and trie.nodes < max_nodes:
        was_leaf = True
        for edge in range(nodes.shape[2]):
            was_leaf &= nodes[node, CHILD, edge] == ROOT
        trie.internal_nodes += was_leaf
        nodes[node, CHILD, symbol] = trie.nodes
        trie.nodes += 1


@step
def commit(
    trie: Record, rule: Record, nodes: Nodes, symbol: int, move: float, time_ns: int
) -> None:
    _learn(trie, nodes, symbol, rule.learning, rule.max_nodes)


@step
def clear_scratch(trie: Record) -> None:
    """Its forecasts write nothing."""


@step
def nodes_needed(trie: Record, rule: Record, moves: int) -> int:
    return int(min(trie.nodes + moves, rule.max_nodes))


@kernel
def _learn_all(tries: Records, nodes: Nodes, symbols: NDArray[np.int8]) -> None:
    for symbol in symbols:
        _learn(tries[0], nodes, symbol, True, len(nodes))


def grow_tree(symbols: NDArray[np.int8], alphabet: int = 3) -> tuple[Record, Nodes]:
    """The tree of a sequence of symbols, in which NO_SYMBOL starts afresh."""
    if ((symbols < NO_SYMBOL) | (symbols >= alphabet)).any():
        raise ValueError("A symbol is outside the alphabet.")
    tries, nodes = new(), new_nodes(len(symbols) + 1, alphabet)
    _learn_all(tries, nodes, np.ascontiguousarray(symbols, np.int8))
    return tries[0], nodes


def compression_ratio(trie: Record) -> float | None:
    """n·log2(3) / Σ_{i=1..c} (log2 i + log2 3), for n symbols in c phrases."""
    symbols, phrases = int(trie["symbols"]), int(trie["phrases"])
    if not symbols:
        return None
    return symbols * math.log(3) / (math.lgamma(phrases + 1) + phrases * math.log(3))


def shape(trie: Record) -> TreeShape:
    return TreeShape(int(trie["nodes"]), int(trie["internal_nodes"]), compression_ratio(trie))


def counts_after(trie: Record, nodes: Nodes, path: tuple[int, ...]) -> Counts | None:
    node = ROOT
    for symbol in path:
        if (node := nodes[node, CHILD, symbol]) == ROOT:
            return None
    down, flat, up = nodes[node, COUNT].astype(float).tolist()
    return down, flat, up


def check(trie: Record, rule: Record, nodes: Nodes) -> None:
    if not (
        0 <= trie["cursor"] < trie["nodes"] == len(nodes) <= rule["max_nodes"]
        and 0 <= trie["internal_nodes"] < trie["nodes"]
        and min(trie["symbols"], 1) <= trie["phrases"] <= trie["symbols"]
        and trie["phrases"] >= 0
        and nodes[:, CHILD].max() < len(nodes)
    ):
        raise DataLoss("The stored lz78 tree is damaged.")
