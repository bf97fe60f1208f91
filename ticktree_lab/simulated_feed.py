"""An endless feed of simulated prices through both services, which brings the dashboards alive."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import count
from typing import Any

import numpy as np

from ticktree import Costs, Evaluator, Predictor
from ticktree.ticks import COLUMNS, Ticks
from ticktree_lab.simulated import SimulatedBars, noise, planted
from ticktree_lab.simulated_book import queues

TICK_NS = 100_000_000
_HISTORY_TICKS = 20_000
# Prices start afresh this often, as at a roll, so that they never wander far.
_EPISODE_TICKS = 100_000
_COSTS = Costs(point_value=10_000, cost_bps=0.5)

Simulation = Callable[[int, int], Ticks]


def _of_bars(simulation: Callable[[int, int], SimulatedBars]) -> Simulation:
    return lambda count, seed: Ticks.of(*simulation(count, seed))


INSTRUMENTS: dict[str, tuple[Simulation, dict[str, Any]]] = {
    "simulated-momentum": (_of_bars(planted), {"threshold_bps": 2.0}),
    "simulated-momentum-lz78": (
        _of_bars(planted),
        {"threshold_bps": 2.0, "model": "lz78", "style": "aggressive"},
    ),
    "simulated-noise": (_of_bars(noise), {"threshold_bps": 2.0}),
    "simulated-book": (queues, {"model": "book"}),
}


def _create(predictor: Predictor, name: str) -> None:
    simulation, options = INSTRUMENTS[name]
    info = predictor.create(name, max_gap="1m", **vars(_COSTS), **options)
    if not info.ticks:
        times_ns = time.time_ns() - TICK_NS * np.arange(_HISTORY_TICKS, 0, -1)
        history = simulation(_HISTORY_TICKS, 0)._replace(times_ns=times_ns)
        predictor.observe(name, **history._asdict())


def _ticks(simulation: Simulation, first_seed: int) -> Iterator[dict[str, Any]]:
    """Each tick but its time, as keywords of `on_price`."""
    for seed in count(first_seed):
        columns = simulation(_EPISODE_TICKS, seed)._asdict()
        given = {
            COLUMNS[name].singular: column.tolist()
            for name, column in columns.items()
            if column is not None and name != "times_ns"
        }
        for index, values in enumerate(zip(*given.values(), strict=True)):
            yield dict(zip(given, values, strict=True), rebase=index == 0)


def trade(predictor: Predictor, evaluator: Evaluator) -> Iterator[None]:
    """Create the instruments if they are new, then trade one tick of each at every step."""
    for name in INSTRUMENTS:
        _create(predictor, name)
    seed = int(time.time())
    with ExitStack() as streams:
        desks = [
            (
                _ticks(simulation, seed),
                streams.enter_context(predictor.live(name)),
                streams.enter_context(evaluator.track(name, costs=_COSTS)),
            )
            for name, (simulation, _) in INSTRUMENTS.items()
        ]
        while True:
            for ticks, feed, tracker in desks:
                tick, now_ns = next(ticks), time.time_ns()
                position = feed.on_price(now_ns, **tick)
                columns = {
                    "bids": tick.get("bid"),
                    "asks": tick.get("ask"),
                    "rebase": tick["rebase"],
                }
                tracker.add(tick["price"], position, times=now_ns, **columns)
            yield
