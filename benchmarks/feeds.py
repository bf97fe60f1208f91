"""Instruments that are fed one tick at a time, and checked against an offline replay."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

import grpc

from benchmarks.figures import require, require_close
from benchmarks.rig import SETTINGS, Deployment, Rig
from predictor_service.core.instrument import Instrument, decisions_of
from ticktree.decisions import Decision
from ticktree.settings import Settings
from ticktree.ticks import Ticks
from ticktree.v1 import predictor_pb2 as pb
from ticktree.v1.predictor_pb2_grpc import PredictorServiceStub

_HISTORY = 100_000
_MOST_LIVE_TICKS = 100_000


def check_decision(decision: Decision, ticks: Ticks, settings: Settings = SETTINGS) -> None:
    """Require the decision that one process makes after the same ticks."""
    offline = Instrument(settings)
    offline.observe(ticks)
    require(decision == offline.decision, f"{decision} is the offline {offline.decision}")


class Feed:
    """A trained instrument, its next ticks, and the positions that they were answered with."""

    def __init__(self, rig: Rig, deployment: Deployment) -> None:
        self.client, self._address = deployment.client, deployment.server.address
        self._ticks = rig.prices.ticks(_HISTORY + _MOST_LIVE_TICKS)
        self.name = rig.trained(self.client, self._ticks.rows(0, _HISTORY))
        live = self._ticks.rows(_HISTORY, _HISTORY + _MOST_LIVE_TICKS)
        self.ticks = zip(live.times_ns.tolist(), live.prices.tolist(), strict=True)
        self.positions: list[float] = []

    def observe(self) -> None:
        self.positions.append(self.client.observe(self.name, *next(self.ticks)).decision.position)

    @contextmanager
    def stream(self) -> Iterator[Callable[[], None]]:
        """A call that sends the next tick through the generated stub and reads the decision."""
        requests: SimpleQueue[Any] = SimpleQueue()
        with grpc.insecure_channel(self._address) as channel:
            responses = PredictorServiceStub(channel).StreamDecisions(iter(requests.get, None))

            def exchange() -> None:
                requests.put(tick_request(self.name, *next(self.ticks)))
                while (response := next(responses)).pushed:
                    pass
                self.positions.append(response.results[0].decision.position)

            try:
                yield exchange
            finally:
                requests.put(None)

    def check(self) -> None:
        sent = self._ticks.rows(0, _HISTORY + len(self.positions))
        offline = decisions_of(Instrument(SETTINGS).observe(sent)).positions[_HISTORY:]
        require_close("the live and the offline positions", self.positions, offline)
        check_decision(self.client.get(self.name).decision, sent)


def tick_request(name: str, time_ns: int, price: float) -> pb.ObserveRequest:
    request = pb.ObserveRequest()
    request.batches.add(instrument=name, times_ns=(time_ns,), prices=(price,))
    return request


class Universe:
    """Many instruments past their warm-up, which get one bar each in one message."""

    _HISTORY = 2000

    def __init__(self, rig: Rig, client: Any, count: int, settings: Settings = SETTINGS) -> None:
        self._client, self._settings, self._sent = client, settings, self._HISTORY
        self._ticks = rig.prices.ticks(count + 10 * self._HISTORY)
        self._prices = self._ticks.prices.tolist()
        self.names = [rig.trained(client, self._so_far(n), settings) for n in range(count)]

    def _so_far(self, number: int) -> Ticks:
        return Ticks(self._ticks.times_ns[: self._sent], self._ticks.prices[number:][: self._sent])

    def send_bar(self) -> None:
        prices = self._prices[self._sent : self._sent + len(self.names)]
        bar = dict(zip(self.names, prices, strict=True))
        self._last = self._client.observe_bar(int(self._ticks.times_ns[self._sent]), bar)
        self._sent += 1

    def check(self) -> None:
        for number, name in enumerate(self.names):
            check_decision(self._last[name].decision, self._so_far(number), self._settings)
