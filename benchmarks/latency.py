"""One tick at a time: streams and unary calls, idle and under load."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue
from typing import Any

import grpc
import numpy as np

from benchmarks.feeds import Feed, tick_request
from benchmarks.figures import Comparison, Figure, Timing, require
from benchmarks.peers import Worker
from benchmarks.rig import SETTINGS, Rig
from benchmarks.timing import Round, back_to_back, interleaved, on_schedule
from ticktree.client.live import LiveFeed

_CALLS_A_ROUND = 250
_SCHEDULED_A_SECOND = 500


def _beside_mlserver(rig: Rig, jobs: dict[str, Round]) -> list[Timing]:
    """The jobs' timings, and last MLServer's."""
    mlserver = rig.mlserver.round("calls", _CALLS_A_ROUND)
    return interleaved(jobs | {"MLServer call": mlserver}, rig.size(20, 2))


def _rounds(calls: dict[str, Callable[[], object]]) -> dict[str, Round]:
    return {name: back_to_back(call, _CALLS_A_ROUND) for name, call in calls.items()}


@contextmanager
def _echo() -> Iterator[Callable[[], None]]:
    """A call that has a bare grpcio server in another process echo one tick's bytes."""
    requests: SimpleQueue[Any] = SimpleQueue()
    message = tick_request("I0", 2**60, 100.0).SerializeToString()
    with Worker("echo") as server, grpc.insecure_channel(server.call("start")) as channel:
        responses: Any = channel.stream_stream("/echo/Echo")(iter(requests.get, None))

        def exchange() -> None:
            requests.put(message)
            require(next(responses) == message, "the echo is what was sent")

        try:
            yield exchange
        finally:
            requests.put(None)


def _round_trip(feed: Feed, live: LiveFeed) -> Callable[[], None]:
    def exchange() -> None:
        feed.positions.append(live.on_price(*next(feed.ticks)))
        live.flush()

    return exchange


def stream(rig: Rig) -> Iterator[Figure]:
    calls: dict[str, Callable[[], object]] = {}
    feeds: list[Feed] = []
    with ExitStack() as stack:
        for fsync, deployment in (("everysec", rig.everysec), ("always", rig.always)):
            raw, fed = Feed(rig, deployment), Feed(rig, deployment)
            feeds += raw, fed
            live = stack.enter_context(fed.client.live(fed.name, embedded=False))
            calls[f"tick to stored decision, stub, `{fsync}`"] = stack.enter_context(raw.stream())
            calls[f"tick to stored decision, live feed, `{fsync}`"] = _round_trip(fed, live)
        calls["grpcio stream echo"] = stack.enter_context(_echo())
        stub, feed, *durable, echo, mlserver = _beside_mlserver(rig, _rounds(calls))
    for each in feeds:
        each.check()
    for ours in (stub, feed):
        yield Comparison(ours, mlserver, "as long", 0.5)
        yield Comparison(ours, mlserver, "as long", 0.5, "p99")
        yield Comparison(ours, echo, "as long", 1.7 if ours is stub else None)
    for ours in durable:
        yield Comparison(ours, mlserver, "as long")


def unary(rig: Rig) -> Iterator[Figure]:
    feed = Feed(rig, rig.everysec)
    calls: dict[str, Callable[[], object]] = {
        "unary `Observe`": feed.observe,
        "unary `Predict`": lambda: feed.client.predict(feed.name),
        "unary `GetPosition`": lambda: feed.client.position(feed.name),
    }
    *timings, mlserver = _beside_mlserver(rig, _rounds(calls))
    feed.check()
    stored = feed.client.get(feed.name).decision
    for answer in (feed.client.predict(feed.name), feed.client.position(feed.name)):
        require(answer.decision == stored, f"{answer.decision} is the stored {stored}")
    for ours in timings:
        yield Comparison(ours, mlserver, "as fast", 1)


def loaded(rig: Rig) -> Iterator[Figure]:
    """Ticks on a fixed schedule, with and without another process loading history."""
    deployment = rig.everysec
    feed, rounds = Feed(rig, deployment), rig.size(10, 1)
    np.save(file := rig.folder / "history.npy", rig.prices.bars.prices)
    deployment.client.create(history := rig.name(), SETTINGS)

    def snapshots() -> float:
        return float(deployment.server.metric("ticktree_snapshots_total") or 0)

    before, rates = snapshots(), []
    with feed.stream() as exchange, Worker("history_loader") as loader:
        loader.call("prepare", deployment.server.address, history, str(file))

        def idle() -> list[float]:
            return on_schedule(exchange, _SCHEDULED_A_SECOND, _SCHEDULED_A_SECOND)

        def under_load() -> list[float]:
            loader.call("start")
            delays = idle()
            rates.append(loader.call("stop"))
            return delays

        calm, busy = interleaved({"the same, idle": idle, "busy": under_load}, rounds)
    feed.check()
    # On a machine that is busy anyway, the ratio would look good for the wrong reason.
    kept_up = calm.median < 1 / _SCHEDULED_A_SECOND
    require(kept_up or rig.quick, "the schedule was kept when idle")
    require(written := snapshots() - before, "snapshots were written under load")
    name = (
        f"{_SCHEDULED_A_SECOND} ticks a second on a schedule, while another client loads"
        f" {np.median(rates) / 1e6:.1f} million a second ({written:.0f} snapshots)"
    )
    yield Comparison(Timing(name, busy.seconds), calm, "as long", 3, "p99")
