"""Each instrument's metrics, read from the store at scrape time.

A replica catches up before it reports, and reports nothing that it could not confirm. So every
replica gives the same values, and a dashboard takes one of them rather than their sum. Only the
skipped ticks are each replica's own.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from predictor_service.core.instrument import Instrument
from predictor_service.predictor import Predictor
from predictor_service.replica.cache import CachedInstrument
from ticktree.errors import DataLoss, NotFound, TicktreeError, Unsupported
from ticktree.instruments import InstrumentInfo

_SCRAPE_SECONDS = 5.0
_SYMBOLS = ("down", "flat", "up")

# The name after `ticktree_instrument_`, its help, and its labels beside `instrument`.
_GAUGES = {
    "ticks": ("Ticks accepted.",),
    "flagged_ticks": ("Accepted ticks that were flagged as bad prints.",),
    "last_tick_timestamp_seconds": ("The time of the last accepted tick.",),
    "max_gap_seconds": ("The pause after which answers are stale; absent if there is none.",),
    "closed": ("1 if the trading hours bar a position now.",),
    "probability": ("The probability of the next move.", "symbol"),
    "position": ("The target position, in units.",),
    "halted": ("1 while halted.",),
    "warming_up": ("1 while the thresholds are being measured.",),
    "revision": ("The revision of the settings.",),
    "nodes": ("Nodes of the tree.",),
    "compression_ratio": ("The compression ratio of an lz78 tree.",),
    "internal_node_ratio": ("Nodes with a child over leaves.",),
    "scored_moves": ("Moves that the scores rest on.", "window"),
    "skill_millibits": ("Millibits a move saved against symbol frequencies.", "window"),
    "direction_skill_millibits": ("The millibits of that which are direction.", "window"),
    "brier_score": ("Mean squared error of the probabilities.", "window"),
    "hit_rate": ("The fraction of moves whose symbol was the most probable.", "window"),
    "calibration_error": ("Mean distance between probability and frequency.", "window"),
    "symbol_share": ("The fraction of moves that had a symbol.", "window", "symbol"),
    "unreadable": ("1 if the instrument is damaged or of a newer format.",),
}
_COUNTERS = {"skipped_ticks": ("Ticks that this replica skipped.", "cause")}
_SCORES = (
    *("skill_millibits", "direction_skill_millibits", "brier_score", "hit_rate"),
    "calibration_error",
)

Sample = tuple[str, tuple[str, ...], float | None]


class InstrumentMetrics:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    def describe(self) -> list[Metric]:
        return []

    def collect(self) -> Iterator[Metric]:
        predictor, deadline = self._predictor, time.monotonic() + _SCRAPE_SECONDS
        # Values by metric, labels and instrument. Making every family at once would set off the
        # garbage collector, which holds up all ticks for many milliseconds.
        series: dict[str, dict[tuple[str, ...], dict[str, float]]] = defaultdict(dict)

        def read(
            instrument: Instrument, copy: CachedInstrument
        ) -> tuple[InstrumentInfo, bool, int, int]:
            closed = instrument.is_closed(time.time_ns())
            return instrument.describe(), closed, copy.skipped_repeated, copy.skipped_older

        names = None
        with suppress(TicktreeError):
            names = predictor.store.names(deadline) if predictor.counters.store_up else None
        for name in (names or [])[: predictor.options.metric_instruments]:
            try:
                samples = list(_samples(*predictor.read(name, read, deadline)))
            except NotFound:
                continue
            except (DataLoss, Unsupported):
                samples = [("unreadable", (), 1)]
            except TicktreeError:
                break
            for metric, labels, value in samples:
                if value is not None:
                    series[metric].setdefault(labels, {})[name] = value
        if names is not None:
            yield GaugeMetricFamily("ticktree_instruments", "Instruments in the store.", len(names))
        for metric, (help, *label_names) in (_GAUGES | _COUNTERS).items():
            kind = CounterMetricFamily if metric in _COUNTERS else GaugeMetricFamily
            # promtool would have bits counted in bytes.
            full_name = f"ticktree_instrument_{metric.removesuffix('_millibits')}"
            family = kind(full_name, help, labels=["instrument", *label_names])
            for labels, values in series[metric].items():
                for name, value in values.items():
                    family.add_metric([name, *labels], value)
            yield family


def _samples(info: InstrumentInfo, closed: bool, repeated: int, older: int) -> Iterator[Sample]:
    decision = info.decision
    yield "skipped_ticks", ("repeated",), repeated
    yield "skipped_ticks", ("older",), older
    for name in ("ticks", "flagged_ticks", "halted", "revision", "nodes"):
        yield name, (), getattr(info, name)
    yield "compression_ratio", (), info.compression_ratio
    yield "internal_node_ratio", (), info.internal_node_ratio
    yield "last_tick_timestamp_seconds", (), decision.time_ns / 1e9 if info.ticks else None
    yield "max_gap_seconds", (), info.settings.gap_ns / 1e9 or None
    yield "closed", (), closed
    yield "position", (), 0.0 if closed else decision.position
    yield "warming_up", (), decision.warming_up
    yield "unreadable", (), 0
    for symbol in _SYMBOLS:
        yield "probability", (symbol,), getattr(decision, f"p_{symbol}")
    for window, scores in (("recent", info.recent_scores), ("lifetime", info.lifetime_scores)):
        yield "scored_moves", (window,), scores.moves
        if scores.moves:
            for name in _SCORES:
                yield name, (window,), getattr(scores, name)
            for symbol in _SYMBOLS:
                yield "symbol_share", (window, symbol), getattr(scores, f"share_{symbol}")
