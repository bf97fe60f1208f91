"""Live feeds for asyncio. A tick that must wait does so on the event loop, and takes no thread."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any

from ticktree.client.live import OnCorrection
from ticktree.client.live_corrections import Correction, log_failure, warn_of
from ticktree.client.live_instrument import LiveInstrument
from ticktree.client.live_session import LiveStatus, Session
from ticktree.client.live_ticks import TickValues
from ticktree.decisions import Decision


class _AsyncFeed:
    """What the asyncio feeds share. The session is already open."""

    def __init__(self, session: Session, on_correction: OnCorrection | None) -> None:
        self._session, self._targets = session, session.targets
        self._take, self._instruments = session.targets.take, session.targets.instruments
        self._loop, self._on_correction = asyncio.get_running_loop(), on_correction or warn_of
        self._callbacks: set[asyncio.Future[Any]] = set()
        self._targets.begin_corrections(lambda: self._soon(self._correct))

    @property
    def status(self) -> LiveStatus:
        """Which way the feed is working, and how far the store is behind it."""
        return self._session.status()

    async def flush(self) -> None:
        """Wait until the server has acknowledged every tick."""
        session = self._session
        session.end_flush(await self._until(session.begin_flush(), session.timeout))

    def _soon(self, call: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # The loop has been closed.
            self._loop.call_soon_threadsafe(call)

    def _correct(self) -> None:
        while correction := self._targets.next_correction():
            try:
                work = self._on_correction(correction)
            except Exception as error:
                log_failure(correction, error)
                work = None
            if asyncio.iscoroutine(work):
                self._callbacks.add(task := asyncio.create_task(_logged(work, correction)))
                task.add_done_callback(partial(self._end_callback, correction))
            else:
                self._targets.end_correction(correction)

    def _end_callback(self, correction: Correction, task: asyncio.Future[None]) -> None:
        self._callbacks.discard(task)
        self._targets.end_correction(correction)

    def _decision(self, instrument: LiveInstrument) -> Decision:
        with self._targets.lock:
            return instrument.decision

    async def _until(self, done: Callable[[], bool], seconds: float) -> bool:
        targets, event = self._targets, asyncio.Event()

        def look() -> None:
            if done():
                self._soon(event.set)

        with targets.lock:
            if done():
                return True
            targets.listeners.add(look)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await event.wait()
            return event.is_set()
        finally:
            with targets.lock:
                targets.listeners.discard(look)

    async def _wait(
        self, taken: Any, instrument: LiveInstrument, time_ns: int, price: float, values: TickValues
    ) -> float:
        """The rest of `on_price`, for a tick that was not answered at once."""
        session, targets = self._session, self._targets
        until = monotonic() + session.deadline
        while taken is None:
            if not await self._until(targets.has_room, until - monotonic()):
                raise session.no_room()
            taken = targets.take(instrument, time_ns, price, values)
        if type(taken) is float:
            return taken
        try:
            await self._until(lambda: targets.is_answered(taken), until - monotonic())
            if (position := targets.answer(taken)) is None:
                raise session.no_answer()
            return position
        finally:
            targets.leave(taken)


async def _logged(work: Awaitable[object], correction: Correction) -> None:
    try:
        await work
    except Exception as error:
        log_failure(correction, error)


class AsyncLiveFeed(_AsyncFeed):
    """`LiveFeed`, for asyncio. `on_correction` runs on the event loop, and may be a coroutine."""

    def __init__(self, session: Session, on_correction: OnCorrection | None) -> None:
        (self._instrument,) = session.targets.instruments.values()
        self.name = self._instrument.name
        super().__init__(session, on_correction)

    @property
    def position(self) -> float:
        """The latest target position: the last that `on_price` or a correction gave."""
        return self._instrument.position

    @property
    def decision(self) -> Decision:
        """The decision behind `position`, with the last tick's probabilities and reason."""
        return self._decision(self._instrument)

    async def on_price(self, time_ns: int, price: float, **values: float | None) -> float:
        """The target position after this price. See `LiveFeed.on_price`.

        If it is cancelled, the position that it would have given comes as a correction.
        """
        taken = self._take(self._instrument, time_ns, price, values)
        if type(taken) is float:
            return taken
        return await self._wait(taken, self._instrument, time_ns, price, values)

    def peek(self, time_ns: int, price: float) -> float | None:
        """See `LiveFeed.peek`."""
        return self._targets.peek(self._instrument, time_ns, price)


class AsyncLiveFeeds(_AsyncFeed):
    """`LiveFeeds`, for asyncio. See `AsyncLiveFeed`."""

    def position(self, name: str) -> float:
        """An instrument's latest target position."""
        return self._instruments[name].position

    def decision(self, name: str) -> Decision:
        """The decision behind an instrument's position. See `AsyncLiveFeed.decision`."""
        return self._decision(self._instruments[name])

    async def on_price(
        self, /, name: str, time_ns: int, price: float, **values: float | None
    ) -> float:
        """An instrument's target position after this price. See `LiveFeed.on_price`."""
        taken = self._take(instrument := self._instruments[name], time_ns, price, values)
        if type(taken) is float:
            return taken
        return await self._wait(taken, instrument, time_ns, price, values)

    def peek(self, name: str, time_ns: int, price: float) -> float | None:
        """See `LiveFeed.peek`."""
        return self._targets.peek(self._instruments[name], time_ns, price)
