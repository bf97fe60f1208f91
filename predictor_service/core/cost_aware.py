"""The `cost-aware` style: hold a position only while its expected move pays for it.

Forecasts are not taken at their word. Each is sorted into a *situation*, and the style learns
what the price really did next in each situation, and which situation followed. The worth of
holding one unit on a side is then

    worth(s) = side · move(s) − rent + Σ P(s → t) · clamp(worth(t), 0, round trip)

because at the next tick a position can be left, and is never worth more than a new one costs.
"""

import math

import numpy as np

from predictor_service.core.arithmetic import clamp
from predictor_service.core.symbols import NO_SYMBOL, Reason
from ticktree.errors import DataLoss
from ticktree.jit import Record, step

# A situation is the last symbol and the band of P(up) − P(down), signed.
TILT_BANDS = (0.04, 0.12, 0.25, 0.5)
SITUATIONS = 3 * (2 * len(TILT_BANDS) + 1)
# A situation's mean move counts for nothing until it is this many standard errors from zero.
SIGNIFICANCE = 4.0
# The charge for a tick in the market, as a share of the one-way cost. It ends idle positions.
RENT = 1 / 16
# All evidence is dropped once recent moves favour "no edge" by this many nats.
DOUBT_LIMIT = 14.0
MEMORY_VISITS = 32768.0
SCALE_MOVES = 256.0
LARGEST_MOVE = 8.0
_SHORT, _LONG = 0, 1

EDGE = np.dtype(
    [
        ("pending", np.int64),  # 1 + the situation whose outcome is awaited, or 0
        ("turn", np.int64),  # the situation to back up next
        ("scale", np.float64),  # the recent mean of |move|, the unit of the sums and means
        ("scale_moves", np.float64),
        ("doubt", np.float64),
        ("visits", np.float64, SITUATIONS),
        ("sums", np.float64, SITUATIONS),
        ("squares", np.float64, SITUATIONS),
        ("means", np.float64, SITUATIONS),  # shrunk by their significance
        ("carry", np.float64, (2, SITUATIONS)),  # the Σ term of worth, in the move's unit
        ("followers", np.float32, (SITUATIONS, SITUATIONS)),
    ],
    align=True,
)


@step
def _situation(symbol: int, p_down: float, p_up: float) -> int:
    tilt = p_up - p_down
    band = len(TILT_BANDS)
    for limit in TILT_BANDS:
        band += int(tilt > limit) - int(tilt < -limit)
    return 3 * band + (1 if symbol == NO_SYMBOL else symbol)


@step
def _worth(move: float, carry: float, cost: float) -> float:
    return move - RENT * cost + min(carry, 2.0 * cost)


@step
def choose(
    edge: Record, symbol: int, p_down: float, p_flat: float, p_up: float, held: int, cost: float
) -> tuple[int, float, int]:
    """The side to hold after `symbol`, the expected next move, and the reason."""
    situation = _situation(symbol, p_down, p_up)
    move = edge.means[situation] * edge.scale
    long = _worth(move, edge.carry[_LONG, situation], cost)
    short = _worth(-move, edge.carry[_SHORT, situation], cost)
    side = 1 if move > 0.0 else -1
    if side != held and (long if side > 0 else short) > 2.0 * cost:
        return side, move, Reason.EDGE_PAYS.value
    if held != 0 and (long if held > 0 else short) > 0.0:
        return held, move, Reason.HOLDING.value
    if move != 0.0:
        return 0, move, Reason.EDGE_BELOW_COST.value
    return 0, move, Reason.NO_EDGE.value


@step
def _forget(edge: Record, situation: int, kept: float) -> None:
    edge.visits[situation] *= kept
    edge.sums[situation] *= kept
    edge.squares[situation] *= kept
    for follower in range(SITUATIONS):
        edge.followers[situation, follower] *= kept


@step
def _learn_outcome(edge: Record, situation: int, follower: int, move: float) -> None:
    mean = edge.means[situation]
    if mean != 0.0:
        against = mean * (0.5 * mean - move) * edge.visits[situation] / edge.squares[situation]
        edge.doubt = max(edge.doubt + against, 0.0)
        if edge.doubt > DOUBT_LIMIT:
            edge.doubt = 0.0
            for each in range(SITUATIONS):
                _forget(edge, each, 0.0)
                edge.means[each] = edge.carry[_SHORT, each] = edge.carry[_LONG, each] = 0.0
    if edge.visits[situation] >= MEMORY_VISITS:
        _forget(edge, situation, 0.75)
    edge.visits[situation] += 1.0
    edge.sums[situation] += move
    edge.squares[situation] += move * move
    edge.followers[situation, follower] += 1.0
    total = edge.sums[situation]
    excess = total * total - SIGNIFICANCE * SIGNIFICANCE * edge.squares[situation]
    edge.means[situation] = excess / (total * edge.visits[situation]) if excess > 0.0 else 0.0


@step
def _back_up(edge: Record, situation: int, cost: float) -> None:
    long = short = 0.0
    for follower in range(SITUATIONS):
        move = edge.means[follower] * edge.scale
        count = edge.followers[situation, follower]
        long += count * clamp(_worth(move, edge.carry[_LONG, follower], cost), 0.0, 2.0 * cost)
        short += count * clamp(_worth(-move, edge.carry[_SHORT, follower], cost), 0.0, 2.0 * cost)
    share = 1.0 / (edge.visits[situation] + 1.0)
    edge.carry[_LONG, situation] = long * share
    edge.carry[_SHORT, situation] = short * share


@step
def learn_edge(
    edge: Record,
    symbol: int,
    move: float,
    p_down: float,
    p_flat: float,
    p_up: float,
    cost: float,
    learn: bool,
) -> None:
    """Take in a tick's exact move, and the forecast made after its symbol."""
    situation = _situation(symbol, p_down, p_up)
    if symbol != NO_SYMBOL:
        if learn and edge.pending > 0 and edge.scale > 0.0:
            scaled = clamp(move / edge.scale, -LARGEST_MOVE, LARGEST_MOVE)
            _learn_outcome(edge, edge.pending - 1, situation, scaled)
        edge.scale_moves = min(edge.scale_moves + 1.0, SCALE_MOVES)
        edge.scale += (math.fabs(move) - edge.scale) / edge.scale_moves
    edge.pending = situation + 1
    _back_up(edge, edge.turn, cost)
    edge.turn = (edge.turn + 1) % SITUATIONS


def check_edge(record: Record) -> None:
    """Refuse a loaded record that the steps could not safely run on."""
    finite = all(np.isfinite(record[name]).all() for name in EDGE.names or ())
    if not (finite and 0 <= record["pending"] <= SITUATIONS and 0 <= record["turn"] < SITUATIONS):
        raise DataLoss("The stored state of the cost-aware style is damaged.")
