"""A `Track` stream that outlives its replicas."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import grpc

from ticktree.client.connection import Connection
from ticktree.errors import Unavailable
from ticktree.v1 import evaluator_pb2 as pb
from ticktree.v1.evaluator_pb2_grpc import EvaluatorServiceStub

# A checkpoint is asked for before more than this would have to be sent again.
_MOST_KEPT_REQUESTS = 256
_MOST_KEPT_SAMPLES = 50_000


class _TrackCall:
    """One `Track` call. A thread reads it, because gRPC cannot time a single reply."""

    def __init__(self, stub: EvaluatorServiceStub, connection: Connection) -> None:
        self._connection = connection
        self._requests: SimpleQueue[Any] = SimpleQueue()
        self._replies: SimpleQueue[pb.TrackResponse | Exception] = SimpleQueue()
        self._call = stub.Track(iter(self._requests.get, None), metadata=connection.metadata)
        threading.Thread(target=self._read, name="track", daemon=True).start()

    def _read(self) -> None:
        try:
            for reply in self._call:
                self._replies.put(reply)
            self._replies.put(Unavailable(f"{self._connection.target} ended the stream."))
        except grpc.RpcError as error:
            self._replies.put(error)
        self._requests.put(None)

    def exchange(self, request: pb.TrackRequest, seconds: float) -> pb.TrackResponse:
        self._requests.put(request)
        try:
            reply = self._replies.get(timeout=seconds)
        except Empty:
            raise self._connection.no_answer() from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self, patience: float) -> None:
        self._requests.put(None)
        with suppress(Empty):
            self._replies.get(timeout=patience)
        self._call.cancel()


class TrackStream:
    """The last checkpoint and the requests since are the whole state, so any replica can go on."""

    def __init__(
        self, stub: EvaluatorServiceStub, connection: Connection, start: pb.TrackStart
    ) -> None:
        self._stub, self._connection, self._start = stub, connection, start
        self._call: _TrackCall | None = None
        self.reply = self._saved = pb.TrackResponse(checkpoint=start.checkpoint)
        self._since_saved: list[pb.TrackRequest] = []
        self.exchange([pb.TrackRequest()])

    def exchange(self, requests: Iterable[pb.TrackRequest]) -> pb.TrackResponse:
        """Return the last reply. After an error, it is as if none of the requests had been sent."""
        before, kept = (self.reply, self._saved, self._since_saved), len(self._since_saved)
        try:
            for request in requests:
                if (
                    len(self._since_saved) >= _MOST_KEPT_REQUESTS
                    or self.reply.samples - self._saved.samples >= _MOST_KEPT_SAMPLES
                ):
                    request.with_checkpoint = True
                reply = self._connection.retry(partial(self._attempt, request))
                if reply.checkpoint:
                    self._saved, self._since_saved = reply, []
                elif request.HasField("batch") or request.batches:
                    self._since_saved.append(request)
                self.reply = reply
        except BaseException:
            self.reply, self._saved, self._since_saved = before
            del self._since_saved[kept:]
            self.hang_up()
            raise
        return self.reply

    def hang_up(self, patience: float = 0.0) -> None:
        call, self._call = self._call, None
        if call:
            call.close(patience)

    def _attempt(self, request: pb.TrackRequest, seconds_left: float) -> pb.TrackResponse:
        requests = [request]
        if self._call is None:
            self._call = _TrackCall(self._stub, self._connection)
            # A checkpoint and a batch may each nearly fill a message, so they travel apart.
            self._start.checkpoint = self._saved.checkpoint
            opening = pb.TrackRequest(start=self._start)
            requests = [opening, *self._since_saved, *requests * bool(request.ByteSize())]
        try:
            # Half of the time is kept for another replica, in case this one has frozen.
            seconds = min(seconds_left, self._connection.timeout / 2)
            return [self._call.exchange(each, seconds) for each in requests][-1]
        except BaseException:
            self.hang_up()
            raise
