"""Converts an ObserveRequest to tasks, and their outcomes to an ObserveResponse."""

from operator import attrgetter
from time import monotonic, time_ns
from typing import Any

from predictor_service.core import records
from predictor_service.core.instrument import decisions_of
from predictor_service.predictor import Predictor
from predictor_service.tasks import LIVE_TICKS, Observe
from predictor_service.wire import RecordEncoder, with_columns_as_bytes
from ticktree.client.predictor_messages import MAX_BATCHES, MAX_DECISIONS, fill_decisions
from ticktree.errors import InvalidInput, LimitExceeded, TicktreeError
from ticktree.status import code_of
from ticktree.ticks import CLOCK_TOLERANCE_NS, Ticks
from ticktree.v1 import predictor_pb2 as pb

_WITH_TRIGGER = RecordEncoder(records.OUTCOME, pb.Result).encode
_WITHOUT_TRIGGER = RecordEncoder(records.OUTCOME, pb.Result, leave_out={"trigger"}).encode
_HAS_TRIGGER = records.OUTCOME.fields["has_trigger"][1]  # type: ignore[index]

_RawRequest = with_columns_as_bytes(pb.ObserveRequest, pb.TickBatch)
_RAW_BATCH = _RawRequest().batches.add()
_columns_of = attrgetter(*Ticks._fields)


def observe(
    predictor: Predictor, request: pb.ObserveRequest, deadline: float
) -> tuple[pb.ObserveResponse, list[Observe]]:
    start, latest_ns = monotonic(), time_ns() + CLOCK_TOLERANCE_NS
    batches, all_decisions, triggers = request.batches, request.all_decisions, request.triggers
    if len(batches) > MAX_BATCHES:
        raise LimitExceeded(f"A request may have {MAX_BATCHES:,} batches, not {len(batches):,}.")
    if all_decisions and sum(len(batch.times_ns) for batch in batches) > MAX_DECISIONS:
        raise LimitExceeded(f"With all_decisions, a request may have {MAX_DECISIONS:,} ticks.")
    raw = _RawRequest.FromString(request.SerializeToString())
    tasks = [_task(batch, latest_ns, all_decisions, triggers) for batch in raw.batches]
    sound = [task for task in tasks if not task.error]
    if request.validate_only:
        for task in sound:
            task.validate_only = True
            predictor.journal.run([task], deadline)
    else:
        if len(tasks) > 1 and len({task.name for task in tasks}) < len(tasks):
            raise InvalidInput("A request may have only one batch for each instrument.")
        predictor.observe(sound, deadline)

    response, most_ticks = pb.ObserveResponse(), 0
    add = response.results.add
    for task in tasks:
        if task.error:
            predictor.counters.batch_errors += 1
            add(instrument=task.name, error=error_to_proto(task.error))
            continue
        result = add(instrument=task.name, generation=task.generation)
        encode = _WITH_TRIGGER if task.result[_HAS_TRIGGER] else _WITHOUT_TRIGGER
        result.MergeFromString(encode(task.result))
        if all_decisions:
            rows = task.rows[: result.accepted]
            fill_decisions(result.decisions, decisions_of(rows), task.first_row)
        if task.count > most_ticks:
            most_ticks = task.count
    if 0 < most_ticks <= LIVE_TICKS:
        predictor.journal.live_at = start
        predictor.counters.decision_seconds.observe(monotonic() - start)
    return response, tasks


def _task(batch: Any, latest_ns: int, all_decisions: bool, triggers: bool) -> Observe:
    try:
        task = Observe(batch.instrument, _columns_of(batch), latest_ns, all_decisions, triggers)
    except InvalidInput as error:
        task = Observe(batch.instrument, _columns_of(_RAW_BATCH), latest_ns, False, False)
        task.error = error
    task.first_row = batch.first_row
    task.acknowledged_generation = batch.acknowledged_generation
    task.acknowledged_ticks = batch.acknowledged_ticks
    return task


def error_to_proto(error: TicktreeError) -> pb.Error:
    return pb.Error(code=code_of(error).value[0], message=str(error))
