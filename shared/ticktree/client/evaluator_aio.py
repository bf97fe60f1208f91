"""The evaluator's asyncio client.

Packing columns and unpacking reports is work for the processor, which would stall an event loop.
So each call runs the blocking client on a thread.
"""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Self, Unpack

from numpy.typing import ArrayLike

from ticktree.client.connection import ConnectionOptions
from ticktree.client.evaluator import Evaluator, Tracker
from ticktree.client.evaluator_track import SampleColumns, TrackOptions
from ticktree.datasets import Columns, Criteria, Dataset
from ticktree.results import Evaluation, Rating, Report
from ticktree.runtime.settings import EVALUATOR_ADDRESS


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
        await asyncio.to_thread(self._client.close)

    async def evaluate(
        self,
        datasets: Dataset | Iterable[Dataset],
        *,
        criteria: Criteria | None = None,
        luck: bool = False,
        seed: int = 0,
    ) -> Evaluation:
        return await asyncio.to_thread(
            self._client.evaluate, datasets, criteria=criteria, luck=luck, seed=seed
        )

    async def rank(self, reports: Iterable[Report]) -> Rating:
        return await asyncio.to_thread(self._client.rank, reports)

    async def track(self, name: str = "", **options: Unpack[TrackOptions]) -> "AsyncTracker":
        return AsyncTracker(await asyncio.to_thread(self._client.track, name, **options))


class AsyncTracker:
    """`Tracker`, for asyncio. Calls take effect in the order made, even if they are cancelled."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._worker = ThreadPoolExecutor(1, "track")
        self._closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            closing = self._worker.submit(self._tracker.close)
            self._worker.shutdown(wait=False)
            await asyncio.shield(asyncio.wrap_future(closing))

    async def add(
        self, prices: ArrayLike, positions: Columns, **columns: Unpack[SampleColumns]
    ) -> list[Report]:
        adding = self._worker.submit(self._tracker.add, prices, positions, **columns)
        return await asyncio.shield(asyncio.wrap_future(adding))

    @property
    def samples(self) -> int:
        return self._tracker.samples

    @property
    def checkpoint(self) -> bytes:
        return self._tracker.checkpoint

    @property
    def reports(self) -> list[Report]:
        return self._tracker.reports
