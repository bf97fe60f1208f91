"""Trading hours: weekly sessions on a zone's wall clock."""

import re
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from ticktree.durations import DAY, HOUR, MINUTE, WEEK
from ticktree.errors import InvalidInput

MAX_SESSIONS = 30

_DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
_DAY = f"({'|'.join(_DAYS)})[a-z]*"
_TIME = r"((?:[01]?\d|2[0-3]):[0-5]\d|24:00)"
_DAILY = re.compile(rf"{_DAY}(?: ?- ?{_DAY})? {_TIME} ?- ?{_TIME}")
_UNBROKEN = re.compile(rf"{_DAY} {_TIME} ?- ?{_DAY} {_TIME}")


@dataclass(frozen=True)
class TradingHours:
    """Sessions such as "Mon-Fri 09:30-16:00" or "Sun 17:00-Fri 17:00", joined by commas.

    A daily session that closes at or before its opening time closes on the next day. With an
    exchange's `calendar` too, a position may be held only while both are open.
    """

    sessions: str = ""
    zone: str = ""
    flat_before_close_ns: int = 5 * MINUTE
    calendar: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "calendar", self.calendar.strip())
        if not (self.sessions or self.calendar):
            raise InvalidInput("Trading hours need sessions or a calendar.")
        if self.sessions:
            _check_zone(self.zone)
        elif self.zone:
            raise InvalidInput("hours_zone needs hours too.")
        if not 0 <= self.flat_before_close_ns < WEEK:
            raise InvalidInput("flat_before_close must be 0 or more, and under a week.")

    def margin_ns(self, bar_ns: int) -> int:
        """Only a bar's first tick decides, so the margin before a close is whole bars."""
        margin = self.flat_before_close_ns
        return max(-(-margin // bar_ns), 1) * bar_ns if bar_ns else margin

    def holding_times(self, bar_ns: int) -> list[tuple[int, int]]:
        """When `sessions` allow a position: (from, until) in nanoseconds after Monday 00:00.

        An interval may run past the end of the week. With only a calendar, there are none.
        """
        if not self.sessions:
            return []
        margin = self.margin_ns(bar_ns)
        sessions = [session for part in self.sessions.split(",") for session in _parse(part)]
        if len(sessions) > MAX_SESSIONS:
            raise InvalidInput(f"hours may have at most {MAX_SESSIONS} sessions a week.")
        merged = _merge(sessions)
        if any(close - start >= WEEK for start, close in merged):
            raise InvalidInput(
                "hours never close; leave them out for a market that is always open."
            )
        if any(close - margin <= start for start, close in merged):
            raise InvalidInput("hours have a session no longer than flat_before_close or one bar.")
        return [(start, close - margin) for start, close in merged]


def _check_zone(zone: str) -> None:
    if not zone:
        raise InvalidInput("hours need hours_zone, such as America/New_York or UTC.")
    try:
        ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise InvalidInput(
            f"hours_zone must be an IANA zone such as America/New_York, not {zone!r}."
        ) from None


def _moment(day: str, time: str) -> int:
    hours, minutes = time.split(":")
    return _DAYS.index(day) * DAY + int(hours) * HOUR + int(minutes) * MINUTE


def _parse(text: str) -> list[tuple[int, int]]:
    plain = " ".join(text.lower().replace("–", "-").split())
    if match := _UNBROKEN.fullmatch(plain):
        start = _moment(match[1], match[2])
        starts, length = [start], (_moment(match[3], match[4]) - start) % WEEK or WEEK
    elif match := _DAILY.fullmatch(plain):
        start = _moment(match[1], match[3])
        days = (_DAYS.index(match[2] or match[1]) - _DAYS.index(match[1])) % 7 + 1
        starts = [start + day * DAY for day in range(days)]
        length = (_moment(match[1], match[4]) - start) % DAY or DAY
    else:
        raise InvalidInput(
            f"hours must look like 'Mon-Fri 09:30-16:00' or 'Sun 17:00-Fri 17:00', not {text!r}."
        )
    return [(start % WEEK, start % WEEK + length) for start in starts]


def _merge(sessions: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Join sessions that touch, also across the end of the week, as no close lies between them."""
    merged: list[tuple[int, int]] = []
    for start, close in sorted(sessions):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(close, merged[-1][1]))
        else:
            merged.append((start, close))
    while len(merged) > 1 and merged[0][0] + WEEK <= merged[-1][1]:
        _, close = merged.pop(0)
        merged[-1] = (merged[-1][0], max(close + WEEK, merged[-1][1]))
    return merged
