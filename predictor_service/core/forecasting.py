"""From a symbol to a side, for any model and any style.

The decision after a tick is a pure function of the state before it and of its symbol: `look_ahead`
and then `choose`. Only `commit` takes in the tick's size and time. Triggers rest on this.
"""

from typing import NamedTuple

from predictor_service.core.edge import expected_move, learn_edge, situation_of
from predictor_service.core.models import registry as models
from predictor_service.core.models.contract import Nodes
from predictor_service.core.scores import score
from predictor_service.core.styles import registry as styles
from predictor_service.core.styles.contract import Outlook
from predictor_service.core.symbols import BASIS_POINT, NO_SYMBOL, price_per_unit
from ticktree.jit import Record, step


class Tree(NamedTuple):
    """The arrays of a model."""

    model: models.ModelBytes
    nodes: Nodes


@step
def one_way_cost(rule: Record, feed: Record) -> float:
    """The cost of trading one unit at the reference price, in the unit of moves."""
    if feed.ticks == 0:
        return 0.0
    proportional = rule.cost_bps * BASIS_POINT * abs(feed.reference)
    cost: float = rule.fixed_cost + proportional + feed.spread / 2
    return cost / price_per_unit(feed.reference, rule.relative)


@step
def look_ahead(rule: Record, state: Record, tree: Tree, symbol: int) -> Outlook:
    forecast = models.forecast(rule.model, tree.model, rule, tree.nodes, symbol)
    return Outlook(symbol, forecast, one_way_cost(rule, state.feed))


@step
def choose(rule: Record, state: Record, outlook: Outlook, held: int, decision: Record) -> int:
    """The style's side. Its reason and the expected move are put in the decision."""
    situation = situation_of(outlook.symbol, outlook.forecast)
    decision.expected_move = expected_move(state.edge, situation)
    side, decision.reason = styles.choose(rule.style, rule, state, outlook, held)
    return side


@step
def commit(
    rule: Record, state: Record, tree: Tree, outlook: Outlook, move: float, time_ns: int
) -> None:
    """Score the last forecast, learn the tick, and keep the forecast made after its symbol."""
    last, symbol = state.feed.decision, outlook.symbol
    if symbol != NO_SYMBOL and rule.scored:
        score(state.scores, last.p_down, last.p_flat, last.p_up, symbol)
    models.commit(rule.model, tree.model, rule, tree.nodes, symbol, move, time_ns)
    learn_edge(rule, state, symbol, move, outlook.forecast, outlook.cost)
    last.p_down, last.p_flat, last.p_up, last.support = outlook.forecast
    state.symbol = symbol
