"""What the evaluator is given: markets, their samples, and the criteria to judge by."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ticktree.costs import Costs
from ticktree.errors import InvalidInput
from ticktree.fills import Fills, JoinedFills, join_fills, samples_of_fills
from ticktree.flags import to_flags
from ticktree.inputs import Column as Column
from ticktree.inputs import check_indexes, named_columns, nanoseconds, numbers

# One column, a mapping or data frame of named columns, or a matrix of samples × approaches.
Columns: TypeAlias = ArrayLike | Mapping[str, ArrayLike]

DEFAULT_APPROACH = "position"
DEFAULT_DATASET = "prices"
# What `Dataset` and `Market` both declare, and the columns that `Dataset` and `Samples` may have.
TERMS = (
    *("costs", "position_limit", "max_gain", "min_gain", "fee_per_order", "borrow_rate"),
    *("day_end", "currency", "spread_charged", "priced_by_fills"),
)
OPTIONAL_COLUMNS = ("times", "bids", "asks", "rebase", "funding_rates", "dividends", "splits")
_READERS: dict[str, Any] = {"times": nanoseconds, "rebase": to_flags}
_ROWS_WORTH_A_CUT = 512


@dataclass(frozen=True)
class Criteria:
    """The limits of the six strict conditions. The defaults are the paper's Table 1."""

    net_profit: float = 0.0
    max_drawdown_fraction: float = 0.1
    drawdown_days: float = 250.0
    percent_profitable: float = 0.4
    profit_factor: float = 1.5
    profit_per_trade: float = 100.0

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if not math.isfinite(limit):
                raise InvalidInput(f"The limit on {name} must be finite, not {limit}.")


@dataclass(frozen=True)
class Market:
    """All that is declared of a data set before its samples come. `Dataset` explains each term."""

    name: str
    approaches: tuple[str, ...]
    costs: Costs = field(default_factory=Costs)
    position_limit: float | None = None
    max_gain: float | None = None
    min_gain: float | None = None
    fee_per_order: float | None = None
    borrow_rate: float | None = None
    day_end: str | None = None
    currency: str | None = None
    spread_charged: bool = False
    priced_by_fills: bool = False


@dataclass(frozen=True)
class Samples:
    """Consecutive samples of one market. `positions` and `fills` follow its `approaches`.

    `positions` may be a matrix with a row for each approach, which is cut all at once. An approach
    whose fills are `JoinedFills` holds what they add up to, and its `positions` are not read.
    """

    prices: Column
    positions: Sequence[Column] | Column
    times: Column | None = None
    bids: Column | None = None
    asks: Column | None = None
    rebase: Column | None = None
    fills: Sequence[Column | JoinedFills | None] = ()
    funding_rates: Column | None = None
    dividends: Column | None = None
    splits: Column | None = None

    def __len__(self) -> int:
        return len(self.prices)

    def __getitem__(self, rows: slice) -> "Samples":
        def cut(column: Any) -> Any:
            if isinstance(column, JoinedFills):
                return column.between(*rows.indices(len(self))[:2])
            return None if column is None else column[rows]

        positions = self.positions
        any_fills = any(column is not None for column in self.fills)
        return Samples(
            self.prices[rows],
            positions[:, rows]
            if isinstance(positions, np.ndarray)
            else [each[rows] for each in positions],
            fills=[cut(column) for column in self.fills] if any_fills else (),
            **{name: cut(getattr(self, name)) for name in OPTIONAL_COLUMNS},
        )

    def parts(self, rows: int) -> Iterator[tuple[int, "Samples"]]:
        """Cut them into parts of so many rows, each with its first row and a matrix of positions.

        Short parts are cut from longer ones, as each cut of separate columns visits every one.
        """
        longer = rows * -(-_ROWS_WORTH_A_CUT // rows)
        for first in range(0, len(self), longer):
            whole = self if len(self) <= longer else self[first : first + longer]
            alone = len(whole.positions) == 1
            matrix = whole.positions[0][None] if alone else np.asarray(whole.positions)
            whole = replace(whole, positions=matrix.reshape(len(matrix), len(whole)))
            for start in range(0, len(whole), rows):
                yield first + start, whole if len(whole) <= rows else whole[start : start + rows]

    def check_shape(self, market: Market) -> None:
        """Refuse columns that do not line up with the prices or the market's approaches."""
        where = f"Data set {market.name!r}"
        if len(self.positions) != len(market.approaches):
            raise InvalidInput(
                f"{where} has {len(market.approaches)} approaches"
                f" but {len(self.positions)} columns of positions."
            )
        if (self.bids is None) != (self.asks is None):
            raise InvalidInput(f"{where} needs both bids and asks, or neither.")
        rows = len(self)
        for name in OPTIONAL_COLUMNS:
            if (column := getattr(self, name)) is not None and len(column) != rows:
                raise InvalidInput(f"{where} has {rows} prices but {len(column)} {name}.")
        alike = isinstance(self.positions, np.ndarray)
        positions = self.positions[:1] if alike else self.positions
        for name, columns in (("positions", positions), ("fills", self.fills)):
            for approach, column in zip(market.approaches, columns, strict=False):
                if isinstance(column, JoinedFills):
                    column.check_shape(rows, repr(approach))
                elif column is not None and len(column) != rows:
                    raise InvalidInput(
                        f"{where} has {rows} prices but {len(column)} {name} of {approach!r}."
                    )


@dataclass(frozen=True)
class Dataset:
    """One market's prices with what every approach did, as NumPy, pandas, Polars or lists.

    An approach is given either by its positions or by a list of its `Fills`.
    """

    name: str
    # One for each sample. With quotes their mid serves, and with only `Fills` their prices do.
    prices: ArrayLike | None = None
    # One column, or a mapping or data frame with a column for each approach.
    positions: Columns | None = None
    costs: Costs = field(default_factory=Costs)
    # Datetimes, or integer nanoseconds since the epoch, in UTC.
    times: ArrayLike | None = None
    # Quotes as the feed sent them. An empty, placeholder or stub side is no quote.
    bids: ArrayLike | None = None
    asks: ArrayLike | None = None
    # True where the price is a new reference, as after a roll, so that its move gains nothing.
    rebase: ArrayLike | None = None
    # `Fills`, or the prices at which positions really changed (NaN for none), named by approach.
    fills: Columns | Fills | Mapping[str, Fills | ArrayLike] | None = None
    # The largest position allowed. By default, the largest that any approach takes.
    position_limit: float | None = None
    # These replace the highest and the lowest gain that hindsight could reach.
    max_gain: float | None = None
    min_gain: float | None = None
    _: KW_ONLY
    # The fraction of its value that a long position pays, and a short gets, on reaching a sample.
    funding_rates: ArrayLike | None = None
    # What each unit held into a sample is paid there, in the unit of that sample's price.
    dividends: ArrayLike | None = None
    # New units for each old one, at the first sample after a split. 0, 1 and NaN are no split.
    splits: ArrayLike | None = None
    # Money for each fill or change of position.
    fee_per_order: float | None = None
    # The fraction of its value that a short position pays in a year, such as 0.03.
    borrow_rate: float | None = None
    # When the trading day ends, such as "17:00 America/New_York". By default, at midnight UTC.
    day_end: str | None = None
    # The currency of the money, such as "USD".
    currency: str | None = None
    # Whether the costs are known to cover the spread, so that no hidden spread is to be taken.
    spread_charged: bool = False
    # Whether the prices are only the fills' own. This is so wherever no prices are given.
    priced_by_fills: bool = False

    def split(self) -> tuple[Market, Samples]:
        """The declaration and the aligned columns."""
        check_indexes(self.prices, vars(self), f" of data set {self.name!r}")
        terms = {name: getattr(self, name) for name in TERMS}
        columns = {
            name: _READERS.get(name, numbers)(values, name)
            for name in OPTIONAL_COLUMNS
            if (values := getattr(self, name)) is not None
        }
        positions = {}
        if self.positions is not None:
            positions = named_columns(self.positions, "positions", DEFAULT_APPROACH)
        fill_prices, listed = self._fills_by_kind(positions)

        if self.prices is None and "bids" not in columns:
            if positions or columns or not listed:
                raise InvalidInput(f"Data set {self.name!r} needs prices, quotes or only Fills.")
            columns["times"], prices, joined = samples_of_fills(listed)
            terms["priced_by_fills"] = True
        else:
            given = np.full(len(columns["bids"]), np.nan) if self.prices is None else self.prices
            prices, times = numbers(given, "prices"), columns.get("times")
            joined = {name: join_fills(listed[name], times, self.day_end, name) for name in listed}

        positions |= {name: np.zeros(len(prices)) for name in joined}
        fills: dict[str, Column | JoinedFills] = {**fill_prices, **joined}
        by_approach = [fills.get(name) for name in positions] if fills else ()
        market = Market(self.name, tuple(positions), **terms)
        samples = Samples(prices, list(positions.values()), fills=by_approach, **columns)
        samples.check_shape(market)
        return market, samples

    def _fills_by_kind(
        self, positions: dict[str, Column]
    ) -> tuple[dict[str, Column], dict[str, Fills]]:
        """Columns of fill prices, which go with positions, and lists, which replace them."""
        if self.fills is None:
            return {}, {}
        only = next(iter(positions)) if len(positions) == 1 else DEFAULT_APPROACH
        given: Any = {only: self.fills} if isinstance(self.fills, Fills) else self.fills
        listed = {}
        if isinstance(given, Mapping):
            listed = {str(name): each for name, each in given.items() if isinstance(each, Fills)}
            given = {name: each for name, each in given.items() if not isinstance(each, Fills)}
        fill_prices = named_columns(given, "fills", only)
        if strays := fill_prices.keys() - positions.keys():
            raise InvalidInput(f"There are fills but no positions for {min(strays)!r}.")
        if both := listed.keys() & positions.keys():
            raise InvalidInput(f"Give {min(both)!r} either positions or Fills, not both.")
        return fill_prices, listed


def join_positions(times: ArrayLike, change_times: ArrayLike, changes: ArrayLike) -> Column:
    """The position at each sample, from new positions with times of their own.

    A change takes effect at the last sample of its own time, or else at the first later one.
    """
    sampled, changed = nanoseconds(times), nanoseconds(change_times)
    positions = numbers(changes, "changes")
    if len(changed) != len(positions):
        raise InvalidInput(f"There are {len(positions)} changes but {len(changed)} change_times.")
    for name, column in (("times", sampled), ("change_times", changed)):
        if (back := np.flatnonzero(column[1:] < column[:-1])).size:
            raise InvalidInput(f"{name}[{back[0] + 1}] is earlier than the time before it.")
    first = np.searchsorted(sampled, changed, "left")
    effective = np.maximum(first, np.searchsorted(sampled, changed, "right") - 1)
    in_effect = np.searchsorted(effective, np.arange(len(sampled)), "right")
    return np.concatenate(([0.0], positions))[in_effect]
