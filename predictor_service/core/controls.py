"""Bad prints: moves far beyond the usual, which are neither learned nor traded on."""

import math

from predictor_service.core.symbols import levels
from ticktree.jit import Record, step

JUDGING_MOVES = 1000
# A market that hardly ever moves has no usual move yet.
JUDGING_NONZERO_MOVES = 30


@step
def band(rule: Record, state: Record, reference: float) -> tuple[float, float]:
    """The lowest and highest prices that may follow `reference` and be believed."""
    judging = state.moves >= JUDGING_MOVES and state.nonzero_moves >= JUDGING_NONZERO_MOVES
    if rule.bad_print_factor == 0.0 or not judging:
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
    state.moves += 1
    if move != 0.0:
        state.nonzero_moves += 1
        state.usual_move += (abs(move) - state.usual_move) / min(state.nonzero_moves, JUDGING_MOVES)
