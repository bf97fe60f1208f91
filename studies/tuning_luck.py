"""How often `tune` claims an edge in simulated markets, with and without one.

    python -m studies.tuning_luck [--runs 100] [--bars 20000]

Noise is traded for free, which is when luck most often looks like an edge. The planted pattern
pays 1 bp each way. Both use the default grid. The exit status is 1 if over 5% of the runs on noise
claim an edge, or under 95% of those on the pattern.
"""

import argparse
import sys
from collections.abc import Callable
from typing import NamedTuple

from ticktree_lab import simulated, tune

MOST_FALSE_CLAIMS = 0.05
LEAST_TRUE_CLAIMS = 0.95


class Counts(NamedTuple):
    """Runs in which the winner gained in the search, SPA passed, and an edge was claimed."""

    gained: int
    passed_spa: int
    claimed: int


def count_claims(
    market: Callable[[int, int], simulated.SimulatedBars], cost_bps: float, runs: int, bars: int
) -> Counts:
    outcomes = []
    for seed in range(runs):
        times, prices = market(bars, seed)
        result = tune(prices, times, cost_bps=cost_bps, seed=seed)
        gained = result.search.report(result.chosen).net_profit > 0
        outcomes.append((gained, result.luck.edge, result.edge))
    return Counts(*map(sum, zip(*outcomes, strict=True)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--bars", type=int, default=20_000)
    arguments = parser.parse_args()
    runs, bars = arguments.runs, arguments.bars

    print("| Simulated market | Runs | Winner gained in the search", end=" ")
    print("| Search found an edge | Edge claimed |")
    print("|---|---|---|---|---|")
    shares = []
    for name, market, cost_bps in (
        ("noise, no costs", simulated.noise, 0.0),
        ("planted momentum, 1 bp each way", simulated.planted, 1.0),
    ):
        counts = count_claims(market, cost_bps, runs, bars)
        print(f"| {name} | {runs} | {' | '.join(map(str, counts))} |", flush=True)
        shares.append(counts.claimed / runs)
    return int(shares[0] > MOST_FALSE_CLAIMS or shares[1] < LEAST_TRUE_CLAIMS)


if __name__ == "__main__":
    sys.exit(main())
