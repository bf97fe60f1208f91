"""An endless feed of simulated prices through both services, which brings the dashboards alive."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import count
from typing import Any

import numpy as np

from ticktree import Costs, Evaluator, Predictor
from ticktree_lab.simulated import SimulatedBars, noise, planted

TICK_NS = 100_000_000
_HISTORY_TICKS = 20_000
# Prices start afresh this often, as at a roll, so that they never wander far.
_EPISODE_TICKS = 100_000
_COSTS = Costs(point_value=10_000, cost_bps=0.5)

Simulation = Callable[[int, int], SimulatedBars]

INSTRUMENTS: dict[str, tuple[Simulation, dict[str, Any]]] = {
    "simulated-momentum": (planted, {}),
    "simulated-momentum-lz78": (planted, {"model": "lz78", "style": "aggressive"}),
    "simulated-noise": (noise, {}),
}


def _create(predictor: Predictor, name: str) -> None:
    simulation, options = INSTRUMENTS[name]
    info = predictor.create(name, threshold_bps=2.0, max_gap="1m", **vars(_COSTS), **options)
    if not info.ticks:
        times_ns = time.time_ns() - TICK_NS * np.arange(_HISTORY_TICKS, 0, -1)
        predictor.observe(name, times_ns, simulation(_HISTORY_TICKS, 0).prices)


def _prices(simulation: Simulation, first_seed: int) -> Iterator[tuple[float, bool]]:
    """Each price, and whether it starts an episode."""
    for seed in count(first_seed):
        for index, price in enumerate(simulation(_EPISODE_TICKS, seed).prices.tolist()):
            yield price, index == 0


def trade(predictor: Predictor, evaluator: Evaluator) -> Iterator[None]:
    """Create the instruments if they are new, then trade one tick of each at every step."""
    for name in INSTRUMENTS:
        _create(predictor, name)
    seed = int(time.time())
    with ExitStack() as streams:
        desks = [
            (
                _prices(simulation, seed),
                streams.enter_context(predictor.live(name)),
                streams.enter_context(evaluator.track(name, costs=_COSTS)),
            )
            for name, (simulation, _) in INSTRUMENTS.items()
        ]
        while True:
            for prices, feed, tracker in desks:
                (price, rebase), now_ns = next(prices), time.time_ns()
                position = feed.on_price(now_ns, price, rebase=rebase)
                tracker.add([price], [position], times=[now_ns], rebase=[rebase])
            yield
