"""A file's bids and asks, and the prices that the evaluator's and predictor's rule gives them."""

from dataclasses import dataclass

import numpy as np

from ticktree.ticks import Floats
from ticktree_lab.files.numbers import carry_forward
from ticktree_lab.files.table import Table
from ticktree_lab.plurals import how_many

_LARGEST = 1e300
_PLAINLY_REAL = 0.05  # The rule doubts no quote that is narrower than this share of its bid.


@dataclass(frozen=True)
class Quotes:
    """`mids` is NaN in a row that has no price."""

    mids: Floats
    bids: Floats
    asks: Floats


def read_quotes(table: Table, bids: Floats, asks: Floats, lasts: Floats | None) -> Quotes:
    """An empty side is unchanged, unless a trade outside the old quote shows that it is stale."""
    lasts = np.full(len(bids), np.nan) if lasts is None else lasts
    for side in (bids, asks):
        side[side >= _LARGEST] = 0  # Some feeds write the largest float for no quote.
    unquoted, incomplete = np.isnan(bids) & np.isnan(asks), np.isnan(bids) | np.isnan(asks)
    if incomplete.any():
        bids, asks = carry_forward(bids), carry_forward(asks)
        stale = unquoted & ((lasts < bids) | (lasts > asks)) & (lasts != 0)
        bids[stale] = asks[stale] = np.nan
    mids, real = (bids + asks) / 2, np.ones(len(bids), np.bool_)
    if (np.abs(asks - bids) < _PLAINLY_REAL * bids).all():
        mids = np.where(np.abs(lasts - mids) <= 1e-12 * mids, lasts, mids)
    else:
        from ticktree_lab.files.odd_quotes import follow_quotes  # Numba takes 0.5 s to load.

        real = follow_quotes(bids, asks, lasts, mids)
    mids[unquoted & np.isnan(lasts)] = np.nan

    priced = ~np.isnan(mids)
    remarks = {
        "kept the last quote, if any, in {} with no bid or no ask": incomplete & priced,
        "took a side far from the market as no quote in {}": ~real & ~incomplete & priced,
        "charged the width of the quote in {} where the bid is above the ask": real & (bids > asks),
    }
    for remark, rows in remarks.items():
        if count := int(rows.sum()):
            first = table.place(int(rows.argmax()))
            table.note(f"{remark.format(how_many(count, 'row'))}, the first at {first}")
    return Quotes(mids, bids, asks)
