"""The `mixture` model: a prefix tree whose depths are blended online with the market's pace.

A forecast answers two questions, each with a mixer of its own: does it move, and which way?
`forecast` is a pure function of the state and the newest symbol. That tick's size and time enter
in `commit`, so they act only from the following tick on.
"""

import math

import numpy as np

from predictor_service.core.arithmetic import (
    SCALE,
    clamp,
    follow_scale,
    log_odds,
    rough_log_ratio,
)
from predictor_service.core.models.context_tree import (
    DEPTH,
    TREE,
    Depths,
    count_symbol,
    estimates_after,
    extend_context,
    tree_is_sound,
)
from predictor_service.core.models.contract import Counts, Nodes, TreeShape
from predictor_service.core.models.mixer import (
    MIXER,
    clear_draft,
    guess,
    keep_draft,
    learn_outcome,
    weigh,
)
from predictor_service.core.models.seasons import (
    CLOCK,
    SLOT,
    SLOTS,
    clock_is_sound,
    learn_slot,
    set_clock,
)
from predictor_service.core.symbols import DOWN, FLAT, NO_SYMBOL, UP, Forecast
from ticktree.errors import DataLoss
from ticktree.jit import Record, Records, step

# The running means' rates: one over the number of moves that each weighs.
RATES = (1 / 4, 1 / 16, 1 / 64, 1 / 1024)
QUICK, SHORT, MEDIUM, LONG = range(4)
SCALE_MOVES = 20000.0
LARGEST_SIZE = 8.0  # in typical moves
SIZE_FLOOR = 0.05
NEGLIGIBLE = 1e-30
LEAST_INTERVAL_NS = 1e6
SEASON_GAIN = 4.0  # brings the seasonal means to the range of the other inputs

RECORD = np.dtype(
    [
        ("moves", np.int64),
        ("time_ns", np.int64),
        ("scale", SCALE),  # the unit of every size
        ("interval", np.float64),  # the typical time between ticks, in nanoseconds
        ("delay", np.float64),  # the logarithm of the last interval over the typical one
        ("last_sign", np.float64),  # of the last symbol that was not flat
        ("last_move", np.float64),  # over the recent volatility
        ("persistence", np.float64),  # the mean product of a sign and the one before
        ("activity", np.float64, len(RATES)),  # the share of symbols that are not flat
        ("volatility", np.float64, len(RATES)),  # the mean size
        ("root_size", np.float64, len(RATES)),  # the mean √size, which outliers sway less
        ("trend", np.float64, len(RATES)),  # the mean of last_move
        # The clock after the last tick, and as the pending forecast saw it.
        ("clock", CLOCK),
        ("pending_clock", CLOCK),
        ("activity_by_day", SLOT, SLOTS["day"]),
        ("activity_by_coarse_day", SLOT, SLOTS["coarse_day"]),
        ("root_size_by_hour", SLOT, SLOTS["hour"]),
        ("root_size_by_day", SLOT, SLOTS["local_day"]),
        ("root_size_by_week", SLOT, SLOTS["local_week"]),
        ("sign_by_day", SLOT, SLOTS["local_day"]),
        ("persistence_by_day", SLOT, SLOTS["local_half_hour"]),
        ("whether", MIXER),
        ("which_way", MIXER),
        ("tree", TREE),
    ],
    align=True,
)


def new() -> Records:
    array = np.zeros(1, RECORD)
    for name in ("whether", "which_way"):
        array[name]["trust"] = 0.5
    array["activity"] = 2 / 3
    array["volatility"] = array["root_size"] = 1.0
    return array


@step
def _sign(symbol: int) -> float:
    return float(int(symbol == UP) - int(symbol == DOWN))


@step
def _log_size(size: float) -> float:
    return rough_log_ratio(size + SIZE_FLOOR, 1.0)


@step
def _evidence_of_move(model: Record, symbol: int, usual: float, in_context: float) -> float:
    """How far the log odds of a move stand above those of its usual frequency."""
    mixer, clock, activity, prior = model.whether, model.clock, model.activity, log_odds(usual)
    sizes = weigh(
        mixer,
        0,
        _log_size(model.volatility[QUICK]),
        _log_size(model.volatility[SHORT]),
        _log_size(model.root_size[MEDIUM]),
        _log_size(model.root_size[LONG]),
    )
    seasons = weigh(
        mixer,
        1,
        SEASON_GAIN * model.activity_by_day[clock.day].level,
        SEASON_GAIN * model.activity_by_coarse_day[clock.coarse_day].level,
        SEASON_GAIN * model.root_size_by_day[clock.local_day].level,
        SEASON_GAIN * model.root_size_by_week[clock.local_week].level,
    )
    pace = weigh(
        mixer,
        2,
        SEASON_GAIN * model.root_size_by_hour[clock.hour].level,
        model.delay,
        log_odds(activity[MEDIUM]) - prior,
        log_odds(activity[LONG]) - prior,
    )
    moved = abs(_sign(symbol))
    symbols = weigh(
        mixer, 3, 1.0, activity[QUICK] - usual, moved - usual, log_odds(in_context) - prior
    )
    return sizes + seasons + pace + symbols


@step
def _evidence_of_rise(model: Record, symbol: int, by_depth: Depths) -> float:
    """How far the log odds that a move is up stand above those of its usual frequency."""
    mixer, clock, trend, sign = model.which_way, model.clock, model.trend, _sign(symbol)
    unbroken = 1.0 * (symbol != NO_SYMBOL)
    paused = 1.0 * (symbol == FLAT)
    trends = weigh(
        mixer,
        0,
        unbroken * model.last_move,
        unbroken * trend[QUICK],
        unbroken * trend[SHORT] * 2.0,
        unbroken * trend[MEDIUM] * 4.0,
    )
    conditions = weigh(
        mixer,
        1,
        sign * _log_size(model.volatility[SHORT]),
        sign * (model.activity[SHORT] - model.activity[LONG]),
        sign * model.persistence,
        sign * model.persistence_by_day[clock.local_half_hour].level,
    )
    season = SEASON_GAIN * model.sign_by_day[clock.local_day].level
    basics = weigh(mixer, 2, 1.0, sign, paused * model.last_sign, season)
    # Each depth's input is what it adds to the depth before, so that idle depths get no weight.
    root, two = log_odds(by_depth.root.rises), log_odds(by_depth.two.rises)
    three, four = log_odds(by_depth.three.rises), log_odds(by_depth.four.rises)
    deepest = log_odds(by_depth.deepest.rises)
    depths = weigh(mixer, 3, two - root, three - two, four - three, deepest - four)
    return trends + conditions + basics + depths


@step
def forecast(model: Record, rule: Record, nodes: Nodes, symbol: int) -> Forecast:
    by_depth = estimates_after(model.tree, symbol)
    root, deepest = by_depth.root, by_depth.deepest
    of_move = _evidence_of_move(model, symbol, root.moves, deepest.moves)
    of_rise = _evidence_of_rise(model, symbol, by_depth)
    p_move = guess(model.whether, root.moves, of_move)
    p_rise = guess(model.which_way, root.rises, of_rise)
    return Forecast(p_move * (1.0 - p_rise), 1.0 - p_move, p_move * p_rise, deepest.support)


@step
def commit(
    model: Record, rule: Record, nodes: Nodes, symbol: int, move: float, time_ns: int
) -> None:
    if symbol == NO_SYMBOL:
        model.last_sign = model.last_move = model.delay = 0.0
    else:
        model.moves += 1
        scaled = clamp(follow_scale(model.scale, move, SCALE_MOVES), -LARGEST_SIZE, LARGEST_SIZE)
        if rule.learning:
            count_symbol(model.tree, symbol)
            learn_outcome(model.whether, symbol != FLAT)
            if symbol != FLAT:
                learn_outcome(model.which_way, symbol == UP)
            _learn_seasons(model, _sign(symbol), abs(scaled))
        _follow_pace(model, _sign(symbol), scaled, time_ns)
    extend_context(model.tree, symbol)
    keep_draft(model.whether)
    keep_draft(model.which_way)
    model.pending_clock = model.clock
    set_clock(model.clock, time_ns)
    model.time_ns = time_ns


@step
def _learn_seasons(model: Record, sign: float, size: float) -> None:
    """Each table learns how far its quantity stood from a running mean."""
    clock, moved, root_size = model.pending_clock, abs(sign), math.sqrt(size)
    activity = model.activity
    learn_slot(model.activity_by_day[clock.day], moved - activity[LONG], 80.0)
    learn_slot(model.activity_by_coarse_day[clock.coarse_day], moved - activity[MEDIUM], 160.0)
    learn_slot(model.root_size_by_hour[clock.hour], root_size - model.root_size[SHORT], 2000.0)
    learn_slot(model.root_size_by_day[clock.local_day], root_size - model.root_size[SHORT], 150.0)
    learn_slot(model.root_size_by_week[clock.local_week], root_size - model.root_size[LONG], 300.0)
    learn_slot(model.sign_by_day[clock.local_day], sign, 300.0)
    learn_slot(model.persistence_by_day[clock.local_half_hour], sign * model.last_sign, 2000.0)


@step
def _follow_pace(model: Record, sign: float, move: float, time_ns: int) -> None:
    # NEGLIGIBLE keeps a long standstill from fading the means into slow subnormal numbers.
    move += NEGLIGIBLE
    size = abs(move)
    model.last_move = clamp(move / (model.volatility[MEDIUM] + SIZE_FLOOR), -4.0, 4.0)
    for index in range(len(RATES)):
        rate = RATES[index]
        model.activity[index] += rate * (0.02 + 0.96 * abs(sign) - model.activity[index])
        model.volatility[index] += rate * (size - model.volatility[index])
        model.root_size[index] += rate * (math.sqrt(size) - model.root_size[index])
        model.trend[index] += rate * (model.last_move - model.trend[index])
    model.persistence += (sign * model.last_sign + NEGLIGIBLE - model.persistence) * (1 / 256)
    model.last_sign = sign if sign != 0.0 else model.last_sign

    interval = max(float(time_ns) - float(model.time_ns), 0.0) + LEAST_INTERVAL_NS
    model.interval += (interval - model.interval) * max(1.0 / model.moves, 1 / 400)
    model.delay = rough_log_ratio(interval, model.interval)


@step
def clear_scratch(model: Record) -> None:
    clear_draft(model.whether)
    clear_draft(model.which_way)


@step
def nodes_needed(model: Record, rule: Record, moves: int) -> int:
    """Its tree has a fixed size, and lies in its record."""
    return 1


def check(model: Record, rule: Record, nodes: Nodes) -> None:
    if not (
        model["moves"] >= 0
        and len(nodes) == 1
        and tree_is_sound(model["tree"])
        and clock_is_sound(model["clock"])
        and clock_is_sound(model["pending_clock"])
    ):
        raise DataLoss("The stored mixture model is damaged.")


def counts_after(model: Record, nodes: Nodes, path: tuple[int, ...]) -> Counts | None:
    if len(path) > DEPTH:
        return None
    node = 0
    for symbol in path:
        node = 3 * node + 1 + symbol
    down, flat, up = model["tree"]["counts"][node].tolist()
    return (down, flat, up) if node == 0 or down + flat + up > 0 else None


def shape(model: Record) -> TreeShape:
    """The contexts seen so far, the empty one included, and how many of them have a child."""
    seen = model["tree"]["counts"][1:].any(axis=1)
    return TreeShape(1 + int(seen.sum()), int(seen.reshape(-1, 3).any(axis=1).sum()))
