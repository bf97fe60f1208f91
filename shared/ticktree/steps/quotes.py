"""The one rule for quotes: which bids and asks are real, and what the mid and the spread are.

Feeds send an empty value, 0, −1 or a stub such as 0.01 or 99,999 for a side that has no order. Yet
some markets do trade at 0 and below, so a value alone decides nothing. A side is false only if it
makes the quote far wider than usual. A jump moves both sides, and is always believed.
"""

import math

import numpy as np

from ticktree.jit import Record, step

# A quote is wide beyond so many usual spreads, if it also spans this share of its price.
WIDE_SPREADS = 20.0
WIDE_SHARE = 0.1
# So many wide quotes in a row are a true widening, unless they hold a placeholder or a stub.
PATIENCE = 5
# One side of a stub quote is at least so many times the other.
STUB_RATIO = 50.0
# A placeholder within so many usual spreads of the last mid is a real price.
NEAR_SPREADS = 5.0
# The weight of a quote in the usual spread, if it is wider and if it is narrower.
WIDENING, NARROWING = 1 / 16, 1 / 4
# Prices closer than this share of themselves differ only by rounding.
ROUNDING = 1e-12

# All zero when nothing has been seen.
QUOTES = np.dtype(
    [
        ("mid", "<f8"),  # The price to use.
        ("spread", "<f8"),  # The width of the last real quote, crossed or not.
        ("usual_spread", "<f8"),
        ("last_price", "<f8"),  # The price that stood beside the last quote.
        ("wide_quotes", "<i8"),  # How many came in a row.
        ("has_mid", "<i8"),
    ]
)


@step
def _is_placeholder(side: float) -> bool:
    return side == 0.0 or side == -1.0


@step
def _is_stub(low: float, high: float) -> bool:
    """Whether one side is such as no market that trades near the other side would quote."""
    return _is_placeholder(low) or _is_placeholder(high) or 0.0 < STUB_RATIO * low <= high


@step
def _is_real_at_first(low: float, high: float) -> bool:
    """With no spread to go by, only a narrow quote in round numbers is a market around zero."""
    half_cents = 200 * (high - low)
    is_narrow = 0.0 < high - low <= 2.0 and abs(half_cents - round(half_cents)) < 1e-6
    return is_narrow or not _is_stub(low, high)


@step
def _is_real(quotes: Record, low: float, high: float) -> bool:
    usual = quotes.usual_spread
    if usual == 0.0:
        return _is_real_at_first(low, high)
    if _is_placeholder(low) and _is_placeholder(high):
        return bool(abs(quotes.mid - (low + high) / 2) <= NEAR_SPREADS * usual)
    if high - low <= max(WIDE_SPREADS * usual, WIDE_SHARE * abs(low)):
        return True
    quotes.wide_quotes += 1
    return bool(quotes.wide_quotes >= PATIENCE and not _is_stub(low, high))


@step
def _distance(quotes: Record, side: float, reference: float) -> float:
    """How far one side of a false quote is from the market, or infinity if it is no price.

    With no market to go by, the more ordinary number is the nearer.
    """
    if math.isnan(side):
        return math.inf
    if math.isnan(reference):
        return math.inf if _is_placeholder(side) else abs(math.log(abs(side) / 100))
    distance = abs(side - reference)
    if _is_placeholder(side):
        return distance if distance <= NEAR_SPREADS * quotes.usual_spread else math.inf
    return distance


@step
def _mend(quotes: Record, bid: float, ask: float, price: float) -> None:
    """Follow a side that is real, or else a price that is new, or else keep the last mid."""
    # A caller with only quotes passes their mid as the price, and that tells nothing.
    is_mid = abs(price - (bid + ask) / 2) <= ROUNDING * abs(price)
    traded = math.nan if is_mid or _is_placeholder(price) else price
    reference = quotes.mid if quotes.has_mid else traded
    from_bid, from_ask = _distance(quotes, bid, reference), _distance(quotes, ask, reference)
    # Two stubs may both be far off. Beside an empty side or a placeholder, a side may have jumped.
    far = max(WIDE_SPREADS * quotes.usual_spread, WIDE_SHARE / 2 * abs(reference))
    if max(from_bid, from_ask) == math.inf:
        far = max(far, 0.9 * abs(reference))
    nearest = min(from_bid, from_ask)
    if nearest < math.inf and (nearest <= far or math.isnan(reference)):
        quotes.mid = bid + quotes.spread / 2 if from_bid < from_ask else ask - quotes.spread / 2
        quotes.has_mid = 1
    elif not math.isnan(traded) and (traded != quotes.last_price or not quotes.has_mid):
        quotes.mid, quotes.has_mid = traded, 1


@step
def note_quote(quotes: Record, bid: float, ask: float, price: float) -> bool:
    """Bring `mid` and `spread` up to date, and return whether the quote was real as it stands.

    Any of the three may be NaN. `price` is a last price, which counts only where no side is real.
    There is no `mid` until `has_mid`.
    """
    low, high = (bid, ask) if bid < ask else (ask, bid)
    spread = high - low
    is_real = not math.isnan(spread) and _is_real(quotes, low, high)
    if is_real:
        mid = (bid + ask) / 2
        quotes.mid = price if abs(price - mid) <= ROUNDING * abs(mid) else mid
        quotes.spread, quotes.has_mid = spread, 1
        usual = quotes.usual_spread
        if usual == 0.0 or (quotes.wide_quotes >= PATIENCE and spread > WIDE_SPREADS * usual):
            quotes.usual_spread = spread
        elif spread > 0.0:
            quotes.usual_spread += (spread - usual) * (WIDENING if spread > usual else NARROWING)
        quotes.wide_quotes = 0
    else:
        _mend(quotes, bid, ask, price)
    if not math.isnan(price):
        quotes.last_price = price
    return is_real
