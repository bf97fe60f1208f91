"""Keeps copies level with the store's log, which is the one order that all replicas share."""

import logging
from collections.abc import Sequence
from operator import attrgetter
from time import monotonic, sleep

from predictor_service.core.instrument import Instrument
from predictor_service.formats import entries, snapshots
from predictor_service.replica.cache import Cache, CachedInstrument
from predictor_service.replica.tasks import Task
from predictor_service.store import heads
from predictor_service.store.contract import ENTRY_OVERHEAD, CatchUp, Reply, Request, Store, reading
from predictor_service.telemetry.counters import Counters
from ticktree.errors import DataLoss, NotFound, TicktreeError, Unavailable, Unsupported
from ticktree.names import check_name
from ticktree.runtime.logs import log

# A snapshot is due once the log outweighs both this and the last snapshot.
LEAST_LOG_BYTES = 64 * 1024
# The end of the log that outlives a snapshot, so that a replica just behind need not reload.
KEPT_LOG_BYTES = 32 * 1024
# Snapshots take turns, so one for a lost shard must soon give way.
_SNAPSHOT_SECONDS = 3.0
_SLOWEST_BYTES_A_SECOND = 2e6
# History pauses for this multiple of its working time, for so long after the last live tick.
_HISTORY_PAUSES, _LIVE_SECONDS, _LONGEST_PAUSE_SECONDS = 3, 0.1, 0.01

_by_name, _copy_of = attrgetter("name"), attrgetter("copy")


class Journal:
    def __init__(self, store: Store, cache: Cache, counters: Counters) -> None:
        self._store, self._cache, self._counters = store, cache, counters
        self.snapshots_due: dict[CachedInstrument, None] = {}
        self.live_at = 0.0

    def run(self, tasks: Sequence[Task], deadline: float) -> None:
        """Run tasks on different instruments together. Each ends done, or with its `error` set."""
        now, held = monotonic(), []
        try:
            # Locks are taken in order of name, so that two callers cannot block each other.
            for task in sorted(tasks, key=_by_name) if len(tasks) > 1 else tasks:
                copy = task.copy = self._cache[task.name]
                copy.used = now
                if copy.lock.acquire(False) or copy.lock.acquire(
                    True, max(deadline - monotonic(), 0)
                ):
                    held.append(task)
                else:
                    task.error = Unavailable(f"{task.name!r} is too busy to answer in time.")
            pending = self._round(held, deadline)
            while pending:
                if len(held) == 1 and held[0].is_history:
                    now = self._give_way(now)
                pending = self._round(pending, deadline, late=monotonic() >= deadline)
        except BaseException:
            for task in held:
                task.copy.instrument = None  # It may have been left half changed.
            raise
        finally:
            self._cache.release(map(_copy_of, held))

    def _give_way(self, busy_since: float) -> float:
        """While live ticks are coming, history leaves them most of the processor and the store."""
        now = monotonic()
        if now - self.live_at < _LIVE_SECONDS:
            sleep(min(_HISTORY_PAUSES * (now - busy_since), _LONGEST_PAUSE_SECONDS))
        return monotonic()

    def _round(self, tasks: list[Task], deadline: float, late: bool = False) -> list[Task]:
        """One round trip. Returns the tasks that need another.

        If it is `late`, only tasks that need none can still end well.
        """
        sent, requests = [], []
        for task in tasks:
            try:
                if late and not (task.fresh and task.copy.instrument):
                    raise _too_late(task.name)
                if request := self._request(task, deadline):
                    if late:
                        raise _too_late(task.name)
                    sent.append(task)
                    requests.append(request)
            except TicktreeError as error:
                task.error = error
        if not sent:
            return []
        start = monotonic()
        replies = self._store.exchange(requests, deadline)()
        self._counters.store_seconds.observe(monotonic() - start)
        pending = []
        for task, request, reply in zip(sent, requests, replies, strict=True):
            if not self.settle(task, request, reply):
                pending.append(task)
        return pending

    def settle(self, task: Task, request: Request, reply: Reply) -> bool:
        """Apply what the store said. Returns whether the task has ended, well or not."""
        try:
            return self._take(task, request, reply)
        except Unavailable as error:
            self._counters.store_errors += 1
            task.error = error
        except TicktreeError as error:
            task.copy.instrument, task.error = None, _about(task.name, error)
        return True

    def _request(self, task: Task, deadline: float) -> Request | None:
        """What to ask the store next, or None if that finished the task."""
        copy = task.copy
        instrument = copy.instrument or self._load(task, deadline)
        if task.loaded_at and not task.fresh:
            # Nothing may be appended to a log that turns out to be damaged, or too new to read.
            return reading(task.name, copy.head)
        try:
            entry = task.next_entry(instrument)
        except TicktreeError:
            if task.fresh:
                raise
            entry = b""
        if entry:
            epoch = copy.head[heads.EPOCH]
            if task.revises:
                epoch = heads.epoch(copy.generation, instrument.revision + 1)
            return task.name, copy.head, entry, epoch, heads.new_token()
        if not task.fresh:
            return reading(task.name, copy.head)
        task.finish(instrument)
        return None

    def _load(self, task: Task, deadline: float) -> Instrument:
        copy = task.copy
        try:
            loaded = self._store.load(check_name(task.name, "instrument"), deadline)
            if loaded is None:
                raise _not_found(task.name)
            head, snapshot = loaded
            heads.check(head)
            instrument = snapshots.decode(snapshot)
        except TicktreeError as error:
            raise _about(task.name, error) from None
        self._counters.reloads += 1
        self._cache.make_room(instrument.memory_bytes)
        copy.instrument, copy.head, copy.generation = instrument, head, heads.generation_of(head)
        copy.snapshot_bytes, copy.log_bytes, copy.log_entries = len(snapshot), 0, 0
        task.fresh, task.reloaded_in_vain, task.loaded_at = False, task.loaded_at == head, head
        return instrument

    def _take(self, task: Task, request: Request, reply: Reply) -> bool:
        _, known, sent, _, token = request
        if type(reply) is bytes:
            task.fresh = True
            return bool(sent) and self._apply(task, reply, sent, own=True)
        if not isinstance(reply, CatchUp):
            raise reply if isinstance(reply, TicktreeError) else _not_found(task.name)
        heads.check(reply.head)
        if reply.first != known:
            self._lose_track(task, reply)
            return False
        if not reply.entries:
            raise DataLoss("The end of the log is missing.")
        task.fresh = reply.entries[-1][0] == reply.head
        done = False
        for index, (head, entry) in enumerate(reply.entries, int(known[heads.INDEX]) + 1):
            heads.check(head)
            if int(head[heads.INDEX]) != index:
                raise DataLoss("An entry of the log is missing.")
            done |= self._apply(task, head, entry, own=head[heads.TOKEN] == token)
        return done

    def move_on(
        self, copy: CachedInstrument, head: bytes, entry: bytes, may_snapshot: bool
    ) -> None:
        """Count an entry that is about to be applied."""
        copy.head = head
        copy.log_entries += 1
        size = copy.log_bytes = copy.log_bytes + len(entry) + ENTRY_OVERHEAD
        if size > LEAST_LOG_BYTES and size > copy.snapshot_bytes and may_snapshot:
            self.snapshots_due[copy] = None

    def _apply(self, task: Task, head: bytes, entry: bytes, own: bool) -> bool:
        instrument = task.copy.instrument
        assert instrument is not None
        self.move_on(task.copy, head, entry, own or bool(task.loaded_at))
        if own:
            return task.landed(instrument, entry)
        entries.apply(instrument, entry)
        return False

    def _lose_track(self, task: Task, lag: CatchUp) -> None:
        """The copy's head is not in the log: it was trimmed, replaced, or lost."""
        copy, known = task.copy, task.copy.head
        copy.instrument = None
        if task.reloaded_in_vain and task.loaded_at == known:
            raise DataLoss("The log does not follow on from the snapshot.")
        trimmed = lag.first[heads.INDEX] > known[heads.INDEX]
        if lag.head[heads.LINEAGE] == known[heads.LINEAGE] and not trimmed:
            self._counters.rewinds += 1
            log(
                "log_went_backwards",
                logging.ERROR,
                instrument=task.name,
                entries_known=int(known[heads.INDEX]),
                entries_stored=int(lag.head[heads.INDEX]),
            )

    def write_snapshot(self, copy: CachedInstrument) -> None:
        """Only the copying of the arrays holds up the instrument's ticks."""
        with copy.lock:
            if copy.instrument is None or not copy.log_entries:
                return
            head, log_bytes, log_entries = copy.head, copy.log_bytes, copy.log_entries
            frozen = snapshots.freeze(copy.instrument)
        snapshot = snapshots.seal(frozen)
        snapshots.decode(snapshot)  # One that would not load must not take the log's place.
        deadline = monotonic() + _SNAPSHOT_SECONDS + len(snapshot) / _SLOWEST_BYTES_A_SECOND
        keep = log_entries * KEPT_LOG_BYTES // log_bytes
        if self._store.checkpoint(copy.name, snapshot, head, keep, deadline):
            self._counters.snapshots += 1
        with copy.lock:
            copy.snapshot_bytes = len(snapshot)
            copy.log_bytes = max(copy.log_bytes - log_bytes, 0)
            copy.log_entries = max(copy.log_entries - log_entries, 0)
            if copy.log_bytes <= max(len(snapshot), LEAST_LOG_BYTES):
                self.snapshots_due.pop(copy, None)


def _too_late(name: str) -> Unavailable:
    return Unavailable(f"The store did not catch {name!r} up in time.")


def _not_found(name: str) -> NotFound:
    return NotFound(f"There is no instrument called {name!r}.")


def _about(name: str, error: TicktreeError) -> TicktreeError:
    if isinstance(error, DataLoss | Unsupported):
        cause = str(error)
        return type(error)(f"Cannot read {name!r}: {cause[0].lower()}{cause[1:]}")
    return error
