"""Whether an expected move may be only the bounce of prices between an unseen bid and ask.

The bounce is measured in the edge's own unit, the recent typical move. In a fixed unit, the bounce
of a lively hour would seem larger than the spread of the average hour, and would be traded.
"""

import math

from ticktree.jit import Record, step

# Where each move undoes this share of the last, the prices are more bounce than market. The largest
# moves then promise more than the mean spread, so no expected move is believed.
MOST_REVERSION = 0.2
# A new instrument may prove an edge before it can prove a bounce. Until it has seen so many moves,
# the spread is taken to be as wide as they allow, by so many standard errors.
YOUNG_MOVES = 16_384
YOUNG_STANDARD_ERRORS = 2.0
# Fewer moves than this allow any spread.
FEWEST_MOVES = 16


@step
def _half_spread(bounce: Record) -> float:
    if bounce.nonzero_moves >= YOUNG_MOVES:
        return float(bounce.half_spread)
    if bounce.nonzero_moves < FEWEST_MOVES or bounce.weight <= 0.0:
        return math.inf
    most = YOUNG_STANDARD_ERRORS * math.sqrt(max(bounce.product_squares, 0.0)) - bounce.products
    return math.sqrt(max(most, 0.0) / bounce.weight)


@step
def may_be_bounce(edge: Record, situation: int) -> bool:
    size, bounce = abs(edge.means[situation]), edge.bounce
    if size == 0.0:
        return False
    return bool(bounce.reversion >= MOST_REVERSION or size <= 2.0 * _half_spread(bounce))
