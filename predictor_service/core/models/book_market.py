"""What the `book` model remembers of past quotes: running means, so a quote's cost is fixed."""

import math

import numpy as np

from predictor_service.core.arithmetic import (
    LARGEST_SCALED,
    SCALE,
    clamp,
    follow_scale,
    rough_log_ratio,
)
from predictor_service.core.symbols import TOLERANCE, Quote
from ticktree.durations import MILLISECOND, MINUTE
from ticktree.jit import Record, step

SCALE_MOVES = 512.0
LONG_MEMORY = 2048.0  # quotes, for the usual depth and the usual interval
SPREAD_MEMORY = 128.0
# The tick size is the least spread or price step of the last one or two blocks of so many steps.
TICK_BLOCK = 256
# Sizes whose mean is this many times above or below the usual depth are taken as not known, unless
# STRANGE_RUN come in a row: then the unit has changed, and the usual depth starts again.
STRANGE_FACTOR = 1e4
STRANGE_RUN = 32
# Nor are two sizes believed of which one is this many times the other.
LARGEST_RATIO = 1e9
# The price levels that each side remembers. Levels this many ticks apart share a slot.
LEVELS = 16
LEAST_INTERVAL_NS = 1e5
# A pause is longer than both of these. Nothing is learned across it.
PAUSE_NS = 10 * MINUTE
PAUSE_INTERVALS = 64.0
# This keeps a long standstill from fading the means into slow subnormal numbers.
NEGLIGIBLE = 1e-30

SIDE = np.dtype(
    [
        ("price", np.float64),  # the bid, or minus the ask: a rise is a step toward the other side
        ("size", np.float64),  # this and every other size is over the usual depth
        ("given_size", np.float64),  # as the feed gave it, or 0 if it is not known
        ("step", np.float64),  # of the price at this quote, in typical moves
        ("last_step", np.float64),  # the last that was not zero
        ("returned", np.float64),  # 1 if this quote's step undid the one before
        ("size_change", np.float64),  # the logarithm of the factor by which this quote changed it
        ("flow", np.float64),  # the size that this quote added
        ("size_news", np.float64),  # log size, less its recent mean
        ("mean_log_size", np.float64),
        ("peak_size", np.float64),  # the largest at this price
        ("age_ns", np.float64),  # of this price
        ("short_drift", np.float64),  # faded sums of steps
        ("long_drift", np.float64),
        ("level", np.int64),  # the price in ticks
        ("visits", np.float64, LEVELS),  # the recent share of quotes at each level
    ],
    align=True,
)

MARKET = np.dtype(
    [
        ("bid", SIDE),
        ("ask", SIDE),
        ("quotes", np.float64),  # so far, up to LONG_MEMORY
        ("time_ns", np.int64),
        ("mid", np.float64),
        ("direction", np.float64),  # of the mid's last change: 1 or −1
        ("scale", SCALE),  # the typical change of the mid
        ("tick_size", np.float64),
        ("block_tick_size", np.float64),
        ("block_steps", np.int64),
        ("depth", np.float64),  # the geometric mean of the two sizes' mean
        ("depth_quotes", np.float64),
        ("strange_run", np.int64),
        ("spread", np.float64),
        ("usual_spread", np.float64),
        ("interval_ns", np.float64),  # since the quote before
        ("usual_interval_ns", np.float64),
        ("pace", np.float64),  # the logarithm of the interval over the usual one
        ("last_pace", np.float64),
        ("mean_pace", np.float64),
        ("changes", np.float64, 2),  # the mid's last changes in typical moves, newest first
        ("still_quotes", np.float64),  # since the mid changed
        ("still_ns", np.float64),
        ("activity", np.float64, 3),  # the share of quotes that change the mid, at three memories
        ("slow_drift", np.float64),  # faded sums of the mid's changes
        ("burst_drift", np.float64),
        ("timed_drift", np.float64),
        ("flow", np.float64),  # order-flow imbalance (Cont, Kukanov and Stoikov), faded three ways
        ("burst_flow", np.float64),
        ("timed_flow", np.float64),
        ("imbalance", np.float64),  # (bid size − ask size) / (bid size + ask size)
        ("mean_imbalance", np.float64),
    ],
    align=True,
)


@step
def rough_log(value: float) -> float:
    return rough_log_ratio(value, 1.0)


@step
def squash(value: float) -> float:
    """Nearly the value if it is small, and its logarithm if it is large."""
    return math.copysign(rough_log(1.0 + abs(value)), value)


@step
def _fade(total: float, kept: float, added: float) -> float:
    return total * kept + (added + NEGLIGIBLE)


@step
def interval_to(market: Record, quote: Quote) -> float:
    return max(float(quote.time_ns - market.time_ns), 0.0) if market.quotes > 0.0 else 0.0


@step
def follows_last(market: Record, quote: Quote) -> bool:
    """Whether there is a quote before this one, with no pause between them."""
    longest = max(PAUSE_NS, PAUSE_INTERVALS * market.usual_interval_ns)
    return bool(market.quotes > 0.0 and interval_to(market, quote) <= longest)


@step
def sign_of_change(market: Record, quote: Quote) -> int:
    change, noise = quote.mid - market.mid, TOLERANCE * abs(market.mid)
    return int(change > noise) - int(change < -noise)


@step
def follow_quote(market: Record, quote: Quote, fresh: bool) -> bool:
    """Take in a quote, which is `fresh` if it follows no other. Returns whether it had sizes."""
    sign = 0.0 if fresh else float(sign_of_change(market, quote))
    bid, ask = market.bid, market.ask
    if not math.isnan(quote.spread):
        market.spread = quote.spread
    bid_price, ask_price = quote.mid - 0.5 * market.spread, quote.mid + 0.5 * market.spread
    noise = TOLERANCE * max(abs(bid_price), abs(ask_price), NEGLIGIBLE)
    bid_step = 0.0 if fresh or abs(bid_price - bid.price) <= noise else bid_price - bid.price
    ask_step = 0.0 if fresh or abs(ask_price + ask.price) <= noise else -ask_price - ask.price
    _follow_clock(market, quote, fresh)
    _follow_spread(market, abs(bid_step), abs(ask_step), noise)
    change = follow_scale(market.scale, abs(sign) * 0.5 * (bid_step - ask_step), SCALE_MOVES)
    sized = _follow_depth(market, quote.bid_size, quote.ask_size)
    _follow_side(market, bid, bid_price, bid_step, quote.bid_size if sized else 0.0, fresh)
    _follow_side(market, ask, -ask_price, ask_step, quote.ask_size if sized else 0.0, fresh)
    _follow_mid(market, sign, change, fresh)
    market.mid = quote.mid
    return sized


@step
def _follow_clock(market: Record, quote: Quote, fresh: bool) -> None:
    interval, usual = interval_to(market, quote) + LEAST_INTERVAL_NS, market.usual_interval_ns
    if market.quotes > 0.0:
        market.usual_interval_ns += (min(interval, PAUSE_INTERVALS * usual) - usual) / market.quotes
    market.quotes = min(market.quotes + 1.0, LONG_MEMORY)
    market.time_ns, market.interval_ns = quote.time_ns, usual if fresh else interval
    market.last_pace = market.pace
    market.pace = (
        0.3 * rough_log(min(market.interval_ns / market.usual_interval_ns, 1e3) + 1e-3) + 0.6
    )
    market.mean_pace = _fade(market.mean_pace, 0.75, 0.25 * market.pace)


@step
def _follow_spread(market: Record, bid_step: float, ask_step: float, noise: float) -> None:
    spread, usual = market.spread, market.usual_spread
    capped = min(spread, 8.0 * usual) if usual > noise else spread
    market.usual_spread = _fade(usual, 1.0, (capped - usual) / min(market.quotes, SPREAD_MEMORY))
    for distance in (spread, bid_step, ask_step):
        if distance > noise:
            market.block_tick_size = min(market.block_tick_size, distance)
    market.tick_size = min(market.tick_size, market.block_tick_size)
    market.block_steps += bid_step + ask_step > 0.0
    if market.block_steps >= TICK_BLOCK:
        market.tick_size, market.block_tick_size = market.block_tick_size, 1 / NEGLIGIBLE
        market.block_steps = 0


@step
def _is_size(size: float) -> bool:
    return NEGLIGIBLE < size < 1 / NEGLIGIBLE


@step
def _follow_depth(market: Record, bid_size: float, ask_size: float) -> bool:
    """Returns whether the sizes can be believed."""
    if not (_is_size(bid_size) and _is_size(ask_size)):
        return False
    if max(bid_size, ask_size) > LARGEST_RATIO * min(bid_size, ask_size):
        return False
    depth = 0.5 * (bid_size + ask_size)
    strange = not market.depth < depth * STRANGE_FACTOR < market.depth * STRANGE_FACTOR**2
    market.strange_run = market.strange_run + 1 if strange else 0
    if strange:
        if market.strange_run <= min(market.depth_quotes, STRANGE_RUN):
            return False
        market.depth, market.depth_quotes, market.strange_run = depth, 0.0, 0
    market.depth_quotes = min(market.depth_quotes + 1.0, LONG_MEMORY)
    half = clamp(0.5 * rough_log_ratio(depth, market.depth) / market.depth_quotes, -0.9, 0.9)
    market.depth *= (1.0 + half) / (1.0 - half)  # nearly exp(2 × half)
    return True


@step
def undoes(change: float, before: float) -> bool:
    return abs(change + before) < 0.05 * abs(change)


@step
def slot_of(level: int) -> int:
    return level & (LEVELS - 1)


@step
def _follow_side(
    market: Record, side: Record, price: float, change: float, given_size: float, fresh: bool
) -> None:
    """A `given_size` of 0 is not known, and stands for the usual depth."""
    size = max(given_size / market.depth, 1e-6) if given_size > 0.0 else 1.0
    stepped = change != 0.0
    side.step = side.returned = side.flow = side.size_change = 0.0
    if stepped:
        side.step = change / max(market.scale.typical, abs(change) / LARGEST_SCALED)
        side.returned = 1.0 * undoes(side.step, side.last_step)
        side.last_step = side.step
        side.flow = size if change > 0.0 else -side.size
    elif given_size > 0.0 and side.given_size > 0.0 and not fresh:
        side.flow = (given_size - side.given_size) / market.depth
        side.size_change = rough_log_ratio(given_size, side.given_size)
    if stepped or fresh:
        side.peak_size, side.age_ns = size, 0.0
    else:
        side.peak_size = max(side.peak_size, size)
        side.age_ns += market.interval_ns
    side.price, side.size, side.given_size = price, size, given_size
    side.size_news = rough_log(size) - side.mean_log_size
    side.mean_log_size = _fade(side.mean_log_size, 1.0, 0.25 * side.size_news)
    side.short_drift = _fade(side.short_drift, 3 / 4, side.step)
    side.long_drift = _fade(side.long_drift, 15 / 16, side.step)
    side.level = math.floor(clamp(price / market.tick_size, -1e15, 1e15) + 0.5)
    for slot in range(LEVELS):
        side.visits[slot] = _fade(side.visits[slot], 31 / 32, (slot == slot_of(side.level)) / 32)


@step
def _follow_mid(market: Record, sign: float, change: float, fresh: bool) -> None:
    bid, ask, changes = market.bid, market.ask, market.changes
    market.still_quotes += 1.0
    market.still_ns += market.interval_ns
    if sign != 0.0:
        market.direction = sign
        changes[1], changes[0] = changes[0], change
    if sign != 0.0 or fresh:
        market.still_quotes = market.still_ns = 0.0
    for index, rate in enumerate((1 / 4, 1 / 16, 1 / 256)):
        market.activity[index] = _fade(market.activity[index], 1.0 - rate, rate * abs(sign))

    # A burst's sums fade within a part of the usual interval, and the timed sums over eight.
    usual, unbroken = market.usual_interval_ns, 1.0 - fresh
    in_burst = unbroken * usual / (usual + 4.0 * market.interval_ns)
    in_time = unbroken * usual / (usual + 0.125 * market.interval_ns)
    flow = squash(2.0 * (bid.flow - ask.flow))
    market.slow_drift = _fade(market.slow_drift, unbroken * 63 / 64, change)
    market.burst_drift = _fade(market.burst_drift, in_burst, change)
    market.timed_drift = _fade(market.timed_drift, in_time, change)
    market.flow = _fade(market.flow, unbroken * 7 / 8, flow)
    market.burst_flow = _fade(market.burst_flow, in_burst, flow)
    market.timed_flow = _fade(market.timed_flow, in_time, flow)
    market.imbalance = (bid.size - ask.size) / (bid.size + ask.size)
    market.mean_imbalance = _fade(market.mean_imbalance, 7 / 8, market.imbalance / 8)


def start_market(market: Record) -> None:
    """Make a zeroed MARKET one that has seen nothing."""
    market["direction"] = 1.0
    market["tick_size"] = market["block_tick_size"] = 1 / NEGLIGIBLE
    market["usual_interval_ns"] = 100 * MILLISECOND


def market_is_sound(market: Record) -> bool:
    """Whether a loaded MARKET has nothing below 0 that the steps divide by or take a log of."""
    amounts = ("quotes", "depth", "depth_quotes", "spread", "still_quotes", "still_ns")
    sides = (market[side][name] for side in ("bid", "ask") for name in ("size", "age_ns"))
    return bool(
        abs(market["direction"]) == 1
        and min(market["tick_size"], market["block_tick_size"], market["usual_interval_ns"]) > 0
        and min(*(market[name] for name in amounts), *sides) >= 0
    )
