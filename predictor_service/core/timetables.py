"""What trading hours take from the outside world: a zone's offsets and an exchange's sessions.

They are stored with the instrument, so that replicas agree even if their databases differ.
"""

import zlib
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from predictor_service.core.batches import FIRST_TIME, LAST_TIME
from predictor_service.core.calendars import exchange_sessions
from predictor_service.core.records import EARLIEST
from ticktree.durations import DAY, SECOND, WEEK
from ticktree.errors import DataLoss, InvalidInput
from ticktree.settings import Settings

# Rows of (from this time on, the zone's offset from UTC or else SHUT), in nanoseconds.
Changes = NDArray[np.int64]
SINCE, OFFSET = 0, 1
SHUT = DAY  # The exchange is closed. No zone has this offset.

# An exchange with a lunch break has about 85,000.
_MOST_CHANGES = 200_000
_YEAR_2100_SECONDS = 4_102_444_800
_DAMAGED = "The stored time zone or calendar is damaged."


class Timetable(NamedTuple):
    """Instruments share these, so nothing may write to one."""

    changes: Changes
    packed: bytes  # The differences between rows, compressed.

    @staticmethod
    def of_rows(changes: Changes) -> "Timetable":
        differences = np.diff(changes.reshape(-1, 2), axis=0, prepend=0)
        return Timetable.unpack(zlib.compress(differences.tobytes()))

    @staticmethod
    @lru_cache(maxsize=128)
    def unpack(packed: bytes) -> "Timetable":
        """Read a stored timetable, trusting none of its bytes."""
        reader = zlib.decompressobj()
        try:
            data = reader.decompress(packed, 16 * _MOST_CHANGES)
            changes = np.frombuffer(data, np.int64).reshape(-1, 2).cumsum(axis=0)
        except (zlib.error, ValueError):
            raise DataLoss(_DAMAGED) from None
        times, offsets = changes.T
        if not (
            reader.eof
            and not reader.unused_data
            and times[:1].tolist() == [EARLIEST]
            and (times[1:] > times[:-1]).all()
            and ((times[1:] >= FIRST_TIME) & (times[1:] <= LAST_TIME)).all()
            and ((offsets > -DAY) & (offsets <= SHUT)).all()
        ):
            raise DataLoss(_DAMAGED)
        return Timetable(changes, packed)


def timetable_for(settings: Settings) -> Timetable:
    """From this machine's databases. The first use of a calendar takes a few seconds."""
    hours = settings.hours
    if hours is None:
        return _timetable("", "")
    if hours.calendar:
        opens, closes = exchange_sessions(hours.calendar).T
        if (closes - opens).max() <= hours.margin_ns(settings.bar_ns):
            raise InvalidInput(
                f"No session of {hours.calendar} is longer than flat_before_close and one bar."
            )
    return _timetable(hours.zone, hours.calendar)


@lru_cache(maxsize=64)
def _timetable(zone: str, calendar: str) -> Timetable:
    changes = _zone_changes(zone) if zone else np.array([[EARLIEST, 0]])
    if calendar:
        opens_and_closes = exchange_sessions(calendar).ravel()
        times = np.union1d(changes[:, SINCE], opens_and_closes)
        offsets = changes[np.searchsorted(changes[:, SINCE], times, "right") - 1, OFFSET]
        is_open = np.searchsorted(opens_and_closes, times, "right") % 2 == 1
        changes = np.column_stack([times, np.where(is_open, offsets, SHUT)])
    return Timetable.of_rows(changes)


def _zone_changes(zone: str) -> Changes:
    """A zone's changes of offset from 1970 to 2100."""
    info = ZoneInfo(zone)

    def offset_at(seconds: int) -> int:
        offset = datetime.fromtimestamp(seconds, info).utcoffset() or timedelta()
        return int(offset.total_seconds()) * SECOND

    changes = [(EARLIEST, offset_at(0))]
    week = WEEK // SECOND
    for after in range(week, _YEAR_2100_SECONDS, week):
        if offset_at(after) != changes[-1][1]:
            before = after - week
            while after - before > 1:
                middle = (before + after) // 2
                if offset_at(middle) == changes[-1][1]:
                    before = middle
                else:
                    after = middle
            changes.append((after * SECOND, offset_at(after)))
    return np.array(changes)
