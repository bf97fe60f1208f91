"""What the blocking and asyncio `Track` clients share: the progress that outlives a stream."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, TypedDict, Unpack

from numpy.typing import ArrayLike

from ticktree.costs import Costs
from ticktree.datasets import (
    DEFAULT_APPROACH,
    DEFAULT_DATASET,
    Columns,
    Criteria,
    Dataset,
    Market,
    Samples,
)
from ticktree.errors import InvalidInput
from ticktree.results import Report
from ticktree.v1 import evaluator_pb2 as pb
from ticktree.wire import evaluator as messages


class TrackOptions(TypedDict, total=False):
    """`approaches` defaults to one, and `checkpoint` is that of a tracker to go on from."""

    approaches: tuple[str, ...] | list[str]
    dataset: str
    costs: Costs
    position_limit: float
    max_gain: float
    min_gain: float
    criteria: Criteria
    checkpoint: bytes


class SampleColumns(TypedDict, total=False):
    """The optional columns of `Dataset`."""

    times: ArrayLike | None
    bids: ArrayLike | None
    asks: ArrayLike | None
    rebase: ArrayLike | None
    fills: Columns | None


class TrackProgress:
    """The last reply holds the whole state, so any request can be sent again to any replica."""

    def __init__(self, name: str, **options: Unpack[TrackOptions]) -> None:
        declared: dict[str, Any] = dict(options)
        self._reply = pb.TrackResponse(checkpoint=declared.pop("checkpoint", b""))
        criteria = messages.criteria_to_proto(declared.pop("criteria", None))
        approaches = tuple(declared.pop("approaches", [DEFAULT_APPROACH]))
        self._market = Market(declared.pop("dataset", DEFAULT_DATASET), approaches, **declared)
        dataset = messages.market_to_proto(self._market)
        self._start = pb.TrackStart(name=name, dataset=dataset, criteria=criteria)

    @property
    def samples(self) -> int:
        """How many samples have been counted."""
        return self._reply.samples

    @property
    def checkpoint(self) -> bytes:
        """Keep this to go on in another process."""
        return self._reply.checkpoint

    @property
    def reports(self) -> list[Report]:
        """One for each approach, once there is a sample."""
        return [messages.report_from_proto(report) for report in self._reply.reports]

    def _opening(self, request: pb.TrackRequest) -> pb.TrackRequest:
        """The request as the first of a new stream."""
        self._start.checkpoint = self.checkpoint
        opening = pb.TrackRequest(start=self._start)
        opening.MergeFrom(request)
        return opening

    def _samples(self, prices: ArrayLike, positions: Columns, columns: SampleColumns) -> Samples:
        approaches = self._market.approaches
        if len(approaches) == 1 and not (
            isinstance(positions, Mapping) or hasattr(positions, "columns")
        ):
            positions = {approaches[0]: positions}
        given, samples = Dataset(self._market.name, prices, positions, **columns).split()
        if set(given.approaches) != set(approaches):
            raise InvalidInput(f"positions must have a column for each of {list(approaches)}.")
        place = {name: number for number, name in enumerate(given.approaches)}
        return replace(
            samples,
            positions=[samples.positions[place[name]] for name in approaches],
            fills=[samples.fills[place[name]] for name in approaches if samples.fills],
        )

    def _requests(self, samples: Samples) -> Iterator[pb.TrackRequest]:
        for first_index, part in messages.batches(samples, self.samples):
            request = pb.TrackRequest()
            request.batch.MergeFromString(b"".join(messages.batch_parts(first_index, part)))
            yield request
