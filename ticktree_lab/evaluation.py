"""Evaluates positions or fills on prices, in this process or through a server."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from ticktree.costs import Costs
from ticktree.datasets import DEFAULT_DATASET, Criteria, Dataset
from ticktree.errors import InvalidInput
from ticktree.inputs import index_times, nanoseconds
from ticktree.portfolios import Account
from ticktree.results import Rating, Report, standing
from ticktree_lab.files import ReadOptions, TradeOptions, given
from ticktree_lab.files.trading_days import find_day_end
from ticktree_lab.report.explained import ExplainedEvaluation

if TYPE_CHECKING:
    from ticktree.client.evaluator import Evaluator
    from ticktree_lab.files.datasets import ReadDatasets


def evaluate(
    prices: Any = None,
    positions: Any = None,
    *,
    fills: Any = None,
    point_value: float | None = None,
    commission: float | None = None,
    slippage: float | None = None,
    cost_bps: float | None = None,
    markets: Any = None,
    reading: ReadOptions | None = None,
    trading: TradeOptions | None = None,
    criteria: Criteria | None = None,
    luck: bool = False,
    seed: int = 0,
    against: str | None = None,
    capital: float | None = None,
    currency: str | None = None,
    currencies: Mapping[str, str] | None = None,
    rates: Mapping[str, float] | None = None,
    evaluator: "str | Evaluator | None" = None,
    **details: Any,
) -> ExplainedEvaluation:
    """Report on every approach on every data set, and rate the approaches.

    >>> evaluate([100, 104, 110], [1, 1, 0], commission=2.5).reports[0].net_profit
    5.0

    `prices` is one market's column, and `positions` one column or a mapping or data frame with
    one for each approach. For several markets, give both as mappings by market, or give only
    `Dataset`s, which carry their own costs. `details` are other fields of `Dataset`, such as
    `name`, `times`, `bids`, `asks` and `fee_per_order`; a pandas index of datetimes serves as the
    times. `fills` may take the place of the positions, and then the prices may be left out.

    `prices`, `positions`, `fills` and `markets` may also be paths or whole data frames, which are
    read as `ticktree evaluate` reads its files, with the options `reading` and `trading`. The
    result's `notes` say what was assumed or left out.

    `against` names an approach to test the others against. `capital` adds returns. `currencies`
    names each market's currency, and `rates` give the worth of each in the account's `currency`.
    `evaluator` is a server's address or a `ticktree.Evaluator`.
    """
    costs = _without_none({"point_value": point_value, "commission": commission})
    costs |= _without_none({"slippage": slippage, "cost_bps": cost_bps})
    read = None
    if markets is not None or reading or trading or given.needs_reading(prices, positions, fills):
        read = _read(prices, positions, fills, markets, reading, trading, costs | details)
        datasets, notes, rates = read.datasets, read.notes, read.rates | dict(rates or {})
    elif positions is None and fills is None:
        datasets, notes = _given_datasets(prices, Costs(**costs), details), []
    else:
        details |= _without_none({"fills": fills})
        datasets, notes = _with_day_ends(_of_columns(prices, positions, Costs(**costs), details))
    if strays := (currencies or {}).keys() - {dataset.name for dataset in datasets}:
        raise InvalidInput(f"currencies names {min(strays)!r}, which is not one of the markets.")
    if currencies:
        datasets = [replace(d, currency=currencies.get(d.name, d.currency)) for d in datasets]

    options: dict[str, Any] = {"criteria": criteria, "luck": luck, "seed": seed, "against": against}
    options |= {"capital": capital, "currency": currency, "rates": rates}
    if evaluator is None:
        from evaluator_service.core.run import evaluate_datasets

        result = evaluate_datasets(datasets, **options)
    else:
        with _client(evaluator) as client:
            result = client.evaluate(datasets, **options)
    notes += read.wild_price_notes(result.reports) if read else []
    account = Account(capital, currency or "", rates or {})
    return ExplainedEvaluation.of(result, datasets, account, notes)


def rank(reports: Iterable[Report], *, evaluator: "str | Evaluator | None" = None) -> Rating:
    """Rate the approaches from the reports of earlier evaluations."""
    if evaluator is None:
        from evaluator_service.core.rating import rate

        return rate(map(standing, reports))
    with _client(evaluator) as client:
        return client.rank(reports)


def _client(evaluator: "str | Evaluator") -> "AbstractContextManager[Evaluator]":
    from ticktree.client.evaluator import Evaluator

    return Evaluator(evaluator) if isinstance(evaluator, str) else nullcontext(evaluator)


def _without_none(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _read(
    prices: Any,
    positions: Any,
    fills: Any,
    markets: Any,
    reading: ReadOptions | None,
    trading: TradeOptions | None,
    details: dict[str, Any],
) -> "ReadDatasets":
    """Those `details` that a markets table could hold override it, and the rest are set last."""
    from ticktree_lab.files.datasets import read_datasets
    from ticktree_lab.files.markets import MarketTerms, read_markets

    terms = {each.name: details.pop(each.name, None) for each in fields(MarketTerms)}
    sources = given.price_sources(prices, details.pop("times", None), details.pop("name", None))
    read = read_datasets(
        sources,
        [given.position_table(each, prices) for each in given.trade_sources(positions, prices)],
        given.fill_sources(fills, prices),
        read_markets(markets, reading, **terms),
        reading,
        trading,
    )

    def own(name: str) -> dict[str, Any]:
        return {key: v.get(name) if isinstance(v, Mapping) else v for key, v in details.items()}

    return replace(read, datasets=[replace(each, **own(each.name)) for each in read.datasets])


def _of_columns(
    prices: Any, positions: Any, costs: Costs, details: dict[str, Any]
) -> list[Dataset]:
    if isinstance(prices, Mapping):
        return _markets(prices, positions, costs, details)
    return [_dataset(prices, positions, costs, {"name": DEFAULT_DATASET} | details)]


def _given_datasets(prices: Any, costs: Costs, details: dict[str, Any]) -> list[Dataset]:
    datasets = list(prices) if isinstance(prices, list | tuple) else [prices]
    if not all(isinstance(dataset, Dataset) for dataset in datasets):
        raise InvalidInput("positions or fills are needed, unless the prices are Datasets.")
    if costs != Costs() or details:
        raise InvalidInput("A Dataset carries its own costs and columns, so give them there.")
    return datasets


def _with_day_ends(datasets: list[Dataset]) -> tuple[list[Dataset], list[str]]:
    """Columns get the trading days that their file would."""
    ended, notes = [], []
    for dataset in datasets:
        times = None if dataset.times is None else nanoseconds(dataset.times)
        end = find_day_end(times, dataset.day_end)
        ended.append(replace(dataset, times=times, day_end=end.time))
        notes += end.notes(dataset.name)
    return ended, notes


def _markets(
    prices: Mapping[str, Any], positions: Any, costs: Costs, details: dict[str, Any]
) -> list[Dataset]:
    """One data set for each market. A detail is a mapping by market, or the same for all."""
    by_market = {name: value for name, value in details.items() if isinstance(value, Mapping)}
    for name, value in (by_market | _without_none({"positions": positions})).items():
        if not isinstance(value, Mapping) or value.keys() != prices.keys():
            raise InvalidInput(f"{name} must be a mapping with the same markets as prices.")
    return [
        _dataset(
            column,
            positions and positions[market],
            costs,
            details
            | {name: value[market] for name, value in by_market.items()}
            | {"name": str(market)},
        )
        for market, column in prices.items()
    ]


def _dataset(prices: Any, positions: Any, costs: Costs, details: dict[str, Any]) -> Dataset:
    details = {"times": index_times(prices)} | _without_none(details)
    return Dataset(prices=prices, positions=positions, costs=costs, **details)
