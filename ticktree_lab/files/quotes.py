"""A file's bids and asks, and the prices that the evaluator's and predictor's rule gives them."""

from dataclasses import dataclass

import numpy as np

from ticktree.jit import Record, kernel
from ticktree.steps.quotes import QUOTES, note_quote
from ticktree.ticks import Flags, Floats
from ticktree_lab.files.numbers import carry_forward
from ticktree_lab.files.table import Table, counted


@dataclass(frozen=True)
class Quotes:
    """`mids` is NaN in a row that has no price."""

    mids: Floats
    bids: Floats
    asks: Floats


@kernel
def _follow(
    states: Record, bids: Floats, asks: Floats, lasts: Floats, mids: Floats, real: Flags
) -> None:
    """Fill in `mids` and `real`, and the sides that are missing."""
    state = states[0]
    for row in range(len(bids)):
        real[row] = note_quote(state, bids[row], asks[row], lasts[row])
        mids[row] = state.mid if state.has_mid else np.nan
        if np.isnan(bids[row] + asks[row]):
            bids[row], asks[row] = mids[row] - state.spread / 2, mids[row] + state.spread / 2


def read_quotes(table: Table, bids: Floats, asks: Floats, lasts: Floats | None) -> Quotes:
    """An empty side is unchanged, unless a trade outside the old quote shows that it is stale."""
    lasts = np.full(len(bids), np.nan) if lasts is None else lasts
    unquoted, incomplete = np.isnan(bids) & np.isnan(asks), np.isnan(bids) | np.isnan(asks)
    if incomplete.any():
        bids, asks = carry_forward(bids), carry_forward(asks)
        stale = unquoted & ((lasts < bids) | (lasts > asks)) & (lasts != 0)
        bids[stale] = asks[stale] = np.nan
    mids, real = np.empty(len(bids)), np.empty(len(bids), np.bool_)
    _follow(np.zeros(1, QUOTES), bids, asks, lasts, mids, real)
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
            table.note(f"{remark.format(counted(count, 'row'))}, the first at {first}")
    return Quotes(mids, bids, asks)
