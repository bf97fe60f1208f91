"""Evaluates positions on prices, in this process or through a server."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from ticktree.costs import Costs
from ticktree.datasets import DEFAULT_DATASET, Columns, Criteria, Dataset
from ticktree.errors import InvalidInput
from ticktree.results import Evaluation, Rating, Report, standing

if TYPE_CHECKING:
    from ticktree.client.evaluator import Evaluator


def _notebook_html(evaluation: Evaluation) -> str:
    from ticktree_lab.report import notebook_html

    return notebook_html(evaluation)


# Set from here, because `ticktree`, which defines the class, may not import the lab.
Evaluation._repr_html_ = _notebook_html  # type: ignore[attr-defined]


def evaluate(
    prices: ArrayLike | Mapping[str, ArrayLike] | Dataset | Sequence[Dataset],
    positions: Columns | Mapping[str, Columns] | None = None,
    *,
    point_value: float = 1.0,
    commission: float | None = None,
    slippage: float | None = None,
    cost_bps: float | None = None,
    criteria: Criteria | None = None,
    luck: bool = False,
    seed: int = 0,
    evaluator: "str | Evaluator | None" = None,
    **details: Any,
) -> Evaluation:
    """Report on every approach on every data set, and rate the approaches.

    >>> evaluate([100, 104, 110], [1, 1, 0], commission=2.5).reports[0].net_profit
    5.0

    `prices` is one market's column, and `positions` one column or a mapping or data frame with
    one for each approach. For several markets, give both as mappings by market, or give only
    `Dataset`s, which carry their own costs. `details` are other fields of `Dataset`, such as
    `name`, `times`, `bids`, `asks` and `fills`; a pandas index of datetimes serves as the times.
    `evaluator` is a server's address or a `ticktree.Evaluator`.
    """
    costs = Costs(point_value, commission, slippage, cost_bps)
    if positions is None:
        datasets = _given_datasets(prices)
        if costs != Costs() or details:
            raise InvalidInput("A Dataset carries its own costs and columns, so give them there.")
    elif isinstance(prices, Mapping):
        datasets = _markets(prices, positions, costs, details)
    else:
        datasets = [_dataset(prices, positions, costs, {"name": DEFAULT_DATASET} | details)]

    if evaluator is None:
        from evaluator_service.core.run import evaluate_datasets

        return evaluate_datasets(datasets, criteria=criteria, luck=luck, seed=seed)
    with _client(evaluator) as client:
        return client.evaluate(datasets, criteria=criteria, luck=luck, seed=seed)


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


def _given_datasets(given: Any) -> list[Dataset]:
    datasets = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(dataset, Dataset) for dataset in datasets):
        raise InvalidInput("positions are needed, unless the prices are given as Datasets.")
    return datasets


def _markets(
    prices: Mapping[str, Any], positions: Any, costs: Costs, details: dict[str, Any]
) -> list[Dataset]:
    """One data set for each market. A detail is a mapping by market, or the same for all."""
    by_market = {name: value for name, value in details.items() if isinstance(value, Mapping)}
    for name, value in (by_market | {"positions": positions}).items():
        if not isinstance(value, Mapping) or value.keys() != prices.keys():
            raise InvalidInput(f"{name} must be a mapping with the same markets as prices.")
    return [
        _dataset(
            column,
            positions[market],
            costs,
            details
            | {name: value[market] for name, value in by_market.items()}
            | {"name": str(market)},
        )
        for market, column in prices.items()
    ]


def _dataset(prices: Any, positions: Any, costs: Costs, details: dict[str, Any]) -> Dataset:
    index = getattr(prices, "index", None)
    if details.get("times") is None and getattr(getattr(index, "dtype", None), "kind", "") == "M":
        details = details | {"times": index}
    return Dataset(prices=prices, positions=positions, costs=costs, **details)
