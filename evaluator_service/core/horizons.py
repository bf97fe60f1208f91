"""Finds positions that were made from the price of a fixed number of samples later.

Such positions may often be wrong about the next move, but they are never wrong about that one
horizon. Each of 64 horizons is one bit of a word, so that all of them are followed at once. So is
each period with which a market might repeat itself, and could then honestly be known in advance.
"""

from typing import Any

import numpy as np

from evaluator_service.core.records import HORIZONS, Scratch, UnitTerms
from ticktree.jit import Record, step

_ONE = np.uint64(1)
_ALL = np.uint64(2**HORIZONS - 1)


@step
def remember_prices(market: Record, rows: int, terms: UnitTerms) -> None:
    """Keep the stretch's last prices. Those of the time before the first sample are never read."""
    recent, kept = market.recent_prices, max(HORIZONS - rows, 0)
    for age in range(HORIZONS - 1, HORIZONS - 1 - kept, -1):
        recent[age] = recent[age - rows]
    for age in range(HORIZONS - kept):
        recent[age] = terms.prices[rows - 1 - age]


@step
def compare_prices(market: Record, rows: int, terms: UnitTerms) -> None:
    """Mark the horizons over which the price has risen, and fallen, at each sample."""
    for row in range(rows):
        price, rises, falls = np.float32(terms.prices[row]), np.int64(0), np.int64(0)
        inside = min(row, HORIZONS)
        for age in range(inside):
            earlier = np.float32(terms.prices[np.uint64(row - 1 - age)])
            rises |= np.int64(price > earlier) << age
            falls |= np.int64(price < earlier) << age
        for age in range(inside, HORIZONS):
            earlier = market.recent_prices[np.uint64(age - inside)]
            rises |= np.int64(price > earlier) << age
            falls |= np.int64(price < earlier) << age
        terms.rises[row], terms.falls[row] = rises, falls


@step
def note_periods(market: Record, rows: int, terms: UnitTerms) -> None:
    """A period is broken by a move that differs from the one so many moves before it."""
    for row in range(rows):
        if market.broken_periods == _ALL:
            return
        direction = terms.directions[row]
        if direction != 0:
            market.broken_periods |= market.fell if direction > 0 else market.rose
            market.rose = market.rose << _ONE | np.uint64(direction > 0)
            market.fell = market.fell << _ONE | np.uint64(direction < 0)


def repeats_itself(market: Any) -> bool:
    """Whether some period of up to half of `HORIZONS` moves has held for as many again."""
    tested = (market.rose | market.fell) >> HORIZONS // 2
    return bool(tested & ~market.broken_periods)


@step
def has_faultless_horizon(ledger: Record) -> bool:
    return bool((ledger.wrong_ones | ledger.wrong_twos | ledger.wrong_fours) != _ALL)


@step
def is_followed(ledger: Record, orders: int) -> bool:
    """An honest approach has soon been wrong about every horizon, and then costs no more time."""
    is_active = orders > 0 or ledger.position != 0 or (ledger.longs | ledger.shorts) != 0
    return is_active and has_faultless_horizon(ledger)


@step
def note_horizons(ledger: Record, terms: UnitTerms, rows: int, out: Scratch) -> None:
    """Count how often the approach was wrong about each horizon, in binary and up to seven."""
    for row in range(rows):
        held = out.positions[row + 1]
        ledger.longs = ledger.longs << _ONE | np.uint64(held > 0)
        ledger.shorts = ledger.shorts << _ONE | np.uint64(held < 0)
        falls, rises = np.uint64(terms.falls[row]), np.uint64(terms.rises[row])
        ones, twos, fours = ledger.wrong_ones, ledger.wrong_twos, ledger.wrong_fours
        wrong = (ledger.longs & falls | ledger.shorts & rises) & ~(ones & twos & fours)
        ledger.wrong_ones, ledger.wrong_twos = ones ^ wrong, twos ^ (ones & wrong)
        ledger.wrong_fours = fours | (twos & ones & wrong)
        if not has_faultless_horizon(ledger):
            return


def knows_a_later_price(ledger: Any) -> bool:
    """Never wrong about some horizon, yet wrong seven times about each of those beside it."""
    never = ~(ledger.wrong_ones | ledger.wrong_twos | ledger.wrong_fours)
    often = ledger.wrong_ones & ledger.wrong_twos & ledger.wrong_fours
    return bool(never & often << 1 & often >> 1)
