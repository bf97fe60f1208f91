"""Whether an order that must be made anyway should cross the spread now, or wait.

A *policy* crosses once `lean − weight × wide` passes its threshold. `lean` is 2·P(the next change
goes against the order) − 1, and `wide` is the logarithm of the spread over the usual spread.

Every policy of a small grid works a steady stream of imagined orders, to buy and to sell, and the
advice is that of the policy which has saved the most. The orders arrive evenly by the clock and
their deadlines are exponentially distributed, so one number tells how many are waiting.
"""

from typing import NamedTuple

import numpy as np

from predictor_service.core.arithmetic import clamp
from ticktree.decisions import Advice
from ticktree.durations import DAY
from ticktree.jit import Record, step

WEIGHTS, THRESHOLDS = (
    grid.ravel() for grid in np.meshgrid([0.0, 0.5, 1.0, 2.0], np.arange(12) / 10)
)
POLICIES = len(WEIGHTS)
# Savings fade over a day of quotes, or over this many deadlines if that is longer.
MEMORY_DEADLINES = 1000.0
# One change of price counts for no more than this many usual spreads.
LARGEST_CHANGE = 10.0
# Waiting is a risk, so it is advised only once the best saving is this many standard errors.
PROOF = 2.0
CHOOSE_EVERY = 32
_NEGLIGIBLE = 1e-30  # keeps what fades from reaching the slow subnormal numbers
_BUYER, _SELLER = 0, 1

TIMING = np.dtype(
    [
        ("waiting", np.float64, (2, POLICIES)),  # the share of open orders that has not crossed
        ("in_flight", np.float64, (2, POLICIES)),  # and the share that has, but is yet to arrive
        ("savings", np.float64, POLICIES),  # against crossing at once, in usual spreads
        ("variance", np.float64),  # of the savings of the policy in force
        ("lean", np.float64),  # a buyer's, at the last quote
        ("wide", np.float64),
        ("best", np.int64),
        ("turn", np.int64),
    ],
    align=True,
)


class QuoteChange(NamedTuple):
    """From one quote to the next. The rises are in usual spreads."""

    interval_ns: float
    bid_rise: float
    ask_rise: float


@step
def _waits(policy: int, lean: float, wide: float) -> bool:
    return bool(lean - WEIGHTS[policy] * wide <= THRESHOLDS[policy])


@step
def work_orders(timing: Record, change: QuoteChange, deadline_ns: int, delay_ns: int) -> None:
    """Let time pass under the last quote's advice, and book the change of price that ends it."""
    interval = change.interval_ns
    elapsed = interval / deadline_ns
    unexpired = 1.0 / (1.0 + elapsed * (1.0 + 0.5 * elapsed))  # nearly exp(−elapsed)
    too_late = 1.0 * (delay_ns > 0 and interval <= delay_ns)
    still_flying = too_late * (1.0 - interval / max(delay_ns, 1))
    kept = 1.0 / (1.0 + interval / max(DAY, MEMORY_DEADLINES * deadline_ns))
    for policy in range(POLICIES):
        timing.savings[policy] *= kept
    before, wide = timing.savings[timing.best], timing.wide
    for side, lean, gain in (
        (_BUYER, timing.lean, -change.ask_rise),
        (_SELLER, -timing.lean, change.bid_rise),
    ):
        waiting, in_flight = timing.waiting[side], timing.in_flight[side]
        gain = clamp(gain, -LARGEST_CHANGE, LARGEST_CHANGE) + _NEGLIGIBLE
        for policy in range(POLICIES):
            waits = 1.0 if _waits(policy, lean, wide) else 0.0
            flying = in_flight[policy] + (1.0 - waits) * waiting[policy]
            waiting[policy] = waits * (waiting[policy] * unexpired + (1.0 - unexpired))
            in_flight[policy] = flying * still_flying + _NEGLIGIBLE
            timing.savings[policy] += (waiting[policy] + flying * too_late) * gain
    saved = timing.savings[timing.best] - before
    timing.variance = timing.variance * kept * kept + (saved * saved + _NEGLIGIBLE)
    timing.turn = (timing.turn + 1) % CHOOSE_EVERY
    if timing.turn == 0:
        for policy in range(POLICIES):
            if timing.savings[policy] > timing.savings[timing.best]:
                timing.best = policy


@step
def drop_orders(timing: Record) -> None:
    """No order waits through a pause or a roll."""
    for side in (_BUYER, _SELLER):
        for policy in range(POLICIES):
            timing.waiting[side, policy] = timing.in_flight[side, policy] = 0.0


@step
def advise(timing: Record, p_next_up: float, wide: float, decision: Record) -> None:
    """Put the advice in the decision."""
    lean = 2.0 * p_next_up - 1.0
    timing.lean, timing.wide = lean, wide
    proven = timing.savings[timing.best] > PROOF * np.sqrt(timing.variance)
    buyer_waits = proven and _waits(timing.best, lean, wide)
    seller_waits = proven and _waits(timing.best, -lean, wide)
    decision.buyer_advice = Advice.WAIT.value if buyer_waits else Advice.CROSS.value
    decision.seller_advice = Advice.WAIT.value if seller_waits else Advice.CROSS.value


def timing_is_sound(timing: Record) -> bool:
    """Whether the steps would stay inside a loaded record."""
    return bool(0 <= timing["best"] < POLICIES and timing["variance"] >= 0)
