"""Bad prints: moves far beyond the usual, which are neither learned nor traded on."""

import math

from predictor_service.core.symbols import levels
from ticktree.jit import Record, step

JUDGING_MOVES = 1000
# A market that hardly ever moves has no usual move yet.
JUDGING_NONZERO_MOVES = 30
# Until then no print is flagged, so one may count for no more than this many usual moves.
UNJUDGED_LIMIT = 20.0


@step
def _is_judging(state: Record) -> bool:
    return bool(state.moves >= JUDGING_MOVES and state.nonzero_moves >= JUDGING_NONZERO_MOVES)


@step
def band(rule: Record, state: Record, reference: float) -> tuple[float, float]:
    """The lowest and highest prices that may follow `reference` and be believed."""
    if rule.bad_print_factor == 0.0 or not _is_judging(state):
        return -math.inf, math.inf
    limit = rule.bad_print_factor * state.usual_move
    return levels(reference, limit, limit, rule.relative)


@step
def is_believable(rule: Record, state: Record, reference: float, price: float) -> bool:
    lowest, highest = band(rule, state, reference)
    return lowest <= price <= highest


@step
def note_move(state: Record, move: float) -> None:
    """Keep the usual move: the mean size of about the last 1,000 that were not zero."""
    size = abs(move)
    if state.nonzero_moves and not _is_judging(state):
        size = min(size, UNJUDGED_LIMIT * state.usual_move)
    state.moves += 1
    if size != 0.0:
        state.nonzero_moves += 1
        state.usual_move += (size - state.usual_move) / min(state.nonzero_moves, JUDGING_MOVES)
