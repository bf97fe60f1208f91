"""Time and memory at ten times the size, and the figures for sizing a deployment."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.feeds import Feed, Universe
from benchmarks.figures import Figure, Growth, Size, require, require_close
from benchmarks.prices import momentum
from benchmarks.rig import SETTINGS, Deployment, Rig, deployment, evaluator_deployment, peak_memory
from benchmarks.timing import repeated, timed
from ticktree_lab.evaluation import evaluate, rank

# Longer than the predictor waits before it writes a snapshot that is due.
_QUIET_SECONDS = 1.0


def _settled_redis_bytes(own: Deployment) -> int:
    """The bytes of every key, once no more snapshots are being written."""
    before = -1
    while (written := own.server.metric("ticktree_snapshots_total")) != before:
        before = written
        time.sleep(_QUIET_SECONDS)
    with own.redis.client() as redis:
        return sum(redis.memory_usage(key, samples=0) or 0 for key in redis.scan_iter(count=1000))


def ticks(rig: Rig) -> Iterator[Figure]:
    """One instrument. `lz78` grows until its limit of nodes, so the tree is shown too."""
    sizes = rig.size((2_000_000, 20_000_000), (20_000, 200_000))
    for model in ("mixture", "lz78"):
        seconds, stored, memory, nodes = [], [], [], []
        with deployment() as own:
            for count in sizes:
                own.client.create(name := rig.name(), SETTINGS.with_options(model=model))
                times, prices, *_ = rig.prices.ticks(count)
                seconds.append(timed(partial(own.client.observe, name, times, prices)))
                stored.append(_settled_redis_bytes(own))
                memory.append(peak_memory(own.server))
                require((info := own.client.get(name)).ticks == count, "every tick was accepted")
                nodes.append(info.nodes)
                own.client.delete(name)
        yield Growth(f"`{model}`: time to load ticks", "s", sizes, seconds)
        yield Growth(f"`{model}`: the tree after those ticks", "nodes", sizes, nodes)
        yield Growth(f"`{model}`: Redis after those ticks", "bytes", sizes, stored)
        yield Growth(f"`{model}`: the predictor's peak memory", "bytes", sizes, memory)
        basis = f"measured, {sizes[1]:,} ticks"
        yield Size(
            f"history for each pod, `{model}`", "ticks a second", sizes[1] / seconds[1], basis
        )
        yield Size(f"Redis for one long-running `{model}` instrument", "bytes", stored[1], basis)


def instruments(rig: Rig) -> Iterator[Figure]:
    sizes, window = rig.size(((200, 2000), 3.0), ((10, 100), 0.3))
    bars, stored, memory = [], [], []
    for count in sizes:
        with deployment() as own:
            universe = Universe(rig, own.client, count)
            bars.append(repeated("", universe.send_bar, window).median)
            stored.append(_settled_redis_bytes(own))
            memory.append(peak_memory(own.server))
            universe.check()
    yield Growth("time of one bar for instruments", "s", sizes, bars)
    yield Growth("Redis for those instruments", "bytes", sizes, stored)
    yield Growth("the predictor's peak memory with them", "bytes", sizes, memory)

    each = (memory[1] - memory[0]) / (sizes[1] - sizes[0])
    slope = f"the slope from {sizes[0]:,} to {sizes[1]:,} instruments"
    yield Size(
        "predictor memory for each `mixture` instrument", "bytes", each, f"measured: {slope}"
    )
    empty = memory[0] - each * sizes[0]
    yield Size("predictor memory with none", "bytes", empty, "extrapolated from that slope")
    yield Size("predictor memory with 10,000", "bytes", empty + 10_000 * each, "extrapolated")
    young = "measured after about 2,000 ticks each"
    yield Size("Redis for each new `mixture` instrument", "bytes", stored[1] / sizes[1], young)
    basis = f"measured, one client, bars of {sizes[1]:,} instruments"
    yield Size("live ticks for each pod, in bars", "ticks a second", sizes[1] / bars[1], basis)
    feed = Feed(rig, rig.everysec)
    with feed.stream() as exchange:
        singles = repeated("", exchange, window, most=50_000).seconds
    feed.check()
    basis = "measured, one stream that waits for each reply"
    yield Size(
        "live ticks for each pod, singly", "ticks a second", len(singles) / sum(singles), basis
    )


def samples(rig: Rig) -> Iterator[Figure]:
    """One approach. The client holds the whole series, about 1 GB of it, and the server none."""
    sizes = rig.size((10_000_000, 100_000_000), (100_000, 1_000_000))
    bars = rig.prices.bars.prices
    prices = np.resize(bars, sizes[1])
    positions = np.resize(momentum(bars, 1)["momentum_0"].astype(np.int8), sizes[1])
    profits = []
    for rpc in ("Evaluate", "Track"):
        seconds, memory = [], []
        with evaluator_deployment() as (server, client):
            for count in sizes:
                start = time.perf_counter()
                if rpc == "Evaluate":
                    (report,) = evaluate(
                        prices[:count], positions[:count], evaluator=client
                    ).reports
                else:
                    with client.track() as tracker:
                        (report,) = tracker.add(prices[:count], positions[:count])
                seconds.append(time.perf_counter() - start)
                memory.append(peak_memory(server))
                require(report.samples == count, "every sample was counted")
        profits.append(report.net_profit)
        yield Growth(f"`{rpc}`: time of samples", "s", sizes, seconds)
        yield Growth(f"`{rpc}`: the evaluator's peak memory", "bytes", sizes, memory)
        basis = f"measured, one client, {sizes[1]:,} samples"
        yield Size(f"`{rpc}` for each pod", "samples a second", sizes[1] / seconds[1], basis)
    require_close("the net profits of Evaluate and Track", *profits)


def approaches(rig: Rig) -> Iterator[Figure]:
    sizes, prices = rig.size((500, 5000), (20, 200)), rig.prices.bars.prices[:5000]
    local, remote, ranking, memory = [], [], [], []
    with evaluator_deployment() as (server, client):
        for count in sizes:
            job = partial(evaluate, prices, momentum(prices, count), cost_bps=0.1)
            reports = job().reports
            local.append(repeated("", job, 1).median)
            remote.append(repeated("", partial(job, evaluator=client), 1).median)
            ranking.append(repeated("", partial(rank, reports, evaluator=client), 1).median)
            memory.append(peak_memory(server))
    yield Growth("time of approaches × 5,000 samples, in process", "s", sizes, local)
    yield Growth("the same through gRPC", "s", sizes, remote)
    yield Growth("time of `Rank` on their reports", "s", sizes, ranking)
    yield Growth("the evaluator's peak memory with them", "bytes", sizes, memory)
