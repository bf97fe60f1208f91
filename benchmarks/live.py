"""Live feeds as they are shipped, with a style that trades: bursts, lone ticks and many markets."""

import os
import time
from collections.abc import Iterator
from time import perf_counter
from typing import Any

import numpy as np

import ticktree
from benchmarks.bursts import Burst, bursts
from benchmarks.feeds import check_decision
from benchmarks.figures import Bounded, Comparison, Figure, Timing, require, require_close, shown
from benchmarks.peers import Worker
from benchmarks.rig import Rig
from benchmarks.scale_rig import cpu_seconds, shipped
from benchmarks.timing import WARM_UP_CALLS, Round, interleaved, when_due
from predictor_service.core.instrument import Instrument, decisions_of
from ticktree.client.live import LiveFeed
from ticktree.settings import Settings
from ticktree.ticks import Ticks

# The default model. Unlike the default style, this one holds a position on real prices.
TRADING = Settings.from_options(style="aggressive", threshold_bps=0.01)

_CALLS_A_ROUND = 250
# Longer than the feed takes to store a tick, so that each one finds it idle.
_APART_SECONDS = 0.01
_HISTORY = 2000


def _check(client: ticktree.Predictor, name: str, before: Ticks, ticks: Ticks, told: Any) -> int:
    """Require the answers and the stored state of one process. Returns the changes of position."""
    offline = Instrument(TRADING)
    offline.observe(before)
    positions = decisions_of(offline.observe(ticks)).positions
    require_close("the live and the offline positions", told, positions)
    stored = client.get(name)
    require((stored.ticks, stored.decision) == (offline.ticks, offline.decision), "all is stored")
    return int(np.count_nonzero(np.diff(positions)))


def burst(rig: Rig) -> Iterator[Figure]:
    """Ticks at the times at which they arrived, in both ways of working and to river."""
    with shipped(rig) as deployment:
        client = deployment.client(deployment.replica())
        for each in bursts(rig.data, rig.size(30, 2)):
            embedded, triggers = (_replay(rig, client, each, way) for way in (True, False))
            prices = [*each.history.prices[-_HISTORY:].tolist(), *each.ticks.prices.tolist()]
            rig.river.call("prepare", prices)
            river = Timing("river, in the same process", rig.river.call("replay", each.due))
            yield Comparison(embedded, river, "as long", 0.5)
            yield Comparison(embedded, river, "as long", 0.5, "p99")
            yield Comparison(triggers, river, "as long")
            floor = when_due(lambda _: None, each.due)
            name = f"{each.description}, doing nothing: the time to wake up"
            yield Comparison(Timing(name, floor), river, "as long")


def _replay(rig: Rig, client: ticktree.Predictor, burst: Burst, embedded: bool) -> Timing:
    client.create(name := rig.name(), TRADING)
    client.observe(name, **burst.history._asdict())
    ticks, told = burst.ticks, []
    times, prices = ticks.times_ns.tolist(), ticks.prices.tolist()
    quotes: list[dict[str, float]] = [{}] * len(times)
    if ticks.bids is not None and ticks.asks is not None:
        pairs = zip(ticks.bids.tolist(), ticks.asks.tolist(), strict=True)
        quotes = [{"bid": bid, "ask": ask} for bid, ask in pairs]
    with client.live(name, embedded=embedded) as feed:
        delays = when_due(
            lambda row: told.append(feed.on_price(times[row], prices[row], **quotes[row])),
            burst.due,
        )
    changes = _check(client, name, burst.history, ticks, told)
    require(any(told), "a position was held")
    way = "embedded" if embedded else "by triggers"
    return Timing(f"{burst.description}, {way}, changes of position: {changes:,}", delays)


class _LoneTicks:
    """A feed whose ticks each come once the one before has been stored."""

    def __init__(self, feed: LiveFeed, ticks: Ticks, pause: float, peeking: bool) -> None:
        self.feed, self._pause, self._peeking, self.told = feed, pause, peeking, list[float]()
        self._ticks = zip(ticks.times_ns.tolist(), ticks.prices.tolist(), strict=True)

    def _one(self) -> float:
        feed, peeking, (time_ns, price) = self.feed, self._peeking, next(self._ticks)
        start = perf_counter()
        peeked = feed.peek(time_ns, price) if peeking else None
        position = feed.on_price(time_ns, price) if peeked is None else peeked
        seconds = perf_counter() - start
        if peeked is not None:
            require(feed.on_price(time_ns, price) == peeked, "peek agrees with on_price")
        self.told.append(position)
        feed.flush()
        if self._pause:
            time.sleep(self._pause)
        return seconds

    def round(self) -> list[float]:
        return [self._one() for _ in range(WARM_UP_CALLS + _CALLS_A_ROUND)][WARM_UP_CALLS:]


def far_apart(rig: Rig) -> Iterator[Figure]:
    rounds = rig.size(10, 1)
    count = rounds * (WARM_UP_CALLS + _CALLS_A_ROUND)
    ticks = rig.prices.ticks(100_000 + count)
    history, live = ticks.rows(0, 100_000), ticks.rows(100_000, 100_000 + count)
    ways = {
        "`on_price`, embedded, once the last tick is stored": (True, 0.0, False),
        f"the same, after a sleep of {shown(_APART_SECONDS)}": (True, _APART_SECONDS, False),
        "`on_price`, by triggers, once the last tick is stored": (False, 0.0, False),
        "`peek`, once the last tick is stored": (True, 0.0, True),
    }
    with shipped(rig) as deployment:
        client, feeds = deployment.client(deployment.replica()), {}
        for title, (embedded, pause, peeking) in ways.items():
            feed = client.live(rig.trained(client, history, TRADING), embedded=embedded)
            feeds[title] = _LoneTicks(feed, live, pause, peeking)
        jobs: dict[str, Round] = {title: each.round for title, each in feeds.items()}
        jobs["MLServer call"] = rig.mlserver.round("calls", _CALLS_A_ROUND)
        *timings, mlserver = interleaved(jobs, rounds)
        for each in feeds.values():
            each.feed.close()
            _check(client, each.feed.name, history, live, each.told)
    for ours, (embedded, _, _) in zip(timings, ways.values(), strict=True):
        yield Comparison(ours, mlserver, "as fast", 100 if embedded else None)


def many(rig: Rig) -> Iterator[Figure]:
    """Ticks of every instrument in turn, timed until the last is stored; and then no ticks."""
    count, rows, idle_seconds = rig.size(500, 20), rig.size(2000, 50), rig.size(10, 1)
    ticks = rig.prices.ticks(_HISTORY + rows + count)
    times, prices = ticks.times_ns.tolist(), ticks.prices.tolist()

    def market(number: int, length: int) -> Ticks:
        return Ticks(ticks.times_ns[:length], ticks.prices[number : number + length])

    with shipped(rig) as deployment:
        client = deployment.client(server := deployment.replica())
        names = [rig.trained(client, market(n, _HISTORY), TRADING) for n in range(count)]
        deployment.settle(server)
        with client.live_many(names, embedded=True) as feed:
            start = perf_counter()
            for row in range(_HISTORY, _HISTORY + rows):
                time_ns = times[row]
                for name, price in zip(names, prices[row : row + count], strict=True):
                    feed.on_price(name, time_ns, price)
            feed.flush()
            rate = count * rows / (perf_counter() - start)
            for number, name in enumerate(names):
                check_decision(feed.decision(name), market(number, _HISTORY + rows), TRADING)
                require(client.get(name).ticks == _HISTORY + rows, "every tick is stored")
        deployment.settle(server)
        with Worker("idle_feed") as trader:
            options = {key: str(value) for key, value in deployment.options.items()}
            pid = trader.call("open_feed", server.address, options, names)
            before = [cpu_seconds(each) for each in (pid, server.pid)]
            time.sleep(idle_seconds)
            used = np.subtract([cpu_seconds(each) for each in (pid, server.pid)], before)
            threads = trader.call("threads")
            native = len(os.listdir(f"/proc/{pid}/task"))
    title = f"{count} instruments on one feed"
    yield Bounded(f"{title}, all stored", "ticks a second", rate, 100_000, at_least=True)
    name = f"{title}, idle: Python's threads ({native} with gRPC's and NumPy's own)"
    yield Bounded(name, "threads", threads, 12)
    for where, seconds in zip(("the client", "the server"), used, strict=True):
        yield Bounded(f"{title}, idle: {where}", "% of a core", 100 * seconds / idle_seconds, 3)
