"""The spread that hides in trade prices, which bounce between an unseen bid and ask.

Bounce makes each move tend to undo the one before, so the product of consecutive moves is negative
on average, and half of the spread is the root of minus that mean (Roll, 1984). Moves of zero are
left out: trades repeat their price so often that Roll's own estimate misses most of the spread.
"""

import math
from typing import NamedTuple

import numpy as np

from ticktree.jit import Record, step

# In moves that were not zero.
MEMORY = 65_536
USUAL_MOVE_MEMORY = 1024
# The estimate is renewed after each of the first so many moves, and then once for each so many.
RENEWAL = 64
# The first moves only tell how large a move usually is.
UNJUDGED_MOVES = 3
# In usual moves: the most that one move counts for in a product, and in the usual move itself.
CLIP = 5.0
USUAL_MOVE_CLIP = 20.0
STANDARD_ERRORS = 3.0

# All zero when nothing has been seen. Sizes are in the unit of the moves that are noted.
BOUNCE = np.dtype(
    [
        ("half_spread", "<f8"),  # 0 until the bounce is beyond doubt.
        ("reversion", "<f8"),  # The share of a move that the next is expected to undo, likewise.
        ("usual_move", "<f8"),
        ("last_move", "<f8"),  # The last that was not zero, clipped.
        ("nonzero_moves", "<i8"),
        # Sums that fade,
        ("weight", "<f8"),
        ("products", "<f8"),
        ("product_squares", "<f8"),
        ("move_squares", "<f8"),
        # and what has come since they were renewed.
        ("new_moves", "<i8"),
        ("new_sizes", "<f8"),
        ("new_products", "<f8"),
        ("new_product_squares", "<f8"),
        ("new_move_squares", "<f8"),
    ]
)


@step
def _renew(bounce: Record) -> None:
    count = bounce.new_moves
    bounce.nonzero_moves += count
    memory = min(bounce.nonzero_moves, USUAL_MOVE_MEMORY)
    bounce.usual_move += (bounce.new_sizes - count * bounce.usual_move) / memory
    if bounce.nonzero_moves > UNJUDGED_MOVES:
        kept = 1.0 - count / MEMORY
        bounce.weight = kept * bounce.weight + count
        bounce.products = kept * bounce.products + bounce.new_products
        bounce.product_squares = kept * kept * bounce.product_squares + bounce.new_product_squares
        bounce.move_squares = kept * bounce.move_squares + bounce.new_move_squares
    bounce.new_moves = 0
    bounce.new_sizes = bounce.new_move_squares = 0.0
    bounce.new_products = bounce.new_product_squares = 0.0

    bounce.half_spread = bounce.reversion = 0.0
    noise = STANDARD_ERRORS * STANDARD_ERRORS * bounce.product_squares
    if bounce.products < 0.0 and bounce.products * bounce.products > noise:
        bounce.half_spread = math.sqrt(-bounce.products / bounce.weight)
        bounce.reversion = min(-bounce.products / bounce.move_squares, 1.0)


class Recent(NamedTuple):
    """The fields that change with every move, which a loop over many moves keeps in registers."""

    moves: int
    sizes: float
    products: float
    product_squares: float
    move_squares: float
    last_move: float


@step
def recent_of(bounce: Record) -> Recent:
    return Recent(
        bounce.new_moves,
        bounce.new_sizes,
        bounce.new_products,
        bounce.new_product_squares,
        bounce.new_move_squares,
        bounce.last_move,
    )


@step
def usual_move(bounce: Record) -> float:
    return float(bounce.usual_move) if bounce.nonzero_moves else math.inf


@step
def renewal(bounce: Record) -> int:
    """How many recent moves there may be before they must be kept."""
    return 1 if bounce.nonzero_moves < RENEWAL else RENEWAL


@step
def clip(move: float, usual: float) -> float:
    highest = CLIP * usual
    lowered = move if move < highest else highest
    return lowered if lowered > -highest else -highest


@step
def with_move(recent: Recent, move: float, usual: float) -> Recent:
    """A move of zero changes nothing."""
    size, most, clipped = abs(move), USUAL_MOVE_CLIP * usual, clip(move, usual)
    product = clipped * recent.last_move
    return Recent(
        recent.moves + (move != 0.0),
        recent.sizes + (size if size < most else most),
        recent.products + product,
        recent.product_squares + product * product,
        recent.move_squares + clipped * clipped,
        clipped + recent.last_move * (move == 0.0),  # No branch, as zeros come at random.
    )


@step
def keep(bounce: Record, recent: Recent) -> None:
    bounce.new_moves, bounce.new_sizes, bounce.last_move = (
        recent.moves,
        recent.sizes,
        recent.last_move,
    )
    bounce.new_products, bounce.new_product_squares = recent.products, recent.product_squares
    bounce.new_move_squares = recent.move_squares
    if recent.moves >= renewal(bounce):
        _renew(bounce)


@step
def note_move(bounce: Record, move: float) -> None:
    """Learn from one move, in any one unit."""
    keep(bounce, with_move(recent_of(bounce), move, usual_move(bounce)))
