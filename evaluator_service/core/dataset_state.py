"""One data set's running state, which takes its samples through the kernels."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evaluator_service.core.arithmetic import Floats, Integers
from evaluator_service.core.booking import REFUSED, book_block
from evaluator_service.core.checks import (
    NO_FLOATS,
    NO_INTEGERS,
    NO_MATRIX,
    BlockChecks,
    allowed_magnitude,
    native,
)
from evaluator_service.core.limits import MAX_SPLIT, MAX_SPLITS, check_market
from evaluator_service.core.prices import (
    BELIEVED,
    TAKEN_BACK,
    UNDECIDED,
    comes_back,
    follow_quotes,
)
from evaluator_service.core.records import LEDGER, MARKET, ORDER, RATES, Course, MarketColumns
from ticktree.datasets import Market, Samples
from ticktree.days import trading_days
from ticktree.durations import DAY
from ticktree.errors import InvalidInput, LimitExceeded
from ticktree.jit import Direct

# A block's columns should stay in the processor's cache, yet be worth the calls that they take.
_BLOCK_VALUES = 1 << 18
_BLOCK_ROWS = range(256, 131_072)

_QUOTED = ("prices", "bids", "asks")
_NO_FLAGS = np.empty(0, np.bool_)
NO_COURSE = Course(NO_MATRIX, NO_MATRIX, NO_FLOATS, NO_FLOATS, np.empty(0, ORDER))
_book_block = Direct(book_block)


class Accounts(NamedTuple):
    """All that the samples so far have left behind."""

    market_state: NDArray[np.void]
    ledgers: NDArray[np.void]

    def copy(self) -> "Accounts":
        return Accounts(self.market_state.copy(), self.ledgers.copy())

    def apply_split(self, ratio: float) -> None:
        """Restate everything in the new units. What was learned of the old prices is forgotten."""
        state = self.market_state
        state["last_price"] /= ratio
        state["recent_prices"] /= ratio
        state["split_factor"] *= ratio
        state["splits"] += 1
        state["digest"] += np.array([ratio]).view(np.uint64) * (2 * state["samples"].view("u8") + 1)
        state["bounce"] = 0
        for name in ("mid", "spread", "usual_spread", "last_price"):
            state["quotes"][name] /= ratio
        for name in ("position", "earlier_position", "exposure"):
            self.ledgers[name] *= ratio
        self.ledgers["entry_price"] /= ratio


class Block(NamedTuple):
    """What some consecutive samples came to. The columns are empty unless `curves` was asked for.

    `positions` and `moves` are in the units of the first sample, before any split.
    """

    first: int
    curves: Floats  # approaches × samples
    positions: Floats
    prices: Floats
    moves: Floats  # What one unit gained.
    times: Integers
    dates: Integers  # Trading days, or without times, the samples' numbers.
    is_wild: NDArray[np.bool_]
    is_bad_quote: NDArray[np.bool_]
    orders: NDArray[np.void]
    # If the sample before these was in doubt and has been taken back: its curves and its move.
    revised: Floats | None
    revised_move: float | None


class _Wanted(NamedTuple):
    curves: bool
    orders: bool


class DatasetState:
    """The ledgers of every approach on one market. After an error it must be thrown away.

    A wild last price may be a crash or a bad print. It is booked, and `alternative` then holds the
    accounts without it, which take over if the next price comes back.
    """

    def __init__(self, market: Market) -> None:
        check_market(market)
        self.market = market
        self.market_state = np.zeros(1, MARKET)
        self.market_state["split_factor"] = 1.0
        self.ledgers = np.zeros(len(market.approaches), LEDGER)
        self.alternative: Accounts | None = None
        declared = vars(market.costs) | vars(market)
        self.rates = np.array([tuple(declared[name] or 0 for name in RATES.names or ())], RATES)

    @property
    def accounts(self) -> Accounts:
        return Accounts(self.market_state, self.ledgers)

    @property
    def samples(self) -> int:
        return int(self.market_state["samples"][0])

    @property
    def days(self) -> int:
        return int(self.market_state["days"][0])

    @property
    def in_doubt(self) -> bool:
        """Whether the next sample may yet revise the last."""
        return self.alternative is not None

    def add(self, samples: Samples) -> None:
        for _ in self.add_by_block(samples):
            pass

    def add_by_block(
        self, samples: Samples, size: int = 0, *, curves: bool = False, orders: bool = False
    ) -> Iterator[Block]:
        """Only a lone approach can have its `orders` listed."""
        samples.check_shape(self.market)
        assert len(self.ledgers) == 1 or not orders
        fitting = max(_BLOCK_VALUES // len(self.ledgers), _BLOCK_ROWS.start)
        for _, block in samples.parts(size or min(fitting, _BLOCK_ROWS.stop)):
            for part in [block] if block.splits is None else self._cut_at_splits(block):
                yield self._add_block(part, _Wanted(curves, orders))

    def _cut_at_splits(self, block: Samples) -> Iterator[Samples]:
        """Parts with no split in them, each after the accounts have been restated for it."""
        assert block.splits is not None
        ratios = BlockChecks(self.market, self.samples).splits(block.splits)
        for start, stop in pairwise([0, *np.flatnonzero(ratios[1:] != 1) + 1, len(block)]):
            if ratios[start] != 1 and self.samples:
                self.accounts.apply_split(ratios[start])
                self.alternative = None
                state = self.market_state[0]
                factor = max(state["split_factor"], 1 / state["split_factor"])
                if state["splits"] > MAX_SPLITS or factor > MAX_SPLIT:
                    raise LimitExceeded(
                        f"Data set {self.market.name!r} has over {MAX_SPLITS:,} splits, or splits"
                        f" that come to a factor of over {MAX_SPLIT:g}. splits is 1 or 0 except"
                        " at the first sample after each."
                    )
            yield block[start:stop]

    def _add_block(self, block: Samples, wanted: _Wanted) -> Block:
        first, checks = self.samples, BlockChecks(self.market, self.samples)
        columns, is_bad_quote = self._market_columns(block, checks)
        revised = revised_move = None
        if self.alternative is not None and self._take_back(self.alternative, columns.prices[0]):
            revised = self.ledgers["gain"] + self.ledgers["gain_error"]
            revised_move = float(self.market_state["last_move"][0])
        self.alternative = None

        course = self._book(self.accounts, block, columns, UNDECIDED, wanted)
        if self.samples < first + len(block):
            row = slice(len(block) - 1, len(block))
            last = block[row], MarketColumns._make(column[row] for column in columns)
            self.alternative = self.accounts.copy()
            self._book(self.alternative, *last, TAKEN_BACK, _Wanted(False, False))
            rest = self._book(self.accounts, *last, BELIEVED, wanted)
            for name in ("curves", "positions", "prices", "moves"):
                getattr(course, name)[..., -1:] = getattr(rest, name)
            course = course._replace(orders=np.concatenate([course.orders, rest.orders]))

        dates, is_wild = NO_INTEGERS, _NO_FLAGS
        if wanted.curves:
            is_wild = course.prices != columns.prices
            untimed = block.times is None
            dates = np.arange(first, self.samples) if untimed else columns.day_clock // DAY
        return Block(
            first,
            course.curves,
            course.positions,
            course.prices,
            course.moves,
            columns.times,
            dates,
            is_wild,
            is_bad_quote,
            course.orders,
            revised,
            revised_move,
        )

    def _market_columns(
        self, block: Samples, checks: BlockChecks
    ) -> tuple[MarketColumns, NDArray[np.bool_]]:
        """The block's checked columns, and which of its quotes were bad."""
        state, day_end = self.market_state[0], self.market.day_end
        prices, spreads, is_bad_quote = native(block.prices), NO_FLOATS, _NO_FLAGS
        if block.bids is not None and block.asks is not None:
            given, bids, asks = [checks.with_gaps(name, getattr(block, name)) for name in _QUOTED]
            (prices, spreads), is_bad_quote = np.empty((2, len(block))), np.empty(len(block), bool)
            follow_quotes(self.market_state, given, bids, asks, prices, spreads, is_bad_quote)
            if np.isnan(prices[0]):
                raise InvalidInput(
                    f"Sample {self.samples} of data set {self.market.name!r} has no real quote or"
                    " price, and no quote came before it."
                )
            state["quoted"] = 1
        times = checks.times(block.times, bool(state["timed"]), int(state["last_time"]))
        state["timed"] = len(times) > 0
        if day_end is not None:
            checks.order(times)
        columns = MarketColumns(
            prices,
            spreads,
            times,
            times if day_end is None else day_clock(times, day_end),
            NO_INTEGERS if block.rebase is None else block.rebase.astype(np.int64),
            checks.payments("funding_rates", block.funding_rates),
            checks.payments("dividends", block.dividends),
        )
        return columns, is_bad_quote

    def _take_back(self, alternative: Accounts, price: float) -> bool:
        """Let the accounts without the wild price take over, if this price has come back."""
        state, other = self.market_state, alternative.market_state
        if not comes_back(other["last_price"][0], state["last_price"][0], price):
            return False
        for name in ("quotes", "bad_quotes", "quoted"):  # These have read the new block already.
            other[name] = state[name]
        state[:], self.ledgers[:] = alternative
        return True

    def _book(
        self, accounts: Accounts, block: Samples, columns: MarketColumns, last: int, wanted: _Wanted
    ) -> Course:
        state, rows, approaches = accounts.market_state[0], len(block), len(self.ledgers)
        checks = BlockChecks(self.market, int(state["samples"]))
        positions = native(block.positions)
        allowed = allowed_magnitude(self.market.position_limit)
        has_carry = self.market.borrow_rate or len(columns.funding_rates)
        times = columns.times if has_carry else NO_INTEGERS
        fills = checks.fill_lists(block, times, accounts.ledgers["position"])

        course = NO_COURSE
        if wanted.curves:
            curves, held = np.empty((2, approaches, rows))
            prices, moves = np.empty((2, rows))
            course = course._replace(curves=curves, positions=held, prices=prices, moves=moves)
        if wanted.orders:
            course = course._replace(orders=np.empty(max(rows, len(fills.rows)), ORDER))

        fill_prices = checks.fill_prices(block)
        listed = _book_block.call(
            *accounts, self.rates, columns, positions, allowed, fill_prices, fills, last, course
        )
        if listed == REFUSED:
            checks.largest("prices", columns.prices)
            checks.order(columns.times)
            checks.largest("positions", positions, self.market.position_limit)
            raise AssertionError("The kernel refused samples that the checks let pass.")
        return course._replace(orders=course.orders[:listed]) if wanted.orders else course


def day_clock(times: Integers, day_end: str) -> Integers:
    """Each time's trading day as its midnight in UTC, or the nearest that a time can hold."""
    farthest = (2**63 - 1) // DAY
    clock: Integers = trading_days(times, day_end).clip(-farthest, farthest) * DAY
    return clock
