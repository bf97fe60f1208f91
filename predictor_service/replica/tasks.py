"""What callers want done to an instrument, in the terms that the journal runs."""

from collections.abc import Callable
from time import time_ns
from typing import Generic, TypeVar

import numpy as np

from predictor_service.core import batches, records
from predictor_service.core.instrument import NO_ROWS, Instrument, new_outcome
from predictor_service.formats import entries
from predictor_service.replica.cache import CachedInstrument, Observed
from predictor_service.telemetry.audit import Audit
from ticktree.errors import DataLoss, TicktreeError
from ticktree.settings import Settings

T = TypeVar("T")

# Redis runs one command at a time, so a larger entry would hold up every other caller.
ENTRY_BYTES = 64 * 1024
# A longer batch is history, whose changes of position nobody traded on.
LIVE_TICKS = 256

# A TickBatch's instrument, first row, acknowledged generation and acknowledged ticks; and then
# the bytes of each column of `Ticks`, of which one that is absent is empty.
Batch = tuple[str, int, int, int, *tuple[bytes, ...]]


class Task:
    """Work on one instrument, whose copy is locked throughout. By itself, it just catches up."""

    # Whether its entries start a new revision.
    revises = False
    is_history = False
    # Whether the copy has been level with the store since the task began.
    fresh = False
    error: TicktreeError | None = None
    # The journal's notes: the locked copy, the head of the snapshot that this task last loaded,
    # and whether it had loaded that same one before.
    copy: CachedInstrument
    loaded_at = b""
    reloaded_in_vain = False

    def __init__(self, name: str) -> None:
        self.name = name

    def next_entry(self, instrument: Instrument) -> bytes:
        """An entry to append, or b"". An error counts only once the copy is fresh."""
        return b""

    def landed(self, instrument: Instrument, entry: bytes) -> bool:
        """Apply the entry, which the store has confirmed. Returns whether the task is done."""
        entries.apply(instrument, entry)
        self.finish(instrument)
        return True

    def finish(self, instrument: Instrument) -> None:
        """Take the answer from a fresh copy."""


class Read(Task, Generic[T]):
    value: T

    def __init__(self, name: str, read: Callable[[Instrument, CachedInstrument], T]) -> None:
        self.name, self._read = name, read

    def finish(self, instrument: Instrument) -> None:
        self.value = self._read(instrument, self.copy)


class Change(Read[T]):
    """Moves to the settings and halt that `plan` gives, unless they hold already."""

    revises = True

    def __init__(
        self,
        name: str,
        plan: Callable[[Instrument, CachedInstrument], tuple[Settings, bool]],
        read: Callable[[Instrument, CachedInstrument], T],
    ) -> None:
        super().__init__(name, read)
        self._plan = plan
        self.changed = False

    def next_entry(self, instrument: Instrument) -> bytes:
        wanted = self._plan(instrument, self.copy)
        if wanted == (instrument.settings, instrument.halted):
            return b""
        return entries.of_change(instrument, *wanted)

    def landed(self, instrument: Instrument, entry: bytes) -> bool:
        self.settings_before, self.position_before = (
            instrument.settings,
            instrument.decision.position,
        )
        self.changed = True
        return super().landed(instrument, entry)


class Observe(Task):
    """Stores and applies a batch of ticks, which is checked whole before any of it is stored."""

    validate_only = False
    _changes = 0
    # The next part to store, and the generation that all parts were checked against.
    _next = _checked_for = 0
    _observed: Observed

    def __init__(self, batch: Batch, latest_ns: int, all_decisions: bool, trigger: bool) -> None:
        self.name, self.first_row, self._generation, self._acknowledged, *columns = batch
        self._latest_ns, self._trigger = latest_ns, trigger
        self.count = count = len(columns[0]) // 8
        self.outcome = new_outcome()
        if count <= LIVE_TICKS:
            self._parts, self._part_rows = [batches.pack_bytes(columns)], count
            self.rows = np.frombuffer(bytearray(count * records.ROW.itemsize), records.ROW)
        else:
            self.is_history = True
            self._parts, self._part_rows = batches.pack_in_parts(columns, ENTRY_BYTES)
            self.rows = np.empty(count, records.ROW) if all_decisions else NO_ROWS

    def next_entry(self, instrument: Instrument) -> bytes:
        generation = self.copy.generation
        behind = self.copy.lacks(self._generation, self._acknowledged)
        if behind and self.fresh:
            raise DataLoss(
                f"The store has lost ticks of {self.name!r}: it has {instrument.ticks:,} of the "
                f"{self._acknowledged:,} acknowledged; send again those after time "
                f"{instrument.decision.time_ns}."
            )
        if len(self._parts) > 1 and self._checked_for != generation:
            for part in range(self._next, len(self._parts)):
                self._check(instrument, part)
            self._checked_for = generation
        while self._next < len(self._parts):
            any_new = self._check(instrument, self._next)
            if self.validate_only:
                break
            if any_new and behind:
                return entries.of_ticks_after(self._parts[self._next], self._acknowledged)
            if any_new:
                return entries.of_ticks(self._parts[self._next])
            # Old ticks change nothing, so they need no place in the log.
            if not self.fresh:
                break
            self._advance(instrument, self._parts[self._next])
        return b""

    def _check(self, instrument: Instrument, part: int) -> bool:
        first_row = self.first_row + part * self._part_rows
        return instrument.check(self._parts[part], self._latest_ns, first_row)

    def _advance(self, instrument: Instrument, packed: bytes) -> None:
        self._changes += instrument.advance(packed, self.outcome, self.rows, self._trigger)
        self._next += 1

    def landed(self, instrument: Instrument, entry: bytes) -> bool:
        if self.copy.lacks(self._generation, self._acknowledged):
            return False  # The entry does nothing, and `next_entry` says why.
        self._advance(instrument, self._parts[self._next])
        if self._next < len(self._parts):
            return False
        self.finish(instrument)
        return True

    def finish(self, instrument: Instrument) -> None:
        if self.validate_only:
            self._advance(instrument, batches.NO_TICKS)
        if not self.count and (flat := instrument.flat_by_clock(time_ns())) is not None:
            self.outcome["decision"], self.outcome["has_trigger"] = flat, False
        self._observed = self.copy.observed(self.outcome.tobytes())

    def conclude(self, audit: Audit) -> Observed | TicktreeError:
        """Once it has run: put its changes of position on record, and say how it ended."""
        if self._changes and self.is_history:
            audit.loaded(self.name, self.outcome)
        elif self._changes:
            audit.traded(self.name, self.outcome, self.rows)
        return self.error or self._observed
