"""Open StreamDecisions calls: their replies, and the news pushed to them between replies."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import monotonic, time_ns

from predictor_service.predictor import Predictor
from predictor_service.rpc.observing import Endings, observe
from predictor_service.store import heads
from ticktree.errors import NotFound, TicktreeError, Unavailable
from ticktree.v1 import predictor_pb2 as pb
from ticktree.wire.predictor import MAX_BATCHES

POLL_SECONDS = 0.08
HEARTBEAT_SECONDS = 0.2
_POLL_PATIENCE_SECONDS = 0.5
_PUSH_PATIENCE_SECONDS = 2.0
_GONE = b""
# Wire forms merge by being joined.
_PUSHED = pb.ObserveResponse(pushed=True).SerializeToString()
# Matches no epoch: a close is news although the log has not changed.
_BY_CLOCK = b"clock"


class _Stream:
    def __init__(self, send: Callable[[bytes], None]) -> None:
        self.send = send
        # Held from working out a message until it is sent, so that none overtakes a newer one.
        self.lock = threading.Lock()
        # The last head that the caller was told of, for each instrument that it has named.
        self.told: dict[str, bytes] = {}
        self.triggers = self.pushing = False
        self.open = True
        self.sent_at = 0.0
        # The time up to which the caller has been told of closes.
        self.clock_ns = time_ns()

    def note(self, endings: Endings) -> None:
        told = self.told
        for name, ending in endings:
            if not isinstance(ending, TicktreeError):
                told[name] = ending[1]
            elif isinstance(ending, NotFound) and name in told:
                told[name] = _GONE


class Streams:
    def __init__(self, predictor: Predictor, most_streams: int) -> None:
        self._predictor = predictor
        self._open: set[_Stream] = set()
        # A caller that never reads blocks one of these, and no one else.
        self._pushers = ThreadPoolExecutor(most_streams, "push")

    def serve(
        self,
        requests: Iterator[pb.ObserveRequest],
        send: Callable[[bytes], None],
        deadline: Callable[[], float],
    ) -> None:
        stream = _Stream(send)
        self._open.add(stream)
        try:
            for request in requests:
                with stream.lock:
                    response, endings, errors = observe(self._predictor, request, deadline())
                    for error in errors:
                        if request.end_on_error or type(error) is Unavailable:
                            raise error
                    send(response)
                    stream.note(endings)
                    stream.triggers |= request.triggers
                    stream.sent_at = monotonic()
        finally:
            stream.open = False
            self._open.discard(stream)

    def poll(self) -> None:
        """Push what has changed. A heartbeat means that the store was asked, and nothing had."""
        streams = [(each, each.told.copy()) for each in self._open.copy() if not each.pushing]
        names = list({name for _, told in streams for name in told})
        if not names:
            return
        try:
            replies = self._predictor.store.heads(names, monotonic() + _POLL_PATIENCE_SECONDS)
        except TicktreeError:
            return
        epochs = {
            name: (reply or _GONE)[heads.EPOCH]
            for name, reply in zip(names, replies, strict=True)
            if reply is None or isinstance(reply, bytes)
        }
        quiet_since, now_ns = monotonic() - HEARTBEAT_SECONDS, time_ns()
        boundaries = dict(self._boundaries(names))
        for stream, told in streams:
            news = {}
            for name, head in told.items():
                if name in epochs and epochs[name] != head[heads.EPOCH]:
                    news[name] = epochs[name]
                elif name in boundaries and stream.clock_ns < boundaries[name] <= now_ns:
                    news[name] = _BY_CLOCK
            idle = stream.triggers and stream.sent_at < quiet_since
            if news or (idle and told.keys() <= epochs.keys()):
                stream.pushing = True
                self._pushers.submit(self._push, stream, news, now_ns)
            else:
                stream.clock_ns = now_ns

    def _boundaries(self, names: list[str]) -> Iterator[tuple[str, int]]:
        """When the hours of each instrument that has any next open or close."""
        for name in names:
            copy = self._predictor.cache.get(name)
            if copy and (instrument := copy.instrument) and instrument.settings.hours:
                yield name, instrument.hours_until

    def _push(self, stream: _Stream, news: dict[str, bytes], now_ns: int) -> None:
        """`news` has the epoch of each instrument that the caller should hear of."""
        try:
            with stream.lock, suppress(TicktreeError):
                untold = [name for name in news if stream.told[name][heads.EPOCH] != news[name]]
                if not stream.open or (news and not untold):
                    return  # A reply has told the caller meanwhile.
                request = pb.ObserveRequest(triggers=stream.triggers)
                for name in untold[:MAX_BATCHES]:
                    request.batches.add(instrument=name)
                deadline = monotonic() + _PUSH_PATIENCE_SECONDS
                response, endings, errors = observe(self._predictor, request, deadline)
                if Unavailable in map(type, errors):
                    return
                stream.send(response + _PUSHED)
                for name, ending in endings:
                    stream.told[name] = ending[1] if isinstance(ending, tuple) else news[name]
                stream.sent_at, stream.clock_ns = monotonic(), now_ns
        finally:
            stream.pushing = False

    def close(self) -> None:
        self._pushers.shutdown(wait=False, cancel_futures=True)
