import dataclasses

import numpy as np
import pytest

from predictor_service.core.instrument import Instrument
from predictor_service.core.scores import SCORES, score, summarize
from predictor_service.core.symbols import DOWN, FLAT, UP
from ticktree.settings import Settings
from ticktree.ticks import Ticks
from ticktree_lab import simulated


def scored(*forecasts_and_symbols):
    record = np.zeros(1, SCORES).view(np.recarray)[0]
    for forecast, symbol in forecasts_and_symbols:
        score(record, *forecast, symbol)
    return summarize(record)


def observed(moves):
    instrument = Instrument(Settings.from_options(threshold_bps=2, cost_bps=1))
    return instrument.observe(Ticks.of(*simulated.from_moves(moves))), instrument.describe()


def test_with_no_moves_every_score_is_zero():
    for summary in scored():
        *numbers, bins, next_change_skill = dataclasses.astuple(summary)
        assert next_change_skill is None
        assert not any(numbers)
        assert not np.array(bins)[:, 2:].any()


def test_a_worked_example():
    recent, lifetime = scored(((0.25, 0.25, 0.5), UP), ((0.125, 0.5, 0.375), DOWN))
    assert recent == lifetime
    assert lifetime.log_loss_bits == pytest.approx((1 + 3) / 2)
    assert lifetime.baseline_log_loss_bits == pytest.approx(np.log2(3 * 4) / 2)
    assert lifetime.move_skill_millibits == pytest.approx(500 * np.log2(0.375 / 0.5), abs=1e-4)
    assert lifetime.brier_score == pytest.approx((0.375 + 1.15625) / 2)
    assert (lifetime.hit_rate, lifetime.direction_hit_rate) == (0.5, 0.5)
    assert (lifetime.share_down, lifetime.share_flat, lifetime.share_up) == (0.5, 0, 0.5)
    assert dataclasses.astuple(lifetime.calibration[5]) == (0.5, 0.6, 2, 0.5, 0.5)
    assert lifetime.calibration_error == pytest.approx((0.875 + 0.5 + 0.375) / 6)


def test_ties_share_the_hit():
    _, lifetime = scored(((0.4, 0.2, 0.4), UP), ((0.4, 0.2, 0.4), FLAT))
    assert (lifetime.hit_rate, lifetime.direction_hit_rate) == (0.25, 0.5)


def test_a_certain_forecast_that_fails_has_a_large_finite_loss():
    _, lifetime = scored(((0.0, 1.0, 0.0), UP))
    assert 40 < lifetime.log_loss_bits < 60
    assert lifetime.calibration[-1].count == 1


def test_lifetime_scores_are_those_of_the_forecasts_made_beforehand():
    rows, info = observed(simulated.PATTERNS["one-step"].moves(10_123, seed=1))
    forecasts = np.column_stack([rows["decision"][p] for p in ("p_down", "p_flat", "p_up")])[:-1]
    happened = rows["symbol"][1:, None] == np.arange(3)
    seen = np.cumsum(happened, axis=0) - happened + 1.0
    baseline = seen / seen.sum(axis=1, keepdims=True)
    moved = ~happened[:, FLAT]

    def direction_bits(odds):
        return np.log2(odds[happened] / (1 - odds[:, FLAT]))[moved].sum() / len(odds)

    scores = info.lifetime_scores
    assert scores.moves == 10_123
    assert scores.log_loss_bits == pytest.approx(-np.log2(forecasts[happened]).mean())
    assert scores.baseline_log_loss_bits == pytest.approx(-np.log2(baseline[happened]).mean())
    assert scores.direction_skill_millibits == pytest.approx(
        1000 * (direction_bits(forecasts) - direction_bits(baseline)), abs=1e-3
    )
    assert scores.brier_score == pytest.approx(((forecasts - happened) ** 2).sum(axis=1).mean())
    counts, _ = np.histogram(forecasts, bins=10, range=(0, 1))
    assert [each.count for each in scores.calibration] == counts.tolist()


def test_recent_scores_forget_what_lifetime_scores_keep():
    planted = simulated.PATTERNS["one-step"].moves(30_000, seed=1)
    _, info = observed(np.append(planted, simulated.NOISE.moves(30_000, seed=2)))
    assert info.recent_scores.moves == pytest.approx(5000, rel=0.06)
    assert info.recent_scores.skill_millibits < 2
    assert info.lifetime_scores.skill_millibits > 50
