"""Reads a stream's messages while its handler is busy, so that it can take them all at once."""

import threading
from collections.abc import Generator, Iterator
from concurrent.futures import Executor
from time import perf_counter

from google.protobuf.message import Message

# Reading stops here until the handler has taken what is waiting. gRPC then holds the client back.
_MOST_MESSAGES, _MOST_BYTES = 256, 1024 * 1024
# A message that comes this soon after the last was handled may have been waiting, with more behind.
_SOON_SECONDS = 400e-6
_LONGEST_REST = 128


class ReadAhead:
    """grpcio can only wait for the next message, so reading ahead takes a second thread.

    Passing a message between threads delays it. So the handler's own thread reads until messages
    come close together, and again as soon as none is waiting. A client that awaits each reply also
    sends close together, so after each try that finds nothing, the next is put off twice as long.
    """

    def __init__(self, requests: Iterator[Message], readers: Executor) -> None:
        self._requests, self._readers = requests, readers
        self._changed = threading.Condition()
        self._waiting: list[Message] = []
        self._bytes = 0
        # Whether the second thread has the stream, and whether it should stop after one message.
        self._reading = self._caught_up = False
        self._ended = False
        self._failure: Exception | None = None

    def groups(self) -> Generator[list[Message], None, None]:
        """Every message, in order, each time with all those that are waiting."""
        rest = next_rest = 0
        try:
            while True:
                asked_at = perf_counter()
                if (request := next(self._requests, None)) is None:
                    return
                if perf_counter() - asked_at > _SOON_SECONDS:
                    rest, next_rest = rest // 2, next_rest * 3 // 4
                    yield [request]
                elif rest:
                    rest -= 1
                    yield [request]
                else:
                    self._reading, self._caught_up, found = True, False, False
                    self._readers.submit(self._read)
                    yield [request]
                    while group := self._take():
                        found |= not self._caught_up
                        yield group
                    if self._ended:
                        return
                    rest = next_rest = 0 if found else min(2 * next_rest + 1, _LONGEST_REST)
        finally:
            with self._changed:
                self._caught_up = True
                self._changed.notify()

    def _take(self) -> list[Message]:
        """What the second thread has read. Nothing, once it has given the stream back."""
        with self._changed:
            while self._reading and not self._waiting:
                self._caught_up = True
                self._changed.wait()
            group, self._waiting, self._bytes = self._waiting, [], 0
            self._changed.notify()
        if self._failure and not group:
            raise self._failure
        return group

    def _read(self) -> None:
        try:
            for request in self._requests:
                with self._changed:
                    self._waiting.append(request)
                    self._bytes += request.ByteSize()
                    self._changed.wait_for(self._may_go_on)
                    if self._caught_up:
                        break
            else:
                self._ended = True
        except Exception as error:
            self._failure = error
        finally:
            with self._changed:
                self._reading = False
                self._changed.notify()

    def _may_go_on(self) -> bool:
        has_room = len(self._waiting) < _MOST_MESSAGES and self._bytes < _MOST_BYTES
        return has_room or self._caught_up
