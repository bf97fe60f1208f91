"""Gains by period, pooled over markets, for the tests of luck."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from evaluator_service.core.arithmetic import Floats
from evaluator_service.core.history import daily_gains
from evaluator_service.core.luck import MIN_DAYS
from ticktree.datasets import Dataset
from ticktree.durations import DAY, HOUR, MINUTE, SECOND

ENOUGH_PERIODS = 60
MOST_PERIODS = 1000
_PERIODS = (DAY, 4 * HOUR, HOUR, 15 * MINUTE, 5 * MINUTE, MINUTE, 10 * SECOND, SECOND)


def _starts(times: NDArray[np.int64], period_ns: int) -> NDArray[np.bool_]:
    """Whether each sample is the first of its period."""
    numbers = times // period_ns
    return np.append(True, numbers[1:] != numbers[:-1])


def choose_period(times: Sequence[NDArray[np.int64]]) -> int:
    """A day, unless the data is so short that only a shorter period gives enough of them."""
    for period_ns in _PERIODS:
        if max(_starts(column, period_ns).sum() for column in times) >= ENOUGH_PERIODS:
            break
    return period_ns


def period_gains(dataset: Dataset, period_ns: int) -> Floats:
    """Periods × approaches."""
    days = np.cumsum(_starts(np.asarray(dataset.times), period_ns))
    return daily_gains(replace(dataset, times=days * DAY))


def pool(datasets: Sequence[Dataset], gains: Sequence[Floats], period_ns: int) -> Floats:
    """Add up the markets' gains period by period, each in units of its usual move in a period."""
    numbers, scaled = [], []
    for dataset, own in zip(datasets, gains, strict=True):
        times = np.asarray(dataset.times)
        starts = _starts(times, period_ns)
        moves = np.abs(np.diff(np.asarray(dataset.prices)[starts]))
        usual = float(moves.mean()) if moves.any() else 1.0
        numbers.append(times[starts] // period_ns)
        scaled.append(own / (usual * dataset.costs.point_value))
    periods = np.unique(np.concatenate(numbers))
    pooled = np.zeros((len(periods), gains[0].shape[1]))
    for own_numbers, own in zip(numbers, scaled, strict=True):
        pooled[np.searchsorted(periods, own_numbers)] += own
    return pooled


def testable(pooled: Floats) -> tuple[Floats, int]:
    """The gains that the tests of luck take, and how many periods were added into each row.

    A candidate that traded in only a few rows has no deviation to judge it by, so counts as flat.
    """
    joined = math.ceil(len(pooled) / MOST_PERIODS)
    gains = np.add.reduceat(pooled, np.arange(0, len(pooled), joined))
    gains[:, np.count_nonzero(gains, axis=0) < MIN_DAYS] = 0.0
    return gains, joined


def t_statistic(gains: Floats) -> float | None:
    """How many standard errors the mean gain lies above 0. Absent if the gains never vary."""
    if len(gains) < 2 or not (deviation := float(gains.std(ddof=1))):
        return None
    return float(gains.mean()) / deviation * math.sqrt(len(gains))
