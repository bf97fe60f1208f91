import math
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given

from tests.predictor_service import markets
from ticktree.durations import MINUTE, parse_duration
from ticktree.errors import InvalidInput
from ticktree.settings import Settings
from ticktree.wire.settings import settings_from_proto, settings_to_proto


@given(markets.settings())
def test_settings_survive_options_and_messages(settings):
    assert Settings.from_options(**settings.to_options()) == settings
    assert settings_from_proto(settings_to_proto(settings)) == settings


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"model": "ctw"}, "model must be mixture or lz78"),
        ({"threshold_bps": -1}, "threshold must be"),
        ({"threshold_bps": math.nan}, "threshold must be"),
        ({"threshold_bps": 1, "threshold_price": 1}, "threshold_price does not go"),
        ({"threshold_down": 1}, "threshold_down needs"),
        ({"epsilon": 1}, "epsilon must be"),
        ({"size": 0}, "size must be"),
        ({"size": "2"}, "size must be"),
        ({"size": True}, "size must be"),
        ({"alpha": 0}, "alpha must be"),
        ({"max_nodes": 10**9}, "max_nodes must be"),
        ({"learning": "no"}, "learning must be"),
        ({"bad_print_factor": 0.5}, "bad_print_factor must be"),
        ({"bar": 120}, "bar must be a length of time"),
        ({"bar": "5m", "max_gap": "1m"}, "max_gap is shorter"),
        ({"commission": -1}, "commission must be"),
        ({"commission": "1"}, "commission must be"),
        ({"commission": True}, "commission must be"),
        ({"cost_bps": None}, "needs the instrument's cost"),
        ({"hours": "Mon-Fri 09:30-16:00"}, "hours need hours_zone"),
        ({"hours": "Mon-Fri 09:30-16:00", "hours_zone": "../etc"}, "hours_zone must be"),
        ({"hours": "weekdays", "hours_zone": "UTC"}, "hours must look like"),
        ({"hours": "Mon-Sun 00:00-24:00", "hours_zone": "UTC"}, "hours never close"),
        ({"hours": "Mon 09:00-09:04", "hours_zone": "UTC"}, "no longer than flat_before_close"),
        ({"treshold_bps": 1}, "Did you mean threshold_bps"),
    ],
)
def test_a_bad_setting_is_named(options, text):
    with pytest.raises(InvalidInput, match=text):
        Settings.from_options(**{"cost_bps": 1} | options)


@pytest.mark.parametrize("value", ["2m", "2min", " 2 m", "120s", "120000ms", timedelta(minutes=2)])
def test_ways_to_write_two_minutes(value):
    assert parse_duration(value, "bar") == 2 * MINUTE


def test_a_threshold_in_another_unit_drops_the_old_threshold_for_down():
    settings = Settings.from_options(cost_bps=1, threshold_bps=1, threshold_down=2)
    assert settings.with_options(threshold_bps=3).threshold_down == 2
    assert settings.with_options(threshold_price=3).threshold_down is None


def test_equal_settings_are_stored_alike_however_their_numbers_were_typed():
    whole = Settings.from_options(
        size=2, cost_bps=1, threshold_bps=np.float32(1), max_nodes=np.int64(9)
    )
    real = Settings.from_options(size=2.0, cost_bps=1.0, threshold_bps=1.0, max_nodes=9)
    assert repr(whole.to_options()) == repr(real.to_options())
