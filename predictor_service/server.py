"""Assembles and runs the predictor."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from prometheus_client import CollectorRegistry

from predictor_service.core.instrument import compile_kernels
from predictor_service.options import PredictorOptions
from predictor_service.predictor import Replica
from predictor_service.replica.background import Background
from predictor_service.rpc.servicer import SERVICE, PredictorServicer
from predictor_service.rpc.streams import POLL_SECONDS, Streams
from predictor_service.store import open_store
from predictor_service.telemetry.metrics import InstrumentMetrics
from ticktree.runtime import logs
from ticktree.runtime.server import Server
from ticktree.runtime.settings import ServerSettings


@contextmanager
def assembled(settings: ServerSettings, options: PredictorOptions) -> Iterator[Server]:
    """A server that has compiled its kernels and is ready to start."""
    registry = CollectorRegistry()
    with closing(open_store(options)) as store:
        replica = Replica(store, options, registry)

        def store_is_up() -> bool:
            return replica.counters.store_up

        registry.register(
            InstrumentMetrics(
                replica.names, replica.status, store_is_up, options.metric_instruments
            )
        )
        background = Background(
            store, replica.cache, replica.journal, replica.counters, replica.audit
        )
        streams = Streams(replica, settings.max_streams)
        try:
            background.start()
            background.repeat(streams.poll, POLL_SECONDS)
            compile_kernels()
            yield Server(
                settings,
                SERVICE,
                PredictorServicer(replica, streams).methods(),
                registry=registry,
                ready=store_is_up,
            )
        finally:
            background.stop()
            streams.close()
            logs.flush()


def serve(settings: ServerSettings, options: PredictorOptions) -> None:
    """Serve until SIGTERM or SIGINT."""
    with assembled(settings, options) as server:
        server.run()
