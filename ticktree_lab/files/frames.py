"""Data frames as the cells that their files would hold, so that both are read by the same rules."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from ticktree.errors import InvalidInput
from ticktree.times import to_nanoseconds
from ticktree_lab.files import vocabulary
from ticktree_lab.files.trading_days import has_time_of_day


@dataclass(frozen=True)
class FrameColumns:
    """`symbols` has each column's symbol, where the frame has a level of labels for them."""

    names: list[str]
    columns: list[pl.Series]
    symbols: list[str] | None = None


def frame_columns(frame: Any) -> FrameColumns:
    """The columns of a Polars or pandas frame. A pandas index comes first, as in its file."""
    if isinstance(frame, pl.DataFrame):
        names = ["" if name.startswith("__index_level_") else name for name in frame.columns]
        return FrameColumns(names, frame.get_columns())
    if not hasattr(frame, "iloc"):
        raise InvalidInput(f"A {type(frame).__name__} is not a path or a pandas or Polars frame.")
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    levels = [each for each in levels if each.name is not None or not _numbers_rows(each)]
    names = ["" if each.name is None else str(each.name) for each in levels]
    columns = [*levels, *(frame.iloc[:, place] for place in range(frame.shape[1]))]
    labels, symbols = _labels(frame.columns)
    return FrameColumns(
        names + labels, list(map(_from_pandas, columns)), symbols and [""] * len(levels) + symbols
    )


def _numbers_rows(index: Any) -> bool:
    return index.dtype.kind in "iu" and not (len(index) and index[0] >= 10**7)


def _labels(columns: Any) -> tuple[list[str], list[str] | None]:
    """The columns' names and symbols. Of two levels, the one with known names holds the names."""
    if columns.nlevels != 2:
        return ["" if isinstance(label, int) else str(label) for label in columns], None
    names, symbols = sorted(
        (list(map(str, columns.get_level_values(level))) for level in (0, 1)),
        key=lambda labels: -sum(vocabulary.key(label) in vocabulary.KNOWN for label in labels),
    )
    return names, symbols


def _from_pandas(column: Any) -> pl.Series:
    """Polars' own conversion needs PyArrow, which pandas does not. NaN is an empty cell."""
    if str(column.dtype).startswith("period"):
        column = getattr(column, "dt", column).to_timestamp()
    empty = np.asarray(column.isna())
    if column.dtype.kind == "M" or (column.dtype.kind == "O" and _holds_dates(column, empty)):
        times = to_nanoseconds(column[~empty] if empty.any() else column, "The frame's times")
        series = pl.Series(times).cast(pl.Datetime("ns"))
        if empty.any():
            series = series.gather(pl.Series(np.cumsum(~empty) - 1).set(pl.Series(empty), None))
        zone = getattr(column.dtype, "tz", None)
        if zone is None:
            return series if has_time_of_day(times) else series.cast(pl.Date)
        if name := getattr(zone, "key", None) or getattr(zone, "zone", None) or _utc(zone):
            return series.dt.replace_time_zone("UTC").dt.convert_time_zone(name)
    elif isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    cells = [None if gap else str(cell) for cell, gap in zip(column, empty, strict=True)]
    return pl.Series(cells, dtype=pl.String)


def _utc(zone: Any) -> str | None:
    return "UTC" if str(zone) == "UTC" else None


def _holds_dates(column: Any, empty: Any) -> bool:
    return not empty.all() and all(type(cell) is date for cell in column[~empty])
