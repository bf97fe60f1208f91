"""Keeping score on `Track`: many markets against one, and sending without waiting."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np

from benchmarks.figures import Comparison, Figure, require_close
from benchmarks.prices import START_NS
from benchmarks.rig import Rig
from benchmarks.timing import WARM_UP_CALLS, back_to_back, interleaved
from ticktree import Costs
from ticktree.durations import MINUTE
from ticktree_lab import evaluate

MARKETS = 50
_COST_BPS = 0.1


def track(rig: Rig) -> Iterator[Figure]:
    """Each call has the next sample of every market, and the position changes in half of them."""
    client, rounds, calls = rig.evaluator[1], rig.size(10, 2), rig.size(200, 20)
    samples = rounds * (calls + WARM_UP_CALLS)
    names, costs = [f"M{number}" for number in range(MARKETS)], Costs(cost_bps=_COST_BPS)
    prices = rig.prices.ticks(samples * MARKETS).prices.reshape(MARKETS, samples)
    positions = np.random.default_rng(0).choice([-1.0, 1.0], prices.shape)
    bars = [
        [dict(zip(names, row, strict=True)) for row in pair]
        for pair in zip(prices.T.tolist(), positions.T.tolist(), strict=True)
    ]
    singles = [[column[names[0]] for column in bar] for bar in bars]

    def feeding(call: Callable[..., Any], given: list[list[Any]]) -> Callable[[], object]:
        rows = count()
        return lambda: call(*given[row := next(rows)], times=START_NS + row * MINUTE)

    with (
        client.track(costs=costs) as one,
        client.track(costs=costs) as quick,
        client.track_many(names, costs=costs) as many,
    ):
        sending = back_to_back(feeding(quick.send, singles), calls)
        jobs = {
            f"`Track`, one sample for {MARKETS} markets": back_to_back(
                feeding(many.add, bars), calls
            ),
            "one sample for one market": back_to_back(feeding(one.add, singles), calls),
            "`Track`, one sample sent without waiting": lambda: (sending(), quick.flush())[0],
        }
        fifty, single, sent = interleaved(jobs, rounds)
    by_market = (dict(zip(names, columns, strict=True)) for columns in (prices, positions))
    times = START_NS + MINUTE * np.arange(samples)
    whole = evaluate(*by_market, times=times, cost_bps=_COST_BPS)
    for name in ("net_profit", "max_drawdown"):
        tracked, evaluated = (getattr(each[0], name) for each in (many.totals, whole.portfolios))
        require_close(f"Track's and Evaluate's {name}", tracked, evaluated, 1e-9)
    sent_profit, added_profit = (each.reports[0].net_profit for each in (quick, one))
    require_close("The net profits of send and add", sent_profit, added_profit)
    yield Comparison(fifty, single, "as long", 3)
    yield Comparison(sent, single, "as fast")
