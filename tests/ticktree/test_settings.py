import dataclasses
import math

import numpy as np
import pytest
from hypothesis import given

from tests.predictor_service import markets
from ticktree.durations import MINUTE
from ticktree.errors import InvalidInput, Unsupported
from ticktree.settings import OPTIONS, Settings
from ticktree.v1 import instrument_pb2
from ticktree.wire.settings import settings_from_proto, settings_to_proto

HOURS = {"hours": "Mon-Fri 09:30-16:00", "hours_zone": "America/New_York"}


@given(markets.settings())
def test_settings_survive_options_and_messages(settings):
    assert Settings.from_options(**settings.to_options()) == settings
    assert settings_from_proto(settings_to_proto(settings)) == settings


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"model": "ctw"}, "model must be mixture or lz78"),
        ({"threshold_bps": -1}, "threshold_bps must be 0 or more"),
        ({"threshold_bps": math.nan}, "threshold_bps must be 0 or more"),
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


def test_the_constructor_takes_the_names_that_people_type():
    settings = Settings(bar="2m", threshold_price=0.25, commission=2, max_gap="1h", **HOURS)
    assert (settings.bar_ns, settings.max_gap_ns) == (2 * MINUTE, 60 * MINUTE)
    assert (settings.unit, settings.threshold, settings.costs.commission) == ("price", 0.25, 2)
    assert settings.hours.zone == "America/New_York"
    assert dataclasses.replace(settings, bar="5m", hours_zone="UTC") == settings.with_options(
        bar="5m", hours_zone="UTC"
    )
    with pytest.raises(InvalidInput, match="Did you mean bar"):
        Settings(barr="2m")


@pytest.mark.parametrize("name", OPTIONS)
def test_none_leaves_a_setting_as_it_is(name):
    options = {"threshold_price": 1, "threshold_down": 2, "bar": "1m", "max_gap": "1h", **HOURS}
    settings = Settings(**options, size=10_000, commission=1, slippage=1, cost_bps=1, alpha=2)
    assert settings.with_options(**{name: None}) == settings


def test_the_message_has_a_field_for_each_setting_and_a_value_for_each_choice():
    assert set(instrument_pb2.Settings.DESCRIPTOR.fields_by_name) == set(vars(Settings(cost_bps=0)))
    for name, option in OPTIONS.items():
        for choice in getattr(option.kind, "choices", ()):
            settings = Settings(**{name: choice}, cost_bps=0)
            assert settings_from_proto(settings_to_proto(settings)) == settings


def test_a_client_keeps_a_newer_servers_style_and_a_server_refuses_a_newer_clients():
    message = settings_to_proto(Settings(cost_bps=1))
    message.style = 99
    resized = settings_from_proto(message, in_reply=True).with_options(size=2)
    assert (settings_to_proto(resized).style, resized.size) == (99, 2)
    with pytest.raises(InvalidInput, match="style has the unknown value 99"):
        settings_from_proto(message)


def test_a_server_refuses_a_setting_that_it_would_drop():
    message = settings_to_proto(Settings(cost_bps=1))
    message.MergeFromString(bytes([0xF8, 0x07, 1]))  # Field 127.
    assert settings_from_proto(message, in_reply=True) == Settings(cost_bps=1)
    with pytest.raises(Unsupported, match="does not know"):
        settings_from_proto(message)


def test_hours_and_a_calendar_are_set_and_removed_apart():
    both = Settings(cost_bps=1, calendar="XNYS", flat_before_close="1m", **HOURS)
    only_calendar = both.with_options(hours="")
    assert only_calendar == Settings(cost_bps=1, calendar="XNYS", flat_before_close="1m")
    assert settings_from_proto(settings_to_proto(only_calendar)) == only_calendar
    assert both.with_options(calendar="") == Settings(cost_bps=1, flat_before_close="1m", **HOURS)
    assert only_calendar.with_options(calendar="") == Settings(cost_bps=1)
