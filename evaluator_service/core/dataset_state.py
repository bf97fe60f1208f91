"""One data set's running state: checks its samples and takes them through the kernels."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from evaluator_service.core.arithmetic import TOLERANCE, Floats, Integers, largest_magnitude
from evaluator_service.core.ledger import LEDGER, STRETCH, Scratch, advance_ledgers
from evaluator_service.core.limits import MAX_MAGNITUDE, check_market
from evaluator_service.core.unit_terms import MARKET, UnitTerms, advance_market, digest, goes_back
from ticktree.datasets import Column, Market, Samples
from ticktree.errors import InvalidInput

# A block's columns should stay in the processor's cache, yet be worth the calls that they take.
_BLOCK_VALUES = 1 << 18
_BLOCK_ROWS = range(256, 65_536)

_NO_INTEGERS = np.empty(0, np.int64)
_NO_FLOATS = np.empty(0)
_NO_FILLS = np.empty((0, 0))


class Block(NamedTuple):
    """The workings of one block. The next block overwrites them."""

    first: int
    tape: UnitTerms
    workings: Scratch


class DatasetState:
    """The ledgers of every approach on one market. After an error it must be thrown away."""

    def __init__(self, market: Market, *, keep_daily_gains: bool = False) -> None:
        check_market(market)
        self.market = market
        self.state = np.zeros(1, MARKET)
        self.ledgers = np.zeros(len(market.approaches), LEDGER)
        self._closed_days: list[Floats] | None = [] if keep_daily_gains else None

    @property
    def samples(self) -> int:
        return int(self.state["samples"][0])

    @property
    def days(self) -> int:
        return int(self.state["days"][0])

    def add(self, samples: Samples) -> None:
        for _ in self.add_by_block(samples):
            pass

    def add_by_block(self, samples: Samples, size: int = 0) -> Iterator[Block]:
        """Only with a `size` of at most `STRETCH` do the workings cover a whole block."""
        samples.check_shape(self.market)
        fitting = max(_BLOCK_VALUES // len(self.ledgers), _BLOCK_ROWS.start)
        size = size or min(fitting, _BLOCK_ROWS.stop)
        rows = min(size, len(samples))
        floats, integers = np.empty((5, rows)), np.empty((2, rows), np.int64)
        worked = min(rows, STRETCH)
        workings = Scratch._make([*np.empty((6, worked)), np.empty(worked, np.int64)])
        for start, block in samples.parts(size):
            if start == 0 or len(block) < rows:
                blank = [*floats[:, : len(block)], *integers[:, : len(block)]]
            tape = UnitTerms._make([_native(block.prices, np.float64), *blank])
            first = self.samples
            self._advance(block, first, tape, workings)
            yield Block(first, tape, workings)

    def daily_gains(self) -> Floats:
        """A matrix of days × approaches, the last day being as far as it has come."""
        assert self._closed_days is not None, "daily gains were not kept"
        today = self.ledgers["gain"] + self.ledgers["gain_error"] - self.ledgers["day_open"]
        gains: Floats = np.hstack([*self._closed_days, today[:, None]]).T[1:]
        gains[np.abs(gains) <= self.ledgers["tolerance"]] = 0.0
        return gains

    def _advance(self, block: Samples, first: int, tape: UnitTerms, workings: Scratch) -> None:
        self._check("prices", tape.prices)
        positions = _native(block.positions, np.float64)
        largest = self._check("positions", positions, self.market.position_limit)
        times, spreads, fills = self._times(block), self._spreads(block), self._fills(block)
        rebased = _NO_INTEGERS if block.rebase is None else np.flatnonzero(block.rebase)

        state, costs = self.state[0], self.market.costs
        state["largest_position"] = max(state["largest_position"], largest)
        state["timed"] = len(times) > 0
        state["quoted"] |= len(spreads) > 0
        state["digest"] = (
            int(state["digest"]) + _digest(block, tape, times, spreads, first)
        ) % 2**64

        point_value = float(costs.point_value)
        rates = (float(rate or 0) for rate in (costs.commission, costs.slippage, costs.cost_bps))
        days = advance_market(self.state, tape, times, spreads, rebased, point_value, *rates)
        daily = np.empty((1 if self._closed_days is None else len(self.ledgers), days))
        advance_ledgers(self.ledgers, positions, fills, tape, point_value, first, daily, workings)
        if self._closed_days is not None and days:
            self._closed_days.append(daily)

    def _check(self, name: str, values: Floats, limit: float | None = None) -> float:
        """Return the largest magnitude in a column, or in a row for each approach."""
        allowed = MAX_MAGNITUDE if limit is None else limit * (1 + TOLERANCE)
        largest = largest_magnitude(values.reshape(-1))
        if largest <= allowed:
            return largest
        row, *approach = np.argwhere(~(np.abs(values.T) <= allowed))[0]
        value = values[*approach, row]
        whose = f" of approach {self.market.approaches[approach[0]]!r}" if approach else ""
        cause = "not a finite number"
        if np.isfinite(value):
            cause = f"beyond the position_limit of {limit}" if limit else f"beyond ±{allowed:g}"
        raise InvalidInput(
            f"{name}[{self.samples + row}]{whose} in data set {self.market.name!r}"
            f" is {value}, which is {cause}."
        )

    def _times(self, block: Samples) -> Integers:
        state, where = self.state[0], f"data set {self.market.name!r}"
        if self.samples and state["timed"] != (block.times is not None):
            raise InvalidInput(
                f"times must be given for every sample of {where} or for none,"
                f" and that changes at sample {self.samples}."
            )
        if block.times is None:
            return _NO_INTEGERS
        times: Integers = _native(block.times, np.int64)
        starts_early = self.samples and times[0] < state["last_time"]
        if starts_early or goes_back(times):
            row = self.samples + (0 if starts_early else 1 + (times[1:] < times[:-1]).argmax())
            raise InvalidInput(f"times[{row}] in {where} is earlier than the time before it.")
        return times

    def _spreads(self, block: Samples) -> Floats:
        if block.bids is None or block.asks is None:
            return _NO_FLOATS
        bids, asks = _native(block.bids, np.float64), _native(block.asks, np.float64)
        self._check("bids", bids)
        self._check("asks", asks)
        spreads: Floats = asks - bids
        return spreads

    def _fills(self, block: Samples) -> Floats:
        if all(column is None for column in block.fills):
            return _NO_FILLS
        none = np.full(len(block), np.nan)
        fills = np.array([none if column is None else column for column in block.fills], np.float64)
        self._check("fills", np.where(np.isnan(fills), 0.0, fills))
        return fills


def _native(values: Any, kind: type) -> Any:
    """The one form of array that the kernels are compiled for, copied only if need be."""
    return np.require(values, kind, ["C", "A", "W", "E"])


def _digest(block: Samples, tape: UnitTerms, times: Integers, spreads: Floats, first: int) -> int:
    rebase = _NO_INTEGERS if block.rebase is None else block.rebase.astype(np.int64)
    columns: list[Column] = [tape.prices, times, spreads, rebase]
    return sum(
        (2 * number + 1) * digest(column.view(np.uint64), first)
        for number, column in enumerate(columns)
        if len(column)
    )
