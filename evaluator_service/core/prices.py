"""The prices that are booked: mids of real quotes, less wild prices that come straight back."""

import numpy as np
from numpy.typing import NDArray

from evaluator_service.core.arithmetic import TOLERANCE, Floats, smaller
from evaluator_service.core.records import STRETCH, MarketColumns, UnitTerms
from ticktree.jit import Record, kernel, step
from ticktree.steps.bounce import clip, keep, recent_of, renewal, usual_move, with_move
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

# After so many samples, the usual move and the bounce are learned from one stretch in a few.
STUDIED_SAMPLES, STUDY_PERIOD = 65_536, 8

_ONE = np.uint64(1)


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
    limit = WILD_MOVES * max(JUDGING_MOVES / known, 1.0) * bounce.usual_move
    return bool(known > 0 and jump > limit)


@step
def comes_back(previous: float, wild: float, following: float) -> bool:
    return abs(following - previous) <= LEFT_OVER * abs(wild - previous)


@step
def _beyond_rounding(move: float, price: float) -> float:
    return move * (abs(move) > TOLERANCE * abs(price))


@step
def _read_calm_prices(prices: Floats, previous: float, bounce: Record, terms: UnitTerms) -> bool:
    """The same as `read_prices` where it learns nothing, but only if no move might be wild."""
    rows, usual, suspects = len(prices), usual_move(bounce), 0
    half_spread, reversion = bounce.half_spread, bounce.reversion
    wild = WILD_MOVES * bounce.usual_move
    terms.moves[0] = prices[0] - previous
    for row in range(rows - 1):
        terms.moves[row + 1] = prices[row + 1] - prices[row]
    for row in range(rows):
        price, move = prices[row], terms.moves[row]
        suspects += abs(move) > smaller(wild, abs(price) / 2)
        terms.prices[row], terms.directions[row] = price, _beyond_rounding(move, price)
    if suspects:
        return False
    for row in range(rows):
        terms.half_spreads[row], terms.reversions[row] = half_spread, reversion
    for row in range(rows):
        terms.last_moves[row] = clip(terms.directions[row], usual) + 0.0
    # A move of zero keeps the one before. As integers, they are chosen between without a branch.
    words, last = terms.last_moves.view(np.int64), np.float64(bounce.last_move).view(np.int64)
    for row in range(rows):
        last = words[row] | (last & -np.int64(words[row] == 0))
        words[row] = last
    bounce.last_move = terms.last_moves[rows - 1]
    return True


@step
def read_prices(
    market: Record, columns: MarketColumns, start: int, rows: int, last: int, terms: UnitTerms
) -> int:
    """Write down a stretch's prices, their moves in price units and what they show of bounce.

    Returns the rows done, which is one short if the very last price is wild and `UNDECIDED`.
    """
    prices, rebase, bounce = columns.prices[start:], columns.rebase[start:], market.bounce
    previous = market.last_price if market.samples else prices[0]
    row, is_rebased = np.uint64(0), len(rebase) > 0
    is_learning = market.samples < STUDIED_SAMPLES or market.samples // STRETCH % STUDY_PERIOD == 0
    if not (is_learning or is_rebased) and _read_calm_prices(
        prices[:rows], previous, bounce, terms
    ):
        return rows
    while np.int64(row) < rows:
        recent, usual, due = recent_of(bounce), usual_move(bounce), renewal(bounce)
        due = due if is_learning else 2 * STRETCH
        suspicious = SLIPPED_MOVES * bounce.usual_move
        half_spread, reversion = bounce.half_spread, bounce.reversion
        while np.int64(row) < rows and recent.moves < due:
            price = prices[row]
            move = 0.0 if is_rebased and rebase[row] else price - previous
            if abs(move) > suspicious and _is_wild(bounce, previous, price):
                is_last = np.int64(row) + 1 == len(prices)
                if is_last and last == UNDECIDED:
                    rows = int(np.int64(row))
                    break
                is_back = not is_last and comes_back(previous, price, prices[row + _ONE])
                if is_back or (is_last and last == TAKEN_BACK):
                    price, move = previous, 0.0
                    market.wild_prices += 1
            real_move = _beyond_rounding(move, price)
            recent = with_move(recent, real_move, usual)
            terms.prices[row], terms.moves[row], terms.directions[row] = price, move, real_move
            terms.half_spreads[row], terms.reversions[row] = half_spread, reversion
            terms.last_moves[row] = recent.last_move
            previous, row = price, row + _ONE
        if is_learning:
            keep(bounce, recent)
        bounce.last_move = recent.last_move
    return rows
