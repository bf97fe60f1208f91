"""A limit on the wait for each reply of a stream. gRPC can limit only the whole call."""

import threading
import time
from typing import Any, Self

import grpc

from ticktree.client.connection import Connection


class Watchdog:
    """Cancels a call that goes too long without a reply, and gives its failure as Ticktree's."""

    def __init__(self, call: Any, first_seconds: float, connection: Connection) -> None:
        self._call, self._connection = call, connection
        self._until = time.monotonic() + first_seconds
        self._done = threading.Event()
        self._fired = False

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, name="ticktree-watchdog", daemon=True).start()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self._done.set()
        self._call.cancel()
        if isinstance(error, grpc.RpcError):
            connection = self._connection
            raise (connection.no_answer() if self._fired else connection.translate(error)) from None

    def reset(self) -> None:
        self._until = time.monotonic() + self._connection.timeout

    def _watch(self) -> None:
        while not self._done.wait(self._until - time.monotonic()):
            if time.monotonic() >= self._until:
                self._fired = True
                self._call.cancel()
                return
