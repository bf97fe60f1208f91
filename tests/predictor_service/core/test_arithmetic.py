import math

import numpy as np
import pytest

from predictor_service.core import arithmetic


def test_logarithms_keep_their_stated_accuracy():
    for value in np.geomspace(1e-15, 1e15, 5001).tolist():
        assert arithmetic.log(value) == pytest.approx(math.log(value), abs=1e-7)
        assert arithmetic.rough_log_ratio(value, 3.0) == pytest.approx(
            math.log(value / 3), abs=0.06
        )


def test_logistic_keeps_its_stated_accuracy_and_is_never_certain():
    for value in np.linspace(-12, 12, 2001).tolist():
        assert arithmetic.logistic(value) == pytest.approx(1 / (1 + math.exp(-value)), abs=1e-6)
    assert 0 < arithmetic.logistic(-math.inf) < arithmetic.logistic(math.inf) < 1


def test_clamp_turns_nan_into_a_number():
    assert [arithmetic.clamp(x, 0.0, 9.0) for x in (math.nan, -1, 4, math.inf)] == [0, 0, 4, 9]


def test_the_scale_ignores_standstills_and_outlasts_a_bad_print():
    scale = np.zeros(1, arithmetic.SCALE).view(np.recarray)[0]
    for move in [2.0, 0.0, -2.0] * 500:
        assert arithmetic.follow_scale(scale, move, 1000.0) == move / 2
    assert arithmetic.follow_scale(scale, -1e30, 1000.0) == -arithmetic.LARGEST_SCALED
    assert scale.typical < 2.1
