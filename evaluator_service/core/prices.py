"""The prices that are booked: mids of real quotes, less wild prices that come straight back."""

import numpy as np
from numpy.typing import NDArray

from evaluator_service.core.arithmetic import TOLERANCE, Floats
from evaluator_service.core.records import CONTEXT_MOVES, MarketColumns, UnitTerms
from ticktree.jit import Record, kernel, step
from ticktree.steps.bounce import note_move
from ticktree.steps.quotes import note_quote

# A price is wild beyond so many usual moves, as for the predictor by default. While fewer moves
# than JUDGING_MOVES are known, the limit is as many times higher.
WILD_MOVES = 75.0
JUDGING_MOVES = 30
# Fewer suffice for a price that is this many times the one before, or that fraction of it.
SLIPPED_MOVES = 15.0
SLIPPED_FACTOR = 5.0
# It came back if no more than this share of its move is left. Of crude oil's fall from 18.27 to
# −37.63 on 20 April 2020, the next close of 10.01 left 15%.
LEFT_OVER = 0.1

# What is known of a wild price in the last row, which has no next price to judge it by.
UNDECIDED, BELIEVED, TAKEN_BACK = range(3)

_LONGEST_LEAD = 8


@kernel
def follow_quotes(
    state: NDArray[np.void],
    prices: Floats,
    bids: Floats,
    asks: Floats,
    mids: Floats,
    spreads: Floats,
    is_bad: NDArray[np.bool_],
) -> None:
    """A mid is NaN if nothing so far has been a price."""
    market: Record = state[0]
    quotes = market.quotes
    for row in range(len(prices)):
        is_bad[row] = not note_quote(quotes, bids[row], asks[row], prices[row])
        market.bad_quotes += is_bad[row]
        mids[row] = quotes.mid if quotes.has_mid else np.nan
        spreads[row] = quotes.spread


@step
def _is_wild(bounce: Record, previous: float, price: float) -> bool:
    jump, known = abs(price - previous), bounce.nonzero_moves
    if previous != 0.0 and not 1 / SLIPPED_FACTOR < price / previous < SLIPPED_FACTOR:
        return bool(jump > SLIPPED_MOVES * (bounce.usual_move if known else 1.0))
    return known > 0 and jump > WILD_MOVES * max(JUDGING_MOVES / known, 1.0) * bounce.usual_move


@step
def comes_back(previous: float, wild: float, following: float) -> bool:
    return abs(following - previous) <= LEFT_OVER * abs(wild - previous)


@step
def _direction(market: Record, move: float) -> float:
    """±1, or ±2 if the same last directions have lately been followed by the other one."""
    rose = int(move > 0)
    sign, context = 2 * rose - 1, market.context & (2**CONTEXT_MOVES - 1)
    lead = market.leads[context]
    foretold = 2 * lead + 2 * (context & 1) - 1  # With no lead, a move is expected to go on.
    market.leads[context] = min(max(lead + sign, -_LONGEST_LEAD), _LONGEST_LEAD)
    market.context = 2 * context + rose
    return float(sign * (1 + (foretold * sign < 0)))


@step
def read_prices(
    market: Record, columns: MarketColumns, start: int, rows: int, last: int, terms: UnitTerms
) -> int:
    """Write down a stretch's prices, their moves in price units and what they show of bounce.

    Returns the rows done, which is one short if the very last price is wild and `UNDECIDED`.
    """
    prices, rebase, bounce = columns.prices[start:], columns.rebase[start:], market.bounce
    previous = market.last_price if market.samples else prices[0]
    for row in range(rows):
        price = prices[row]
        move = 0.0 if len(rebase) and rebase[row] else price - previous
        if abs(move) > SLIPPED_MOVES * bounce.usual_move and _is_wild(bounce, previous, price):
            is_last = row + 1 == len(prices)
            if is_last and last == UNDECIDED:
                return row
            if last == TAKEN_BACK if is_last else comes_back(previous, price, prices[row + 1]):
                price, move = previous, 0.0
                market.wild_prices += 1
        terms.prices[row], terms.moves[row], terms.directions[row] = price, move, 0.0
        if abs(move) > TOLERANCE * abs(price):
            note_move(bounce, move)
            terms.directions[row] = _direction(market, move)
        terms.half_spreads[row], terms.reversions[row] = bounce.half_spread, bounce.reversion
        terms.last_moves[row] = bounce.last_move
        previous = price
    return rows
