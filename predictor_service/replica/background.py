"""The work that no caller waits for: watching the store, snapshots, eviction and audit events."""

import logging
import threading
import time
from collections.abc import Callable

from predictor_service.replica.cache import Cache
from predictor_service.replica.counters import Counters
from predictor_service.replica.journal import Journal
from predictor_service.store.contract import Store
from predictor_service.telemetry.audit import Audit
from ticktree.errors import TicktreeError, Unavailable, Unsupported
from ticktree.runtime.logs import log, log_failure

_INSPECTION_SECONDS = 3.0
# Between two snapshots, so that hundreds falling due together do not crowd out ticks.
_SNAPSHOT_PAUSE_SECONDS = 0.002


class Background:
    def __init__(
        self, store: Store, cache: Cache, journal: Journal, counters: Counters, audit: Audit
    ) -> None:
        self._store, self._cache, self._journal = store, cache, journal
        self._counters, self._audit = counters, audit
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self._last_report: object = None

    def start(self) -> None:
        """Raises `Unsupported` for a store that must not be used. One that is down may come up."""
        if isinstance(error := self._inspect(), Unsupported):
            raise error
        self.repeat(self._inspect, 0.5)
        self.repeat(self._write_snapshots, 0.2)
        self.repeat(self._cache.trim, 1.0)
        self.repeat(self._audit.flush, 0.05)

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join(1.0)
        self._audit.flush()

    def repeat(self, action: Callable[[], object], seconds: float) -> None:
        def loop() -> None:
            while not self._stopping.wait(seconds):
                try:
                    action()
                except Exception as error:
                    log_failure("background_failed", error, action=action.__name__)

        self._threads.append(threading.Thread(target=loop, name=action.__name__, daemon=True))
        self._threads[-1].start()

    def _inspect(self) -> TicktreeError | None:
        counters = self._counters
        try:
            durable = self._store.inspect(time.monotonic() + _INSPECTION_SECONDS)
        except TicktreeError as error:
            counters.store_up = False
            self._report("store_unusable", logging.ERROR, reason=str(error))
            return error
        counters.store_up, counters.store_durable = True, durable
        if durable:
            self._report("store_ready", logging.INFO)
        else:
            reason = "Redis has appendonly off, so its restart would lose what was learned."
            self._report("store_not_durable", logging.WARNING, reason=reason)
        return None

    def _report(self, event: str, level: int, **fields: object) -> None:
        if (event, fields) != self._last_report:
            self._last_report = event, fields
            log(event, level, **fields)

    def _write_snapshots(self) -> None:
        journal = self._journal
        for copy in list(journal.snapshots_due):
            journal.snapshots_due.pop(copy, None)
            try:
                journal.write_snapshot(copy)
            except TicktreeError as error:
                if isinstance(error, Unavailable):
                    journal.snapshots_due[copy] = None
                self._counters.snapshot_errors += 1
                log("snapshot_failed", logging.WARNING, instrument=copy.name, reason=str(error))
                self._stopping.wait(1.0)
            if self._stopping.wait(_SNAPSHOT_PAUSE_SECONDS):
                return
