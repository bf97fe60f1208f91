"""Whether an order could have earned a gain: the evidence, in constant memory, and the verdict.

Three things make a gain that nobody can have. Trade prices bounce between an unseen bid and ask, so
that betting against the last move seems to pay. Positions can be made from prices that had not yet
come. And the last price may be a bad print. Late fills are reported but decide nothing, as a true
pattern may last for one sample.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from evaluator_service.core.arithmetic import larger, smaller
from evaluator_service.core.horizons import has_faultless_horizon, knows_a_later_price
from evaluator_service.core.records import CONTEXT_MOVES, STRETCH, Scratch, UnitTerms
from ticktree.jit import Record, step
from ticktree.results import BOUNCE, LOOK_AHEAD, WILD_PRICE

# Orders among so many first samples, before any bounce is proven, pay the last estimate of it.
EARLY_SAMPLES = 4096
# Bounce undoes at most half of a move, on average. It seems more where prices often repeat.
MOST_REVERSION = 0.5
# Costs that come to this share of the estimate are taken to be the spread, already charged.
COVERED_SHARE = 0.75
# With no more samples a day than this, moves that reverse are no proof of a spread.
SLOW_SAMPLES_A_DAY = 24
# Nor are they if under this share of a move is undone, unless that makes this share of a gain.
PLAIN_REVERSION, LIVING_SHARE = 0.15, 0.4
# Faint reversals are bounce all the same if a run of samples keeps under this share of the variance
# of its moves, as when trades stay on one side for a while. So many runs are measured, at most.
RUN_SAMPLES, KEPT_VARIANCE = 32, 0.75
FEWEST_RUNS, MOST_RUNS = 100, 512
# No forecast is right this often: on daily samples, and on any others.
DAILY_HIT_RATE, HIT_RATE = 0.75, 0.85
STANDARD_ERRORS = 2.0
CLEARED_HIT_RATE = 0.65
# So many surprises are evidence. Fewer are, from the least number, if they are a fair share.
MANY_SURPRISES, FEWEST_SURPRISES, FAIR_SHARE = 100, 12, 0.2
# Orders that know the next move meet a surprise about half of the time.
SURPRISED_ORDERS = 0.4
# How far rises may lead falls, or trail them, in the market's own forecast.
LONGEST_LEAD = 8
# Learning that forecast is slow, so after the early samples it takes one stretch in so many.
LESSON_PERIOD = 16
_CONTEXTS = 2**CONTEXT_MOVES - 1


@step
def hidden_half_spread(half_spread: float, reversion: float) -> float:
    """The estimate, less what leaving out the moves of zero has added to it."""
    return half_spread / larger(reversion / MOST_REVERSION, 1.0)


@step
def note_unpriced_order(
    ledger: Record, terms: UnitTerms, first: int, row: Any, bought: float
) -> None:
    """Sum what the hidden spread would cost an order that has neither a quote nor a fill.

    It would pay half of the spread from the unseen mid. After a fall the price is probably the bid,
    so a purchase has also been given the way from there to the mid: that is its `bounce_gain`.
    After a large fall that way is long, and the spread must then be as wide.
    """
    estimate, traded = terms.half_spreads[row], abs(bought)
    if estimate > 0:
        reversion = terms.reversions[row]
        bounce_gain = -bought * smaller(reversion, MOST_REVERSION) * terms.last_moves[row]
        cost = larger(traded * hidden_half_spread(estimate, reversion), bounce_gain)
        ledger.spread_cost += cost
        ledger.plain_spread_cost += cost * (reversion >= PLAIN_REVERSION)
        ledger.bounce_gain += bounce_gain
        ledger.spread_paid += traded * (terms.fees[row] + terms.slips[row])
    elif estimate == 0 and first + np.int64(row) < EARLY_SAMPLES:
        ledger.early_units += traded
        ledger.early_fading -= bought * terms.last_moves[row]
        ledger.early_paid += traded * (terms.fees[row] + terms.slips[row])


@step
def note_runs(market: Record, rows: int, terms: UnitTerms) -> None:
    for row in range(min(rows, RUN_SAMPLES * MOST_RUNS - market.samples)):
        market.move_squares += terms.directions[row] ** 2
        market.run += terms.directions[row]
        if (market.samples + row + 1) % RUN_SAMPLES == 0:
            market.run_squares += market.run**2
            market.run = 0.0


def runs_cancel_out(market: Any) -> bool:
    is_known = market.samples - market.unexamined_samples >= RUN_SAMPLES * FEWEST_RUNS
    return bool(is_known and market.run_squares < KEPT_VARIANCE * market.move_squares)


@step
def _skip_surprises(market: Record, rows: int, terms: UnitTerms) -> None:
    """Only bring the context up to date, from the last moves."""
    latest = known = 0
    while rows and known < CONTEXT_MOVES:
        rows -= 1
        if terms.directions[rows] != 0:
            latest |= int(terms.directions[rows] > 0) << known
            known += 1
    market.context = (market.context << known | latest) & _CONTEXTS


@step
def note_surprises(market: Record, rows: int, is_needed: bool, terms: UnitTerms) -> None:
    """A move is a surprise if the same last directions have lately led to the other direction."""
    context, leads = market.context, market.leads
    is_learning = market.samples < EARLY_SAMPLES or market.samples // STRETCH % LESSON_PERIOD == 0
    if not (is_learning or is_needed):
        _skip_surprises(market, rows, terms)
        return
    for row in range(rows):
        rose, fell = int(terms.directions[row] > 0), int(terms.directions[row] < 0)
        place = np.uint64(context & _CONTEXTS)
        lead = np.int64(leads[place])
        # With no lead, a move is expected to go on.
        terms.surprises[row] = (lead + (context & 1) > 0) ^ rose
        if is_learning:
            leads[place] = min(max(lead + rose - fell, -LONGEST_LEAD), LONGEST_LEAD)
        context = (context << (rose | fell)) | rose
    market.context = context & _CONTEXTS


@step
def review_suspicion(ledger: Record) -> None:
    """Surprises are not counted while an approach is wrong too often to be looking ahead."""
    tries, orders = ledger.hits + ledger.misses, ledger.order_hits + ledger.order_misses
    ledger.is_cleared = (
        tries >= MANY_SURPRISES
        and ledger.hits < CLEARED_HIT_RATE * tries
        and (orders < FEWEST_SURPRISES or ledger.order_hits < CLEARED_HIT_RATE * orders)
        and not has_faultless_horizon(ledger)
    )


@step
def note_positions(ledger: Record, terms: UnitTerms, rows: int, out: Scratch) -> None:
    """Count the moves that went each way, and find what a sample's delay would change."""
    earlier, held, taken = out.positions, out.positions[1:], out.positions[2:]
    for row in range(rows):
        change = held[row] - earlier[row]
        saved = (terms.fees[row] + terms.slips[row]) * (abs(taken[row] - held[row]) - abs(change))
        out.lateness[row] = saved - change * terms.moves[row]
    hits = misses = order_hits = order_misses = 0
    for row in range(rows):
        gain = held[row] * terms.directions[row]
        earlier_gain = earlier[row] * terms.directions[row]
        hits, misses = hits + (gain > 0), misses + (gain < 0)
        order_hits += gain > earlier_gain
        order_misses += gain < earlier_gain
    ledger.hits += hits
    ledger.misses += misses
    ledger.order_hits += order_hits
    ledger.order_misses += order_misses
    hits = misses = order_hits = order_misses = 0
    for row in range(0 if ledger.is_cleared else rows):
        surprise = terms.directions[row] * terms.surprises[row]
        gain, earlier_gain = held[row] * surprise, earlier[row] * surprise
        hits, misses = hits + (gain > 0), misses + (gain < 0)
        order_hits += gain > earlier_gain
        order_misses += gain < earlier_gain
    ledger.surprising_hits += hits
    ledger.surprising_misses += misses
    ledger.surprising_order_hits += order_hits
    ledger.surprising_order_misses += order_misses


class MarketEvidence(NamedTuple):
    """What the sceptic knows of a market."""

    point_value: float
    half_spread: float
    reversion: float
    samples_a_day: float  # Infinite without times.
    spread_charged: bool
    priced_by_fills: bool
    runs_cancel_out: bool
    repeats_itself: bool
    doubtful_move: float  # What one unit gained on a wild last price that nothing has confirmed.


def unpaid_spread(ledger: Any, gross: float, market: MarketEvidence) -> float:
    """The money that the hidden spread would take, beyond the costs charged on the same orders.

    Slow or faint reversals may be a true pattern with no spread behind it. So they are charged only
    to the extent that an approach lives on them.
    """
    if market.spread_charged:
        return 0.0
    spread, plain = ledger.spread_cost, ledger.plain_spread_cost
    bounce, paid = ledger.bounce_gain, ledger.spread_paid
    if market.half_spread:
        early_bounce = min(market.reversion, MOST_REVERSION) * ledger.early_fading
        early = max(ledger.early_units * market.half_spread, early_bounce)
        spread, plain = spread + early, plain + early * (market.reversion >= PLAIN_REVERSION)
        bounce, paid = bounce + early_bounce, paid + ledger.early_paid
    if market.samples_a_day <= SLOW_SAMPLES_A_DAY:
        spread = min(spread, bounce)
    elif market.point_value * bounce < LIVING_SHARE * gross and not market.runs_cancel_out:
        spread = max(plain, min(spread, bounce))
    due: float = market.point_value * (spread + bounce)
    return due - paid if paid < COVERED_SHARE * due else 0.0


class _Tally(NamedTuple):
    hits: int
    misses: int

    def is_surely_above(self, rate: float) -> bool:
        tries = sum(self)
        return self.hits - tries * rate > STANDARD_ERRORS * math.sqrt(tries * rate * (1 - rate))


def _positions_are_too_good(ledger: Any, rate: float) -> bool:
    """A strong pattern is right nearly always too, but not on the moves that break the pattern."""
    moves = _Tally(ledger.hits, ledger.misses)
    surprises = _Tally(ledger.surprising_hits, ledger.surprising_misses)
    enough = min(max(FAIR_SHARE * sum(moves), FEWEST_SURPRISES), MANY_SURPRISES)
    return sum(surprises) >= enough and (
        not moves.misses or (moves.is_surely_above(rate) and surprises.is_surely_above(rate))
    )


def _orders_are_too_good(ledger: Any) -> bool:
    """A slow signal that is a row too early is often wrong, but its orders hardly ever are.

    Nor are those of one who waits for a pattern's surest moments, but few of them meet a surprise
    once the market's own forecast has had time to learn.
    """
    orders = _Tally(ledger.order_hits, ledger.order_misses)
    surprises = _Tally(ledger.surprising_order_hits, ledger.surprising_order_misses)
    is_slow = ledger.hits < DAILY_HIT_RATE * (ledger.hits + ledger.misses)
    rate = DAILY_HIT_RATE if is_slow and sum(surprises) >= MANY_SURPRISES else HIT_RATE
    is_blind = sum(surprises) >= SURPRISED_ORDERS * sum(orders)
    return is_blind and orders.is_surely_above(rate) and surprises.is_surely_above(rate)


def _looks_ahead(ledger: Any, market: MarketEvidence) -> bool:
    if market.priced_by_fills or market.repeats_itself:
        return False
    # The first halves of these conditions only save time.
    rate = DAILY_HIT_RATE if market.samples_a_day <= 1 else HIT_RATE
    if ledger.hits > 2 * ledger.misses and _positions_are_too_good(ledger, rate):
        return True
    if ledger.order_hits > 2 * ledger.order_misses and _orders_are_too_good(ledger):
        return True
    # A strong cycle can be foretold at one horizon too, but it has few surprises.
    surprises = ledger.surprising_hits + ledger.surprising_misses
    return surprises >= FAIR_SHARE * (ledger.hits + ledger.misses) and knows_a_later_price(ledger)


def objection(ledger: Any, net: float, after_spread: float, market: MarketEvidence) -> str | None:
    """Why no order could have earned a gain. A loss needs no explaining away."""
    if net <= 0:
        return None
    if _looks_ahead(ledger, market):
        return LOOK_AHEAD
    if ledger.earlier_position * market.doubtful_move > net / 2:
        return WILD_PRICE
    return BOUNCE if after_spread <= 0 else None
