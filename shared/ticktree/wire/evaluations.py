"""The messages of one `Evaluate` call, in both directions."""

from collections import deque
from collections.abc import Iterator, Sequence

from ticktree.challenges import Challenge
from ticktree.fills import JoinedFills
from ticktree.options import EvaluationPlan, Questions
from ticktree.portfolios import Portfolio
from ticktree.results import Evaluation, Luck
from ticktree.v1 import evaluator_pb2 as pb
from ticktree.wire import columns
from ticktree.wire import evaluator as messages
from ticktree.wire.portfolios import (
    account_from_proto,
    account_to_proto,
    portfolio_from_proto,
    portfolio_values,
)

# Declarations, and portfolios, share a message up to about this size.
_PAGE_BYTES = 2**20


def questions_to_proto(questions: Questions) -> pb.EvaluateOptions:
    return pb.EvaluateOptions(
        criteria=messages.criteria_to_proto(questions.criteria),
        luck=questions.luck,
        seed=questions.seed,
        against=questions.against or "",
        account=account_to_proto(questions.account) if questions.account else None,
    )


def questions_from_proto(message: pb.EvaluateOptions) -> Questions:
    return Questions(
        messages.criteria_from_proto(message.criteria),
        message.luck,
        message.seed,
        message.against or None,
        account_from_proto(message.account) if message.HasField("account") else None,
    )


class EvaluateRequests:
    """The messages of one call, which can be gone through again for a retry."""

    def __init__(self, plan: EvaluationPlan) -> None:
        self._plan = plan
        self._opening = [pb.EvaluateRequest(options=questions_to_proto(plan.questions))]
        # An error inside gRPC's iterator would reach the caller without its message.
        for turn in plan.turns():
            if any(isinstance(each, JoinedFills) for each in turn.samples.fills):
                deque(messages.batches(turn.samples, turn.first_index), maxlen=0)
        size = 0
        for market in map(messages.market_to_proto, plan.markets):
            if size + market.ByteSize() > _PAGE_BYTES:
                self._opening.append(pb.EvaluateRequest())
                size = 0
            self._opening[-1].datasets.append(market)
            size += market.ByteSize()

    def __iter__(self) -> Iterator[bytes]:
        """Their wire forms. Making messages of the batches would copy them three times more."""
        yield from (request.SerializeToString() for request in self._opening)
        for turn in self._plan.turns():
            end = turn.first_index + len(turn.samples)
            for first_index, part in messages.batches(turn.samples, turn.first_index):
                batch = messages.batch_parts(first_index, part, turn.dataset)
                parts = columns.field(pb.EvaluateRequest, "batch", batch)
                if turn.last and first_index + len(part) == end:
                    parts.append(pb.EvaluateRequest(finished=[turn.dataset]).SerializeToString())
                yield b"".join(parts)


def _portfolio_pages(portfolios: Sequence[Portfolio]) -> Iterator[pb.EvaluateResponse]:
    """A portfolio grows with its markets and months, so these pages are cut by size."""
    page, size = pb.EvaluateResponse(), 0
    for portfolio in portfolios:
        size += page.portfolios.add(**portfolio_values(portfolio)).ByteSize()
        if size > _PAGE_BYTES or portfolio is portfolios[-1]:
            yield page
            page, size = pb.EvaluateResponse(), 0


def evaluation_pages(evaluation: Evaluation) -> Iterator[pb.EvaluateResponse]:
    ratings = messages.rating_pages(evaluation.rating)
    luck = messages.in_pages(map(messages.result_values, evaluation.luck))
    for reports in messages.in_pages(map(messages.report_values, evaluation.reports)):
        yield pb.EvaluateResponse(reports=reports, rating=next(ratings, None), luck=next(luck, []))
    yield from _portfolio_pages(evaluation.portfolios)
    for challenges in messages.in_pages(map(messages.result_values, evaluation.challenges)):
        yield pb.EvaluateResponse(challenges=challenges)


def evaluation_from_pages(pages: Sequence[pb.EvaluateResponse]) -> Evaluation:
    return Evaluation(
        [messages.report_from_proto(report) for page in pages for report in page.reports],
        messages.rating_from_pages(pages),
        [messages.read_result(Luck, luck) for page in pages for luck in page.luck],
        [portfolio_from_proto(each) for page in pages for each in page.portfolios],
        [messages.read_result(Challenge, each) for page in pages for each in page.challenges],
    )
