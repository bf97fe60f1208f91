"""The one reader of price files."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ticktree.costs import Costs
from ticktree.datasets import Dataset
from ticktree_lab.files import quality, source, vocabulary
from ticktree_lab.files.numbers import read_numbers
from ticktree_lab.files.options import ReadOptions
from ticktree_lab.files.position_columns import (
    approach_columns,
    carry_forward,
    fill_columns,
    read_position_column,
)
from ticktree_lab.files.price_columns import PriceColumns, find_price_columns
from ticktree_lab.files.rows import Series, in_time_order, one_symbol
from ticktree_lab.files.table import Table, counted, quoted, read_table

Floats = NDArray[np.float64]

_TRUE, _FALSE = ("1", "1.0", "true", "yes", "y", "x"), ("0", "0.0", "false", "no", "n")


@dataclass(frozen=True)
class Understanding:
    """How a file was read, for `ticktree inspect`. Columns are given by name or by number."""

    separator: str | None = None
    header: bool = True
    time_columns: tuple[str, ...] = ()
    time_format: str | None = None
    timezone: str | None = None
    order: str = "as written"
    price_column: str | None = None
    bid_column: str | None = None
    ask_column: str | None = None
    skipped_rows: int = 0


@dataclass(frozen=True)
class PriceFile:
    """One series, oldest first. Every array has one value for each price.

    `held_positions` and `fill_prices` are NaN where the file gives none. `notes` are sentences
    that the user should see.
    """

    name: str
    times_ns: NDArray[np.int64] | None
    prices: Floats
    bids: Floats | None = None
    asks: Floats | None = None
    rebase: NDArray[np.bool_] | None = None
    held_positions: Floats | None = None
    positions: dict[str, Floats] = field(default_factory=dict)
    fill_prices: dict[str, Floats] = field(default_factory=dict)
    symbol: str | None = None
    notes: tuple[str, ...] = ()
    understanding: Understanding = Understanding()

    def to_dataset(self, costs: Costs, **bounds: float | None) -> Dataset:
        """For the evaluator. `bounds` are `position_limit`, `max_gain` and `min_gain`."""
        return Dataset(
            self.name,
            self.prices,
            self.positions,
            costs,
            self.times_ns,
            self.bids,
            self.asks,
            self.rebase,
            self.fill_prices or None,
            **bounds,
        )


def read_prices(path: str | PathLike[str], options: ReadOptions | None = None) -> PriceFile:
    """Read a price file as its vendor wrote it. What is in doubt raises `InvalidInput`."""
    path, options = Path(path), options or ReadOptions()
    table, symbol = one_symbol(read_table(path, options), options.symbol)
    series = in_time_order(table)
    table = series.table
    columns = find_price_columns(series)
    prices, bids, asks = _prices_and_quotes(table, columns)
    priced = ~np.isnan(prices)
    if not priced.any():
        empty = "its quotes" if columns.price is None else table.label(columns.price)
        raise table.error(f"there is no price in {empty}")

    positions = {
        approach: read_position_column(table, index, excused=~priced)[priced]
        for approach, index in approach_columns(table, "position").items()
    }
    fills = {
        approach: last_given(read_numbers(table, index), np.cumsum(priced) - priced, priced.sum())
        for approach, index in fill_columns(table, list(positions)).items()
    }
    held = table.find(vocabulary.HELD)
    rebase = _rebase(table, priced)
    times_ns = None if series.times_ns is None else series.times_ns[priced]
    kept = table
    if skipped := int((~priced).sum()):
        first = table.place(int(priced.argmin()))
        table.note(f"skipped {counted(skipped, 'row')} with no price, the first at {first}")
        kept, prices = table.take(priced), prices[priced]
    quality.refuse_mixed_series(kept, times_ns, prices)
    quality.point_out_jumps(kept, times_ns, prices, rebase)
    return PriceFile(
        name=source.stem(path),
        times_ns=times_ns,
        prices=prices,
        bids=None if bids is None else bids[priced],
        asks=None if asks is None else asks[priced],
        rebase=rebase,
        held_positions=None if held is None else read_numbers(kept, held),
        positions=positions,
        fill_prices=fills,
        symbol=symbol,
        notes=tuple(table.notes),
        understanding=_understanding(series, columns, skipped),
    )


def last_given(values: Floats, samples: NDArray[np.intp], count: int) -> Floats:
    """For each of `count` samples, the last value that falls on it, or NaN. `samples` ascend."""
    given = ~np.isnan(values) & (samples < count)
    values, samples = values[given], samples[given]
    last = np.diff(samples, append=count) > 0
    result = np.full(count, np.nan)
    result[samples[last]] = values[last]
    return result


def _prices_and_quotes(
    table: Table, columns: PriceColumns
) -> tuple[Floats, Floats | None, Floats | None]:
    if columns.quotes is None:
        assert columns.price is not None
        return _read_price_column(table, columns.price), None, None
    bids, asks = (_read_price_column(table, index) for index in columns.quotes)
    unquoted, incomplete = np.isnan(bids) & np.isnan(asks), np.isnan(bids) | np.isnan(asks)
    if incomplete.any():  # MetaTrader writes only the side that changed.
        bids, asks = carry_forward(bids), carry_forward(asks)
    if columns.price is None:
        prices = np.where(unquoted, np.nan, (bids + asks) / 2)
    else:
        prices = _read_price_column(table, columns.price)
    if count := int((incomplete & ~np.isnan(prices)).sum()):
        table.note(f"used the last quote, if any, in {counted(count, 'row')} with no bid or no ask")
        none_yet = np.isnan(bids) | np.isnan(asks)
        bids, asks = np.where(none_yet, prices, bids), np.where(none_yet, prices, asks)
    if count := int((bids > asks).sum()):
        table.note(f"the bid is above the ask in {counted(count, 'row')}, which pay no spread")
    return prices, bids, asks


def _read_price_column(table: Table, index: int) -> Floats:
    values = read_numbers(table, index)
    # Databento's raw form counts billionths, with the largest integer for no price.
    is_raw = {"ts_event", "rtype"} <= set(table.names) and "." not in "".join(table.sample(index))
    if is_raw and np.nanmax(np.abs(values), initial=0) >= 1e6:
        return np.where(values > 9e18, np.nan, values / 1e9)
    return values


def _rebase(table: Table, priced: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
    """Which prices start a new level. A mark on a row with no price passes to the next price."""
    index = table.find(vocabulary.REBASE)
    if index is None:
        return None
    words = table.column(index).cast(pl.String).str.to_lowercase().fill_null("0")
    wrong = ~words.is_in(_TRUE + _FALSE)
    if wrong.any():
        row = int(wrong.arg_true()[0])
        raise table.error(f"{quoted(words[row])} in {table.label(index)} is not true or false", row)
    marks_so_far = np.cumsum(words.is_in(_TRUE).to_numpy())[priced]
    return np.diff(marks_so_far, prepend=0) > 0


def _understanding(series: Series, columns: PriceColumns, skipped: int) -> Understanding:
    table = series.table

    def name(index: int) -> str:
        return table.names[index] or f"column {index + 1}"

    return Understanding(
        separator=table.separator,
        header=table.has_header,
        time_columns=tuple(map(name, series.time_columns)),
        time_format=series.time_form,
        timezone=series.zone,
        order=series.order,
        price_column=None if columns.price is None else name(columns.price),
        bid_column=name(columns.quotes[0]) if columns.quotes else None,
        ask_column=name(columns.quotes[1]) if columns.quotes else None,
        skipped_rows=skipped,
    )
