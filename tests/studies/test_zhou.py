"""Zhou's experiment and its baselines, on simulated prices whose answer is known."""

import numpy as np
import pytest
from scipy.signal import lfilter

from studies import zhou, zhou_baselines
from ticktree import Costs
from ticktree.ticks import Ticks
from ticktree_lab import simulated

MARKET = zhou.Market("simulated", "", (2,), Costs(cost_bps=0.5), 20)


def case(market):
    return zhou.Case(MARKET, 2, Ticks(*market(30_000, seed=3)))


def test_arma_finds_an_autoregression_and_forecasts_from_the_past_alone():
    moves = lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=1500))
    fit = zhou_baselines.arma_by_aic(moves[:1000], highest=1)

    forecasts = zhou_baselines.arma_forecasts(fit, moves[1000:])

    assert forecasts == pytest.approx(0.5 * moves[1000:], abs=0.25)
    assert zhou_baselines.arma_forecasts(fit, moves[1000:1100]) == pytest.approx(forecasts[:100])


def test_naive_bayes_learns_a_cycle_and_cannot_guess_noise():
    cycle, noise = np.arange(3000) % 3, np.random.default_rng(0).integers(3, size=9000)
    assert (zhou_baselines.naive_bayes(cycle, 2, 1500) == cycle[1500:]).all()
    right = zhou_baselines.naive_bayes(noise, 5, 3000) == noise[3000:]
    assert right.mean() == pytest.approx(1 / 3, abs=0.02)


def test_a_planted_pattern_pays_after_costs_and_leverage_multiplies_it():
    for row in zhou.return_rows([case(simulated.planted)]):
        before, after, levered = map(float, row[5:8])
        assert before > after > 1
        assert levered == pytest.approx(20 * after, abs=0.1)


def test_noise_loses_its_costs_and_is_guessed_no_better_than_by_a_die():
    noise = case(simulated.noise)
    aggressive, _, cost_aware = zhou.return_rows([noise])
    assert float(aggressive[6]) <= float(aggressive[5]) < 1
    assert float(cost_aware[4]) == 0
    (accuracies,) = zhou.accuracy_rows([noise])
    assert [float(each[:-1]) for each in accuracies[1:]] == pytest.approx([33.3] * 6, abs=1.5)


def test_shuffling_lowers_the_compression_ratio_of_a_pattern():
    *_, (_, bars, _, real, shuffled, _) = zhou.ratio_rows([case(simulated.planted)])
    assert bars == "10,000"
    assert float(real) > float(shuffled) + 0.02
