"""Lengths of time as people type them."""

import re
from datetime import timedelta
from decimal import Decimal

from ticktree.errors import InvalidInput

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}


def parse_duration(value: object, field: str) -> int:
    """Nanoseconds in a `timedelta` or in text such as "2m". Only 0 needs no unit.

    >>> parse_duration("1.5s", "bar")
    1500000000
    """
    if isinstance(value, timedelta):
        return value // timedelta(microseconds=1) * 1000
    text = str(value).strip()
    if text == "0":
        return 0
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]+)", text)
    unit = _UNITS.get(match[2].replace("min", "m")) if match else None
    if match is None or unit is None:
        raise InvalidInput(f"{field} must be a length of time such as 30s, 2m or 1h, not {text!r}.")
    return int(Decimal(match[1]) * unit)


def format_duration(nanoseconds: int) -> str:
    """The text that `parse_duration` reads back exactly."""
    unit = next(unit for unit, size in _UNITS.items() if nanoseconds % size == 0)
    return f"{nanoseconds // _UNITS[unit]}{unit}" if nanoseconds else "0"
