"""What `ticktree_lab.evaluate` was given, as the paths and data frames that the reader takes."""

import re
from collections.abc import Mapping
from os import PathLike
from typing import Any

from ticktree.datasets import DEFAULT_APPROACH
from ticktree.errors import InvalidInput
from ticktree.inputs import check_indexes, index_times, named_columns, nanoseconds, numbers
from ticktree_lab.files import vocabulary

_OF_A_TABLE = (*vocabulary.POSITION, *vocabulary.TIME, *vocabulary.MAYBE_POSITION[:1])


def _each(given: Any) -> list[Any]:
    """The items of a list or mapping of paths or frames, or else the one thing given."""
    items = list(given.values()) if isinstance(given, Mapping) else given
    is_several = isinstance(items, list | tuple) and items and _is_table(items[0])
    return list(items) if is_several else [given]


def _is_table(given: Any) -> bool:
    """A number that is written as text is no path."""
    is_path = isinstance(given, str) and not re.fullmatch(r"[-+.,\d]*", given)
    return is_path or isinstance(given, PathLike) or hasattr(given, "columns")


def needs_reading(prices: Any, positions: Any, fills: Any) -> bool:
    """Whether anything is a file, or a data frame that stands for one.

    Beside a column of prices, a frame of positions or of fill prices is only columns.
    """
    first_fills = _each(fills)[0]
    return (
        _is_table(_each(prices)[0])
        or isinstance(_each(positions)[0], str | PathLike)
        or isinstance(first_fills, str | PathLike)
        or (_is_table(first_fills) and positions is None)
    )


def price_sources(prices: Any, times: Any, name: str | None) -> list[Any] | dict[str, Any]:
    if prices is None:
        return []
    if name is not None and not isinstance(prices, Mapping):
        return {name: _price_table(prices, times)}
    if isinstance(prices, Mapping):
        return {
            str(market): _price_table(
                each, times.get(market) if isinstance(times, Mapping) else times
            )
            for market, each in prices.items()
        }
    return [_price_table(each, times) for each in _each(prices)]


def _price_table(prices: Any, times: Any) -> Any:
    if _is_table(prices):
        if times is not None:
            raise InvalidInput("A file or a data frame of prices carries its own times.")
        return prices
    if times is None and index_times(prices) is not None:
        return prices.to_frame("price")
    import polars as pl

    columns = {"price": numbers(prices, "prices")}
    if times is not None:
        columns["time"] = nanoseconds(times).view("M8[ns]")
        if len(columns["time"]) != len(columns["price"]):
            raise InvalidInput("The prices and their times have different lengths.")
    return pl.DataFrame(columns)


def trade_sources(given: Any, prices: Any) -> list[Any]:
    """One source for all markets, or one for each. A mapping goes by the markets of `prices`."""
    if given is None:
        return []
    if isinstance(prices, Mapping) and isinstance(given, Mapping):
        if given.keys() != prices.keys():
            raise InvalidInput("A mapping of positions or fills needs the same markets as prices.")
        return [given[name] for name in prices]
    return _each(given)


def fill_sources(fills: Any, prices: Any) -> list[Any] | dict[str, Any]:
    """Unless the prices are a mapping too, a mapping of fills names the approaches."""
    if isinstance(fills, Mapping) and not isinstance(prices, Mapping):
        return {str(name): each for name, each in fills.items()}
    return trade_sources(fills, prices)


def position_table(positions: Any, prices: Any) -> Any:
    """A table of positions stays as it is. Columns of approaches are given a table's names."""
    labels = list(map(str, getattr(positions, "columns", ())))
    is_named = any(label.lower().startswith("position_") for label in labels)
    if isinstance(positions, str | PathLike) or is_named or vocabulary.matches(labels, _OF_A_TABLE):
        return positions
    if index_times(positions) is not None:
        return positions.add_prefix("position_") if labels else positions.to_frame(DEFAULT_APPROACH)
    import polars as pl

    check_indexes(prices, {"positions": positions})
    columns = named_columns(positions, "positions", DEFAULT_APPROACH)
    if len(set(map(len, columns.values()))) > 1:
        raise InvalidInput("The columns of positions have different lengths.")
    return pl.DataFrame({f"position_{name}": column for name, column in columns.items()})
