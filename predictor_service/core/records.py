"""The record types that the engine's kernels work on."""

import numpy as np

from predictor_service.core.cost_aware import EDGE
from predictor_service.core.models.lz78 import TRIE
from predictor_service.core.scores import SCORES
from ticktree.hours import MAX_SESSIONS

EARLIEST, LATEST = -(2**63), 2**63 - 1
COST_AWARE, AGGRESSIVE, DEFENSIVE = range(3)


def _record(**fields: object) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


# An instrument's settings in the kernels' terms. Derived, so never stored.
RULES = _record(
    relative=np.bool_,
    learning=np.bool_,
    halted=np.bool_,
    scored=np.bool_,
    style=np.uint8,
    revision=np.int64,
    bar_ns=np.int64,
    gap_ns=np.int64,
    max_nodes=np.int64,
    alpha=np.float64,
    epsilon=np.float64,
    size=np.float64,
    fixed_cost=np.float64,  # commission and slippage, in price units
    cost_bps=np.float64,
    bad_print_factor=np.float64,
    sessions=np.int64,
    holding_times=(np.int64, (MAX_SESSIONS, 2)),
)

# Fields and order of `ticktree.decisions.Decision`.
DECISION = _record(
    time_ns=np.int64,
    sequence=np.int64,
    price=np.float64,
    p_down=np.float64,
    p_flat=np.float64,
    p_up=np.float64,
    support=np.float64,
    expected_move=np.float64,
    position=np.float64,
    revision=np.int64,
    reason=np.uint8,
    control=np.uint8,
    warming_up=np.bool_,
    flagged=np.bool_,
)

# Where the live feed stands. It outlasts a swap of the model.
FEED = _record(
    ticks=np.int64,
    flagged=np.int64,
    reference=np.float64,  # the price that the next move starts from
    spread=np.float64,  # the recent ask − bid
    hours_until=np.int64,  # `closed` holds before this time
    closed=np.bool_,
    suspect=np.bool_,  # the last tick was a bad print, or else the start of a new level
    paused=np.bool_,  # a gap lies between the reference price and the next tick
    rebase_due=np.bool_,  # a roll was marked on a tick that its bar skipped
    decision=DECISION,
)

STATE = _record(
    feed=FEED,
    held=np.int64,  # the side that the last decision started from
    symbol=np.int64,  # the symbol that the last forecast followed
    threshold=np.float64,
    threshold_down=np.float64,
    warming_up=np.bool_,
    warm_up_start=np.int64,
    warm_up_moves=np.int64,
    afresh=np.bool_,  # the context must start afresh before the next move is learned
    moves=np.int64,
    nonzero_moves=np.int64,
    usual_move=np.float64,  # the recent mean of non-zero |move|
    trie=TRIE,
    edge=EDGE,
    scores=SCORES,
)

# A move of the warm-up, kept until there are thresholds to classify it by.
WARM_MOVE = _record(
    previous_ns=np.int64, time_ns=np.int64, reference=np.float64, price=np.float64, fresh=np.bool_
)

# One accepted tick, for callers that want every decision.
ROW = _record(
    decision=DECISION,
    row=np.int64,
    previous_position=np.float64,
    symbol=np.int8,  # NO_SYMBOL if the tick gave the model no move
    held=np.int8,  # the side that the style started from
)

# Fields of the `Trigger` message.
TRIGGER = _record(
    valid_from_ns=np.int64,
    valid_until_ns=np.int64,
    down_below=np.float64,
    up_above=np.float64,
    position_down=np.float64,
    position_flat=np.float64,
    position_up=np.float64,
    bad_below=np.float64,
    bad_above=np.float64,
)

# What became of one caller's ticks. The counts add up over calls of the kernel.
OUTCOME = _record(
    accepted=np.int64,
    skipped_repeated=np.int64,
    skipped_older=np.int64,
    flagged=np.int64,
    ticks=np.int64,
    decision=DECISION,
    trigger=TRIGGER,
    has_trigger=np.bool_,
    flat_from_ns=np.int64,  # when a close ends the position, unless another tick comes first
)

# Fields of the `Answer` message.
ANSWER = _record(decision=DECISION, stale=np.bool_, age_ns=np.int64)
