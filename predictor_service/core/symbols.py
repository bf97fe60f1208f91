"""Moves and their symbols: Zhou's three-letter alphabet."""

from typing import NamedTuple

from ticktree.jit import step

DOWN, FLAT, UP = 0, 1, 2
# The context starts afresh: the first tick, or the first after a gap.
NO_SYMBOL = -1

BASIS_POINT = 1e-4
# Prices are decimals, so amounts this close, relative to the price, are equal.
TOLERANCE = 1e-12
# Moves are cut to this size, so that no sum of their squares can overflow.
LARGEST_MOVE = 1e30


class Forecast(NamedTuple):
    """The probability of each next symbol, and the count of past moves behind them."""

    p_down: float
    p_flat: float
    p_up: float
    support: float


@step
def price_per_unit(reference: float, relative: bool) -> float:
    """The change of price that makes a move of 1."""
    return reference * BASIS_POINT if relative else 1.0


@step
def move_between(reference: float, price: float, relative: bool) -> float:
    """r, in basis points if `relative` and else in price units."""
    if abs(price - reference) <= TOLERANCE * abs(reference):
        return 0.0
    move = (price - reference) / price_per_unit(reference, relative)
    return min(max(move, -LARGEST_MOVE), LARGEST_MOVE)


@step
def levels(reference: float, down: float, up: float, relative: bool) -> tuple[float, float]:
    """The lowest and highest prices whose move from `reference` is within [-down, up]."""
    unit = price_per_unit(reference, relative)
    below, above = down * unit, up * unit
    noise = TOLERANCE * max(abs(reference), below, above)
    return reference - below - noise, reference + above + noise


@step
def classify(price: float, down_below: float, up_above: float) -> int:
    """The symbol of a price, by the two comparisons that a trigger's holder makes."""
    return FLAT + int(price > up_above) - int(price < down_below)


class Quote(NamedTuple):
    """The best bid and ask of a tick. The spread and the sizes are NaN where they are not known."""

    time_ns: int
    mid: float
    spread: float
    bid_size: float
    ask_size: float
