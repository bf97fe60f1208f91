"""The edge: what move to expect after a forecast, and what a position is then worth.

Forecasts are not taken at their word. Each is sorted into a *situation*, and the edge learns
what the price really did next in each situation, and which situation followed. The worth of
holding one unit on a side is then

    worth(s) = side · move(s) + Σ P(s → t) · clamp(worth(t), 0, round trip)

because at the next tick a position can be left, and is never worth more than a new one costs.
Where no move is expected, a small rent takes its place, so that idle positions end.
"""

import numpy as np

from predictor_service.core.arithmetic import SCALE, clamp, follow_scale
from predictor_service.core.bounce_gate import RECENT_BOUNCE, may_be_bounce, measure_bounce
from predictor_service.core.symbols import NO_SYMBOL, Forecast
from ticktree.errors import DataLoss
from ticktree.jit import Record, step
from ticktree.steps.bounce import BOUNCE

# A situation is the last symbol and the band of P(up) − P(down), signed.
TILT_BANDS = (0.04, 0.12, 0.25, 0.5)
SITUATIONS = 3 * (2 * len(TILT_BANDS) + 1)
# No edge is believed until the moves of one situation, or the moves in the direction of all
# forecasts, are this many standard errors from zero. Noise practically never gets there.
PROOF = 5.0
# After that, a situation's mean move is shrunk, and to nothing if within this many.
SIGNIFICANCE = 3.5
# The charge for holding through a tick with no edge, as a share of the one-way cost.
RENT = 1 / 16
# All evidence is dropped once recent moves favour, by DOUBT_LIMIT nats, an edge that has lost
# this share of its size.
SHORTFALL = 0.5
DOUBT_LIMIT = 14.0
MEMORY_VISITS = 32768.0
MEMORY_FOLLOWERS = 512.0
BACK_UP_EVERY = 8
SCALE_MOVES = 256.0
LARGEST_SURPRISE = 4.0  # in typical moves; so that one outlier cannot undo the evidence
_SHORT, _LONG = 0, 1

EDGE = np.dtype(
    [
        ("pending", np.int64),  # 1 + the situation whose outcome is awaited, or 0
        ("turn", np.int64),  # counts ticks, to back up each situation in turn
        ("idle", np.int64),  # ticks in a row with no edge, or none but bounce
        ("scale", SCALE),  # the unit of the sums and means
        ("tilt", np.float64),  # of the forecast whose outcome is awaited
        ("tilted_sum", np.float64),  # Σ tilt × move
        ("tilted_squares", np.float64),
        ("proven", np.int64),
        ("doubt", np.float64),
        ("bounce", BOUNCE),  # in the unit of the means
        ("recent_bounce", RECENT_BOUNCE),
        ("visits", np.float64, SITUATIONS),
        ("sums", np.float64, SITUATIONS),
        ("squares", np.float64, SITUATIONS),
        ("means", np.float64, SITUATIONS),  # shrunk by their significance
        ("carry", np.float64, (2, SITUATIONS)),  # the Σ term of worth, in the move's unit
        ("followed", np.float64, SITUATIONS),  # the sum of each row of followers
        ("followers", np.float32, (SITUATIONS, SITUATIONS)),
    ],
    align=True,
)


@step
def situation_of(symbol: int, forecast: Forecast) -> int:
    tilt = forecast.p_up - forecast.p_down
    band = len(TILT_BANDS)
    for limit in TILT_BANDS:
        band += int(tilt > limit) - int(tilt < -limit)
    return 3 * band + (1 if symbol == NO_SYMBOL else symbol)


@step
def _worth(move: float, carry: float, cost: float) -> float:
    return (move if move != 0.0 else -RENT * cost) + min(carry, 2.0 * cost)


@step
def expected_move(edge: Record, situation: int) -> float:
    return float(edge.means[situation] * edge.scale.typical)


@step
def worth_of_side(edge: Record, situation: int, side: int, cost: float) -> float:
    carry = edge.carry[_LONG if side > 0 else _SHORT, situation]
    return _worth(side * expected_move(edge, situation), carry, cost)


@step
def _weigh_doubt(edge: Record, situation: int, move: float) -> None:
    """Page's test of a faded edge against the believed means. If it wins, learning starts over."""
    mean = edge.means[situation]
    if mean == 0.0:
        return
    surprise = clamp(move - mean, -LARGEST_SURPRISE, LARGEST_SURPRISE)
    shortfall = SHORTFALL * mean
    precision = edge.visits[situation] / edge.squares[situation]
    against = -shortfall * (0.5 * shortfall + surprise) * precision
    edge.doubt = max(edge.doubt + against, 0.0)
    if edge.doubt > DOUBT_LIMIT:
        edge.proven = 0
        edge.doubt = edge.tilted_sum = edge.tilted_squares = 0.0
        for each in range(SITUATIONS):
            edge.visits[each] = edge.sums[each] = edge.squares[each] = edge.means[each] = 0.0
            edge.carry[_SHORT, each] = edge.carry[_LONG, each] = 0.0


@step
def _excess(total: float, squares: float, standard_errors: float) -> float:
    """Positive where a sum is more than so many standard errors from zero."""
    return total * total - standard_errors * standard_errors * squares


@step
def _learn_move(edge: Record, situation: int, move: float) -> None:
    kept = 0.75 if edge.visits[situation] >= MEMORY_VISITS else 1.0
    visits = edge.visits[situation] = kept * edge.visits[situation] + 1.0
    total = edge.sums[situation] = kept * edge.sums[situation] + move
    squares = edge.squares[situation] = kept * edge.squares[situation] + move * move
    tilted = edge.tilt * move
    edge.tilted_sum = kept * edge.tilted_sum + tilted
    edge.tilted_squares = kept * edge.tilted_squares + tilted * tilted
    overall = _excess(edge.tilted_sum, edge.tilted_squares, PROOF)
    if max(overall, _excess(total, squares, PROOF)) > 0.0:
        edge.proven = 1
    excess = _excess(total, squares, SIGNIFICANCE)
    edge.means[situation] = excess / (total * visits) if edge.proven and excess > 0.0 else 0.0


@step
def _learn_follower(edge: Record, situation: int, follower: int) -> None:
    if edge.followed[situation] >= MEMORY_FOLLOWERS:
        edge.followed[situation] *= 0.5
        for each in range(SITUATIONS):
            edge.followers[situation, each] *= 0.5
    edge.followed[situation] += 1.0
    edge.followers[situation, follower] += 1.0


@step
def _back_up(edge: Record, situation: int, cost: float) -> None:
    long = short = 0.0
    for follower in range(SITUATIONS):
        count = edge.followers[situation, follower]
        long += count * clamp(worth_of_side(edge, follower, 1, cost), 0.0, 2.0 * cost)
        short += count * clamp(worth_of_side(edge, follower, -1, cost), 0.0, 2.0 * cost)
    share = 1.0 / (edge.followed[situation] + 1.0)
    edge.carry[_LONG, situation] = long * share
    edge.carry[_SHORT, situation] = short * share


@step
def learn_edge(
    rule: Record, state: Record, symbol: int, move: float, forecast: Forecast, cost: float
) -> None:
    """Take in a tick's exact move, and the forecast made after its symbol."""
    edge, situation = state.edge, situation_of(symbol, forecast)
    if symbol != NO_SYMBOL:
        scaled = follow_scale(edge.scale, move, SCALE_MOVES)
        measure_bounce(edge, scaled)
        if rule.learning and edge.pending > 0:
            _weigh_doubt(edge, edge.pending - 1, scaled)
            _learn_move(edge, edge.pending - 1, scaled)
            _learn_follower(edge, edge.pending - 1, situation)
    is_idle = edge.means[situation] == 0.0 or may_be_bounce(rule, state, situation)
    edge.idle = edge.idle + 1 if is_idle else 0
    edge.pending, edge.tilt = situation + 1, forecast.p_up - forecast.p_down
    edge.turn = (edge.turn + 1) % (SITUATIONS * BACK_UP_EVERY)
    if edge.proven and edge.turn % BACK_UP_EVERY == 0:
        _back_up(edge, edge.turn // BACK_UP_EVERY, cost)


def check_edge(record: Record) -> None:
    """Refuse a loaded record that the steps could not safely run on."""
    if not 0 <= record["pending"] <= SITUATIONS:
        raise DataLoss("The stored state of the cost-aware style is damaged.")
