"""Picking the best of many finds noise. Three tests of whether that is all that happened."""

import math
from collections.abc import Sequence
from itertools import combinations
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from evaluator_service.core.arithmetic import Floats
from ticktree.errors import InvalidInput
from ticktree.results import Luck

MIN_DAYS = 20
SIGNIFICANCE = 0.05
_BOOTSTRAPS = 1000
_SECTIONS = 10
_MOST_PERIODS = 5000
_NORMAL = NormalDist()


def assess_luck(
    daily_gains: ArrayLike, names: Sequence[str] | None = None, *, seed: int = 0, dataset: str = ""
) -> Luck:
    """Judge a matrix of days × approaches, which must hold every approach that was tried.

    The figures are absent with under `MIN_DAYS` days, or if no approach's gains ever vary.
    """
    gains = np.asarray(daily_gains, np.float64)
    if gains.ndim != 2 or not np.isfinite(gains).all():
        raise InvalidInput("daily_gains must be a matrix of finite numbers, days × approaches.")
    days, trials = gains.shape
    if names is not None and len(names) != trials:
        raise InvalidInput(f"There are {trials} columns of daily_gains but {len(names)} names.")
    if days < MIN_DAYS:
        return Luck(dataset, days, trials)
    deviations = gains.std(axis=0, ddof=1)
    varying = np.flatnonzero(deviations > 1e-9 * np.abs(gains.mean(axis=0)))
    if not varying.size:
        return Luck(dataset, days, trials)
    # In units of its own deviation, an approach's mean is its Sharpe ratio whatever its size.
    scaled = gains[:, varying] / deviations[varying]
    best = int(varying[scaled.mean(axis=0).argmax()])
    p_value = _spa_p_value(scaled, seed)
    return Luck(
        dataset,
        days,
        trials,
        approach=str(best) if names is None else names[best],
        deflated_sharpe_ratio=_deflated_sharpe_ratio(scaled),
        overfitting_probability=_overfitting_probability(scaled) if varying.size > 1 else None,
        spa_p_value=p_value,
        edge=p_value < SIGNIFICANCE,
    )


def _deflated_sharpe_ratio(scaled: Floats) -> float:
    """Bailey and López de Prado: the chance that the best Sharpe ratio beats the best of noise."""
    days, trials = scaled.shape
    sharpes = scaled.mean(axis=0)
    sharpe, by_luck = sharpes.max(), 0.0
    if trials > 1:
        by_luck = sharpes.std(ddof=1) * (
            (1 - np.euler_gamma) * _NORMAL.inv_cdf(1 - 1 / trials)
            + np.euler_gamma * _NORMAL.inv_cdf(1 - 1 / (trials * math.e))
        )
    centred = scaled[:, sharpes.argmax()] - sharpe
    centred /= centred.std()
    skewness, kurtosis = np.mean(centred**3), np.mean(centred**4)
    variance = max(1 - skewness * sharpe + (kurtosis - 1) / 4 * sharpe**2, 1e-12) / (days - 1)
    return _NORMAL.cdf(float(sharpe - by_luck) / math.sqrt(variance))


def _overfitting_probability(scaled: Floats) -> float:
    """Bailey and others: how often the best on half of the days is below median on the rest."""
    sections = np.array_split(scaled, _SECTIONS)
    sizes = np.array([[len(section)] for section in sections])
    sums = np.array([section.sum(axis=0) for section in sections])
    squares = np.array([np.square(section).sum(axis=0) for section in sections])

    def sharpes(chosen: list[int]) -> Floats:
        mean = sums[chosen].sum(axis=0) / sizes[chosen].sum()
        variance = squares[chosen].sum(axis=0) / sizes[chosen].sum() - mean**2
        return np.asarray(mean / np.sqrt(np.maximum(variance, 1e-18)))

    overfitted = []
    for half in combinations(range(_SECTIONS), _SECTIONS // 2):
        unseen = sharpes([section for section in range(_SECTIONS) if section not in half])
        lead = np.sign(unseen[sharpes(list(half)).argmax()] - unseen).sum()
        overfitted.append((1 - np.sign(lead)) / 2)  # Exactly at the median counts as half.
    return float(np.mean(overfitted))


def _spa_p_value(scaled: Floats, seed: int) -> float:
    """Hansen's test that no approach is better than staying flat."""
    if scaled.mean(axis=0).max() <= 0:
        return 1.0  # Hansen's statistic stops at 0. That of `arch` does not.
    from arch.bootstrap import SPA

    # `arch` takes time quadratic in the days, so those of a long history are joined.
    joined = math.ceil(len(scaled) / _MOST_PERIODS)
    scaled = np.add.reduceat(scaled, np.arange(0, len(scaled), joined))
    days = len(scaled)
    # The columns are studentized already. Doing it again in each bootstrap, as `arch` would, lets
    # an approach that rarely trades drown all others.
    test = SPA(
        np.zeros(days),
        -scaled,
        block_size=round(days ** (1 / 3)),
        reps=_BOOTSTRAPS,
        studentize=False,
        seed=seed,
    )
    test.compute()
    return float(test.pvalues["consistent"])
