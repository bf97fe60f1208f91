"""An instrument's settings to and from their message."""

from ticktree.errors import InvalidInput
from ticktree.hours import TradingHours
from ticktree.settings import Settings
from ticktree.v1 import instrument_pb2
from ticktree.wire.costs import costs_from_proto, costs_to_proto

# Each setting's choices, in the order of their enum's values from 1.
_CHOICES = {
    "model": ("mixture", "lz78"),
    "unit": ("bps", "price"),
    "style": ("cost-aware", "aggressive", "defensive"),
}


def settings_to_proto(settings: Settings) -> instrument_pb2.Settings:
    values = dict(vars(settings))
    values |= {name: choices.index(values[name]) + 1 for name, choices in _CHOICES.items()}
    values["costs"] = costs_to_proto(settings.costs)
    values["hours"] = settings.hours and vars(settings.hours)
    return instrument_pb2.Settings(**values)


def settings_from_proto(message: instrument_pb2.Settings) -> Settings:
    values = {field.name: value for field, value in message.ListFields()}
    for name in _CHOICES.keys() & values:
        if not 0 < values[name] <= len(_CHOICES[name]):
            raise InvalidInput(f"{name} has the unknown value {values[name]}.")
        values[name] = _CHOICES[name][values[name] - 1]
    values["costs"] = costs_from_proto(message.costs)
    if "hours" in values:
        given = {field.name: value for field, value in message.hours.ListFields()}
        values["hours"] = TradingHours(given.pop("sessions", ""), given.pop("zone", ""), **given)
    return Settings(**values)
