"""The evaluator's asyncio client.

Packing columns and unpacking reports is work for the processor, which would stall an event loop.
So each call runs the blocking client on a thread.
"""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, Generic, Self, TypeVar, Unpack

from numpy.typing import ArrayLike

from ticktree.client.connection import ConnectionOptions
from ticktree.client.evaluator import Evaluator
from ticktree.client.evaluator_portfolio import (
    PortfolioTracker,
    PortfolioTrackOptions,
    TrackedMarkets,
)
from ticktree.client.evaluator_track import BaseTracker, SampleColumns, Tracker, TrackOptions
from ticktree.datasets import Columns, Dataset
from ticktree.options import EvaluateOptions
from ticktree.portfolios import Portfolio, RunningTotal
from ticktree.results import Evaluation, Rating, Report
from ticktree.runtime.settings import EVALUATOR_ADDRESS

T = TypeVar("T")
Blocking = TypeVar("Blocking", bound=BaseTracker)


class AsyncEvaluator:
    """`Evaluator`, for asyncio."""

    def __init__(
        self, target: str = EVALUATOR_ADDRESS, **options: Unpack[ConnectionOptions]
    ) -> None:
        self._client = Evaluator(target, **options)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the connection, and with it every tracker's stream."""
        await asyncio.to_thread(self._client.close)

    async def evaluate(
        self, datasets: Dataset | Iterable[Dataset], **options: Unpack[EvaluateOptions]
    ) -> Evaluation:
        """Report on every approach on every data set, rate the approaches, and add them up."""
        return await asyncio.to_thread(self._client.evaluate, datasets, **options)

    async def rank(self, reports: Iterable[Report]) -> Rating:
        """Rate the approaches from the reports of earlier calls."""
        return await asyncio.to_thread(self._client.rank, reports)

    async def track(self, name: str = "", **options: Unpack[TrackOptions]) -> "AsyncTracker":
        """Open running reports. With a name, the server exports them as gauges."""
        return AsyncTracker(await asyncio.to_thread(self._client.track, name, **options))

    async def track_many(
        self, markets: TrackedMarkets, name: str = "", **options: Unpack[PortfolioTrackOptions]
    ) -> "AsyncPortfolioTracker":
        """Open running totals of many markets. With a name, the server exports them as gauges."""
        tracker = await asyncio.to_thread(self._client.track_many, markets, name, **options)
        return AsyncPortfolioTracker(tracker)


class AsyncBaseTracker(Generic[Blocking]):
    """Calls take effect in the order made, even if they are cancelled."""

    def __init__(self, tracker: Blocking) -> None:
        self._tracker = tracker
        self._worker = ThreadPoolExecutor(1, "track")
        self._latest: Future[Any] | None = None
        self._closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Wait for all that was sent to be counted, and end the stream."""
        if not self._closed:
            self._closed = True
            closing = self._in_turn(self._tracker.close)
            self._worker.shutdown(wait=False)
            await closing

    async def flush(self) -> None:
        """Wait until all that was sent has been counted."""
        await self._in_turn(self._tracker.flush)

    @property
    def samples(self) -> int:
        """How many samples have been counted."""
        return self._tracker.samples

    def _in_turn(self, call: Callable[[], T]) -> "asyncio.Future[T]":
        self._latest = self._worker.submit(call)
        return asyncio.shield(asyncio.wrap_future(self._latest))

    async def _send(self, send: Callable[[], None]) -> None:
        """At once, unless that would overtake an earlier call or block the loop."""
        if self._closed or self._tracker.full or (self._latest and not self._latest.done()):
            await self._in_turn(send)
        else:
            send()


class AsyncTracker(AsyncBaseTracker[Tracker]):
    """`Tracker`, for asyncio. Calls take effect in the order made, even if they are cancelled."""

    async def add(
        self,
        prices: ArrayLike | None,
        positions: Columns | None = None,
        **columns: Unpack[SampleColumns],
    ) -> list[Report]:
        """Count one sample or many, and return the reports. After an error, none is counted."""
        return await self._in_turn(partial(self._tracker.add, prices, positions, **columns))

    async def send(
        self,
        prices: ArrayLike | None,
        positions: Columns | None = None,
        **columns: Unpack[SampleColumns],
    ) -> None:
        """`add` without waiting. If the server refuses the samples, a later call raises that."""
        await self._send(partial(self._tracker.send, prices, positions, **columns))

    @property
    def checkpoint(self) -> bytes:
        """The state after the samples counted so far. Keep this to go on in another process."""
        return self._tracker.checkpoint

    @property
    def reports(self) -> list[Report]:
        """One for each approach on the samples counted so far, once there is one."""
        return self._tracker.reports


class AsyncPortfolioTracker(AsyncBaseTracker[PortfolioTracker]):
    """`PortfolioTracker`, for asyncio. Calls take effect in the order made, even if cancelled."""

    async def add(self, prices: Any, positions: Any = None, **columns: Any) -> list[RunningTotal]:
        """Count samples of any of the markets, and return the totals."""
        return await self._in_turn(partial(self._tracker.add, prices, positions, **columns))

    async def send(self, prices: Any, positions: Any = None, **columns: Any) -> None:
        """`add` without waiting. If the server refuses the samples, a later call raises that."""
        await self._send(partial(self._tracker.send, prices, positions, **columns))

    async def fetch_portfolios(self) -> list[Portfolio]:
        """Ask for each approach's whole portfolio, the one with the highest net profit first."""
        return await self._in_turn(self._tracker.fetch_portfolios)

    async def fetch_reports(self) -> list[Report]:
        """Ask for each approach's report on each market that has had a sample."""
        return await self._in_turn(self._tracker.fetch_reports)

    async def fetch_checkpoint(self) -> bytes:
        """Ask for the whole state. Keep it to go on in another process."""
        return await self._in_turn(self._tracker.fetch_checkpoint)

    @property
    def totals(self) -> list[RunningTotal]:
        """Each approach's total of the samples counted so far, for each currency kept apart."""
        return self._tracker.totals
