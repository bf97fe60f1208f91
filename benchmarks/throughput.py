"""Many ticks at once: a bar for hundreds of instruments, and loading history."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.feeds import Universe, check_decision
from benchmarks.figures import Comparison, Figure
from benchmarks.rig import SETTINGS, Rig
from benchmarks.scale_rig import shipped
from benchmarks.timing import Round, back_to_back, interleaved, timed
from ticktree.settings import Settings

_CONCURRENCIES = (1, 4, 16, 64, 256)


def bar(rig: Rig) -> Iterator[Figure]:
    instruments, calls = rig.size(500, 50), rig.size(1024, 256)
    with shipped(rig) as own:
        servers = own.replica(), own.replica()
        universe = Universe(rig, own.client(servers[0]), instruments)
        shared = Universe(rig, own.client(*servers), instruments)
        name = f"one bar for {instruments} instruments"
        jobs = {
            name: back_to_back(universe.send_bar, 20, 2),
            f"{name}, on two replicas": back_to_back(shared.send_bar, 20, 2),
        }
        for count in _CONCURRENCIES:
            jobs[f"MLServer at its best, {count} calls at once"] = rig.mlserver.round(
                "concurrent_calls", calls, count
            )
        alone, routed, *peers = interleaved(jobs, rig.size(7, 1))
    universe.check()
    shared.check()
    best = replace(min(peers, key=lambda timing: timing.median), items=calls)
    yield Comparison(replace(alone, items=instruments), best, "as fast", 25)
    yield Comparison(replace(routed, items=instruments), best, "as fast")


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
