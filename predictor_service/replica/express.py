"""The short way for live ticks: the journal's first round, with no task made for it.

It takes a batch only if nothing is unusual: the copy is loaded and free, and the ticks are few,
sound and new. A task deals with every other batch, and with any reply but a plain "appended".
"""

import threading
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any

import numpy as np

from predictor_service.core import batches, records
from predictor_service.formats import entries
from predictor_service.replica.cache import Cache, CachedInstrument, Observed
from predictor_service.replica.journal import Journal
from predictor_service.replica.tasks import LIVE_TICKS, Batch, Observe
from predictor_service.store.contract import Reply, Request, Store
from predictor_service.store.heads import EPOCH, new_token
from predictor_service.telemetry.audit import Audit
from predictor_service.telemetry.counters import Counters
from ticktree.errors import InvalidInput, TicktreeError

# A large bar goes in a few trips at once, so that the store works on one while the next is made.
_MOST_TRIPS, _LEAST_A_TRIP = 8, 64
_BLANK_OUTCOME = bytes(records.OUTCOME.itemsize)

# A batch's place in its message, its locked copy, its packed ticks, and whether the copy is
# behind what the caller has had acknowledged.
_Taken = tuple[int, CachedInstrument, bytes, bool]
_Trip = tuple[list[_Taken], list[Request], Callable[[], list[Reply]], float]


class _Scratch(threading.local):
    """What the kernel writes to. Making these afresh would take longer than a tick."""

    def __init__(self) -> None:
        outcome = bytearray(_BLANK_OUTCOME)
        rows = np.empty(LIVE_TICKS, records.ROW)
        self.parts = outcome, np.frombuffer(outcome, records.OUTCOME), rows


class Express:
    def __init__(
        self, store: Store, cache: Cache, journal: Journal, counters: Counters, audit: Audit
    ) -> None:
        self._store, self._cache, self._journal = store, cache, journal
        self._counters, self._audit = counters, audit
        self._scratch = _Scratch()

    def observe(
        self, given: Sequence[Batch], latest_ns: int, trigger: bool, deadline: float
    ) -> list[Observed | TicktreeError | None]:
        """What became of each batch, or None where a task must take it from the start."""
        count = size = len(given)
        if count > _LEAST_A_TRIP and self._store.wants_many_trips:
            size = max(_LEAST_A_TRIP, -(-count // _MOST_TRIPS))
        if count > 1:  # A shard that does not answer must leave time for the other shards' tasks.
            deadline -= max(deadline - monotonic(), 0) / 3
        done: list[Any] = [None] * count
        held: list[CachedInstrument] = []
        try:
            trips, start = [], 0
            while start < count:
                if trip := self._send(
                    given[start : start + size], start, held, latest_ns, deadline
                ):
                    trips.append(trip)
                start += size
            for trip in trips:
                self._land(trip, given, done, latest_ns, trigger)
        except BaseException:
            for copy in held:
                copy.instrument = None  # It may have been left half changed.
            raise
        finally:
            self._cache.release(held)
        return done

    def _send(
        self,
        part: Sequence[Batch],
        first: int,
        held: list[CachedInstrument],
        latest_ns: int,
        deadline: float,
    ) -> _Trip | None:
        taken, requests = [], []
        find, now, token = self._cache.get, monotonic(), new_token()  # Logs may share a token.
        for place, (name, _, generation, acknowledged, *columns) in enumerate(part, first):
            copy = find(name)
            if copy is None or len(columns[0]) > 8 * LIVE_TICKS or not copy.lock.acquire(False):
                continue
            held.append(copy)
            instrument, copy.used = copy.instrument, now
            if instrument is None:
                continue
            try:
                packed = batches.pack_bytes(columns)
                if not instrument.check(packed, latest_ns):
                    continue
            except InvalidInput:
                continue
            head, behind = copy.head, copy.lacks(generation, acknowledged)
            entry = (
                entries.of_ticks_after(packed, acknowledged) if behind else entries.of_ticks(packed)
            )
            taken.append((place, copy, packed, behind))
            requests.append((name, head, entry, head[EPOCH], token))
        if not requests:
            return None
        start = monotonic()
        return taken, requests, self._store.exchange(requests, deadline), start

    def _land(
        self, trip: _Trip, given: Sequence[Batch], done: list[Any], latest_ns: int, trigger: bool
    ) -> None:
        taken, requests, wait, start = trip
        outcome_bytes, outcome, rows = self._scratch.parts
        journal, replies = self._journal, wait()
        self._counters.store_seconds.observe(monotonic() - start)
        for (place, copy, packed, behind), request, reply in zip(
            taken, requests, replies, strict=True
        ):
            if type(reply) is bytes and not behind:
                journal.move_on(copy, reply, request[2], True)
                outcome_bytes[:] = _BLANK_OUTCOME
                if copy.instrument.advance(packed, outcome, rows, trigger):  # type: ignore[union-attr]
                    self._audit.traded(copy.name, outcome, rows)
                done[place] = copy.observed(bytes(outcome_bytes))
            else:
                task = Observe(given[place], latest_ns, False, trigger)
                task.copy = copy
                if journal.settle(task, request, reply):
                    done[place] = task.conclude(self._audit)
