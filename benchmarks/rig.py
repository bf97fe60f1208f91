"""What the benchmarks share. Each process starts when it is first needed."""

import itertools
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import ticktree
from benchmarks.peers import MLServer, Worker, environment
from benchmarks.prices import Prices
from tests import harness
from ticktree.settings import Settings
from ticktree.ticks import Ticks

T = TypeVar("T")

# The default model and style.
SETTINGS = Settings.from_options(cost_bps=0.01)


@dataclass(frozen=True)
class Deployment:
    """A predictor on a Redis of its own, and a client of it."""

    redis: harness.RedisServer
    server: harness.Service
    client: ticktree.Predictor


@contextmanager
def deployment(appendfsync: str = "everysec") -> Iterator[Deployment]:
    with (
        harness.RedisServer("--appendfsync", appendfsync) as redis,
        harness.predictor(redis.url) as server,
        ticktree.Predictor(server.address, timeout=60) as client,
    ):
        harness.eventually(server.ready, 300)
        yield Deployment(redis, server, client)


@contextmanager
def evaluator_deployment() -> Iterator[tuple[harness.Service, ticktree.Evaluator]]:
    with harness.evaluator() as server, ticktree.Evaluator(server.address, timeout=600) as client:
        harness.eventually(server.ready, 300)
        yield server, client


def peak_memory(server: harness.Service) -> int:
    """The most bytes that a process has had resident. This needs Linux."""
    status = Path(f"/proc/{server.pid}/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


class Rig(ExitStack):
    def __init__(self, data: Path | None, quick: bool) -> None:
        super().__init__()
        self.data, self.prices, self.quick = data, Prices.load(data), quick
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="ticktree-")))
        self._numbers = itertools.count()

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def name(self) -> str:
        """An instrument name that is not taken."""
        return f"I{next(self._numbers)}"

    def trained(
        self, client: ticktree.Predictor, ticks: Ticks, settings: Settings = SETTINGS
    ) -> str:
        """The name of a new instrument that has learned some ticks."""
        client.create(name := self.name(), settings)
        client.observe(name, ticks.times_ns, ticks.prices)
        return name

    @cached_property
    def everysec(self) -> Deployment:
        return self.enter_context(deployment())

    @cached_property
    def always(self) -> Deployment:
        return self.enter_context(deployment("always"))

    @cached_property
    def evaluator(self) -> tuple[harness.Service, ticktree.Evaluator]:
        return self.enter_context(evaluator_deployment())

    @cached_property
    def mlserver(self) -> Worker:
        """A client of MLServer, on MLServer's own generated stub."""
        server = self.enter_context(MLServer())
        client = self.enter_context(Worker("mlserver_client", environment("mlserver")))
        client.call("connect", f"127.0.0.1:{server.port}")
        return client

    @cached_property
    def river(self) -> Worker:
        return self.enter_context(Worker("river_softmax", environment("libraries")))

    @cached_property
    def vectorbt(self) -> Worker:
        return self.enter_context(Worker("vectorbt_kernels", environment("libraries")))
