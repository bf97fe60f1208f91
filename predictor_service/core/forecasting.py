"""From a symbol to a side, for either model and any style.

The decision after a tick is a pure function of the state before it and of its symbol: `forecast`
and then `choose`. Only `commit` takes in the tick's size and time. Triggers rest on this.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from predictor_service.core import cost_aware, styles
from predictor_service.core.models import lz78, mixture
from predictor_service.core.records import AGGRESSIVE, DEFENSIVE
from predictor_service.core.scores import score
from predictor_service.core.symbols import BASIS_POINT, NO_SYMBOL, price_per_unit
from ticktree.jit import Record, step

# P(down), P(flat), P(up) and the support.
Forecast = tuple[float, float, float, float]


class Tree(NamedTuple):
    """The arrays of both models. `mixtures` is empty for lz78, and has one record otherwise."""

    mixtures: NDArray[np.void]
    nodes: lz78.Nodes


@step
def one_way_cost(rule: Record, feed: Record) -> float:
    """The cost of trading one unit at the reference price, in the unit of moves."""
    if feed.ticks == 0:
        return 0.0
    proportional = rule.cost_bps * BASIS_POINT * abs(feed.reference)
    cost: float = rule.fixed_cost + proportional + feed.spread / 2
    return cost / price_per_unit(feed.reference, rule.relative)


@step
def forecast(rule: Record, state: Record, tree: Tree, symbol: int) -> Forecast:
    if len(tree.mixtures):
        return mixture.forecast(tree.mixtures[0], symbol, rule.learning)
    return lz78.forecast(state.trie, tree.nodes, symbol, rule.learning, rule.alpha)


@step
def choose(
    rule: Record, state: Record, symbol: int, odds: Forecast, held: int, cost: float
) -> tuple[int, float, int]:
    """The style's side, the expected move and the reason."""
    p_down, p_flat, p_up, _ = odds
    side, move, reason = cost_aware.choose(state.edge, symbol, p_down, p_flat, p_up, held, cost)
    if rule.style == AGGRESSIVE:
        side, reason = styles.aggressive(p_down, p_flat, p_up, held)
    elif rule.style == DEFENSIVE:
        side, reason = styles.defensive(p_down, p_up, rule.epsilon)
    return side, move, reason


@step
def commit(
    rule: Record,
    state: Record,
    tree: Tree,
    symbol: int,
    move: float,
    time_ns: int,
    odds: Forecast,
    cost: float,
) -> None:
    """Score the last forecast, learn the tick, and keep `odds`, the forecast after its symbol."""
    last = state.feed.decision
    if symbol != NO_SYMBOL and rule.scored:
        score(state.scores, last.p_down, last.p_flat, last.p_up, symbol)
    if len(tree.mixtures):
        mixture.commit(tree.mixtures[0], symbol, move, time_ns, rule.learning)
    else:
        lz78.commit(state.trie, tree.nodes, symbol, rule.learning, rule.max_nodes)
    cost_aware.learn_edge(state.edge, symbol, move, odds[0], odds[1], odds[2], cost, rule.learning)
    last.p_down, last.p_flat, last.p_up, last.support = odds
    state.symbol = symbol
