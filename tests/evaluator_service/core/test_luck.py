import numpy as np
import pytest

from evaluator_service.core import run
from evaluator_service.core.luck import assess_luck
from ticktree import LimitExceeded
from ticktree_lab import evaluate


def noise(seed):
    return np.random.default_rng(seed).normal(size=(250, 20))


def test_the_best_of_noise_is_seldom_an_edge():
    verdicts = [assess_luck(noise(seed), seed=seed) for seed in range(25)]
    assert sum(luck.edge for luck in verdicts) <= 3
    assert sum(luck.deflated_sharpe_ratio > 0.95 for luck in verdicts) <= 1
    assert 0.35 < np.mean([luck.overfitting_probability for luck in verdicts]) < 0.65


def test_a_planted_edge_is_found_however_small_its_size():
    gains = noise(0)
    gains[:, 7] = (gains[:, 7] + 0.5) / 1000
    luck = assess_luck(gains)
    assert (luck.approach, luck.edge) == ("7", True)
    assert luck.deflated_sharpe_ratio > 0.95
    assert luck.overfitting_probability < 0.05


def test_the_seed_settles_the_answer():
    assert assess_luck(noise(1), seed=3) == assess_luck(noise(1), seed=3)
    assert assess_luck(noise(1), seed=3) != assess_luck(noise(1), seed=4)


@pytest.mark.parametrize("gains", [np.zeros((50, 3)), noise(0)[:19] + 9, noise(0) - 9])
def test_idling_losing_or_a_few_days_are_no_edge(gains):
    assert not assess_luck(gains).edge


def test_kept_days_are_limited_only_when_luck_is_asked_for(monkeypatch):
    monkeypatch.setattr(run, "MAX_DAILY_GAINS", 10)
    assert evaluate(range(11), [1] * 11).luck == []
    with pytest.raises(LimitExceeded, match="days × approaches"):
        evaluate(range(11), [1] * 11, luck=True)


def test_approaches_that_rarely_trade_do_not_hide_an_edge():
    gains = noise(2)
    gains[:, 0] += 0.4
    gains[3:, 1:] = 0.0
    assert assess_luck(gains).spa_p_value < 0.01


def test_a_very_long_history_is_judged_too():
    gains = np.random.default_rng(0).normal(size=(200_000, 2))
    assert not assess_luck(gains).edge
    assert assess_luck(gains + np.array([0, 0.02])).edge
