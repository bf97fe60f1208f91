from types import SimpleNamespace

import pytest

from predictor_service.core.styles import aggressive, defensive
from predictor_service.core.styles.contract import Outlook
from predictor_service.core.symbols import FLAT, Forecast


def outlook(p_down, p_up):
    return Outlook(FLAT, Forecast(p_down, 1 - p_down - p_up, p_up, 0.0), 0.0)


@pytest.mark.parametrize(
    ("p_down", "p_up", "held", "side"), [(0.2, 0.5, -1, 1), (0.5, 0.2, 1, -1), (0.2, 0.4, -1, -1)]
)
def test_aggressive_needs_a_strict_favourite(p_down, p_up, held, side):
    assert aggressive.choose(None, None, outlook(p_down, p_up), held).side == side


@pytest.mark.parametrize(
    ("p_down", "p_up", "epsilon", "side"),
    [
        (0.1, 0.55, 0.1, 0),  # 0.55 − 0.45 is a little over 0.1 in floats.
        (0.1, 0.56, 0.1, 1),
        (0.45, 0.4, -0.5, -1),
        (0.4, 0.4, -0.5, 0),
    ],
)
def test_defensive_needs_more_than_its_margin(p_down, p_up, epsilon, side):
    rule = SimpleNamespace(epsilon=epsilon)
    assert defensive.choose(rule, None, outlook(p_down, p_up), 0).side == side
