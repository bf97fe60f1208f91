"""Many ticks at once: a bar for hundreds of instruments, and loading history."""

from collections.abc import Iterator
from dataclasses import replace

import ticktree
from benchmarks.feeds import Universe, check_decision
from benchmarks.figures import Comparison, Figure
from benchmarks.rig import SETTINGS, Rig
from benchmarks.timing import Round, back_to_back, interleaved, timed
from tests import harness
from ticktree.settings import Settings

_CONCURRENCIES = (1, 4, 16, 64, 256)


def bar(rig: Rig) -> Iterator[Figure]:
    instruments, calls = rig.size(500, 50), rig.size(1024, 256)
    universe = Universe(rig, rig.everysec.client, instruments)
    with (
        harness.predictor(rig.everysec.redis.url) as other,
        ticktree.Predictor(f"{rig.everysec.server.address},{other.address}", timeout=60) as both,
    ):
        harness.eventually(other.ready, 300)
        shared = Universe(rig, both, instruments)
        name = f"one bar for {instruments} instruments"
        jobs = {
            name: back_to_back(universe.send_bar, 20, 2),
            f"{name}, on two replicas in turn": back_to_back(shared.send_bar, 20, 2),
        }
        for count in _CONCURRENCIES:
            jobs[f"MLServer at its best, {count} calls at once"] = rig.mlserver.round(
                "concurrent_calls", calls, count
            )
        alone, in_turn, *peers = interleaved(jobs, rig.size(7, 1))
    universe.check()
    shared.check()
    best = replace(min(peers, key=lambda timing: timing.median), items=calls)
    yield Comparison(replace(alone, items=instruments), best, "as fast", 20)
    yield Comparison(replace(in_turn, items=instruments), best, "as fast")


def history(rig: Rig) -> Iterator[Figure]:
    client, ticks = rig.everysec.client, rig.prices.bars.rows(0, rig.size(10**9, 100_000))
    samples = rig.size(30_000, 5000)
    rig.river.call("prepare", ticks.prices[: samples + 7].tolist())

    def loading(settings: Settings) -> Round:
        def once() -> list[float]:
            client.create(name := rig.name(), settings)
            seconds = timed(lambda: client.observe(name, ticks.times_ns, ticks.prices))
            check_decision(client.get(name).decision, ticks, settings)
            client.delete(name)
            return [seconds]

        return once

    jobs = {
        "loading history, `mixture`": loading(SETTINGS),
        "loading history, `lz78`": loading(SETTINGS.with_options(model="lz78")),
        "river's softmax regression, in process": rig.river.round("learn"),
    }
    *timings, river = interleaved(jobs, rig.size(7, 1))
    for ours, goal in zip(timings, (25, 60), strict=True):
        ours = replace(ours, items=len(ticks.prices))
        yield Comparison(ours, replace(river, items=samples), "as fast", goal)
