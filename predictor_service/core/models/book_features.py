"""The `book` model's features, each scaled to a size of about 1.

Every feature is free of the units of price and size, and is mirrored so that the last change of
the mid was upward. The side that the mid last moved toward is *ahead*, and the other is *behind*.
"""

from typing import NamedTuple

from predictor_service.core.arithmetic import clamp, rough_log_ratio
from predictor_service.core.models.book_market import NEGLIGIBLE, rough_log, slot_of, squash, undoes
from ticktree.jit import Record, step


class SideFeatures(NamedTuple):
    """One side of the book. A step or a flow is positive toward the other side."""

    log_size: float
    thin: float
    very_thin: float
    size_news: float
    below_peak: float
    flow: float
    step: float
    last_step: float
    short_drift: float
    long_drift: float
    age: float
    visits: float
    visits_inside: float
    returned: float
    size_change: float


class Pressure(NamedTuple):
    """What leans one way. Each is positive for the way of the last change."""

    constant: float
    imbalance: float
    mean_imbalance: float
    flow: float
    burst_flow: float
    timed_flow: float
    change: float
    change_before: float
    slow_drift: float
    burst_drift: float
    timed_drift: float
    round_price: float


class Conditions(NamedTuple):
    """What is the same for both ways."""

    lopsided: float
    spread_ticks: float
    one_tick: float
    wide: float
    moved: float
    flicker: float
    still_quotes: float
    still_time: float
    quick_activity: float
    activity: float
    slow_activity: float
    pace: float
    last_pace: float
    mean_pace: float


class Features(NamedTuple):
    ahead: SideFeatures
    behind: SideFeatures
    pressure: Pressure
    conditions: Conditions


FEATURES = 2 * len(SideFeatures._fields) + len(Pressure._fields) + len(Conditions._fields)
IMBALANCE = 2 * len(SideFeatures._fields) + Pressure._fields.index("imbalance")


@step
def _side_features(market: Record, side: Record) -> SideFeatures:
    return SideFeatures(
        log_size=0.4 * rough_log(side.size),
        thin=2.0 / (1.0 + 4.0 * side.size) - 0.5,
        very_thin=2.0 / (1.0 + 24.0 * side.size),
        size_news=0.5 * side.size_news,
        below_peak=0.4 * rough_log_ratio(side.size, side.peak_size),
        flow=squash(2.0 * side.flow),
        step=squash(side.step),
        last_step=0.7 * squash(side.last_step),
        short_drift=0.7 * squash(side.short_drift),
        long_drift=0.7 * squash(side.long_drift),
        age=0.3 * rough_log(min(side.age_ns / market.usual_interval_ns, 1e4) + 0.05),
        visits=2.0 * side.visits[slot_of(side.level)] - 1.0,
        visits_inside=3.0 * side.visits[slot_of(side.level + 1)],
        returned=side.returned,
        size_change=squash(2.0 * side.size_change),
    )


@step
def _pressure(market: Record) -> Pressure:
    bid, ask, way, changes = market.bid, market.ask, market.direction, market.changes
    return Pressure(
        constant=1.0,
        imbalance=way * market.imbalance,
        mean_imbalance=way * market.mean_imbalance,
        flow=way * 0.35 * market.flow,
        burst_flow=way * 0.7 * squash(market.burst_flow),
        timed_flow=way * 0.7 * squash(market.timed_flow),
        change=way * squash(changes[0]),
        change_before=way * squash(changes[1]),
        slow_drift=way * 0.5 * squash(market.slow_drift),
        burst_drift=way * squash(market.burst_drift),
        timed_drift=way * squash(market.timed_drift),
        round_price=way * (int(bid.level % 5 == 0) - int(ask.level % 5 == 0)),
    )


@step
def wideness(market: Record) -> float:
    """The logarithm of the spread over the usual spread."""
    wide = rough_log_ratio(market.spread + NEGLIGIBLE, market.usual_spread + NEGLIGIBLE)
    return clamp(wide, -3.0, 3.0)


@step
def _conditions(market: Record) -> Conditions:
    bid, ask, changes = market.bid, market.ask, market.changes
    ticks = clamp(market.spread / market.tick_size, 0.5, 1e4)
    return Conditions(
        lopsided=0.4 * abs(rough_log_ratio(bid.size, ask.size)),
        spread_ticks=0.5 * rough_log(ticks),
        one_tick=1.0 * (ticks < 1.5),
        wide=1.5 * wideness(market),
        moved=1.0 * (market.still_quotes == 0.0),
        flicker=1.0 * undoes(changes[0], changes[1]),
        still_quotes=0.4 * rough_log(1.0 + min(market.still_quotes, 1e4)) - 0.5,
        still_time=0.3 * rough_log(min(market.still_ns / market.usual_interval_ns, 1e4) + 0.01),
        quick_activity=2.0 * market.activity[0] - 0.5,
        activity=2.0 * market.activity[1] - 0.5,
        slow_activity=2.0 * market.activity[2] - 0.5,
        pace=market.pace,
        last_pace=market.last_pace,
        mean_pace=market.mean_pace,
    )


@step
def side_ahead(market: Record) -> Record:
    return market.ask if market.direction > 0.0 else market.bid


@step
def side_behind(market: Record) -> Record:
    return market.bid if market.direction > 0.0 else market.ask


@step
def features_of(market: Record) -> Features:
    return Features(
        _side_features(market, side_ahead(market)),
        _side_features(market, side_behind(market)),
        _pressure(market),
        _conditions(market),
    )


@step
def _put(values: Record, into: Record, start: int) -> int:
    for index in range(len(values)):
        into[start + index] = values[index]
    return start + len(values)


@step
def flatten(features: Features, into: Record) -> None:
    """Write the features to an array of FEATURES numbers."""
    sides = _put(features.behind, into, _put(features.ahead, into, 0))
    _put(features.conditions, into, _put(features.pressure, into, sides))
