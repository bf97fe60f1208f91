"""The log events that say why a position was what it was, and who changed what."""

from collections import deque
from datetime import UTC, datetime
from typing import Any

from predictor_service.core.instrument import decision_of
from predictor_service.tasks import Observe
from ticktree.decisions import Decision
from ticktree.instruments import InstrumentInfo
from ticktree.runtime.logs import log
from ticktree.settings import Settings


class Audit:
    def __init__(self) -> None:
        # The hot path only appends here.
        self.observed: deque[Observe] = deque()

    def flush(self) -> None:
        for _ in range(len(self.observed)):
            task = self.observed.popleft()
            accepted = int(task.outcome["accepted"][0])
            if task.is_history:
                last = _fields(decision_of(task.outcome["decision"][0]))
                log("history_loaded", instrument=task.name, accepted=accepted, **last)
                continue
            for row in task.rows[:accepted]:
                _position(task.name, decision_of(row["decision"]), float(row["previous_position"]))

    def changed(
        self,
        event: str,
        info: InstrumentInfo,
        caller: str,
        settings_before: Settings | None = None,
        position_before: float | None = None,
    ) -> None:
        before = settings_before.to_options() if settings_before else {}
        after = info.settings.to_options()
        changes = {
            name: [before.get(name), after.get(name)]
            for name in before | after
            if before.get(name) != after.get(name)
        }
        log(
            event,
            instrument=info.name,
            caller=caller,
            generation=info.generation,
            revision=info.revision,
            changes=changes,
        )
        if position_before is not None:
            _position(info.name, info.decision, position_before)


def _position(name: str, decision: Decision, before: float) -> None:
    if decision.position != before:
        log("position_changed", instrument=name, previous_position=before, **_fields(decision))


def _fields(decision: Decision) -> dict[str, Any]:
    return decision._asdict() | {
        "tick_time": datetime.fromtimestamp(decision.time_ns / 1e9, UTC).isoformat(),
        "reason": decision.reason.name.lower(),
        "control": decision.control.name.lower(),
    }
