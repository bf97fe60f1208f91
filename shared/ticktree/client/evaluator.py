"""The evaluator's blocking client."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Self, Unpack

import grpc
from numpy.typing import ArrayLike

from ticktree.client.connection import Connection, ConnectionOptions
from ticktree.client.evaluator_track import SampleColumns, TrackOptions, TrackProgress
from ticktree.datasets import Columns, Criteria, Dataset
from ticktree.errors import Unavailable
from ticktree.results import Evaluation, Rating, Report
from ticktree.runtime.settings import EVALUATOR_ADDRESS
from ticktree.v1 import evaluator_pb2 as pb
from ticktree.v1.evaluator_pb2_grpc import EvaluatorServiceStub
from ticktree.wire import evaluator as messages


class Evaluator:
    """Calls the evaluator, and starts again on another replica if one fails.

    Threads may share one. A study takes as long as it needs: `timeout` limits only the search
    for a replica that answers, and each reply of `track`.
    """

    def __init__(
        self, target: str = EVALUATOR_ADDRESS, **options: Unpack[ConnectionOptions]
    ) -> None:
        self._connection = Connection(target, **options)
        self._channel = self._connection.channel()
        self._stub = EvaluatorServiceStub(self._channel)
        # The stub's method, but for requests that are bytes already.
        self._evaluate: Any = self._channel.stream_stream(
            "/ticktree.v1.EvaluatorService/Evaluate", None, pb.EvaluateResponse.FromString
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def evaluate(
        self,
        datasets: Dataset | Iterable[Dataset],
        *,
        criteria: Criteria | None = None,
        luck: bool = False,
        seed: int = 0,
    ) -> Evaluation:
        """Report on every approach on every data set, and rate the approaches."""
        requests = messages.EvaluateRequests(datasets, criteria, luck, seed)
        return messages.evaluation_from_pages(self._call(self._evaluate, requests))

    def rank(self, reports: Iterable[Report]) -> Rating:
        """Rate the approaches from the reports of earlier calls."""
        requests = messages.rank_requests(reports)
        return messages.rating_from_pages(self._call(self._stub.Rank, requests))

    def track(self, name: str = "", **options: Unpack[TrackOptions]) -> "Tracker":
        """Open running reports. With a name, the server exports them as gauges."""
        return Tracker(self._stub, self._connection, name, **options)

    def _call(self, method: Any, requests: Iterable[Any]) -> list[Any]:
        def attempt(_seconds_left: float = 0) -> list[Any]:
            return list(method(iter(requests), metadata=self._connection.metadata))

        try:
            return attempt()
        except grpc.RpcError as cause:
            if not isinstance(error := self._connection.translate(cause), Unavailable):
                raise error from None
        # The time for retries starts at the failure, however long the study had run by then.
        return self._connection.retry(attempt)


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

    def close(self, patience: float = 0.0) -> None:
        self._requests.put(None)
        with suppress(Empty):
            self._replies.get(timeout=patience)
        self._call.cancel()


class Tracker(TrackProgress):
    """Running reports on one data set, which move to another replica by themselves.

    Use it from one thread at a time.
    """

    def __init__(
        self,
        stub: EvaluatorServiceStub,
        connection: Connection,
        name: str,
        **options: Unpack[TrackOptions],
    ) -> None:
        super().__init__(name, **options)
        self._stub, self._connection = stub, connection
        self._stream: _TrackCall | None = None
        connection.retry(partial(self._exchange, pb.TrackRequest()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._hang_up(patience=1.0)

    def add(
        self, prices: ArrayLike, positions: Columns, **columns: Unpack[SampleColumns]
    ) -> list[Report]:
        """Count one sample or many, and return the reports. After an error, none is counted."""
        samples, before = self._samples(prices, positions, columns), self._reply
        try:
            for request in self._requests(samples):
                self._connection.retry(partial(self._exchange, request))
        except BaseException:
            self._reply = before
            self._hang_up()
            raise
        return self.reports

    def _exchange(self, request: pb.TrackRequest, seconds_left: float) -> None:
        if self._stream is None:
            self._stream, request = _TrackCall(self._stub, self._connection), self._opening(request)
        try:
            # Half of the time is kept for another replica, in case this one has frozen.
            seconds = min(seconds_left, self._connection.timeout / 2)
            self._reply = self._stream.exchange(request, seconds)
        except BaseException:
            self._hang_up()
            raise

    def _hang_up(self, patience: float = 0.0) -> None:
        stream, self._stream = self._stream, None
        if stream:
            stream.close(patience)
