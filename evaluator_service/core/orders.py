"""What an approach traded in a stretch, as a list of orders, and what those cost.

A column of positions and a list of fills both become orders, so that one routine books both.
"""

from typing import Any

import numpy as np

from evaluator_service.core.arithmetic import TOLERANCE, Floats, larger, largest_of
from evaluator_service.core.records import FillLists, Scratch, UnitTerms
from evaluator_service.core.sceptic import note_unpriced_order
from ticktree.jit import Record, step

# A position or a change is dust, left by rounding, within this share of the approach's largest
# position so far, or within this many units.
DUST_SHARE, DUST_UNITS = 1e-9, 1e-14
# Sums in single precision leave more. That dust is under one unit, and is known by its few bits.
SINGLE_DUST_SHARE, _LOW_BITS = 5e-7, 2**46 - 1


@step
def _without_dust(position: float, held: float, largest: float) -> float:
    dust = DUST_SHARE * largest + DUST_UNITS
    size = abs(position)
    if size <= dust:
        return 0.0
    if (
        size < min(SINGLE_DUST_SHARE * largest, 1.0)
        and not np.float64(size).view(np.int64) & _LOW_BITS
    ):
        return 0.0
    return held if abs(position - held) <= dust else position


@step
def orders_of_positions(
    ledger: Record, positions: Floats, largest: float, fill_prices: Floats, out: Scratch
) -> int:
    """Return how many changes there are. No position so far is beyond `largest`."""
    held, taken = out.positions[1:], out.positions[2:]
    for row in range(len(positions)):
        taken[row] = positions[row]
    dust, specks = SINGLE_DUST_SHARE * largest + DUST_UNITS, 0
    for row in range(len(positions)):
        size, change = abs(taken[row]), abs(taken[row] - held[row])
        specks += ((size > 0) & (size <= dust)) | ((change > 0) & (change <= dust))
    if specks:
        largest = ledger.largest_position
        for row in range(len(positions)):
            taken[row] = _without_dust(taken[row], held[row], largest)
            largest = larger(abs(taken[row]), largest)

    for row in range(len(positions)):  # Flags first, as they are found many at a time.
        out.order_rows[row] = taken[row] != held[row]
    orders = 0
    for row in range(len(positions)):
        flag = out.order_rows[row]
        out.order_rows[np.uint64(orders)] = row
        orders += flag
    for order in range(orders):
        out.targets[order] = taken[np.uint64(out.order_rows[order])]
    for order in range(orders):
        out.order_prices[order], out.order_fees[order] = np.nan, 0.0
    for order in range(orders if len(fill_prices) else 0):
        out.order_prices[order] = fill_prices[out.order_rows[order]]
    return orders


@step
def orders_of_fills(ledger: Record, fills: FillLists, start: int, rows: int, out: Scratch) -> int:
    """Add up the fills of the rows from `start` on into positions, and return their number."""
    position, largest, taken = ledger.position, ledger.largest_position, out.positions[2:]
    row = 0
    for order in range(len(fills.rows)):
        while row < fills.rows[order] - start:
            taken[row] = position
            row += 1
        position = _without_dust(position + fills.quantities[order], position, largest)
        largest = larger(abs(position), largest)
        out.order_rows[order], out.targets[order] = row, position
        out.order_prices[order] = fills.prices[order]
        out.order_fees[order] = 0.0 if np.isnan(fills.fees[order]) else fills.fees[order]
    for rest in range(row, rows):
        taken[rest] = position
    return len(fills.rows)


@step
def leaves(held: float, position: float) -> bool:
    """Whether a long or a short ends here."""
    return ((held > 0) & (position <= 0)) | ((held < 0) & (position >= 0))


@step
def _carry_of_fill(
    ledger: Record, held: float, target: float, lead: float, row: Any, terms: UnitTerms
) -> float:
    """Funding and borrowing are booked on the position at the sample before. Put that right."""
    funding = (target - held) * terms.funding[row]
    shorter = larger(-target, 0.0) - larger(-held, 0.0)
    borrowing = shorter * terms.borrowing[row] * (lead / larger(terms.spans[row], lead))
    ledger.fill_funding += funding
    ledger.fill_borrowing += borrowing
    return float(funding + borrowing)


@step
def book_orders(
    ledger: Record,
    rates: Record,
    terms: UnitTerms,
    first: int,
    orders: int,
    leads: Floats,
    out: Scratch,
) -> int:
    """Take each order's cost from its sample's gain, and list the trades that close: so many.

    Where an order has a price, its distance from the sample's price is the slippage, and so the
    gain is exact whenever the order came. `leads` is empty unless holding pays or costs.
    """
    point_value, fee_per_order = rates.point_value, rates.fee_per_order
    turnover, value, slipped = ledger.turnover, ledger.traded_value, ledger.slippage
    held, own_fees = ledger.position, ledger.fill_fees
    exits = placed = 0
    for order in range(orders):
        row, target = np.uint64(out.order_rows[order]), out.targets[order]
        price, traded, units = out.order_prices[order], abs(target - held), abs(target)
        if np.isnan(price):
            price, fee, slip = terms.prices[row], terms.fees[row], terms.slips[row]
            note_unpriced_order(ledger, terms, first, row, target - held)
        else:
            fee = rates.commission + rates.cost_bps * 1e-4 * point_value * abs(price)
            slip = point_value * (price - terms.prices[row]) * np.sign(target - held)
            noise = TOLERANCE * point_value * abs(price) * larger(units, abs(held))
            out.tolerances[row] = larger(out.tolerances[row], noise)
            ledger.filled += 1
        fixed = fee_per_order * (traded > 0) + out.order_fees[order]
        cost = (fee + slip) * traded + fixed
        out.gains[row] -= cost
        out.order_prices[order], out.order_costs[order] = price, cost
        # The units that a reversal opens are the next trade's to pay for.
        opening = cost * (units / traded) if fixed else (fee + slip) * units
        if len(leads) and leads[order] > 0:
            carry = _carry_of_fill(ledger, held, target, leads[order], row, terms)
            out.gains[row] -= carry
            opening += carry * (units / traded)
        out.exit_rows[np.uint64(exits)] = row
        out.later_costs[np.uint64(exits)] = out.gains[row] + opening
        exits += leaves(held, target)

        placed += traded > 0
        turnover += traded
        value += traded * abs(price)
        slipped += traded * slip
        own_fees += out.order_fees[order]
        held = target
    for trade in range(exits):  # From the row's gain as the trade closed, to what came after.
        out.later_costs[trade] -= out.gains[np.uint64(out.exit_rows[trade])]
    ledger.turnover, ledger.traded_value, ledger.slippage = turnover, value, slipped
    ledger.largest_position = larger(largest_of(out.targets[:orders]), ledger.largest_position)
    ledger.fill_fees = own_fees
    ledger.orders += placed
    return exits


@step
def book_entry(ledger: Record, first: int, orders: int, out: Scratch) -> None:
    """Find where the last trade began. Seen backwards, an entry is an exit."""
    for order in range(orders - 1, -1, -1):
        if leaves(out.targets[order], out.targets[order - 1] if order else ledger.position):
            ledger.entry_index = first + out.order_rows[order]
            ledger.entry_price = out.order_prices[order]
            break
