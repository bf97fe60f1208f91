"""One instrument in memory: its arrays, and the kernels that work on them."""

import math
from typing import Any

import numpy as np

from predictor_service.core import batches, engine, records
from predictor_service.core.engine import Records
from predictor_service.core.models import lz78, mixture
from predictor_service.core.scores import summarize
from predictor_service.core.sessions import Offsets, closed_until, zone_offsets
from predictor_service.core.symbols import NO_SYMBOL, Reason
from ticktree.decisions import Control, Decision, Decisions
from ticktree.durations import WEEK
from ticktree.errors import InvalidInput
from ticktree.instruments import InstrumentInfo
from ticktree.jit import Direct, Record
from ticktree.settings import LARGEST, Settings
from ticktree.ticks import Ticks

NO_ROWS = np.zeros(0, records.ROW)
_NO_MIXTURE = np.zeros(0, mixture.MIXTURE)

_inspect, _advance, _answer = Direct(batches.inspect), Direct(engine.advance), Direct(engine.answer)

_STYLES = {
    "cost-aware": records.COST_AWARE,
    "aggressive": records.AGGRESSIVE,
    "defensive": records.DEFENSIVE,
}


def _zeroed(kind: np.dtype[np.void]) -> Records:
    """One record. `np.zeros` takes several times as long, as it visits every field."""
    return np.frombuffer(bytearray(kind.itemsize), kind)


def new_outcome() -> Records:
    return _zeroed(records.OUTCOME)


def offsets_for(settings: Settings) -> Offsets:
    return zone_offsets(settings.hours.zone if settings.hours else None)


class Instrument:
    """A model with its settings. One thread at a time may use it.

    >>> instrument = Instrument(Settings(model="lz78", style="aggressive", threshold=1))
    >>> rows = instrument.observe(Ticks.of([1, 2, 3], [100.0, 101.0, 102.0]))
    >>> decisions_of(rows).positions.tolist()
    [0.0, 1.0, 1.0]
    """

    def __init__(self, settings: Settings, *, scored: bool = True) -> None:
        """Its running scores change no decision, so a replay that reads none can do without."""
        self._scored = scored
        self.state = np.zeros(1, records.STATE)
        self.mixtures = mixture.new_mixture() if settings.model == "mixture" else _NO_MIXTURE
        self.nodes = lz78.new_nodes(1)
        self.kept_moves = np.zeros(0, records.WARM_MOVE)
        state: Record = self.state[0]
        state["trie"]["nodes"], state["symbol"] = 1, NO_SYMBOL
        state["feed"]["hours_until"] = records.EARLIEST
        state["warming_up"] = settings.threshold is None
        if settings.threshold is not None:
            down = settings.threshold_down
            state["threshold"] = settings.threshold
            state["threshold_down"] = settings.threshold if down is None else down
        decision = state["feed"]["decision"]
        decision["p_down"] = decision["p_flat"] = decision["p_up"] = 1 / 3
        decision["revision"], decision["warming_up"] = 1, state["warming_up"]
        decision["reason"] = Reason.WARMING_UP if state["warming_up"] else Reason.NO_TICKS
        self.configure(settings, offsets_for(settings), revision=1, halted=False)

    def configure(self, settings: Settings, offsets: Offsets, revision: int, halted: bool) -> None:
        """Set the rules for ticks to come, and leave the current decision as it is."""
        self.settings, self.offsets = settings, offsets
        self.revision, self.halted = revision, halted
        self._ticks = self.state["feed"]["ticks"]  # A view, as picking a field is slow.
        self.rules = np.zeros(1, records.RULES)
        costs = settings.costs
        times = settings.hours.holding_times(settings.bar_ns) if settings.hours else []
        values = {
            "relative": settings.unit == "bps",
            "learning": settings.learning,
            "halted": halted,
            "scored": self._scored,
            "style": _STYLES[settings.style],
            "revision": revision,
            "bar_ns": settings.bar_ns,
            "gap_ns": settings.gap_ns,
            "max_nodes": settings.max_nodes if settings.model == "lz78" else 1,
            "alpha": settings.alpha,
            "epsilon": settings.epsilon,
            "size": settings.size,
            "fixed_cost": ((costs.commission or 0) + (costs.slippage or 0)) / costs.point_value,
            "cost_bps": costs.cost_bps or 0,
            "bad_print_factor": settings.bad_print_factor,
            "sessions": len(times),
        }
        for name, value in values.items():
            self.rules[name] = value
        self.rules["holding_times"][0, : len(times)] = np.reshape(times, (-1, 2))

    def change(self, settings: Settings, halted: bool, offsets: Offsets | None = None) -> None:
        """Move to the next revision. It acts on the current decision at once."""
        restyle = any(
            getattr(settings, name) != getattr(self.settings, name)
            for name in ("style", "epsilon", "costs")
        )
        offsets = offsets_for(settings) if offsets is None else offsets
        self.configure(settings, offsets, self.revision + 1, halted)
        engine.reconsider(self.rules, self.state, offsets, restyle)

    def check_take_over(self, feed: Records) -> None:
        lowest = min(feed["decision"]["price"][0], feed["reference"][0])
        if feed["ticks"][0] and self.settings.unit == "bps" and lowest < 1 / LARGEST:
            raise InvalidInput(f"Moves in bps cannot go on from the live price of {lowest}.")

    def take_over(self, feed: Records, revision: int, halted: bool) -> None:
        """Continue another model's live feed: its position, its halt, and its last key if later."""
        state: Record = self.state[0]
        self.check_take_over(feed)
        own, live = self.decision, decision_of(feed["decision"][0])
        if feed["ticks"][0] and (not state["feed"]["ticks"] or live[:2] >= own[:2]):
            state["feed"] = feed[0]
            state["afresh"] |= live[:3] != own[:3]
            for name in ("p_down", "p_flat", "p_up", "support", "expected_move"):
                state["feed"]["decision"][name] = getattr(own, name)
        state["feed"]["decision"]["position"] = live.position
        state["held"] = engine.side_of(live.position)
        self.configure(self.settings, self.offsets, revision, halted)
        engine.reconsider(self.rules, self.state, self.offsets, False)

    def check(self, packed: bytes, latest_ns: int = records.LATEST, first_row: int = 0) -> bool:
        """Refuse a batch with a bad tick. Returns whether any tick would change the state."""
        fault, row = _inspect.call(self.rules, self.state, packed, latest_ns)
        if fault:
            raise batches.refusal(packed, fault, row, first_row)
        return bool(row)

    def advance(
        self, packed: bytes, outcome: Records, rows: Records = NO_ROWS, trigger: bool = False
    ) -> int:
        """Apply a checked batch. Returns how often the position changed."""
        while True:
            changes: int = _advance.call(
                self.rules,
                self.state,
                self.mixtures,
                self.nodes,
                self.kept_moves,
                self.offsets,
                packed,
                outcome,
                rows,
                trigger,
            )
            if changes >= 0:
                break
            self._make_room(-changes)
        if len(self.kept_moves) and not self.state["warming_up"][0]:
            self.kept_moves = self.kept_moves[:0].copy()
        return changes

    def _make_room(self, ticks: int) -> None:
        state: Record = self.state[0]
        limit = int(self.rules["max_nodes"][0])
        kept, nodes = engine.room_needed(
            int(state["warm_up_moves"]), int(state["trie"]["nodes"]), limit, ticks
        )
        if state["warming_up"]:
            self.kept_moves = _grown(self.kept_moves, kept)
        self.nodes = _grown(self.nodes, nodes)

    def observe(self, ticks: Ticks) -> Records:
        """Check and apply ticks. Returns a ROW for each one accepted."""
        packed = batches.pack(ticks)
        self.check(packed)
        outcome, rows = new_outcome(), np.empty(len(ticks.times_ns), records.ROW)
        self.advance(packed, outcome, rows)
        return rows[: outcome["accepted"][0]]

    def answer(self, time_ns: int, held_position: float = math.nan) -> Records:
        """One ANSWER: the decision as it stands at a time, from a held position if one is given."""
        reply = _zeroed(records.ANSWER)
        _answer.call(self.rules, self.state, self.offsets, time_ns, float(held_position), reply)
        return reply

    def flat_by_clock(self, time_ns: int) -> Records | None:
        """The DECISION at a time, if a close has ended the position with no tick to say so.

        Prices over a week old are a replay, which keeps its own time.
        """
        last = self.decision if self.settings.hours else None
        if last is None or not last.position or time_ns - last.time_ns > WEEK:
            return None
        decision: Records = self.answer(time_ns)["decision"]
        return None if decision["position"][0] else decision

    @property
    def hours_until(self) -> int:
        """When the trading hours next open or close, as seen from the last tick."""
        return int(self.state["feed"]["hours_until"][0])

    def is_closed(self, time_ns: int) -> bool:
        """Whether the trading hours bar a position at a time."""
        if self.settings.hours is None:
            return False
        return closed_until(self.rules.view(np.recarray)[0], self.offsets, time_ns)[0]

    @property
    def ticks(self) -> int:
        count: int = self._ticks.item()
        return count

    @property
    def decision(self) -> Decision:
        return decision_of(self.state["feed"]["decision"][0])

    @property
    def memory_bytes(self) -> int:
        arrays = (self.state, self.mixtures, self.nodes, self.kept_moves)
        return sum(array.nbytes for array in arrays)

    def counts_after(self, path: tuple[int, ...]) -> tuple[float, float, float] | None:
        """How often down, flat and up followed some symbols, if the tree has that node."""
        if len(self.mixtures):
            return mixture.mixture_counts(self.mixtures, path)
        return lz78.counts_after(self.nodes, path)

    def describe(self, name: str = "", generation: int = 0) -> InstrumentInfo:
        state: Record = self.state[0]
        trie, measured = state["trie"], not state["warming_up"]
        nodes, internal_nodes = int(trie["nodes"]), int(trie["internal_nodes"])
        if len(self.mixtures):
            nodes, internal_nodes = mixture.mixture_shape(self.mixtures)
        recent, lifetime = summarize(state["scores"])
        return InstrumentInfo(
            name=name,
            settings=self.settings,
            generation=generation,
            revision=self.revision,
            halted=self.halted,
            ticks=self.ticks,
            flagged_ticks=int(state["feed"]["flagged"]),
            decision=self.decision,
            threshold=float(state["threshold"]) if measured else None,
            threshold_down=float(state["threshold_down"]) if measured else None,
            nodes=nodes,
            compression_ratio=lz78.compression_ratio(trie),
            internal_node_ratio=lz78.internal_node_ratio(nodes, internal_nodes),
            recent_scores=recent,
            lifetime_scores=lifetime,
        )


def _grown(array: Any, length: int) -> Any:
    if length <= len(array):
        return array
    grown = np.zeros((max(length, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


def decision_of(record: Record) -> Decision:
    decision = Decision._make(record.item())
    return decision._replace(reason=Reason(decision.reason), control=Control(decision.control))


def decisions_of(rows: Records) -> Decisions:
    """ROW records as columns, which are views of them."""
    decisions: Any = rows["decision"]
    return Decisions(
        rows=rows["row"],
        times_ns=decisions["time_ns"],
        sequences=decisions["sequence"],
        prices=decisions["price"],
        p_down=decisions["p_down"],
        p_flat=decisions["p_flat"],
        p_up=decisions["p_up"],
        expected_moves=decisions["expected_move"],
        positions=decisions["position"],
        revisions=decisions["revision"],
        reasons=decisions["reason"],
        controls=decisions["control"],
        flagged=decisions["flagged"],
    )


def compile_kernels() -> None:
    """Compile, or load from Numba's cache, every kernel that a server calls."""
    instrument = Instrument(Settings(style="aggressive"))
    instrument.observe(Ticks.of(0, 1.0))
    instrument.change(instrument.settings, halted=True)
    instrument.answer(0)
