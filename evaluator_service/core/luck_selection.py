"""Two measures by Bailey, López de Prado and others of how much choosing flatters the choice."""

import math
from itertools import combinations
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from evaluator_service.core.arithmetic import Floats

_SECTIONS = 10
_NORMAL = NormalDist()
# A row for each way to take half of the sections.
_HALVES = np.array(
    [np.isin(range(_SECTIONS), half) for half in combinations(range(_SECTIONS), _SECTIONS // 2)],
    np.float64,
)


def deflated_sharpe_ratios(gains: Floats, sound: NDArray[np.bool_]) -> list[float]:
    """For each column of days × approaches, the chance that it beats the best Sharpe of noise.

    A gain that no order could earn says nothing of how far luck spreads the `sound` ones.
    """
    days, trials = gains.shape
    means = gains.mean(axis=0)
    sharpes, by_luck = means / gains.std(axis=0, ddof=1), 0.0
    if trials > 1:
        by_luck = (sharpes[sound] if sound.sum() > 1 else sharpes).std(ddof=1) * (
            (1 - np.euler_gamma) * _NORMAL.inv_cdf(1 - 1 / trials)
            + np.euler_gamma * _NORMAL.inv_cdf(1 - 1 / (trials * math.e))
        )
    centred = (gains - means) / gains.std(axis=0)
    squares = np.square(centred)
    skewness, kurtosis = (squares * centred).mean(axis=0), np.square(squares).mean(axis=0)
    variance = np.maximum(1 - skewness * sharpes + (kurtosis - 1) / 4 * sharpes**2, 1e-12)
    return list(map(_NORMAL.cdf, ((sharpes - by_luck) / np.sqrt(variance / (days - 1))).tolist()))


def overfitting_probability(gains: Floats) -> float:
    """How often the best column on half of the days is below the median on the rest."""
    sections = np.array_split(gains / gains.std(axis=0), _SECTIONS)
    sizes = np.array([[len(section)] for section in sections])
    sums = np.array([section.sum(axis=0) for section in sections])
    squares = np.array([np.square(section).sum(axis=0) for section in sections])

    def sharpes(chosen: Floats) -> Floats:
        days = chosen @ sizes
        mean = chosen @ sums / days
        return np.asarray(mean / np.sqrt(np.maximum(chosen @ squares / days - mean**2, 1e-18)))

    unseen = sharpes(1 - _HALVES)
    best = np.take_along_axis(unseen, sharpes(_HALVES).argmax(axis=1)[:, None], 1)
    lead = np.sign(np.round(best - unseen, 12)).sum(axis=1)
    return float(np.mean((1 - np.sign(lead)) / 2))  # Exactly at the median counts as half.
