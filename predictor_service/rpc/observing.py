"""Converts an ObserveRequest to batches, and what became of them to an ObserveResponse."""

from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter
from time import monotonic, time_ns
from typing import Any

from predictor_service.core import records
from predictor_service.core.instrument import decisions_of
from predictor_service.predictor import Predictor
from predictor_service.replica.cache import Observed
from predictor_service.replica.tasks import LIVE_TICKS, Batch, Observe
from predictor_service.rpc.codec import record_encoder, with_repeated_as_bytes
from ticktree.errors import InvalidInput, LimitExceeded, TicktreeError
from ticktree.status import code_of
from ticktree.ticks import CLOCK_TOLERANCE_NS, Ticks
from ticktree.v1 import predictor_pb2 as pb
from ticktree.wire.predictor import MAX_BATCHES, MAX_DECISIONS, fill_decisions

# Each batch's instrument, and what became of the batch.
Endings = Iterable[tuple[str, Observed | TicktreeError]]

# Indexed by whether the outcome has a trigger.
_ENCODERS = [record_encoder(records.OUTCOME, pb.Result, without) for without in ({"trigger"}, ())]
_HAS_TRIGGER = records.OUTCOME.fields["has_trigger"][1]  # type: ignore[index]

_RawRequest = with_repeated_as_bytes(pb.ObserveRequest, pb.TickBatch)
_RawResponse = with_repeated_as_bytes(pb.ObserveResponse, pb.ObserveResponse)
_batch_of = attrgetter(
    "instrument", "first_row", "acknowledged_generation", "acknowledged_ticks", *Ticks._fields
)
_TIMES = 4


def observe(
    predictor: Predictor, request: pb.ObserveRequest, deadline: float
) -> tuple[bytes, Endings, list[TicktreeError]]:
    """The response's wire form, how each batch ended, and the errors among those."""
    start, latest_ns = monotonic(), time_ns() + CLOCK_TOLERANCE_NS
    if (given := len(request.batches)) > MAX_BATCHES:
        raise LimitExceeded(f"A request may have {MAX_BATCHES:,} batches, not {given:,}.")
    raw = _RawRequest.FromString(request.SerializeToString())
    batches: list[Any] = list(map(_batch_of, raw.batches[:]))
    names, longest, ticks = [], 0, 0
    for batch in batches:
        names.append(batch[0])
        ticks += (count := len(batch[_TIMES]) // 8)
        if count > longest:
            longest = count
    all_decisions, validate_only = raw.all_decisions, raw.validate_only
    if all_decisions and ticks > MAX_DECISIONS:
        raise LimitExceeded(f"With all_decisions, a request may have {MAX_DECISIONS:,} ticks.")
    if len(names) > 1 and not validate_only and len(set(names)) < len(names):
        raise InvalidInput("A request may have only one batch for each instrument.")

    if all_decisions or validate_only:
        endings: list[Any] = [None] * len(batches)
    else:
        endings = predictor.express.observe(batches, latest_ns, raw.triggers, deadline)
    tasks = (
        _run_tasks(predictor, raw, batches, endings, latest_ns, deadline) if None in endings else {}
    )

    results, errors = [], []
    for place, ending in enumerate(endings):
        if not isinstance(ending, TicktreeError):
            outcome, _, generation = ending
            result = _opening(names[place], generation) + _ENCODERS[outcome[_HAS_TRIGGER]](outcome)
            results.append(result + _decisions(tasks[place]) if all_decisions else result)
        else:
            errors.append(ending)
            failure = pb.Result(instrument=names[place], error=error_to_proto(ending))
            results.append(failure.SerializeToString())
    response: bytes = _RawResponse(results=results).SerializeToString()

    counters = predictor.counters
    counters.batch_errors += len(errors)
    if not validate_only:
        counters.ticks_received += ticks
        if 0 < longest <= LIVE_TICKS and len(errors) < len(results):
            predictor.journal.live_at = start
            counters.decision_seconds.observe(monotonic() - start)
    return response, zip(names, endings, strict=True), errors


def _run_tasks(
    predictor: Predictor,
    raw: Any,
    batches: list[Batch],
    endings: list[Any],
    latest_ns: int,
    deadline: float,
) -> dict[int, Observe]:
    """Fill in the endings that are None. Returns the tasks that it took, by place."""
    tasks = {}
    for place, batch in enumerate(batches):
        if endings[place] is None:
            try:
                tasks[place] = Observe(batch, latest_ns, raw.all_decisions, raw.triggers)
            except InvalidInput as error:
                endings[place] = error
    if raw.validate_only:
        for task in tasks.values():
            task.validate_only = True
            predictor.journal.run([task], deadline)
    else:
        predictor.journal.run(list(tasks.values()), deadline)
    for place, task in tasks.items():
        endings[place] = task.conclude(predictor.audit)
    return tasks


@lru_cache(maxsize=16_384)
def _opening(name: str, generation: int) -> bytes:
    return pb.Result(instrument=name, generation=generation).SerializeToString()


def _decisions(task: Observe) -> bytes:
    result, rows = pb.Result(), task.rows[: task.outcome["accepted"][0]]
    fill_decisions(result.decisions, decisions_of(rows), task.first_row)
    return result.SerializeToString()


def error_to_proto(error: TicktreeError) -> pb.Error:
    return pb.Error(code=code_of(error).value[0], message=str(error))
