"""What timing an order would have saved, against crossing the spread at once.

Imagined orders start at moments spread evenly by the clock, one to buy and one to sell at each, so
that a trend favours neither. An order crosses at the first advice to do so, or at its deadline, and
is filled at the quote that stands one delay later. Crossing at once has the same delay.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from predictor_service.core.models.book_market import PAUSE_NS
from ticktree.decisions import Advice, Decisions
from ticktree.settings import Settings
from ticktree.ticks import Flags, Floats, Integers, Ticks

ORDERS = 50_000
# The plain rule crosses once the order's own side shows more than twice the other side's size.
PLAIN_IMBALANCE = 1 / 3
# Orders near in time share their luck, so the standard error is that of the means of long blocks.
_MOST_BLOCKS, _FEWEST_BLOCKS, _BLOCK_DEADLINES = 50, 5, 2


class Saving(NamedTuple):
    """The mean saving of an order, in mean spreads. Too short a history has no standard error."""

    spreads: float
    standard_error: float | None


class Crossings(NamedTuple):
    """For each quote, whether a buyer and a seller are told to cross."""

    buyer: Flags
    seller: Flags

    @classmethod
    def by_lean(cls, lean: Floats, threshold: float) -> Self:
        """Cross once a lean toward a rise, or for a seller toward a fall, passes a threshold."""
        return cls(~(lean <= threshold), ~(-lean <= threshold))


@dataclass(frozen=True)
class OrderTiming:
    """What the model's advice and the plain imbalance rule save on one market."""

    deadline_ns: int
    delay_ns: int
    mean_spread: float
    advice: Saving
    imbalance: Saving

    def to_dict(self) -> dict[str, object]:
        """The figures as plain data for JSON."""
        return vars(self) | {"advice": self.advice._asdict(), "imbalance": self.imbalance._asdict()}


@dataclass(frozen=True)
class ImaginedOrders:
    """Orders on real quotes. None is open across a pause, a roll or the end of the quotes."""

    times_ns: Integers
    bids: Floats
    asks: Floats
    starts_ns: Integers
    deadline_ns: int
    delay_ns: int

    @classmethod
    def on(cls, quotes: Ticks, deadline_ns: int, delay_ns: int) -> Self | None:
        """None if no stretch of the quotes is as long as an order may take."""
        assert quotes.bids is not None
        assert quotes.asks is not None
        times = quotes.times_ns
        breaks = np.diff(times) > max(PAUSE_NS, deadline_ns)
        if quotes.rebase is not None:
            breaks |= quotes.rebase[1:]
        opens, closes = times[np.append(True, breaks)], times[np.append(breaks, True)]
        lengths = np.maximum(closes - opens - deadline_ns - delay_ns, 0)
        ends = np.cumsum(lengths)
        if not ends[-1]:
            return None
        moments = (np.arange(ORDERS) * (ends[-1] / ORDERS)).astype(np.int64)
        stretches = np.searchsorted(ends, moments, "right")
        starts = moments + (opens - ends + lengths)[stretches]
        return cls(times, quotes.bids, quotes.asks, starts, deadline_ns, delay_ns)

    @property
    def mean_spread(self) -> float:
        return float(np.mean(self.asks - self.bids))

    def saving(self, crossings: Crossings) -> Saving:
        saved = self._saved(crossings.buyer, self.asks) + self._saved(crossings.seller, -self.bids)
        saved /= 2 * self.mean_spread
        covered_ns = ORDERS * float(np.median(np.diff(self.starts_ns)))
        blocks = min(int(covered_ns / (_BLOCK_DEADLINES * self.deadline_ns)), _MOST_BLOCKS)
        if blocks < _FEWEST_BLOCKS:
            return Saving(float(saved.mean()), None)
        means = [block.mean() for block in np.array_split(saved, blocks)]
        return Saving(float(saved.mean()), float(np.std(means, ddof=1) / math.sqrt(blocks)))

    def _saved(self, crosses: Flags, costs: Floats) -> Floats:
        starts = self.starts_ns
        rows = np.flatnonzero(crosses)
        advised = np.append(self.times_ns[rows], self.times_ns[-1])
        first = advised[np.searchsorted(rows, self._standing(starts))]
        sent = np.clip(first, starts, starts + self.deadline_ns)
        at_once, timed = (self._standing(moment + self.delay_ns) for moment in (starts, sent))
        return np.asarray(costs[at_once] - costs[timed])

    def _standing(self, moments_ns: Integers) -> Integers:
        return np.searchsorted(self.times_ns, moments_ns, "right") - 1


def imbalance(quotes: Ticks) -> Floats:
    """(bid size − ask size) / (bid size + ask size), or NaN where a size is not known."""
    assert quotes.bid_sizes is not None
    assert quotes.ask_sizes is not None
    with np.errstate(all="ignore"):
        lean = (quotes.bid_sizes - quotes.ask_sizes) / (quotes.bid_sizes + quotes.ask_sizes)
    return np.where((quotes.bid_sizes > 0) & (quotes.ask_sizes > 0), lean, np.nan)


def advised(decisions: Decisions) -> Crossings:
    return Crossings(decisions.buyer_advice != Advice.WAIT, decisions.seller_advice != Advice.WAIT)


def order_timing(ticks: Ticks, decisions: Decisions, settings: Settings) -> OrderTiming | None:
    """None unless the model has advised on every quote, with sizes, for long enough to measure."""
    if not settings.reads_book or settings.bar_ns or ticks.bid_sizes is None:
        return None
    accepted = ticks.take(decisions.rows)
    if accepted.bids is None or accepted.asks is None:
        return None
    # The model's price is a quote's own mid only if it believed the quote.
    is_mid = np.isclose(decisions.prices, (accepted.bids + accepted.asks) / 2, rtol=1e-11, atol=0)
    real = np.flatnonzero(is_mid & (accepted.bids <= accepted.asks) & ~decisions.flagged)
    if not len(real):
        return None
    quotes, delay_ns = accepted.take(real), settings.delay_for(has_quotes=True)
    orders = ImaginedOrders.on(quotes, settings.deadline_ns, delay_ns)
    if orders is None or not orders.mean_spread:
        return None
    return OrderTiming(
        settings.deadline_ns,
        delay_ns,
        orders.mean_spread,
        orders.saving(Crossings._make(side[real] for side in advised(decisions))),
        orders.saving(Crossings.by_lean(imbalance(quotes), PLAIN_IMBALANCE)),
    )
