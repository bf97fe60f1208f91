"""What the kernels keep between batches, and what they hand to each other within one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evaluator_service.core.arithmetic import Floats, Integers
from ticktree.steps.bounce import BOUNCE
from ticktree.steps.quotes import QUOTES

# Samples are booked in stretches, whose columns stay in the processor's nearest caches from one
# step to the next. Each starts at a multiple of this, unless a batch starts within it.
STRETCH = 512
# The market's own forecast of a move reads the directions of so many moves before it.
CONTEXT_MOVES = 6
# Positions are compared with the prices of up to so many samples later.
HORIZONS = 64

# What a data set declares, as numbers.
RATES = np.dtype(
    [
        (name, "<f8")
        for name in (
            *("point_value", "commission", "slippage", "cost_bps"),
            *("fee_per_order", "borrow_rate", "priced_by_fills"),
        )
    ]
)

MARKET = np.dtype(
    [
        ("samples", "<i8"),
        ("timed", "<i8"),
        ("quoted", "<i8"),
        ("digest", "<u8"),
        ("last_time", "<i8"),
        ("last_price", "<f8"),
        ("largest_position", "<f8"),
        # Trading days that have a sample, and those with the weekdays between far samples.
        ("days", "<i8"),
        ("elapsed_days", "<i8"),
        ("first_date", "<i8"),
        ("last_date", "<i8"),
        ("last_gap", "<i8"),  # From the date before to the last date.
        # The highest and lowest gains of one unit, by the position that it ends in.
        ("best", [("long", "<f8"), ("flat", "<f8"), ("short", "<f8")]),
        ("worst", [("long", "<f8"), ("short", "<f8")]),
        # What one unit of the first sample has been split into, has gained, and gained last.
        ("split_factor", "<f8"),
        ("holding_gain", "<f8"),
        ("last_move", "<f8"),
        ("splits", "<i8"),
        ("wild_prices", "<i8"),
        ("bad_quotes", "<i8"),
        ("quotes", QUOTES),
        ("bounce", BOUNCE),
        # The last directions as bits, and for each such context the lead of rises over falls.
        ("context", "<i8"),
        ("leads", "i1", (2**CONTEXT_MOVES,)),
        # A bit for each of the last moves that rose, that fell, and that a later move has defied.
        *[(name, "<u8") for name in ("rose", "fell", "broken_periods")],
        # Of the early samples: the squares of single moves, of runs of them, and the run so far.
        *[(name, "<f8") for name in ("move_squares", "run_squares", "run")],
        ("recent_prices", "<f4", (HORIZONS,)),  # The latest first.
        # Samples from a checkpoint of format 1, which the sceptic did not see.
        ("unexamined_samples", "<i8"),
    ]
)

AMOUNTS = (
    *("position", "earlier_position", "largest_position", "gain", "gain_error", "tolerance"),
    *("turnover", "traded_value", "slippage", "fill_fees", "funding", "borrowing", "dividends"),
    *("fill_funding", "fill_borrowing"),  # What the times of fills change of those two.
    *("slope", "slope_change", "above_trend", "residual"),
    *("peak", "max_drawdown"),
    *("settled", "profit", "profit_error", "loss", "loss_error", "largest_win", "largest_loss"),
    *("entry_price", "day_open", "day_squares", "day_loss_squares"),
    *("exposure", "lateness", "spread_cost", "plain_spread_cost", "bounce_gain", "spread_paid"),
    *("early_units", "early_fading", "early_paid"),
)
SAMPLE_COUNTS = (
    *("samples_long", "samples_short", "peak_at", "underwater_samples", "entry_index"),
    *("drawdown_peak", "drawdown_trough", "drawdown_end"),
    *("hits", "misses", "surprising_hits", "surprising_misses"),
    *("order_hits", "order_misses", "surprising_order_hits", "surprising_order_misses"),
)
OTHER_COUNTS = (
    *("sunk_on_day", "underwater_days", "drawdown_days"),
    *("orders", "filled", "closed_trades", "wins", "losses", "is_cleared"),
)
# A bit for each horizon: the side that was taken so long ago, and the digits of a count of misses.
HORIZON_BITS = ("longs", "shorts", "wrong_ones", "wrong_twos", "wrong_fours")
LEDGER = np.dtype(
    [(name, "<f8") for name in AMOUNTS]
    + [(name, "<i8") for name in SAMPLE_COUNTS + OTHER_COUNTS]
    + [(name, "<u8") for name in HORIZON_BITS]
)


class MarketColumns(NamedTuple):
    """A market's checked samples. A column that was not given is empty."""

    prices: Floats  # With quotes, their mids.
    spreads: Floats
    times: Integers
    day_clock: Integers  # Times whose UTC dates are the trading days.
    rebase: Integers
    funding_rates: Floats
    dividends: Floats


class FillLists(NamedTuple):
    """The lists of fills of all approaches, one after another."""

    spans: Integers  # For each approach, where its list starts and stops, or −1 if it has none.
    rows: Integers
    quantities: Floats
    prices: Floats
    fees: Floats
    leads: Floats  # The nanoseconds by which a fill came before its sample.


class UnitTerms(NamedTuple):
    """What one unit meets at each sample of a stretch, in money unless it says otherwise."""

    prices: Floats  # y_t, as booked.
    moves: Floats  # V·(y_t − y_{t−1}), with dividends and funding.
    fees: Floats  # c_t
    slips: Floats  # s_t
    dividends: Floats
    funding: Floats
    borrowing: Floats  # For a short unit, since the sample before,
    spans: Floats  # which was so many nanoseconds ago.
    directions: Floats  # The price's move, or 0 if that is only rounding.
    half_spreads: Floats  # The hidden one, in price units, or −1 where there is a quote.
    reversions: Floats  # The share of the last move that is expected to be undone,
    last_moves: Floats  # and that move, in price units.
    residual_shares: Floats  # How much of a surprise in G_t is left over after refitting the line,
    slope_shares: Floats  # and how much of it goes into the slope.
    surprises: Integers  # 1 for a move that the market's own past did not foretell.
    rises: Integers  # A bit for each horizon over which the price has risen,
    falls: Integers  # and fallen.
    elapsed_days: Integers  # Before the stretch, and then at each of its samples.
    day_starts: Integers  # The rows that start a day, in as many places as there are such rows.


class Scratch(NamedTuple):
    """One approach's stretch."""

    positions: Floats  # The two before the stretch, and then u_t.
    gains: Floats  # g_t
    lateness: Floats  # What g_t would change by, if every change of position came a sample later.
    curve: Floats  # G_t
    tolerances: Floats
    # For each order: its row, the position after it, its price or NaN, its own fee and its cost.
    order_rows: Integers
    targets: Floats
    order_prices: Floats
    order_fees: Floats
    order_costs: Floats
    # For each trade that closes: its row, what later units of that row cost, and its gain.
    exit_rows: Integers
    later_costs: Floats
    trade_gains: Floats


# An order as `History` reads it. `trade_gain` is that of the trade which it closes, if any.
ORDER = np.dtype(
    [("row", "<i8")] + [(name, "<f8") for name in ("held", "target", "price", "cost", "trade_gain")]
)


class Course(NamedTuple):
    """Where a kernel writes what happened at each sample. What nobody asked for is empty."""

    curves: Floats  # approaches × samples
    positions: Floats  # Likewise, in the first sample's units.
    prices: Floats
    moves: Floats  # Of one such unit.
    orders: NDArray[np.void]  # Of a lone approach.
