"""What the evaluator is given: markets, their samples, and the criteria to judge by."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ticktree.costs import Costs
from ticktree.errors import InvalidInput
from ticktree.times import to_nanoseconds

Column: TypeAlias = NDArray[Any]
# One column, a mapping or data frame of named columns, or a matrix of samples × approaches.
Columns: TypeAlias = ArrayLike | Mapping[str, ArrayLike]

DEFAULT_APPROACH = "position"
DEFAULT_DATASET = "prices"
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
    """All that is declared of a data set before its samples come."""

    name: str
    approaches: tuple[str, ...]
    costs: Costs = field(default_factory=Costs)
    position_limit: float | None = None
    max_gain: float | None = None
    min_gain: float | None = None


@dataclass(frozen=True)
class Samples:
    """Consecutive samples of one market. `positions` and `fills` follow its `approaches`.

    `positions` may be a matrix with a row for each approach, which is cut all at once.
    """

    prices: Column
    positions: Sequence[Column] | Column
    times: Column | None = None
    bids: Column | None = None
    asks: Column | None = None
    rebase: Column | None = None
    fills: Sequence[Column | None] = ()

    def __len__(self) -> int:
        return len(self.prices)

    def __getitem__(self, rows: slice) -> "Samples":
        def cut(column: Column | None) -> Column | None:
            return None if column is None else column[rows]

        positions = self.positions
        any_fills = any(column is not None for column in self.fills)
        return Samples(
            self.prices[rows],
            positions[:, rows]
            if isinstance(positions, np.ndarray)
            else [each[rows] for each in positions],
            cut(self.times),
            cut(self.bids),
            cut(self.asks),
            cut(self.rebase),
            [cut(column) for column in self.fills] if any_fills else (),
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
        for name in ("times", "bids", "asks", "rebase"):
            if (column := getattr(self, name)) is not None and len(column) != rows:
                raise InvalidInput(f"{where} has {rows} prices but {len(column)} {name}.")
        alike = isinstance(self.positions, np.ndarray)
        positions = self.positions[:1] if alike else self.positions
        for name, columns in (("positions", positions), ("fills", self.fills)):
            for approach, column in zip(market.approaches, columns, strict=False):
                if column is not None and len(column) != rows:
                    raise InvalidInput(
                        f"{where} has {rows} prices but {len(column)} {name} of {approach!r}."
                    )


@dataclass(frozen=True)
class Dataset:
    """One market's prices with every approach's positions, as NumPy, pandas, Polars or lists.

    `times` are datetimes or integer nanoseconds since the epoch, in UTC. `fills` are the prices
    really traded at, named as `positions` are, with NaN where there is none.
    """

    name: str
    prices: ArrayLike
    positions: Columns
    costs: Costs = field(default_factory=Costs)
    times: ArrayLike | None = None
    bids: ArrayLike | None = None
    asks: ArrayLike | None = None
    rebase: ArrayLike | None = None
    fills: Columns | None = None
    position_limit: float | None = None
    max_gain: float | None = None
    min_gain: float | None = None

    def split(self) -> tuple[Market, Samples]:
        """The declaration and the aligned columns."""
        self._check_indexes()
        positions = _named_columns(self.positions, "positions", DEFAULT_APPROACH)
        only = next(iter(positions)) if len(positions) == 1 else DEFAULT_APPROACH
        fills = {} if self.fills is None else _named_columns(self.fills, "fills", only)
        if strays := fills.keys() - positions.keys():
            raise InvalidInput(f"There are fills but no positions for {min(strays)!r}.")
        market = Market(
            self.name,
            tuple(positions),
            self.costs,
            self.position_limit,
            self.max_gain,
            self.min_gain,
        )
        samples = Samples(
            _numbers(self.prices, "prices"),
            list(positions.values()),
            None if self.times is None else nanoseconds(self.times),
            None if self.bids is None else _numbers(self.bids, "bids"),
            None if self.asks is None else _numbers(self.asks, "asks"),
            None if self.rebase is None else _flags(self.rebase, "rebase"),
            [fills.get(name) for name in positions] if fills else (),
        )
        samples.check_shape(market)
        return market, samples

    def _check_indexes(self) -> None:
        """Rows are matched by place, so pandas objects that are labelled apart are refused."""
        index = getattr(self.prices, "index", None)
        if index is None or not hasattr(index, "equals"):
            return
        for name in (entry.name for entry in fields(self)):
            given = getattr(self, name)
            for column in given.values() if isinstance(given, Mapping) else [given]:
                other = getattr(column, "index", None)
                if hasattr(other, "equals") and not index.equals(other):
                    raise InvalidInput(
                        f"The {name} and prices of data set {self.name!r} have different indexes."
                    )


def _array(values: Any, name: str) -> Column:
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError):
        raise InvalidInput(f"{name} must hold numbers only.") from None
    if array.dtype.kind not in "fiub":
        raise InvalidInput(f"{name} must hold numbers, not {array.dtype}.")
    return array


def _numbers(values: Any, name: str) -> Column:
    column = _array(values, name)
    if column.ndim > 1:
        raise InvalidInput(f"{name} must be one column, not an array of shape {column.shape}.")
    return column if column.ndim else column.reshape(1)


def _flags(values: Any, name: str) -> Column:
    column = _numbers(values, name)
    flags = column.astype(np.bool_)
    if (wrong := np.flatnonzero(flags != column)).size:
        raise InvalidInput(f"{name}[{wrong[0]}] must be true or false, not {column[wrong[0]]}.")
    return flags


def _named_columns(columns: Any, name: str, default: str) -> dict[str, Column]:
    if isinstance(columns, Mapping) or hasattr(columns, "columns"):
        keys = list(getattr(columns, "columns", columns))
        if len(set(map(str, keys))) < len(keys):
            raise InvalidInput(f"Two columns of {name} have the same name.")
        return {str(key): _numbers(columns[key], f"{name} of {key!r}") for key in keys}
    array = _array(columns, name)
    if array.ndim == 2:
        return {str(number): column for number, column in enumerate(array.T)}
    return {default: _numbers(array, name)}


def nanoseconds(times: Any) -> NDArray[np.int64]:
    """Datetimes of any unit, or integers, as nanoseconds since the epoch."""
    column = to_nanoseconds(times, "times")
    if column.size and 10**8 <= column[0] <= column[-1] < 10**16 and np.any(column % 10**9):
        raise InvalidInput(f"times must be in nanoseconds, and {column[0]} would be in 1970.")
    return column


def join_positions(times: ArrayLike, change_times: ArrayLike, changes: ArrayLike) -> Column:
    """The position at each sample, from new positions with times of their own.

    A change takes effect at the last sample of its own time, or else at the first later one.
    """
    sampled, changed = nanoseconds(times), nanoseconds(change_times)
    positions = _numbers(changes, "changes")
    if len(changed) != len(positions):
        raise InvalidInput(f"There are {len(positions)} changes but {len(changed)} change_times.")
    for name, column in (("times", sampled), ("change_times", changed)):
        if (back := np.flatnonzero(column[1:] < column[:-1])).size:
            raise InvalidInput(f"{name}[{back[0] + 1}] is earlier than the time before it.")
    first = np.searchsorted(sampled, changed, "left")
    effective = np.maximum(first, np.searchsorted(sampled, changed, "right") - 1)
    in_effect = np.searchsorted(effective, np.arange(len(sampled)), "right")
    return np.concatenate(([0.0], positions))[in_effect]
