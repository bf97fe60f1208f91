"""What a live feed sends to the server, and what it makes of the replies."""

from collections import deque
from time import monotonic
from typing import NamedTuple

from ticktree.client.live_instrument import MOST_TICKS_A_BATCH, LiveInstrument, StoredTicks
from ticktree.client.live_models import Copy
from ticktree.client.live_targets import Targets
from ticktree.client.live_ticks import MOST_NS, TAKEN_AT, TIME, Tick, fill_batch, take_batch
from ticktree.client.triggers import Trigger
from ticktree.decisions import Control
from ticktree.errors import (
    DataLoss,
    InvalidInput,
    NotFound,
    TicktreeError,
    Unavailable,
    Unsupported,
)
from ticktree.instruments import InstrumentInfo
from ticktree.v1 import predictor_pb2 as pb
from ticktree.wire.predictor import MAX_BATCHES, decision_from_proto, error_of

# A copy or a trigger is trusted only this long after the server last confirmed the feed.
CONTACT_SECONDS = 1.0
# With every column, these keep what is sent at once under 1 MiB.
_MOST_TICKS_A_ROUND, _MOST_MESSAGES_A_ROUND = 8192, 256
_FEW_INSTRUMENTS = 32
# A batch costs far more than a tick, so a round of many batches is followed by a longer rest.
_REST_SECONDS_A_BATCH = 50e-6
_WARNING_SECONDS = 10.0


class _Sent(NamedTuple):
    instrument: LiveInstrument
    ticks: list[Tick]


class Exchange:
    """Sends in rounds: all that is queued, once the last round has been answered.

    Every method needs the lock of `targets` to be held.
    """

    def __init__(self, targets: Targets) -> None:
        self._targets = targets
        # The batches of each request that has had no reply.
        self._in_flight: deque[list[_Sent]] = deque()
        # The instruments of which the present stream has brought no result yet.
        self.unheard = set(targets.instruments.values())
        # Those whose copy was dropped, or that have had none.
        self.without_copy = dict.fromkeys(targets.instruments.values())
        self.confirmed_at = self._rests_until = monotonic()
        # To be logged without the lock, as a log's handler can be slow or can look at the feed.
        self.warnings: list[str] = []

    def begin_again(self) -> None:
        """For a new stream, which must name every instrument and repeat what had no reply."""
        targets = self._targets
        while self._in_flight:
            for instrument, ticks in self._in_flight.pop():
                instrument.queue[:0] = ticks
                instrument.resent_until = instrument.taken
        working = [each for each in targets.instruments.values() if not each.failure]
        self.unheard = set(working)
        targets.due = dict.fromkeys(sorted(working, key=lambda each: not each.queue))
        targets.is_urgent = True

    def next_round(self) -> list[pb.ObserveRequest]:
        """One request, or more where an instrument's ticks do not all have the same columns."""
        due = self._targets.due
        if self._in_flight or not (self._targets.is_urgent or monotonic() >= self._rests_until):
            return []
        requests: list[pb.ObserveRequest] = []
        instruments, room = list(due)[:MAX_BATCHES], _MOST_TICKS_A_ROUND
        # A trigger saves a lone tick from a cold copy, but costs more than that in a crowd. A new
        # stream must ask for them in any case, as that is what brings it heartbeats.
        triggers = bool(self.unheard or self.without_copy) or len(due) <= _FEW_INSTRUMENTS
        while instruments and room > 0 and len(requests) < _MOST_MESSAGES_A_ROUND:
            requests.append(request := pb.ObserveRequest(triggers=triggers))
            self._in_flight.append(sent := list[_Sent]())
            add, again = request.batches.add, []
            for instrument in instruments:
                batch = add(
                    instrument=instrument.name,
                    acknowledged_generation=instrument.generation,
                    acknowledged_ticks=instrument.ticks,
                )
                queue, most = instrument.queue, instrument.most_a_batch
                if ticks := take_batch(queue, most) if queue else []:
                    fill_batch(batch, ticks)
                sent.append(_Sent(instrument, ticks))
                del due[instrument]
                if queue:
                    due[instrument] = None
                    # Only ticks that a copy has checked, as none may overtake a refused batch.
                    if instrument.copy and most == MOST_TICKS_A_BATCH:
                        again.append(instrument)
                if (room := room - len(ticks)) <= 0:
                    break
            instruments = again
        self._targets.is_urgent = bool(due)
        return requests

    def hear(self, response: pb.ObserveResponse) -> None:
        """Raises an error after which the stream must begin again."""
        targets, results = self._targets, response.results
        if response.pushed:
            for result in results:
                instrument = targets.instruments[result.instrument]
                if targets.lost:  # Only a reply may bring a position back.
                    self.ask_again(instrument)
                else:
                    self._settle(instrument, [], result)
        else:
            sent = self._in_flight[0]
            for place, result in zip(range(len(sent)), results, strict=True):
                instrument, ticks = sent[place]
                self._settle(instrument, ticks, result)
                ticks.clear()  # They must not be sent again if a later result is an error.
            self._in_flight.popleft()
            self._rests_until = monotonic() + _REST_SECONDS_A_BATCH * len(sent)
        # A heartbeat shows that the store can be read, but not that it takes ticks.
        if not (self.unheard or (response.pushed and self._in_flight)):
            self.confirmed_at = monotonic()
            targets.trusted_until = self.confirmed_at + CONTACT_SECONDS
            targets.lost, targets.rejection = False, None
        if targets.is_urgent and targets.due:
            targets.wake_sender()

    def ask_again(self, instrument: LiveInstrument) -> None:
        """The feed counts as confirmed only once this instrument has had another result."""
        if not instrument.failure:
            self.unheard.add(instrument)
            self._targets.due[instrument] = None
            self._targets.send_now()

    def _settle(self, instrument: LiveInstrument, ticks: list[Tick], result: pb.Result) -> None:
        if instrument.failure:
            return
        if error := error_of(result):
            if isinstance(error, InvalidInput) and ticks:
                self._refuse(instrument, ticks, error)
            elif isinstance(error, NotFound | DataLoss | Unsupported | InvalidInput):
                self.fail(instrument, error)
            else:
                raise error
            return
        targets, count = self._targets, len(ticks)
        self.unheard.discard(instrument)
        if count:
            instrument.settled += count
            targets.unsettled -= count
            if instrument.most_a_batch < MOST_TICKS_A_BATCH:
                instrument.most_a_batch = min(2 * instrument.most_a_batch, MOST_TICKS_A_BATCH)
            instrument.refusal = instrument.stuck(result, count) or instrument.refusal
            if result.flagged:
                self._warn_of_bad_prints(instrument, result.flagged)
            if result.decision.no_sizes:
                self._warn_of_no_sizes(instrument)
        if instrument.since_fetch is not None:
            instrument.since_fetch.append(StoredTicks(ticks.copy(), result))
        instrument.generation, instrument.ticks = result.generation, result.ticks
        self._follow(instrument, result, count)

    def _warn_of_bad_prints(self, instrument: LiveInstrument, count: int) -> None:
        if monotonic() - instrument.flagged_at > _WARNING_SECONDS:
            instrument.flagged_at = monotonic()
            prints = "a bad print" if count == 1 else f"{count} bad prints"
            self.warnings.append(
                f"{instrument.name} had {prints}, which changed neither its model nor its position."
            )

    def _warn_of_no_sizes(self, instrument: LiveInstrument) -> None:
        if monotonic() - instrument.warned_of_sizes_at > _WARNING_SECONDS:
            instrument.warned_of_sizes_at = monotonic()
            self.warnings.append(
                f"{instrument.name} got no sizes, so its book model forecasts from prices alone; "
                "give on_price bid_size and ask_size."
            )

    def _follow(self, instrument: LiveInstrument, result: pb.Result, count: int) -> None:
        """Bring the target into line with a result."""
        targets, copy = self._targets, instrument.copy
        is_latest = instrument.settled == instrument.taken
        if copy and not copy.follows(result):
            copy = self._drop_copy(instrument)
        if copy and not is_latest:
            if targets.lost or instrument.waiters:
                self._decide_by_copy(instrument, copy)
            return
        decision = decision_from_proto(result.decision)
        # With no tick in the batch, the decision is as of the server's clock, so it may differ.
        if copy and count and decision != copy.current().decision():
            copy = self._drop_copy(instrument)
        outdated = instrument.predates_own_change(result.generation, decision.revision)
        if outdated and instrument.own_halt:
            return
        if is_latest:
            instrument.flat_from_ns = result.flat_from_ns or MOST_NS
            targets.decide(instrument, decision, awaited=instrument.waiters > 0 and count > 0)
            has_trigger = not outdated and result.trigger.HasField("after_up")
            instrument.trigger = Trigger(result.trigger, decision) if has_trigger else None
        elif decision.control == Control.HALT:
            targets.decide(instrument, decision)  # Any other gives way to the later ticks' replies.
        elif count and instrument.waiters and instrument.settled >= instrument.awaited_from:
            targets.decide(instrument, decision, awaited=True)  # Several asyncio tasks are waiting.

    def _decide_by_copy(self, instrument: LiveInstrument, copy: Copy) -> None:
        instrument.flat_from_ns = copy.current().flat_from_ns
        self._targets.decide(instrument, copy.model.decision(), awaited=instrument.waiters > 0)

    def drop_copies(self) -> None:
        """From now on the feed works by triggers alone."""
        for instrument in self._targets.instruments.values():
            if instrument.copy:
                self._drop_copy(instrument)
                self._targets.due[instrument] = None
        self._targets.send_now()

    def _drop_copy(self, instrument: LiveInstrument) -> Copy | None:
        instrument.drop_copy()
        self.without_copy[instrument] = None
        return instrument.copy

    def install(self, instrument: LiveInstrument, copy: Copy) -> None:
        """Answer from a fetched copy, once it has had the ticks that the server has not."""
        sent = (each for request in self._in_flight for each in request)
        unsettled = [tick for each in sent if each.instrument is instrument for tick in each.ticks]
        unsettled += instrument.queue
        if not instrument.failure and instrument.catch_up(copy, unsettled):
            del self.without_copy[instrument]
            if unsettled and not self._targets.lost:
                self._decide_by_copy(instrument, copy)

    def _refuse(self, instrument: LiveInstrument, ticks: list[Tick], error: TicktreeError) -> None:
        targets = self._targets
        self._drop_copy(instrument)
        instrument.most_a_batch = max(len(ticks) // 2, 1)
        later = (each for request in list(self._in_flight)[1:] for each in request)
        if any(each.instrument is instrument for each in later):
            raise Unavailable(str(error))
        if len(ticks) > 1:
            instrument.queue[:0] = ticks
        else:
            instrument.settled += 1
            targets.unsettled -= 1
            instrument.refusal = error
            if ticks[0][TIME] == instrument.last_ns:
                instrument.last_ns, instrument.sequence = instrument.decision[:2]
        # With no tick left to send, this asks for the decision and its trigger.
        targets.due[instrument] = None
        targets.send_now()

    def fail(self, instrument: LiveInstrument, error: TicktreeError) -> None:
        """End one instrument for good. Nothing confirms its position any more."""
        self._targets.go_flat(instrument, Control.NO_CONTACT)
        self.end(instrument, error)

    def end(self, instrument: LiveInstrument, error: TicktreeError) -> None:
        instrument.drop_copy()
        instrument.refusal = instrument.failure = instrument.failure or error
        self._targets.unsettled -= instrument.taken - instrument.settled
        instrument.settled, instrument.queue = instrument.taken, []
        self._targets.due.pop(instrument, None)
        self.without_copy.pop(instrument, None)
        self.unheard.discard(instrument)

    def note_change(self, info: InstrumentInfo) -> None:
        """The feed's own client has changed an instrument, so nothing older may answer a tick."""
        instrument = self._targets.instruments.get(info.name)
        if not instrument or instrument.failure or info.revision < instrument.own_revision:
            return
        instrument.own_revision, instrument.own_halt = info.revision, info.halted
        instrument.own_generations = info.generation, instrument.generation
        copy = instrument.copy
        if not (copy and copy.model.revision >= info.revision):
            self._drop_copy(instrument)
        if info.halted:
            self._targets.decide(instrument, info.decision)
        self._targets.due[instrument] = None
        self._targets.send_now()

    def seconds_behind(self) -> float:
        """How long the oldest tick that is not yet stored has waited."""
        queues = [each.queue for each in self._targets.due]
        queues += (each.ticks for request in self._in_flight for each in request)
        now = monotonic()
        return now - min((ticks[0][TAKEN_AT] for ticks in queues if ticks), default=now)
