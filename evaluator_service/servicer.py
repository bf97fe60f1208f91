"""The evaluator's RPCs. They convert and call."""

from collections.abc import Iterator
from itertools import chain

import grpc
import numpy as np

from evaluator_service.core import checkpoint, track_checkpoint
from evaluator_service.core.dataset_state import DatasetState
from evaluator_service.core.limits import MAX_TRACKED_APPROACHES
from evaluator_service.core.rating import rate
from evaluator_service.core.reports import build_reports
from evaluator_service.core.run import EvaluationRun
from evaluator_service.core.tracking import TrackedPortfolio
from evaluator_service.gauges import Tracked, TrackGauges
from ticktree.datasets import Market, Samples
from ticktree.errors import InvalidInput, LimitExceeded
from ticktree.names import check_name
from ticktree.results import standing
from ticktree.v1 import evaluator_pb2 as pb
from ticktree.wire import evaluator as messages
from ticktree.wire.evaluations import evaluation_pages, questions_from_proto
from ticktree.wire.portfolios import account_from_proto, portfolio_values


class EvaluatorServicer:
    def __init__(self, gauges: TrackGauges) -> None:
        self._gauges = gauges

    def evaluate(
        self, requests: Iterator[pb.EvaluateRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.EvaluateResponse]:
        first = next(requests, pb.EvaluateRequest())
        run = EvaluationRun(questions_from_proto(first.options))
        for request in chain([first], requests):
            if request is not first and request.HasField("options"):
                raise InvalidInput("options may be given only in the first message.")
            for dataset in request.datasets:
                run.declare(messages.market_from_proto(dataset))
            if request.HasField("batch"):
                batch = request.batch
                due = run.samples(batch.dataset)
                if batch.HasField("first_index") and batch.first_index != due:
                    raise _out_of_order(batch, due)
                run.add(batch.dataset, messages.samples_from_proto(batch))
            for name in request.finished:
                run.finish_dataset(name)
        if context.is_active():
            yield from evaluation_pages(run.finish())

    def track(
        self, requests: Iterator[pb.TrackRequest], _context: grpc.ServicerContext
    ) -> Iterator[pb.TrackResponse]:
        first = next(requests, pb.TrackRequest())
        if not first.HasField("start"):
            raise InvalidInput("The first message of Track must have start.")
        if first.start.name:
            check_name(first.start.name, "The stream's name")
        track = _ManyMarkets(first.start) if first.start.datasets else _OneMarket(first.start)
        with self._gauges.showing(first.start.name) as shown:
            for request in chain([first], requests):
                if request is not first and request.HasField("start"):
                    raise InvalidInput("start may be given only in the first message.")
                yield track.answer(request, shown)

    def rank(
        self, requests: Iterator[pb.RankRequest], _context: grpc.ServicerContext
    ) -> Iterator[pb.RankResponse]:
        rating = rate(standing(report) for request in requests for report in request.reports)
        return (pb.RankResponse(rating=page) for page in messages.rating_pages(rating))


class _OneMarket:
    """A `Track` stream whose every reply has the reports and a checkpoint."""

    def __init__(self, start: pb.TrackStart) -> None:
        if start.HasField("account"):
            raise InvalidInput("account goes with datasets, not with dataset.")
        if len(start.dataset.approaches) > MAX_TRACKED_APPROACHES:
            raise LimitExceeded(f"Track takes at most {MAX_TRACKED_APPROACHES:,} approaches.")
        market, saved = messages.market_from_proto(start.dataset), start.checkpoint
        self._state = checkpoint.restore(market, saved) if saved else DatasetState(market)
        self._criteria = messages.criteria_from_proto(start.criteria)

    def answer(self, request: pb.TrackRequest, shown: Tracked) -> pb.TrackResponse:
        state, name = self._state, self._state.market.name
        if request.batches or request.row_datasets or request.batch.dataset not in ("", name):
            raise InvalidInput(f"This stream tracks the data set {name!r} and no other.")
        if request.HasField("batch"):
            state.add(_unseen(request.batch, state.samples, state.market))
        shown.reports = build_reports(state, self._criteria)
        return pb.TrackResponse(
            reports=map(messages.report_values, shown.reports),
            samples=state.samples,
            checkpoint=checkpoint.save(state),
        )


class _ManyMarkets:
    """A `Track` stream whose replies have the totals, and the rest only if asked."""

    def __init__(self, start: pb.TrackStart) -> None:
        if start.HasField("dataset"):
            raise InvalidInput("Give dataset or datasets, not both.")
        markets = list(map(messages.market_from_proto, start.datasets))
        self._tracked = TrackedPortfolio(markets, account_from_proto(start.account))
        if start.checkpoint:
            track_checkpoint.restore(self._tracked, start.checkpoint)
        self._criteria = messages.criteria_from_proto(start.criteria)

    def answer(self, request: pb.TrackRequest, shown: Tracked) -> pb.TrackResponse:
        tracked = self._tracked
        self._add(request)
        shown.totals, shown.samples = tracked.running_totals(), tracked.samples
        reply = pb.TrackResponse(
            samples=tracked.samples, totals=map(messages.result_values, shown.totals)
        )
        if request.with_reports:
            reports, portfolios = tracked.reports(self._criteria)
            reply.MergeFrom(
                pb.TrackResponse(
                    reports=map(messages.report_values, reports),
                    portfolios=map(portfolio_values, portfolios),
                )
            )
        if request.with_checkpoint:
            reply.checkpoint = track_checkpoint.save(tracked)
        return reply

    def _add(self, request: pb.TrackRequest) -> None:
        tracked, market = self._tracked, self._tracked.markets[0]
        if request.batches and (request.HasField("batch") or request.row_datasets):
            raise InvalidInput("batches replaces batch and row_datasets.")
        if request.row_datasets:
            places, batch = np.asarray(request.row_datasets, np.int64), request.batch
            if len(places) != len(batch.prices) or batch.dataset:
                raise InvalidInput("row_datasets replaces batch.dataset, with one for each price.")
            samples = _unseen(batch, tracked.samples, market)
            tracked.add_rows(places[len(places) - len(samples) :], samples)
        else:
            # Each batch is read only once those before it have been counted.
            batches = [request.batch] if request.HasField("batch") else request.batches
            tracked.add((each.dataset, _unseen(each, tracked.samples, market)) for each in batches)


def _unseen(batch: pb.SampleBatch, counted: int, market: Market) -> Samples:
    if not batch.HasField("first_index"):
        raise InvalidInput("Every batch of Track must have first_index.")
    if not 0 <= batch.first_index <= counted:
        raise _out_of_order(batch, counted)
    samples = messages.samples_from_proto(batch)
    if batch.first_index == counted:
        return samples
    samples.check_shape(market)
    return samples[counted - batch.first_index :]


def _out_of_order(batch: pb.SampleBatch, due: int) -> InvalidInput:
    return InvalidInput(f"first_index is {batch.first_index}, but sample {due} is the next due.")
