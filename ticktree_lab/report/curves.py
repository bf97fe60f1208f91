"""Gain curves, thinned to what a screen can show without losing a peak or a trough."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ticktree.datasets import Dataset
from ticktree.results import Evaluation
from ticktree_lab.report.verdicts import leader

MAX_MARKETS = 12
MAX_APPROACHES = 5
_POINTS_ON_A_PAGE = 72_000
_POINTS_ON_A_CURVE = 4_000


@dataclass(frozen=True)
class Curve:
    """Points of one approach's gain. `rows` count samples from 0, and −1 is the start, at 0."""

    dataset: str
    approach: str
    rows: NDArray[np.intp]
    times_ns: NDArray[np.int64] | None
    gain: NDArray[np.float64]


def gain_curves(datasets: Sequence[Dataset], evaluation: Evaluation) -> list[Curve]:
    """The curves of the leader and the next by rank, on as many markets as a page holds."""
    from evaluator_service.core.history import history

    ranked = [leader(evaluation), *(each.name for each in evaluation.rating.approaches)]
    approaches = list(dict.fromkeys(ranked))[:MAX_APPROACHES]
    datasets = datasets[:MAX_MARKETS]
    points = min(_POINTS_ON_A_CURVE, _POINTS_ON_A_PAGE // max(len(approaches) * len(datasets), 1))
    curves = []
    for dataset in datasets:
        for approach in approaches:
            course = history(dataset, approach)
            marked = [-1, *vars(course.drawdown).values()] if course.drawdown else [-1]
            rows = np.union1d(extremes(course.gain, points), marked)
            gain = np.where(rows < 0, 0.0, course.gain[rows])
            times = None if course.times is None else course.times[np.maximum(rows, 0)]
            curves.append(Curve(dataset.name, approach, rows, times, gain))
    return curves


def extremes(values: NDArray[np.float64], points: int) -> NDArray[np.intp]:
    """About `points` rows: the first, the last, and the highest and lowest of each stretch."""
    if len(values) <= points:
        return np.arange(len(values))
    length = -(-2 * len(values) // points)
    stretches = np.pad(values, (0, -len(values) % length), mode="edge").reshape(-1, length)
    starts = np.arange(0, len(values), length)
    highs, lows = starts + stretches.argmax(axis=1), starts + stretches.argmin(axis=1)
    return np.unique(np.concatenate(([0, len(values) - 1], highs, lows)))
