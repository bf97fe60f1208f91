"""What a tick's bid and ask mean for its price and for the cost of trading."""

from ticktree.jit import Record, step
from ticktree.settings import LARGEST
from ticktree.steps.quotes import note_quote

# The weight of the latest quote in the recent spread.
SPREAD_WEIGHT = 0.25


@step
def price_of(
    rule: Record, feed: Record, price: float, bid: float, ask: float
) -> tuple[float, bool]:
    """The price to take for a tick with quotes, and whether its quote is real as it stands."""
    quotes = feed.quotes
    # A false quote is mended from the last price that was believed, be it a mid or not.
    quotes.mid, quotes.has_mid = feed.reference, feed.ticks > 0
    is_real = note_quote(quotes, bid, ask, price)
    lowest = 1 / LARGEST if rule.relative else -LARGEST
    if not (quotes.has_mid and lowest < quotes.mid < LARGEST):
        return price, False
    return price if rule.trusts_prices else quotes.mid, is_real


@step
def follow_spread(feed: Record, has_real_quote: bool) -> None:
    """After a tick that was believed. With no real quote, the spread stays as it was."""
    spread = feed.quotes.spread
    feed.quoted = has_real_quote and spread > 0.0
    if has_real_quote:
        feed.spread += (spread - feed.spread) * (SPREAD_WEIGHT if feed.spread else 1.0)
