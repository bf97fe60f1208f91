"""Which correction a live feed's callback gets next, and when."""

import logging
from collections import Counter
from typing import NamedTuple

from ticktree.client.live_instrument import LiveInstrument
from ticktree.decisions import Decision, Reason

_logger = logging.getLogger("ticktree")


class Correction(NamedTuple):
    """The target position is not the one that the caller was last given."""

    # The position that the caller was last given.
    told: float
    # The decision that replaces it.
    decision: Decision
    # The instrument.
    name: str


class Corrections:
    """The corrections that are owed, and those in a callback. The feed's lock guards all of it.

    Only a correction to flat may overtake a callback that is still running for its instrument. That
    callback may yet order its old position, so once it ends the present one is given again.
    """

    def __init__(self) -> None:
        self._told: dict[LiveInstrument, float] = {}
        self._running = Counter[LiveInstrument]()
        self._overtaken: set[LiveInstrument] = set()
        self._to_repeat: set[LiveInstrument] = set()

    def __bool__(self) -> bool:
        return bool(self._told)

    def owe(self, instrument: LiveInstrument) -> None:
        self._told[instrument] = instrument.given

    def begin(self, only_flat: bool = False) -> Correction | None:
        """A correction as it stands now, however many came meanwhile. Those to flat go first."""
        while instrument := self._next(only_flat):
            told = self._told.pop(instrument)
            if instrument.given != instrument.position:
                told = instrument.given
            if told != instrument.position or instrument in self._to_repeat:
                self._to_repeat.discard(instrument)
                if instrument in self._running:
                    self._overtaken.add(instrument)
                self._running[instrument] += 1
                instrument.given = instrument.position
                decision = instrument.decision._replace(position=instrument.position)
                return Correction(told, decision, instrument.name)
        return None

    def _next(self, only_flat: bool) -> LiveInstrument | None:
        flat = (each for each in self._told if not each.position)
        free = (each for each in self._told if not (only_flat or each in self._running))
        return next(flat, None) or next(free, None)

    def end(self, instrument: LiveInstrument, correction: Correction) -> None:
        """The callback has returned or raised."""
        if correction.decision.position and instrument in self._overtaken:
            self._to_repeat.add(instrument)
            self._told.setdefault(instrument, instrument.given)
        self._running[instrument] -= 1
        if not self._running[instrument]:
            del self._running[instrument]
            self._overtaken.discard(instrument)


def warn_of(correction: Correction) -> None:
    """What becomes of a correction when the caller has given no `on_correction`."""
    decision = correction.decision
    cause = decision.control if decision.reason == Reason.CONTROL else decision.reason
    _logger.warning(
        "The target position of %s is now %g, not %g (%s).",
        *(correction.name, decision.position, correction.told, cause.name.lower()),
    )


def log_failure(correction: Correction, error: BaseException) -> None:
    _logger.error("on_correction failed for %s", correction.name, exc_info=error)
