"""Trading hours in the kernels."""

from datetime import datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from predictor_service.core.records import EARLIEST, LATEST
from ticktree.durations import DAY, SECOND, WEEK
from ticktree.errors import DataLoss
from ticktree.jit import Record, step

# Rows of (from this time on, the zone's offset from UTC), in nanoseconds. They are stored with
# the instrument, so replicas agree even if their time zone databases differ.
Offsets = NDArray[np.int64]

_EPOCH_WEEKDAY = 3 * DAY  # 1 January 1970 was a Thursday
_YEAR_2100_SECONDS = 4_102_444_800


@lru_cache(maxsize=64)
def zone_offsets(zone: str | None) -> Offsets:
    """A zone's changes of offset from 1970 to 2100."""
    if zone is None:
        return np.array([[EARLIEST, 0]])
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


def check_offsets(offsets: Offsets) -> None:
    if not (
        len(offsets)
        and offsets[0, 0] == EARLIEST
        and (offsets[1:, 0] > offsets[:-1, 0]).all()
        and ((offsets[:, 1] > -DAY) & (offsets[:, 1] < DAY)).all()
    ):
        raise DataLoss("The stored time zone is damaged.")


@step
def closed_until(rule: Record, offsets: Offsets, time_ns: int) -> tuple[bool, int]:
    """Whether a position is barred at a time, and the next time at which that may change."""
    if rule.sessions == 0:
        return False, LATEST
    row = 0
    while row + 1 < len(offsets) and offsets[row + 1, 0] <= time_ns:
        row += 1
    clock = (time_ns + offsets[row, 1] + _EPOCH_WEEKDAY) % WEEK
    closed, wait = True, WEEK
    for session in range(rule.sessions):
        start, end = rule.holding_times[session, 0], rule.holding_times[session, 1]
        since_start = (clock - start) % WEEK
        if since_start < end - start:
            closed, wait = False, end - start - since_start
            break
        wait = min(wait, WEEK - since_start)
    offset_changes = offsets[row + 1, 0] if row + 1 < len(offsets) else LATEST
    return closed, min(time_ns + wait, offset_changes)


@step
def pass_time(rule: Record, offsets: Offsets, feed: Record, time_ns: int) -> bool:
    """Bring the feed's hours up to a time. Returns whether a close came on the way."""
    came = False
    while feed.hours_until <= time_ns:
        at = time_ns if came or feed.ticks == 0 else feed.hours_until
        feed.closed, feed.hours_until = closed_until(rule, offsets, at)
        came |= feed.closed
    return came


@step
def flat_from(rule: Record, offsets: Offsets, feed: Record) -> int:
    """The time from which the trading hours keep an instrument flat until its next tick.

    This is the one rule for being flat by the clock. It holds even after the market opens again,
    because a forecast from before a close is no ground for a position.
    """
    if feed.ticks == 0:
        return LATEST
    closed, since, until = feed.closed, feed.decision.time_ns, feed.hours_until
    while not closed and until < LATEST:
        since = until
        closed, until = closed_until(rule, offsets, since)
    return int(since) if closed else LATEST
