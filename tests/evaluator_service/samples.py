"""Simulated data sets for the evaluator's tests."""

import numpy as np

from ticktree import Costs, Dataset

HOUR = 3600 * 10**9
COSTS = Costs(point_value=50, commission=0.5, slippage=0.25, cost_bps=0.2)


def simulated(rows=200, approaches=3, seed=0, name="x"):
    """A data set with every optional column."""
    rng = np.random.default_rng(seed)
    prices = np.round(100 + rng.normal(0, 0.3, rows).cumsum(), 2)
    names = [f"a{number}" for number in range(approaches)]
    return Dataset(
        name,
        prices,
        {each: rng.choice([-2, -1, 0, 0.5, 1], rows) for each in names},
        COSTS,
        times=1_700_000_000 * 10**9 + rng.integers(0, 9, rows).cumsum() * HOUR,
        bids=prices - 0.01,
        asks=prices + rng.choice([-0.02, 0.01], rows),
        rebase=rng.random(rows) < 0.05,
        fills={"a0": np.where(rng.random(rows) < 0.5, prices + 0.01, np.nan)},
    )


def add_rows(tracker, dataset, rows):
    return tracker.add(
        dataset.prices[rows],
        {name: column[rows] for name, column in dataset.positions.items()},
        fills={name: column[rows] for name, column in dataset.fills.items()},
        **{name: getattr(dataset, name)[rows] for name in ("times", "bids", "asks", "rebase")},
    )


def track_options(dataset):
    return {"dataset": dataset.name, "approaches": list(dataset.positions), "costs": dataset.costs}
