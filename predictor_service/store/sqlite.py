"""The embedded store: one SQLite file, which several processes may share."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from predictor_service.store import heads
from predictor_service.store.contract import (
    ENTRY_OVERHEAD,
    PAGE_BYTES,
    CatchUp,
    Logged,
    Reply,
    Request,
)
from ticktree.errors import InvalidInput, Unavailable, Unsupported

_SCHEMA_VERSION = 1
_SCHEMA = (
    "CREATE TABLE heads (name TEXT PRIMARY KEY, head BLOB NOT NULL)",
    "CREATE TABLE snapshots (name TEXT PRIMARY KEY, head BLOB NOT NULL, data BLOB NOT NULL)",
    "CREATE TABLE log (name TEXT, number INTEGER, head BLOB NOT NULL, data BLOB NOT NULL,"
    " PRIMARY KEY (name, number))",
    f"PRAGMA user_version = {_SCHEMA_VERSION}",
)
_OPENING_SECONDS = 30
_BUSY_PAUSE_SECONDS = 0.001


class SqliteStore:
    overlaps_round_trips = False

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600)
            self._db = sqlite3.connect(path, 0, isolation_level=None, check_same_thread=False)
            self._prepare(path)
        except (OSError, sqlite3.Error, Unavailable) as error:
            raise InvalidInput(f"Cannot use {path} as a store: {error}".rstrip(".") + ".") from None

    def _prepare(self, path: Path) -> None:
        deadline = time.monotonic() + _OPENING_SECONDS
        with self._transaction(deadline, write=True) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > _SCHEMA_VERSION:
                raise Unsupported(f"{path} was written by a newer release, in version {version}.")
            if version == 0:
                if db.execute("SELECT 1 FROM sqlite_master").fetchall():
                    raise InvalidInput(f"Cannot use {path} as a store: it holds other tables.")
                for statement in _SCHEMA:
                    db.execute(statement)
            self._when_free("COMMIT", deadline)  # Until the file is in WAL mode, readers block it.
        self._when_free("PRAGMA journal_mode = WAL", deadline)
        self._when_free("PRAGMA synchronous = FULL", deadline)

    def _when_free(self, statement: str, deadline: float) -> None:
        # SQLite's own wait backs off to 100 ms, which lets a busy process starve another.
        while True:
            try:
                self._db.execute(statement).fetchall()
                return
            except sqlite3.OperationalError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
            time.sleep(_BUSY_PAUSE_SECONDS)

    @contextmanager
    def _transaction(self, deadline: float, write: bool = False) -> Iterator[sqlite3.Connection]:
        if not self._lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
            raise Unavailable("The store is too busy to answer in time.")
        try:
            with self._db:
                self._when_free("BEGIN IMMEDIATE" if write else "BEGIN", deadline)
                self._when_free("PRAGMA schema_version", deadline)  # Takes the read lock.
                yield self._db
        except sqlite3.Error as error:
            raise Unavailable(f"The store failed: {error}.") from None
        finally:
            self._lock.release()

    def _head(self, name: str, table: str = "heads") -> bytes | None:
        row = self._db.execute(f"SELECT head FROM {table} WHERE name = ?", [name]).fetchone()
        return bytes(row[0]) if row else None

    def _append(self, name: str, head: bytes, entry: bytes) -> None:
        number = int(head[heads.INDEX])
        self._db.execute("INSERT INTO log VALUES (?, ?, ?, ?)", [name, number, head, entry])
        self._db.execute("REPLACE INTO heads VALUES (?, ?)", [name, head])

    def _remove(self, name: str) -> None:
        for table in ("heads", "snapshots", "log"):
            self._db.execute(f"DELETE FROM {table} WHERE name = ?", [name])

    def exchange(self, requests: Sequence[Request], deadline: float) -> Callable[[], list[Reply]]:
        try:
            with self._transaction(deadline, write=any(request.entry for request in requests)):
                replies = [self._serve(request) for request in requests]
        except Unavailable as error:
            replies = [error] * len(requests)
        return replies.copy

    def _serve(self, request: Request) -> Reply:
        name, known, entry, token = request.name, request.known, request.entry, request.token
        head = self._head(name)
        if head is None:
            return None
        missed = None if head == known else self._catch_up(name, known, head)
        may_append = missed is None or (
            head[heads.EPOCH] == known[heads.EPOCH]
            and any(each.head == head for each in missed.entries)
            and all(each.head[heads.TOKEN] != token for each in missed.entries)
        )
        if entry and may_append:
            head = heads.head(request.epoch, int(head[heads.INDEX]) + 1, token)
            self._append(name, head, entry)
            missed = missed and CatchUp(head, missed.first, [*missed.entries, Logged(head, entry)])
        return missed or head

    def _catch_up(self, name: str, known: bytes, head: bytes) -> CatchUp:
        rows = self._db.execute(
            "SELECT head, data FROM log WHERE name = ? AND number >= ? ORDER BY number",
            [name, int(known[heads.INDEX])],
        )
        first, _ = rows.fetchone() or (b"", b"")
        entries, size = [], 0
        while first == known and size < PAGE_BYTES and (row := rows.fetchone()):
            entries.append(Logged(*row))
            size += len(row[1]) + ENTRY_OVERHEAD
        rows.close()
        return CatchUp(head, first, entries)

    def heads(self, names: Sequence[str], deadline: float) -> list[Reply]:
        with self._transaction(deadline):
            return [self._head(name) for name in names]

    def names(self, deadline: float) -> list[str]:
        with self._transaction(deadline) as db:
            return sorted(name for (name,) in db.execute("SELECT name FROM heads"))

    def load(self, name: str, deadline: float) -> Logged | None:
        with self._transaction(deadline) as db:
            if (head := self._head(name)) is None:
                return None
            heads.check(head)
            row = db.execute("SELECT head, data FROM snapshots WHERE name = ?", [name]).fetchone()
            return Logged(*row) if row else Logged(head, b"")

    def small_snapshots(self, names: Sequence[str], deadline: float) -> dict[str, Logged]:
        return {}  # A local file has no round trips to save.

    def staged(self, name: str, snapshot: bytes, deadline: float) -> AbstractContextManager[bytes]:
        return nullcontext(snapshot)

    def begin(
        self,
        name: str,
        ticket: bytes,
        entries: Sequence[Logged],
        replaces: bytes,
        deadline: float,
    ) -> bool:
        with self._transaction(deadline, write=True) as db:
            if (self._head(name) or b"") != replaces:
                return False
            self._remove(name)
            db.execute("INSERT INTO snapshots VALUES (?, ?, ?)", [name, entries[0].head, ticket])
            for head, entry in entries:
                self._append(name, head, entry)
            return True

    def checkpoint(
        self, name: str, snapshot: bytes, head: bytes, keep: int, deadline: float
    ) -> bool:
        number = int(head[heads.INDEX])
        with self._transaction(deadline, write=True) as db:
            logged = db.execute(
                "SELECT head FROM log WHERE name = ? AND number = ?", [name, number]
            ).fetchone()
            last = self._head(name, "snapshots") or b""
            ours = (self._head(name) or b"").startswith(head[heads.LINEAGE])
            if not ours or logged != (head,) or last[heads.INDEX] >= head[heads.INDEX]:
                return False
            db.execute("REPLACE INTO snapshots VALUES (?, ?, ?)", [name, head, snapshot])
            db.execute("DELETE FROM log WHERE name = ? AND number < ?", [name, number - keep])
            return True

    def delete(self, name: str, lineage: bytes, deadline: float) -> bool:
        with self._transaction(deadline, write=True):
            head = self._head(name)
            if head is None or not head.startswith(lineage):
                return False
            self._remove(name)
            return True

    def inspect(self, deadline: float) -> bool:
        with self._transaction(deadline):
            return True

    def close(self) -> None:
        with self._lock:
            self._db.close()
