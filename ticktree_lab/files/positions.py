"""Files of position changes, joined to prices by time."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from ticktree.datasets import join_positions
from ticktree.errors import InvalidInput
from ticktree_lab.files import vocabulary
from ticktree_lab.files.dates import DAY_NS
from ticktree_lab.files.numbers import read_numbers
from ticktree_lab.files.options import ReadOptions
from ticktree_lab.files.position_columns import (
    DEFAULT_APPROACH,
    approach_columns,
    fill_columns,
    read_position_column,
)
from ticktree_lab.files.prices import Floats, PriceFile
from ticktree_lab.files.rows import Series, in_time_order, one_symbol, symbol_column, symbols
from ticktree_lab.files.table import Table, counted, quoted, read_table


def with_positions(
    files: list[PriceFile], path: str | PathLike[str], options: ReadOptions | None = None
) -> list[PriceFile]:
    """The price files with the positions in `path`, which for several needs a symbol column."""
    options = replace(options or ReadOptions(), time_column=None)
    table = read_table(Path(path), options)
    index = symbol_column(table)
    if len(files) > 1 and index is None:
        raise table.error(
            "it has no symbol column to say which market a position is in; "
            "add one, or give --positions once for each price file"
        )
    found = set() if index is None else {symbol.casefold() for symbol in symbols(table, index)}
    joined = []
    for file in files:
        names = [name for name in (file.symbol, file.name) if name]
        wanted = next((name for name in names if name.casefold() in found), names[0])
        unnamed = len(files) == 1 and len(found) == 1 and file.symbol is None
        own, _ = one_symbol(replace(table, notes=[]), None if unnamed else wanted)
        own.notes.extend(table.notes)
        joined.append(_join(file, _in_time_order(own)))
    return joined


def _in_time_order(table: Table) -> Series:
    try:
        return in_time_order(table)
    except InvalidInput:
        if table.options.time_format is None:
            raise
    # The format may have been meant for the prices alone.
    return in_time_order(replace(table, options=replace(table.options, time_format=None)))


def _position_columns(series: Series) -> dict[str, int]:
    table = series.table
    if columns := approach_columns(table, "position"):
        return columns
    index = table.find(vocabulary.POSITION)
    if index is None and not table.has_header:
        taken = {*series.time_columns, symbol_column(table)}
        others = [index for index in range(len(table.names)) if index not in taken]
        index = others[0] if len(others) == 1 else None
    if index is None:
        raise table.error(
            f"none of its columns ({table.labels(range(len(table.names)))}) is called position "
            "or position_NAME, for the position held from that time on"
        )
    return {DEFAULT_APPROACH: index}


def _join(file: PriceFile, series: Series) -> PriceFile:
    table = series.table
    columns = _position_columns(series)
    changes = {name: read_position_column(table, index) for name, index in columns.items()}
    fills = {
        name: read_numbers(table, index)
        for name, index in fill_columns(table, list(columns)).items()
    }
    if series.times_ns is None:
        untidy = file.understanding.skipped_rows or file.understanding.order in (
            "sorted",
            "newest first",
        )
        if len(table) != len(file.prices) or untidy:
            raise table.error(
                f"it has no times, and its rows do not pair off with {file.name}'s prices"
            )
        table.note("it has no times, so its rows are paired with the prices in order")
        times = change_times = np.arange(len(table))
    elif file.times_ns is None:
        raise table.error(f"its positions have times but the prices of {file.name} have none")
    else:
        times, change_times = file.times_ns, series.times_ns
        _check_overlap(table, file.name, times, change_times)

    positions = {name: join_positions(times, change_times, each) for name, each in changes.items()}
    # For each sample, the row of the file that is in force, counted from 1.
    in_force = join_positions(times, change_times, np.arange(1, len(table) + 1)).astype(np.intp)
    for name, prices in fills.items():
        fills[name] = _fills_by_sample(table, changes[name], prices, in_force)
    if replaced := sorted(positions.keys() & file.positions.keys()):
        table.note(f"it replaces the approach {quoted(replaced[0])} in the price file")
    kept_fills = {name: each for name, each in file.fill_prices.items() if name not in positions}
    return replace(
        file,
        positions=file.positions | positions,
        fill_prices=kept_fills | fills,
        notes=(*file.notes, *table.notes),
    )


def _check_overlap(table: Table, name: str, times: np.ndarray, change_times: np.ndarray) -> None:
    late, early = int((change_times > times[-1]).sum()), int((change_times < times[0]).sum())
    if late == len(change_times):
        raise table.error(f"every position is later than the last price of {name}")
    if late:
        table.note(f"left out {counted(late, 'row')} later than the last price of {name}")
    if early > 1:
        table.note(f"of {early:,} rows before the first price of {name}, only the last counts")
    if not (change_times % DAY_NS).any() and (times % DAY_NS).any():
        table.note(
            "it has dates but no times of day, so a position starts at its day's first price"
        )


def _fills_by_sample(
    table: Table, positions: Floats, prices: Floats, in_force: np.ndarray
) -> Floats:
    """Each sample's fill price. Fills that land on one sample are averaged by their sizes."""
    samples = np.searchsorted(in_force, np.arange(1, len(positions) + 1))
    traded = np.diff(positions, prepend=0.0)
    count = len(in_force)

    def by_sample(values: Floats) -> Floats:
        return np.bincount(samples, values, count + 1)[:count].astype(np.float64)

    filled = (traded != 0) & ~np.isnan(prices)
    net, volume, filled_volume = (
        by_sample(traded),
        by_sample(abs(traded)),
        by_sample(abs(traded) * filled),
    )
    mixed = (filled_volume > 0) & ~(
        np.isclose(abs(net), volume) & np.isclose(filled_volume, volume)
    )
    if mixed.any():
        raise table.error(
            "this fill and others fall on one price and cannot be merged; use finer prices",
            int(np.searchsorted(samples, mixed.argmax())),
        )
    paid = by_sample(np.where(filled, abs(traded) * prices, 0.0))
    return paid / np.where(filled_volume > 0, filled_volume, np.nan)
