"""Simulated markets and approaches whose verdicts are known."""

import numpy as np

from ticktree.costs import Costs
from ticktree.datasets import Dataset
from ticktree.durations import DAY
from ticktree_lab.simulated import START_NS


def random_market(name, samples, approaches, seed=0, step_ns=60_001_000_000, **terms):
    random = np.random.default_rng(seed)
    prices = 1000 + random.normal(0, 0.1, samples).cumsum()
    positions = {each: random.integers(-1, 2, samples // 50).repeat(50) for each in approaches}
    times = START_NS + np.arange(samples) * step_ns
    return Dataset(name, prices, positions, Costs(commission=0.001), times, **terms)


def bouncing_prices(count, seed=0):
    """Trades at the bid or the ask of a market that drifts far less than its spread."""
    random = np.random.default_rng(seed)
    return 100 + random.normal(0, 0.0005, count).cumsum() + 0.01 * random.choice([-1, 1], count)


def three_markets(**terms):
    """'steady' gains 300 on each. 'bold' gains 9,000 on the first and loses 300 on the others."""
    times = START_NS + DAY * np.arange(4)
    prices = [1000, 1100, 1200, 1300]
    return [
        Dataset(
            name,
            prices,
            {"steady": np.ones(4), "bold": np.full(4, size)},
            times=times,
            **{term: values[place] for term, values in terms.items()},
        )
        for place, (name, size) in enumerate({"a": 30, "b": -1, "c": -1}.items())
    ]
