"""The markets of a backtest or a search, however the caller holds them."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from evaluator_service.core.limits import check_names
from ticktree.costs import Costs
from ticktree.errors import InvalidInput
from ticktree_lab.backtesting.series import Series, series_of


def markets_of(prices: Any, times: Any, columns: dict[str, Any]) -> list[Series]:
    """With a mapping of markets, times and other columns are mappings too, or the same for all."""

    def own(name: str, column: Any) -> Any:
        if isinstance(column, Mapping) and name not in column:
            raise InvalidInput(f"Columns given by market have none for {name!r}.")
        return column[name] if isinstance(column, Mapping) else column

    if isinstance(prices, Mapping):
        given = {"times": times} | columns
        markets = [
            series_of(each, **{key: own(name, v) for key, v in given.items()} | {"name": str(name)})
            for name, each in prices.items()
        ]
    elif isinstance(prices, list) and all(map(_is_file, prices)):
        markets = [series_of(each, times, **columns) for each in prices]
    else:
        markets = [series_of(prices, times, **columns)]
    if not markets:
        raise InvalidInput("There are no prices.")
    check_names("data set", [series.name for series in markets])
    return markets


def _is_file(value: object) -> bool:
    return isinstance(value, str | PathLike) or hasattr(value, "times_ns")


def costs_by_market(
    whole: list[Series], markets: Mapping[str, Costs] | None, shared: Costs
) -> list[Costs]:
    if markets is None:
        return [shared] * len(whole)
    if shared != Costs():
        raise InvalidInput("Give costs either by market or for all markets, not both.")
    for series in whole:
        if series.name not in markets:
            raise InvalidInput(f"There are no costs for the market {series.name!r}.")
    return [markets[series.name] for series in whole]
