"""The evaluator's and the predictor's rule for quotes, run over a file that has doubtful ones."""

import numpy as np

from ticktree.jit import Record, kernel
from ticktree.steps.quotes import QUOTES, note_quote
from ticktree.ticks import Flags, Floats


@kernel
def _follow(
    states: Record, bids: Floats, asks: Floats, lasts: Floats, mids: Floats, real: Flags
) -> None:
    state = states[0]
    for row in range(len(bids)):
        real[row] = note_quote(state, bids[row], asks[row], lasts[row])
        mids[row] = state.mid if state.has_mid else np.nan
        if np.isnan(bids[row] + asks[row]):
            bids[row], asks[row] = mids[row] - state.spread / 2, mids[row] + state.spread / 2


def follow_quotes(bids: Floats, asks: Floats, lasts: Floats, mids: Floats) -> Flags:
    """Write `mids` and the missing sides, and give which quotes are real as they stand."""
    real = np.empty(len(bids), np.bool_)
    _follow(np.zeros(1, QUOTES), bids, asks, lasts, mids, real)
    return real
