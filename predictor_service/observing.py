"""Converts an ObserveRequest to tasks, and their outcomes to an ObserveResponse."""

from time import monotonic, time_ns

import numpy as np

from predictor_service.core import records
from predictor_service.core.instrument import decisions_of
from predictor_service.predictor import Predictor
from predictor_service.tasks import LIVE_TICKS, Observe
from predictor_service.wire import RecordEncoder
from ticktree.client.predictor_messages import MAX_BATCHES, MAX_DECISIONS, fill_decisions
from ticktree.errors import InvalidInput, LimitExceeded, TicktreeError
from ticktree.status import code_of
from ticktree.ticks import CLOCK_TOLERANCE_NS, Ticks
from ticktree.v1 import predictor_pb2 as pb

_WITH_TRIGGER = RecordEncoder(records.OUTCOME, pb.Result).encode
_WITHOUT_TRIGGER = RecordEncoder(records.OUTCOME, pb.Result, leave_out={"trigger"}).encode
_HAS_TRIGGER = records.OUTCOME.fields["has_trigger"][1]  # type: ignore[index]

_COLUMN_PLACES = {
    pb.TickBatch.DESCRIPTOR.fields_by_name[name]: place for place, name in enumerate(Ticks._fields)
}
_NO_TICKS = Ticks.of([], [])


def observe(
    predictor: Predictor, request: pb.ObserveRequest, deadline: float
) -> tuple[pb.ObserveResponse, list[Observe]]:
    start, latest_ns = monotonic(), time_ns() + CLOCK_TOLERANCE_NS
    batches, all_decisions, triggers = request.batches, request.all_decisions, request.triggers
    if len(batches) > MAX_BATCHES:
        raise LimitExceeded(f"A request may have {MAX_BATCHES:,} batches, not {len(batches):,}.")
    if all_decisions and sum(len(batch.times_ns) for batch in batches) > MAX_DECISIONS:
        raise LimitExceeded(f"With all_decisions, a request may have {MAX_DECISIONS:,} ticks.")
    tasks = [_task(batch, latest_ns, all_decisions, triggers) for batch in batches]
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
        predictor.counters.decision_seconds.observe(monotonic() - start)
    return response, tasks


def _task(batch: pb.TickBatch, latest_ns: int, all_decisions: bool, triggers: bool) -> Observe:
    columns, error = list(_NO_TICKS), None
    for field, values in batch.ListFields():
        if (place := _COLUMN_PLACES.get(field)) is not None:
            columns[place] = np.asarray(values)
    ticks = Ticks._make(columns)
    try:
        ticks.check_lengths()
    except InvalidInput as refusal:
        ticks, error = _NO_TICKS, refusal
    task = Observe(batch.instrument, ticks, latest_ns, all_decisions, triggers)
    task.error, task.first_row = error, batch.first_row
    if generation := batch.acknowledged_generation:
        task.acknowledged = generation, batch.acknowledged_ticks
    return task


def error_to_proto(error: TicktreeError) -> pb.Error:
    return pb.Error(code=code_of(error).value[0], message=str(error))
