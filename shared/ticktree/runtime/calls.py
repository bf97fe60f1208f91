"""What surrounds every handler: access, status codes, metrics, and the end of a stream."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, TypeVar

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from ticktree.errors import (
    LimitExceeded,
    PermissionDenied,
    TicktreeError,
    Unauthenticated,
    Unavailable,
)
from ticktree.runtime.auth import Role, Tokens
from ticktree.runtime.logs import log, log_failure
from ticktree.runtime.metrics import MethodMetrics, ServerMetrics
from ticktree.runtime.read_ahead import ReadAhead
from ticktree.status import code_of

_STOPPING = "The server is stopping; send the rest to another replica."
# Clients drop trailers over 8 KiB, and the wire form of a byte can take three.
_MAX_DETAIL_BYTES = 2000
# Workers beyond the limit of streams, which are free to refuse the next ones.
_SPARE_WORKERS = 16

_KINDS = {
    (False, False): "unary",
    (True, False): "client_stream",
    (False, True): "server_stream",
    (True, True): "bidi_stream",
}

T = TypeVar("T")
Status = tuple[grpc.StatusCode, str]
Admit = Callable[[grpc.ServicerContext], None]


@dataclass(frozen=True)
class Method:
    """A handler with grpcio's threaded signature, and the role that may call it.

    A reply is a message or its wire form.

    With `pushes`, it is `handler(groups, context, send)`, where each group is a list of all the
    requests that are waiting. Any thread may call `send` until the handler returns. `send` blocks
    while the client is not reading.
    """

    handler: Callable[..., Any]
    role: Role
    pushes: bool = False


class _OpenStream:
    """One open stream, which another thread can end while its handler waits for a message."""

    def __init__(
        self,
        context: grpc.ServicerContext,
        write: Callable[[Message | None], None],
        metrics: MethodMetrics,
        admit: Admit | None,
    ) -> None:
        self.context, self.admit = context, admit
        self._write, self._metrics = write, metrics
        self._lock = threading.Lock()
        self._waiting = self._finished = False
        self.interruption: TicktreeError | None = None

    def read(self, requests: Iterator[T]) -> Iterator[T]:
        # `interrupt` sets the interruption and then looks at `_waiting`, and this does the reverse,
        # so a message is either handled and answered or not handled at all.
        metrics = self._metrics
        self._waiting = True
        if self.interruption is None:
            for request in requests:
                self._waiting = False
                if self.interruption is not None:
                    break
                metrics.received += len(request) if isinstance(request, list) else 1
                yield request
                self._waiting = True
                if self.interruption is not None:
                    break
        self._waiting = False
        if self.interruption is not None:
            raise self.interruption

    def send(self, message: Message) -> None:
        with self._lock:
            self._write(message)
        self._metrics.sent += 1

    def interrupt(self, error: TicktreeError) -> None:
        """End the stream now if it is between messages, or else before its next one."""
        self.interruption = error
        if self._waiting:
            self.finish((code_of(error), str(error)), wait=False)

    def finish(self, status: Status | None, *, wait: bool = True) -> None:
        if self._lock.acquire(wait):
            try:
                if not self._finished:
                    self._finished = True
                    if status:
                        self.context.set_code(status[0])
                        self.context.set_details(status[1])
                    self._write(None)
            finally:
                self._lock.release()


class Calls:
    """Builds grpcio's handlers. Streams have workers of their own, so they starve nothing."""

    def __init__(self, max_streams: int, tokens: Tokens | None, ready: Callable[[], bool]) -> None:
        self._max_streams, self._tokens = max_streams, tokens
        self._streams: set[_OpenStream] = set()
        self._opening = threading.Lock()
        self._stopping = False
        self.workers = ThreadPoolExecutor(max_streams + _SPARE_WORKERS, "stream")
        self.readers = ThreadPoolExecutor(max_streams + _SPARE_WORKERS, "read-ahead")
        self.metrics = ServerMetrics(self._streams.__len__, ready)

    def handler(
        self, descriptor: MethodDescriptor, method: Method
    ) -> "grpc.RpcMethodHandler[Any, Any]":
        kind = _KINDS[descriptor.client_streaming, descriptor.server_streaming]
        metrics = self.metrics.method(
            kind, descriptor.containing_service.full_name, descriptor.name
        )
        admit = partial(self._tokens.admit, role=method.role) if self._tokens else None
        codecs = GetMessageClass(descriptor.input_type).FromString, _serialized
        if kind == "unary":
            unary = _unary(descriptor.name, method.handler, metrics, admit)
            return grpc.unary_unary_rpc_method_handler(unary, *codecs)
        # On the wire, one reply is a stream of one. Only a handler of streamed replies can be
        # given a `write` that another thread may use to end the call.
        streaming: Any = self._streaming(descriptor, method, metrics, admit)
        streaming.experimental_non_blocking = True
        streaming.experimental_thread_pool = self.workers
        if descriptor.client_streaming:
            return grpc.stream_stream_rpc_method_handler(streaming, *codecs)
        return grpc.unary_stream_rpc_method_handler(streaming, *codecs)

    def end_streams(self) -> None:
        """Refuse new streams and end the open ones. Repeat it to catch those that were sending."""
        self._stopping = True
        for stream in self._streams.copy():
            stream.interrupt(Unavailable(_STOPPING))

    def end_revoked_streams(self) -> None:
        for stream in self._streams.copy():
            try:
                if stream.admit:
                    stream.admit(stream.context)
            except TicktreeError as error:
                stream.interrupt(error)

    def _open(self, stream: _OpenStream) -> None:
        if stream.admit:
            stream.admit(stream.context)
        with self._opening:
            if len(self._streams) >= self._max_streams:
                raise LimitExceeded(
                    f"The server is at its limit of {self._max_streams:,} open streams."
                )
            self._streams.add(stream)
        if self._stopping:
            raise Unavailable(_STOPPING)

    def _streaming(
        self,
        descriptor: MethodDescriptor,
        method: Method,
        metrics: MethodMetrics,
        admit: Admit | None,
    ) -> Callable[..., None]:
        def run(argument: Any, stream: _OpenStream) -> None:
            self._open(stream)
            if descriptor.client_streaming and not method.pushes:
                argument = stream.read(argument)
            if method.pushes:
                with closing(ReadAhead(argument, self.readers).groups()) as groups:
                    method.handler(stream.read(groups), stream.context, stream.send)
            elif descriptor.server_streaming:
                for reply in method.handler(argument, stream.context):
                    stream.send(reply)
                    if not descriptor.client_streaming and not stream.context.is_active():
                        break
            else:
                stream.send(method.handler(argument, stream.context))
            if not stream.context.is_active():
                raise stream.interruption or grpc.RpcError()

        def call(
            argument: Any, context: grpc.ServicerContext, write: Callable[[Message | None], None]
        ) -> None:
            metrics.started += 1
            start = perf_counter()
            stream = _OpenStream(context, write, metrics, admit)
            status = None
            try:
                run(argument, stream)
                metrics.handled["OK"] += 1
            except Exception as error:
                status = _status_of(error, descriptor.name, context)
                metrics.failed(status[0])
            finally:
                metrics.observe(perf_counter() - start)
                self._streams.discard(stream)
                stream.finish(status)

        return call


def _serialized(reply: Message | bytes) -> bytes:
    return reply if isinstance(reply, bytes) else reply.SerializeToString()


def _unary(
    name: str, handler: Callable[..., Any], metrics: MethodMetrics, admit: Admit | None
) -> Callable[..., Any]:
    handled, observe = metrics.handled, metrics.observe

    def call(request: Message, context: grpc.ServicerContext) -> Any:
        metrics.started += 1
        start = perf_counter()
        try:
            if admit:
                admit(context)
            reply = handler(request, context)
            handled["OK"] += 1
            return reply
        except Exception as error:
            code, details = _status_of(error, name, context)
            metrics.failed(code)
            context.abort(code, details)
        finally:
            observe(perf_counter() - start)

    return call


def _status_of(error: Exception, method: str, context: grpc.ServicerContext) -> Status:
    if isinstance(error, TicktreeError):
        if isinstance(error, Unauthenticated | PermissionDenied):
            log("refused", logging.WARNING, method=method, peer=context.peer(), reason=str(error))
        details = str(error).encode(errors="replace")[:_MAX_DETAIL_BYTES]
        return code_of(error), details.decode(errors="ignore")
    if isinstance(error, grpc.RpcError) and not context.is_active():
        if context.time_remaining() == 0:
            return grpc.StatusCode.DEADLINE_EXCEEDED, "The call's deadline passed."
        return grpc.StatusCode.CANCELLED, "The client went away."
    log_failure("internal_error", error, method=method)
    return grpc.StatusCode.INTERNAL, "The server failed unexpectedly; its log says where."
