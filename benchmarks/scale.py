"""Many messages, instruments and replicas, all as shipped: `appendfsync always`, TLS and tokens."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import Any

from benchmarks.feeds import check_decision, tick_request
from benchmarks.figures import Bounded, Comparison, Figure, Timed, Timing, require
from benchmarks.rig import SETTINGS, Rig
from benchmarks.scale_rig import Shipped, cpu_seconds, shipped
from benchmarks.timing import back_to_back, interleaved, on_schedule, timed
from predictor_service.core.instrument import Instrument
from predictor_service.formats import snapshots
from tests import harness
from ticktree import Predictor
from ticktree.decisions import Observed
from ticktree.ticks import Ticks
from ticktree.v1 import predictor_pb2 as pb
from ticktree.v1.predictor_pb2_grpc import PredictorServiceStub

_TICKS_A_SECOND = 200
_IMPORTS_AT_ONCE = 8


class Crowd:
    """Instruments that start as copies of one model past its warm-up, and get the same ticks.

    Importing a model is much quicker than training ten thousand of them.
    """

    _HISTORY, _MOST_LIVE = 2000, 100_000

    def __init__(self, rig: Rig, client: Predictor, count: int) -> None:
        self.ticks, self.sent = rig.prices.ticks(self._HISTORY + self._MOST_LIVE), self._HISTORY
        model = Instrument(SETTINGS)
        model.observe(self.ticks.rows(0, self.sent))
        self.names = [rig.name() for _ in range(count)]
        with ThreadPoolExecutor(_IMPORTS_AT_ONCE) as pool:
            list(pool.map(partial(client.import_, data=snapshots.encode(model)), self.names))

    def take(self, count: int) -> Ticks:
        """The next ticks, which every instrument must be sent."""
        self.sent += count
        return self.ticks.rows(self.sent - count, self.sent)

    def send_bar(self, client: Predictor) -> None:
        tick = self.take(1)
        prices = dict.fromkeys(self.names, float(tick.prices[0]))
        self._last = client.observe_bar(int(tick.times_ns[0]), prices)

    def check_bars(self) -> None:
        results = set(self._last.values())
        require(len(results) == 1 and type(last := results.pop()) is Observed, "all were alike")
        assert isinstance(last, Observed)
        check_decision(last.decision, self.ticks.rows(0, self.sent))

    def check(self, client: Predictor) -> None:
        for name in {self.names[0], self.names[-1]}:
            check_decision(client.get(name).decision, self.ticks.rows(0, self.sent))

    def one_tick_requests(self, count: int) -> list[pb.ObserveRequest]:
        (name,), ticks = self.names, self.take(count)
        return list(
            map(partial(tick_request, name), ticks.times_ns.tolist(), ticks.prices.tolist())
        )


@contextmanager
def _stream(own: Shipped, server: harness.Service) -> Iterator[Callable[[Any], Any]]:
    """A call that sends a request on one stream, and waits for its reply."""
    connection, requests = own.connection(server.address), SimpleQueue[Any]()
    with connection.channel() as channel:
        stub = PredictorServiceStub(channel)
        responses = stub.StreamDecisions(iter(requests.get, None), None, connection.metadata)

        def exchange(request: pb.ObserveRequest) -> pb.ObserveResponse:
            requests.put(request)
            return next(response for response in responses if not response.pushed)

        try:
            yield exchange
        finally:
            requests.put(None)


def pipelined(rig: Rig) -> Iterator[Figure]:
    """A client that sends one-tick messages without waiting for their replies."""
    count = rig.size(5000, 1000)
    with shipped(rig) as own:
        client = own.client(server := own.replica())
        crowd, connection = Crowd(rig, client, 1), own.connection(server.address)
        command = [sys.executable, "-m", "benchmarks.scale_echo", own.certificate, own.key]
        with (
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as echo,
            own.connection(echo.stdout.readline().decode()).channel() as bare,  # type: ignore[union-attr]
            connection.channel() as channel,
        ):
            message = tick_request(crowd.names[0], time.time_ns(), 100.0).SerializeToString()

            def echoed() -> list[float]:
                call: Any = bare.stream_stream("/echo/Echo")
                return [timed(lambda: list(call(iter([message] * count))))]

            def stored() -> list[float]:
                requests, replies = crowd.one_tick_requests(count), list[pb.ObserveResponse]()
                call = PredictorServiceStub(channel).StreamDecisions
                seconds = timed(
                    lambda: replies.extend(call(iter(requests), None, connection.metadata))
                )
                counts = [reply.results[0].ticks for reply in replies]
                wanted = list(range(crowd.sent - count + 1, crowd.sent + 1))
                require(counts == wanted, "each message had its own reply, in order")
                return [seconds]

            jobs = {"one-tick messages sent without waiting": stored, "a bare grpcio echo": echoed}
            ours, floor = interleaved(jobs, rig.size(7, 2))
        crowd.check(client)
    yield Comparison(replace(ours, items=count), replace(floor, items=count), "as fast", 0.6)


def one_feed(rig: Rig) -> Iterator[Figure]:
    """The server's side of a feed for many instruments, which has one message under way."""
    instruments, messages, idle_seconds = rig.size((500, 200, 10.0), (50, 10, 1.0))
    ticks_each = 5
    with shipped(rig) as own:
        client = own.client(server := own.replica())
        crowd, requests = Crowd(rig, client, instruments), []
        for _ in range(messages):
            ticks, request = crowd.take(ticks_each), pb.ObserveRequest(triggers=True)
            for name in crowd.names:
                request.batches.add(instrument=name, times_ns=ticks.times_ns, prices=ticks.prices)
            requests.append(request)
        with _stream(own, server) as exchange:
            seconds = sum(timed(partial(exchange, request)) for request in requests)
            own.settle(server)
            before = cpu_seconds(server.pid)
            time.sleep(idle_seconds)
            idle = (cpu_seconds(server.pid) - before) / idle_seconds
        crowd.check(client)
    name = f"the server's side of a feed for {instruments} instruments"
    rate = instruments * messages * ticks_each / seconds
    busy = f"{name}, {ticks_each} ticks of each in a message"
    yield Bounded(busy, "ticks a second", rate, 100_000, at_least=True)
    yield Bounded(f"{name}, idle", "% of a core", 100 * idle, 3)


def three_replicas(rig: Rig) -> Iterator[Figure]:
    instruments, bars = rig.size((1500, 40), (150, 30))
    with shipped(rig) as own:
        servers = [own.replica() for _ in range(3)]

        def cpu_for_a_bar(used: list[harness.Service]) -> Callable[[], list[float]]:
            client = own.client(*used)
            crowd = Crowd(rig, client, instruments)

            def busiest() -> list[float]:
                before = [cpu_seconds(each.pid) for each in used]
                for _ in range(bars):
                    crowd.send_bar(client)
                spent = [
                    cpu_seconds(each.pid) - was for each, was in zip(used, before, strict=True)
                ]
                crowd.check_bars()
                return [max(spent) / bars]

            return busiest

        name = f"processor time of the busiest of three replicas, for a bar of {instruments:,}"
        jobs = {name: cpu_for_a_bar(servers), "one replica alone": cpu_for_a_bar(servers[:1])}
        shared, alone = interleaved(jobs, rig.size(5, 1))
    yield Comparison(shared, alone, "as long", 0.45)


def large_bars(rig: Rig) -> Iterator[Figure]:
    """The most instruments that the default limits allow, against half as many."""
    timings = []
    for count in rig.size((10_000, 5000), (200, 100)):
        with shipped(rig) as own:
            crowd = Crowd(rig, client := own.client(own.replica()), count)
            seconds = back_to_back(partial(crowd.send_bar, client), 20, 2)()
            crowd.check_bars()
        timings.append(Timing(f"a bar for {count:,} instruments", seconds))
    yield Comparison(timings[0], timings[1], "as long", 2.5)


def cold_replica(rig: Rig) -> Iterator[Figure]:
    """A replica that has just started, and one that was running but has never seen them."""
    count = rig.size(5000, 100)
    with shipped(rig) as own:
        client, bystander = own.client(own.replica()), own.client(own.replica())
        crowd = Crowd(rig, client, count)
        warm = Timing("a warm replica", back_to_back(partial(crowd.send_bar, client), 20, 2)())
        start = time.perf_counter()
        new = own.client(own.replica())
        until_ready = Timing("`ticktree predictor` until ready", [time.perf_counter() - start])
        name = f"first bar for {count:,} instruments"
        firsts = [
            Timing(f"{whose} {name}", [timed(partial(crowd.send_bar, each))])
            for whose, each in (("a new replica's", new), ("an idle replica's", bystander))
        ]
        crowd.check_bars()
    yield Comparison(firsts[0], warm, "as long", 10)
    yield Comparison(firsts[1], warm, "as long", 10)
    yield Timed(until_ready, f"{count:,} instruments to load")


def scraped(rig: Rig) -> Iterator[Figure]:
    """Ticks on a fixed schedule, while the metrics of many instruments are read and while not."""
    count = rig.size(1000, 20)
    with shipped(rig) as own, ThreadPoolExecutor(1) as scraper:
        client = own.client(server := own.replica())
        Crowd(rig, client, count - 1)
        crowd = Crowd(rig, client, 1)
        with _stream(own, server) as exchange:

            def idle(ticks: int = _TICKS_A_SECOND) -> list[float]:
                requests = iter(lambda: crowd.one_tick_requests(1)[0], None)
                return on_schedule(lambda: exchange(next(requests)), ticks, _TICKS_A_SECOND)

            def during_scrapes() -> list[float]:
                """One scrape follows another, so that every tick meets one."""
                done = False

                def scrape() -> None:
                    while not done:
                        text = own.metrics(server)
                        require(text.count("instrument_position{") == count, "all were read")

                scraping = scraper.submit(scrape)
                try:
                    return idle(rig.size(3, 1) * _TICKS_A_SECOND)
                finally:
                    done = True
                    scraping.result()

            name = f"{_TICKS_A_SECOND} ticks a second, during a scrape of {count:,} instruments"
            jobs = {name: during_scrapes, "the same, idle": partial(idle, 3 * _TICKS_A_SECOND)}
            busy, calm = interleaved(jobs, rig.size(5, 1))
        crowd.check(client)
    yield Comparison(busy, calm, "as long", 2, "p99")
