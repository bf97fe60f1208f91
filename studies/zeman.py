"""Zeman's experiment: 40 approaches on five futures, laid out as the paper's Tables 3 and 4.

    python -m studies.zeman DATA

DATA holds futures/, with a file for each row of its markets.csv. The paper does not describe its
trading rule, so recursive least squares stands in for it.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.signal import lfilter

from studies.model_scores import print_table
from ticktree.costs import Costs
from ticktree.datasets import Dataset
from ticktree.results import Evaluation, Report
from ticktree_lab import backtest, evaluate
from ticktree_lab.files import read_prices
from ticktree_lab.files.markets import read_markets

Floats = NDArray[np.float64]

LENGTHS = range(1, 11)
FORGETTING = (1, 0.999, 0.99, 0.9)
# In dollars squared: it keeps the fit solvable at the start and through flat stretches.
RIDGE = 1.0


def name_of(length: int, forgetting: float) -> str:
    return f"l = {length}, λ = {forgetting:g}"


def forecasts(moves: Floats, length: int, forgetting: float) -> Floats:
    """After each move, the next one's forecast from the last `length`, fitted to the past alone.

    This is recursive least squares in its information form: both sides of the normal equations
    are multiplied by `forgetting` at each step, and the newest sample is added.
    """
    regressors = sliding_window_view(np.append(np.zeros(length), moves), length)
    before, now = regressors[:-1], regressors[1:]
    decay = [1.0], [1.0, -forgetting]
    information = lfilter(*decay, before[:, :, None] * before[:, None, :], axis=0)
    evidence = lfilter(*decay, before * moves[:, None], axis=0)
    weights = np.linalg.solve(information + RIDGE * np.eye(length), evidence[:, :, None])
    return np.asarray((weights[:, :, 0] * now).sum(axis=1))


def greedy_positions(expected_moves: Floats, cost: float) -> Floats:
    """The position that maximises the next step's expected gain, given the one held.

    That is the forecast's side if the forecast exceeds the one-way cost, and else no change.
    """
    sides = np.sign(expected_moves) * (np.abs(expected_moves) > cost)
    latest = np.maximum.accumulate(np.where(sides != 0, np.arange(len(sides)), 0))
    return np.asarray(sides[latest])


def one_way_cost(costs: Costs) -> float:
    return (costs.commission or 0) + (costs.slippage or 0)


def approaches(prices: Floats, costs: Costs) -> dict[str, Floats]:
    moves = costs.point_value * np.diff(prices, prepend=prices[0])
    cost = one_way_cost(costs)
    return {
        name_of(length, forgetting): greedy_positions(forecasts(moves, length, forgetting), cost)
        for length in LENGTHS
        for forgetting in FORGETTING
    }


def read_datasets(folder: Path) -> list[Dataset]:
    datasets = []
    for name, terms in read_markets(folder / "markets.csv").terms.items():
        file = read_prices(folder / f"{name}.csv")
        positions = approaches(file.prices, terms.costs)
        datasets.append(Dataset(name, file.prices, positions, terms.costs, file.times_ns))
    return datasets


def yardsticks(dataset: Dataset) -> dict[str, Floats]:
    """Positions to set beside the 40. Ticktree's have default settings, with moves in price."""

    def ticktree(model: str, style: str) -> Floats:
        costs = asdict(dataset.costs)
        result = backtest(
            dataset.prices, dataset.times, model=model, style=style, unit="price", **costs
        )
        return np.asarray(result.dataset.split()[1].positions[0])

    return {
        "always long": np.ones(np.size(dataset.prices)),
        "`lz78`, aggressive": ticktree("lz78", "aggressive"),
        "`mixture`, cost-aware": ticktree("mixture", "cost-aware"),
    }


def reports_of(evaluation: Evaluation, approach: str) -> list[Report]:
    return [report for report in evaluation.reports if report.approach == approach]


def mean_c_i(evaluation: Evaluation, approach: str) -> str:
    values = [each.c_i for each in reports_of(evaluation, approach) if each.c_i is not None]
    return f"{np.mean(values):.2f}" if values else ""


def print_grid(title: str, cell: Callable[[str], str]) -> None:
    rows = ([f"{n}", *(cell(name_of(n, each)) for each in FORGETTING)] for n in LENGTHS)
    print_table(title, ["l", *(f"λ = {each:g}" for each in FORGETTING)], rows)


def summary_rows(evaluation: Evaluation, names: Sequence[str]) -> Iterator[list[str]]:
    rated = {each.name: each for each in evaluation.rating.approaches}
    for name in names:
        reports = reports_of(evaluation, name)
        yield [
            name,
            *(f"{report.net_profit:,.0f}" for report in reports),
            f"{sum(report.trades for report in reports):,}",
            f"{rated[name].mfp:.2f}",
            f"{rated[name].conditions_met}",
        ]


def market_rows(datasets: list[Dataset], evaluation: Evaluation) -> Iterator[list[str]]:
    for dataset in datasets:
        reports = [each for each in evaluation.reports if each.dataset == dataset.name]
        dates = np.asarray(dataset.times, "datetime64[ns]").astype("datetime64[D]")
        yield [
            *(dataset.name, f"{dates[0]}", f"{dates[-1]}", f"{reports[0].days:,}"),
            f"{one_way_cost(dataset.costs):.2f}",
            f"{sum(each.gain_before_costs > 0 for each in reports)}",
            f"{sum(each.net_profit > 0 for each in reports)}",
        ]


def print_results(datasets: list[Dataset]) -> None:
    evaluation = evaluate(datasets)
    rating = evaluation.rating
    rated = {each.name: each for each in rating.approaches}
    print_grid(
        "Table 3: rank by mean final percentage. Bold is efficient by both gain and c_I.",
        lambda name: ("**{}**" if rated[name].efficient_by_c_i else "{}").format(rated[name].rank),
    )
    print_grid("Table 4: c_I, as a mean over the markets.", lambda name: mean_c_i(evaluation, name))

    chosen = str(rating.best or rating.nearest)
    leaders = list(dict.fromkeys([chosen, rating.approaches[0].name, name_of(1, 1)]))
    others = evaluate([replace(each, positions=yardsticks(each)) for each in datasets])
    names = list(dict.fromkeys(report.approach for report in others.reports))
    print_table(
        f"Net profit in dollars on one contract. The {'best' if rating.best else 'nearest'} is"
        f" {chosen}, and doing nothing has a mean final percentage of {rating.flat_mfp:.2f}.",
        ["Approach", *(each.name for each in datasets), "Trades", "MFP", "Conditions met"],
        iter([*summary_rows(evaluation, leaders), *summary_rows(others, names)]),
    )
    print_table(
        "The markets, and how many of the 40 made money on each.",
        ["Market", "From", "To", "Days", "One-way cost, $", "Before costs", "After costs"],
        market_rows(datasets, evaluation),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    print_results(read_datasets(parser.parse_args().data / "futures"))


if __name__ == "__main__":
    main()
