"""The evaluator's RPCs. They convert and call."""

from collections.abc import Iterator
from itertools import chain

import grpc

from evaluator_service.core import checkpoint
from evaluator_service.core.dataset_state import DatasetState
from evaluator_service.core.limits import MAX_TRACKED_APPROACHES, check_name
from evaluator_service.core.rating import rate
from evaluator_service.core.reports import build_reports
from evaluator_service.core.run import EvaluationRun
from evaluator_service.gauges import TrackGauges
from ticktree.errors import InvalidInput, LimitExceeded
from ticktree.results import standing
from ticktree.v1 import evaluator_pb2 as pb
from ticktree.wire import evaluator as messages


class EvaluatorServicer:
    def __init__(self, gauges: TrackGauges) -> None:
        self._gauges = gauges

    def evaluate(
        self, requests: Iterator[pb.EvaluateRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.EvaluateResponse]:
        first = next(requests, pb.EvaluateRequest())
        criteria = messages.criteria_from_proto(first.options.criteria)
        study = EvaluationRun(criteria, luck=first.options.luck, seed=first.options.seed)
        for request in chain([first], requests):
            if request is not first and request.HasField("options"):
                raise InvalidInput("options may be given only in the first message.")
            for dataset in request.datasets:
                study.declare(messages.market_from_proto(dataset))
            if request.HasField("batch"):
                batch = request.batch
                due = study.book(batch.dataset).samples
                if batch.HasField("first_index") and batch.first_index != due:
                    raise _out_of_order(batch, due)
                study.add(batch.dataset, messages.samples_from_proto(batch))
        if context.is_active():
            yield from messages.evaluation_pages(study.finish())

    def track(
        self, requests: Iterator[pb.TrackRequest], _context: grpc.ServicerContext
    ) -> Iterator[pb.TrackResponse]:
        first = next(requests, pb.TrackRequest())
        if not first.HasField("start"):
            raise InvalidInput("The first message of Track must have start.")
        book, criteria = _open(first.start), messages.criteria_from_proto(first.start.criteria)
        with self._gauges.showing(first.start.name) as stream:
            for request in chain([first], requests):
                if request is not first and request.HasField("start"):
                    raise InvalidInput("start may be given only in the first message.")
                if request.HasField("batch"):
                    _add_unseen(book, request.batch)
                stream.reports = build_reports(book, criteria)
                yield pb.TrackResponse(
                    reports=map(messages.report_values, stream.reports),
                    samples=book.samples,
                    checkpoint=checkpoint.save(book),
                )

    def rank(
        self, requests: Iterator[pb.RankRequest], _context: grpc.ServicerContext
    ) -> Iterator[pb.RankResponse]:
        rating = rate(standing(report) for request in requests for report in request.reports)
        return (pb.RankResponse(rating=page) for page in messages.rating_pages(rating))


def _open(start: pb.TrackStart) -> DatasetState:
    if start.name:
        check_name("stream", start.name)
    if len(start.dataset.approaches) > MAX_TRACKED_APPROACHES:
        raise LimitExceeded(f"Track takes at most {MAX_TRACKED_APPROACHES:,} approaches.")
    market = messages.market_from_proto(start.dataset)
    return (
        checkpoint.restore(market, start.checkpoint) if start.checkpoint else DatasetState(market)
    )


def _add_unseen(book: DatasetState, batch: pb.SampleBatch) -> None:
    if not batch.HasField("first_index"):
        raise InvalidInput("Every batch of Track must have first_index.")
    if not 0 <= batch.first_index <= book.samples:
        raise _out_of_order(batch, book.samples)
    if batch.dataset not in ("", book.market.name):
        raise InvalidInput(f"This stream tracks the data set {book.market.name!r} and no other.")
    samples = messages.samples_from_proto(batch)
    samples.check_shape(book.market)
    book.add(samples[book.samples - batch.first_index :])


def _out_of_order(batch: pb.SampleBatch, due: int) -> InvalidInput:
    return InvalidInput(f"first_index is {batch.first_index}, but sample {due} is the next due.")
