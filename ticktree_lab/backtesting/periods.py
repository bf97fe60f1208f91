"""Gains by period, pooled over markets, for the tests of luck."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from evaluator_service.core.arithmetic import Floats
from evaluator_service.core.dataset_state import DatasetState
from evaluator_service.core.luck_gains import GainsRecorder, GainsTable, add_up, period_starts
from evaluator_service.core.portfolio_rows import FinalRowReader, FinalRows
from ticktree.datasets import Dataset, Market, Samples
from ticktree.durations import DAY, HOUR, MINUTE, SECOND

ENOUGH_PERIODS = 60
_PERIODS = (DAY, 4 * HOUR, HOUR, 15 * MINUTE, 5 * MINUTE, MINUTE, 10 * SECOND, SECOND)


def choose_period(times: Sequence[NDArray[np.int64]]) -> int:
    """A day, unless the data is so short that only a shorter period gives enough of them."""
    for period_ns in _PERIODS:
        if max(len(period_starts(column // period_ns)) for column in times) >= ENOUGH_PERIODS:
            break
    return period_ns


class PeriodLedger:
    """Books a market's samples, and keeps their gains by trading day or by a shorter period."""

    def __init__(self, market: Market, period_ns: int) -> None:
        self.state, self._period_ns = DatasetState(market), period_ns
        self._reader = FinalRowReader(self.state)
        self._recorder = GainsRecorder(len(market.approaches))

    def add(self, samples: Samples) -> None:
        self._record(self._reader.add(samples))

    def finish(self) -> GainsTable:
        self._record(self._reader.finish())
        return self._recorder.table(self.state)

    def _record(self, booked: Iterable[FinalRows]) -> None:
        for rows in booked:
            daily = self._period_ns == DAY
            self._recorder.add(rows, rows.dates if daily else rows.times // self._period_ns)


def period_gains(dataset: Dataset, period_ns: int) -> GainsTable:
    market, samples = dataset.split()
    ledger = PeriodLedger(market, period_ns)
    ledger.add(samples)
    return ledger.finish()


def pool(datasets: Sequence[Dataset], tables: Sequence[GainsTable], period_ns: int) -> GainsTable:
    """Add up the markets' gains period by period, each in units of its usual move in a period."""
    weights = []
    for dataset in datasets:
        starts = period_starts(np.asarray(dataset.times) // period_ns)
        moves = np.abs(np.diff(np.asarray(dataset.prices)[starts]))
        usual = float(moves.mean()) if moves.any() else 1.0
        weights.append(1 / (usual * dataset.costs.point_value))
    return add_up(tables, weights)


def t_statistic(gains: Floats) -> float | None:
    """How many standard errors the mean gain lies above 0. Absent if the gains never vary."""
    if len(gains) < 2 or not (deviation := float(gains.std(ddof=1))):
        return None
    return float(gains.mean()) / deviation * math.sqrt(len(gains))


def weaker_t_statistic(table: GainsTable) -> float | None:
    """The first approach's against staying flat or against holding, whichever is lower."""
    over_flat = t_statistic(table.over_flat.gains[:, 0])
    over_holding = t_statistic(table.over_holding.gains[:, 0]) or 0.0
    return None if over_flat is None else min(over_flat, over_holding)
