"""Lengths of time as people type them."""

import re
from datetime import timedelta
from fractions import Fraction

from ticktree.errors import InvalidInput

MILLISECOND = 10**6
SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY

# Each unit's spellings. The first is the one that Ticktree writes.
_SPELLINGS = {
    DAY: "d day days",
    HOUR: "h hr hrs hour hours",
    MINUTE: "m min mins minute minutes t",
    SECOND: "s sec secs second seconds",
    MILLISECOND: "ms msec msecs millisecond milliseconds",
    10**3: "us µs μs usec usecs microsecond microseconds",
    1: "ns nsec nsecs nanosecond nanoseconds",
    WEEK: "w wk wks week weeks",
}
_UNITS = {word: size for size, words in _SPELLINGS.items() for word in words.split()}
# Exchanges and pandas mean months by these, and others mean minutes and milliseconds.
_AMBIGUOUS = ("M", "MS")
_LONGEST_TEXT = 100

_NUMBER = r"[0-9]+(?:\.[0-9]+)?|\.[0-9]+"
_TERM = re.compile(rf"({_NUMBER})[ -]?([A-Za-zµμ]+) ?")
_CLOCK = re.compile(r"([0-9]+):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)")
_METATRADER = re.compile("([MHDW])([0-9]+)")
_ISO_8601 = re.compile(rf"P((?:(?:{_NUMBER})[WD])*)(?:T((?:(?:{_NUMBER})[HMS])+))?")


def parse_duration(value: object, field: str) -> int:
    """Nanoseconds in a `timedelta`, or in text such as "2m" or "1 hour". Only 0 needs no unit.

    >>> [parse_duration(text, "bar") // SECOND for text in ("5 mins", "1h30m", "M5", "00:05:00")]
    [300, 5400, 300, 300]
    """
    if isinstance(value, timedelta):  # One from pandas has nanoseconds too.
        return value // timedelta(microseconds=1) * 1000 + getattr(value, "nanoseconds", 0)
    typed = " ".join(str(value).split())
    if typed == "0":
        return 0
    text = _as_terms(typed) if len(typed) <= _LONGEST_TEXT else ""
    terms = _TERM.findall(text)
    if not terms or _TERM.sub("", text) or any(unit.lower() not in _UNITS for _, unit in terms):
        raise InvalidInput(
            f"{field} must be a length of time such as 30s, 2m or 1h, "
            f"not {typed[:_LONGEST_TEXT]!r}."
        )
    if any(unit in _AMBIGUOUS for _, unit in terms):
        raise InvalidInput(
            f"{field} is {typed!r}, which may mean months; write m for minutes, ms for "
            "milliseconds, or a number of days."
        )
    length = sum(Fraction(number) * _UNITS[unit.lower()] for number, unit in terms)
    if 0 < length < 1:
        raise InvalidInput(f"{field} is {typed!r}, which is less than a nanosecond.")
    return int(length)


def _as_terms(text: str) -> str:
    """The notations of clocks, MetaTrader and ISO 8601 as numbers with units."""
    if match := _CLOCK.fullmatch(text):
        return match.expand(r"\1h\2m\3s")
    if match := _METATRADER.fullmatch(text):
        return match.expand(r"\2\1").lower()
    if match := _ISO_8601.fullmatch(text):
        return match.expand(r"\1\2").lower()
    return text


def format_duration(nanoseconds: int) -> str:
    """The text that `parse_duration` reads back exactly."""
    size = next(size for size in _SPELLINGS if nanoseconds % size == 0)
    return f"{nanoseconds // size}{_SPELLINGS[size].split()[0]}" if nanoseconds else "0"
