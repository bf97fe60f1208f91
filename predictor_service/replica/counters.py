"""This replica's own counts and timings."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from predictor_service.replica.cache import Cache
from ticktree.runtime.metrics import LatencyHistogram

_COUNTS = {
    "ticks_received": "Ticks received by this replica.",
    "batch_errors": "Batches of ticks that failed.",
    "store_errors": "Reads and writes that the store did not confirm.",
    "snapshots": "Snapshots installed.",
    "snapshot_errors": "Snapshots that could not be written.",
    "reloads": "Instruments loaded from a snapshot.",
    "rewinds": "Times that a log was found to have gone backwards.",
}


class Counters:
    def __init__(self, registry: CollectorRegistry, cache: Cache) -> None:
        self._cache = cache
        self.ticks_received = self.batch_errors = self.store_errors = 0
        self.snapshots = self.snapshot_errors = self.reloads = self.rewinds = 0
        self.store_up = self.store_durable = False
        self.store_seconds = LatencyHistogram(
            "ticktree_store_seconds", "Time of a round trip to the store's log.", registry
        )
        self.decision_seconds = LatencyHistogram(
            "ticktree_decision_seconds", "Time from a message of live ticks to its reply.", registry
        )
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        cache = self._cache
        for name, help in _COUNTS.items():
            yield CounterMetricFamily(f"ticktree_{name}", help, getattr(self, name))
        yield CounterMetricFamily("ticktree_evictions", "Copies evicted.", cache.evictions)
        for name, help, value in (
            ("store_up", "1 while the store can be used.", self.store_up),
            (
                "store_durable",
                "1 if the store keeps its data across a restart.",
                self.store_durable,
            ),
            ("cached_instruments", "Instruments in this replica's memory.", len(cache)),
            ("cache_bytes", "Memory of the cached instruments' arrays.", cache.memory_bytes),
        ):
            yield GaugeMetricFamily(f"ticktree_{name}", help, value)
