"""Structured logs: one JSON object a line on standard error, written off the calling thread."""

import atexit
import json
import logging
import math
import sys
import threading
import time
import traceback
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime

# The writer polls, because waking it would make it compete with the call that logged.
_POLL_SECONDS = 0.05
_MAX_PENDING = 200_000


class _Writer:
    def __init__(self) -> None:
        self.level = logging.INFO
        self.pending: deque[tuple[float, int, str, dict[str, object]]] = deque()
        self.dropped = 0
        self.unstarted = [threading.Thread(target=self._run, name="logs", daemon=True)]
        self._lock = threading.Lock()

    def start(self) -> None:
        with suppress(IndexError):  # Another thread was first.
            self.unstarted.pop().start()
            atexit.register(self.flush)

    def flush(self) -> None:
        with self._lock:
            if self.dropped:
                count, self.dropped = self.dropped, 0
                self.pending.append((time.time(), logging.ERROR, "logs_dropped", {"count": count}))
            lines = [_line(*self.pending.popleft()) for _ in range(len(self.pending))]
            if lines:
                with suppress(OSError, ValueError):  # A closed standard error must not stop us.
                    sys.stderr.write("".join(lines))
                    sys.stderr.flush()

    def _run(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            self.flush()


def _line(seconds: float, level: int, event: str, fields: dict[str, object]) -> str:
    head = {
        "time": datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds"),
        "level": logging.getLevelName(level).lower(),
        "event": event,
    }
    return json.dumps(head | {key: _plain(value) for key, value in fields.items()}) + "\n"


def _plain(value: object) -> object:
    """A value that strict JSON can hold."""
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays.
        value = value.tolist()
    match value:
        case float() if not math.isfinite(value):
            return str(value)
        case None | str() | int() | float():
            return value
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
    return str(value)


_writer = _Writer()


def log(event: str, level: int = logging.INFO, **fields: object) -> None:
    """Record an event. The fields are read later, so pass values that will not change."""
    if level < _writer.level:
        return
    if len(_writer.pending) < _MAX_PENDING:
        _writer.pending.append((time.time(), level, event, fields))
    else:
        _writer.dropped += 1
    if _writer.unstarted:
        _writer.start()


def announce(event: str, **fields: object) -> None:
    """Write an event at once, whatever the level."""
    _writer.pending.append((time.time(), logging.INFO, event, fields))
    _writer.flush()


def log_failure(event: str, error: BaseException, **fields: object) -> None:
    """Record an unexpected exception by kind and place. Its text could hold a secret."""
    frames = traceback.extract_tb(error.__traceback__)
    stack = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
    log(event, logging.ERROR, error=type(error).__name__, stack=stack, **fields)


def set_level(name: str) -> None:
    _writer.level = logging.getLevelNamesMapping()[name.upper()]


def flush() -> None:
    """Write every event logged so far."""
    _writer.flush()
