"""Every RPC through the Python clients, on tiny and large inputs."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.feeds import Feed, Universe
from benchmarks.figures import Figure, Timed, Timing, require
from benchmarks.prices import momentum
from benchmarks.rig import SETTINGS, Rig, deployment
from benchmarks.timing import interleaved, repeated, timed
from ticktree import Predictor
from ticktree.datasets import Dataset
from ticktree.durations import DAY
from ticktree_lab.evaluation import evaluate

_SECONDS_EACH = 0.3


def _time(name: str, given: str, call: Callable[[], object]) -> Timed:
    return Timed(repeated(f"`{name}`", call, _SECONDS_EACH), given)


def _life_cycle(rig: Rig, client: Predictor, name: str, given: str) -> Iterator[Figure]:
    """The calls that read, change, copy and delete one instrument."""
    readers: dict[str, Callable[[str], object]] = {
        "GetInstrument": client.get,
        "Predict": client.predict,
        "GetPosition": client.position,
        "ExportInstrument": client.export,
    }
    for rpc, method in readers.items():
        yield _time(rpc, given, partial(method, name))
    exported, copy = client.export(name), rig.name()
    steps: dict[str, Callable[[], object]] = {
        "`ImportInstrument`": lambda: client.import_(copy, exported),
        "`UpdateInstrument`": lambda: client.update(copy, size=2),
        "`HaltInstrument`": lambda: client.halt(copy),
        "`ResumeInstrument`": lambda: client.resume(copy),
        "`DeleteInstrument`": lambda: client.delete(copy),
    }
    jobs = {rpc: lambda step=step: [timed(step)] for rpc, step in steps.items()}
    for timing in interleaved(jobs, rig.size(5, 1)):
        yield Timed(timing, given)
    imported = client.import_(copy, exported)
    require(imported.decision == client.get(name).decision, "an import decides as its source")


def _loading(rig: Rig, client: Predictor, count: int, all_decisions: bool) -> Timing:
    times, prices, *_ = rig.prices.ticks(count)
    seconds = []
    for _ in range(3):
        client.create(name := rig.name(), SETTINGS)
        observe = partial(client.observe, name, times, prices, all_decisions=all_decisions)
        seconds.append(timed(observe))
        require(client.get(name).ticks == count, "every tick was accepted")
        client.delete(name)
    return Timing("`StreamDecisions`" if count > 32_768 else "`Observe`", seconds)


def predictor_calls(rig: Rig) -> Iterator[Figure]:
    many_ticks, many = rig.size((5_000_000, 2000), (50_000, 20))
    with deployment() as own:
        client = own.client
        small = rig.trained(client, rig.prices.ticks(10))
        yield _time("ListInstruments", "1 instrument", client.list)
        yield from _life_cycle(rig, client, small, "10 ticks learned")
        lz78 = SETTINGS.with_options(model="lz78")
        large = rig.trained(client, rig.prices.ticks(many_ticks), lz78)
        yield from _life_cycle(rig, client, large, f"`lz78`, {client.get(large).nodes:,} nodes")

        feed = Feed(rig, own)
        yield _time("Observe", "1 tick", feed.observe)
        with feed.stream() as exchange:
            yield _time("StreamDecisions", "1 tick", exchange)
        yield _time("StreamDecisions", "open a live feed", lambda: client.live(feed.name).close())
        feed.check()
        for count in (1000, 30_000, many_ticks):
            yield Timed(_loading(rig, client, count, False), f"{count:,} ticks")
        count = min(many_ticks, 1_000_000)
        yield Timed(_loading(rig, client, count, True), f"{count:,} ticks, every decision back")

        universe = Universe(rig, client, many)
        yield _time("Observe", f"one bar for {many:,} instruments", universe.send_bar)
        yield _time("ListInstruments", f"{len(client.list()):,} instruments", client.list)
        yield _time("CreateInstrument", "defaults", lambda: client.create(rig.name(), SETTINGS))
        yield Timed(repeated("/metrics", own.server.metrics, _SECONDS_EACH), "those instruments")


def _study(rig: Rig, markets: int, approaches: int, samples: int) -> list[Dataset]:
    times, prices, *_ = rig.prices.ticks(markets * samples)
    return [
        Dataset(f"M{number}", part, momentum(part, approaches), SETTINGS.costs, times[:samples])
        for number, part in enumerate(prices.reshape(markets, samples))
    ]


def evaluator_calls(rig: Rig) -> Iterator[Figure]:
    client, scale = rig.evaluator[1], rig.size(1, 20)
    for markets, approaches, samples in (
        (1, 1, 10),
        (1, 1, 10_000_000 // scale),
        (5, 40, 10_000 // scale),
        (1000 // scale, 1, 250),
        (1, 5000 // scale, 250),
        (5, 5000 // scale, 250),
    ):
        study = _study(rig, markets, approaches, samples)
        given = f"{markets:,} data sets × {approaches:,} approaches"
        yield _time("Evaluate", f"{given} × {samples:,} samples", partial(client.evaluate, study))
        served, local = client.evaluate(study), evaluate(study)
        require(served.rating == local.rating, "the server rates as this process does")
        if samples <= 250:
            yield _time("Rank", given, partial(client.rank, served.reports))
            require(client.rank(served.reports) == served.rating, "Rank rates as Evaluate does")
    for approaches, days in ((200 // scale, 250), (40 // scale, 10_000)):
        (market,) = _study(rig, 1, approaches, days)
        daily = replace(market, times=DAY * (2000 + np.arange(days)))
        given = f"{approaches} approaches × {days:,} days, with luck"
        yield _time("Evaluate", given, partial(client.evaluate, daily, luck=True))

    yield _time("Track", "open and close", lambda: client.track().close())
    for approaches, samples in ((1, 1), (40, 1), (1000 // scale, 1), (1, 1_000_000 // scale)):
        prices = rig.prices.ticks(samples).prices
        positions = momentum(prices, approaches)
        with client.track(rig.name(), approaches=list(positions)) as tracker:
            given = f"{approaches:,} approaches × {samples:,} samples a batch"
            yield _time("Track", given, partial(tracker.add, prices, positions))
