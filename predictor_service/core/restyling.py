"""The paper's styles, replayed on the rows of one run. A style changes no forecast."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from predictor_service.core import records, styles
from predictor_service.core.engine import Records, side_of
from predictor_service.core.instrument import Instrument
from predictor_service.core.sessions import Offsets, pass_time
from ticktree.decisions import Control
from ticktree.jit import Record, kernel
from ticktree.settings import Settings

Sides = NDArray[np.int8]

_TRADER = np.dtype([("epsilon", np.float64), ("aggressive", np.bool_), ("side", np.int8)], True)
_NOT_TOLD = np.zeros(0)


@kernel
def _restyle(
    rules: Records,
    feeds: Records,
    offsets: Offsets,
    traders: Records,
    rows: Records,
    held_positions: NDArray[np.float64],
    sides: Sides,
) -> None:
    rule: Record = rules[0]
    feed: Record = feeds[0]
    for index in range(len(rows)):
        row: Record = rows[index]
        decision = row.decision
        was_closed = pass_time(rule, offsets, feed, decision.time_ns)
        told = held_positions[row.row] if len(held_positions) else math.nan
        barred = rule.halted or feed.closed or decision.warming_up
        ignored = decision.control in (Control.BAD_PRINT.value, Control.REBASE.value)
        for place in range(len(traders)):
            trader: Record = traders[place]
            side = 0 if was_closed else trader.side
            side = side if math.isnan(told) else side_of(told)
            if barred:
                side = 0
            elif not ignored and trader.aggressive:
                held = 0 if feed.decision.warming_up else side
                side, _ = styles.aggressive(decision.p_down, decision.p_flat, decision.p_up, held)
            elif not ignored:
                side, _ = styles.defensive(decision.p_down, decision.p_up, trader.epsilon)
            trader.side = sides[place, index] = side
        feed.ticks += 1
        feed.decision.warming_up = decision.warming_up


class Restyler:
    """Follows an instrument from its present state, as if it had each of some other styles."""

    def __init__(self, instrument: Instrument, variants: Sequence[Settings]) -> None:
        if any(variant.style == "cost-aware" for variant in variants):
            raise ValueError("The cost-aware style cannot be replayed from rows.")
        self._rules, self._offsets = instrument.rules, instrument.offsets
        self._feed = np.array(instrument.state["feed"], records.FEED)
        side = side_of(instrument.decision.position)
        self._traders = np.array(
            [(each.epsilon, each.style == "aggressive", side) for each in variants], _TRADER
        )

    def follow(self, rows: Records, held_positions: NDArray[np.float64] | None = None) -> Sides:
        """Variants × rows of −1, 0 and 1. `held_positions` is that column of the rows' batch."""
        told = _NOT_TOLD if held_positions is None else held_positions
        if len(told) and len(rows) and rows["row"][-1] >= len(told):
            raise ValueError("held_positions are not those of the rows' batch.")
        sides = np.empty((len(self._traders), len(rows)), np.int8)
        _restyle(self._rules, self._feed, self._offsets, self._traders, rows, told, sides)
        return sides
