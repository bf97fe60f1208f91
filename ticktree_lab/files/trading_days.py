"""Where the trading day ends, for a market whose sessions run through midnight in UTC."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from ticktree.days import check_day_end
from ticktree.durations import DAY, HOUR, MINUTE, SECOND

_STEP = 15 * MINUTE
_STEPS_A_DAY = DAY // _STEP
_JUDGED_DAYS = 400  # Enough to see both changes of the clocks.
# A market that pauses for only an hour pauses at no one time in UTC all the year round.
_ZONES = ("UTC", "America/New_York", "Europe/London", "Australia/Sydney")
_LONGEST_LULL = 4 * HOUR
_SUNDAY = 3  # Days since 1970, modulo 7.


@dataclass(frozen=True)
class DayEnd:
    """`time` is as `Dataset.day_end` takes it, and `was_found` says that nobody gave it."""

    time: str | None = None
    was_found: bool = False

    def notes(self, name: str) -> list[str]:
        sentence = (
            f"{name}: its sessions run through midnight in UTC, so each trading day was ended at "
            f"{self.time}; --day-end sets another time."
        )
        return [sentence] if self.was_found else []


def has_time_of_day(times_ns: NDArray[np.int64]) -> bool:
    """Whether any time is not a midnight. The first few usually tell."""
    return bool((times_ns[:16] % DAY).any() or (times_ns % DAY).any())


def find_day_end(times_ns: NDArray[np.int64] | None, given: str | None = None) -> DayEnd:
    """The end that is `given`, or else the time that cuts the samples into the fewest days.

    That time is taken only where it is plainly better than midnight in UTC: the market trades
    through midnight, and either pauses at that time or has far fewer days by it.
    """
    if given is not None or times_ns is None or len(times_ns) < 6:
        return DayEnd(given and check_day_end(given))
    last = int(times_ns[-1]) // DAY
    first = max(int(times_ns[0]) // DAY, last - _JUDGED_DAYS)
    midnights = np.arange(first - 2, last + 3) * DAY
    at_midnight = _gaps(times_ns, np.searchsorted(times_ns, midnights)[:, None])[:, 0]
    at_midnight = at_midnight[at_midnight > 0]
    lulls = at_midnight[at_midnight <= _LONGEST_LULL]  # These may come in one season only.
    if not len(lulls) or 10 * len(lulls) < len(at_midnight):
        return DayEnd()

    # As in `trading_days`, a sample at the very end belongs to that day, except as a week opens.
    grid = np.arange(midnights[0] - DAY, midnights[-1] + 2 * DAY, _STEP)
    rows = np.searchsorted(times_ns, grid - (grid // DAY % 7 == _SUNDAY), "right")
    inside = rows[(grid >= times_ns[0]) & (grid <= times_ns[-1])]
    if np.diff(inside).all():
        return DayEnd()  # It never pauses.
    cuts = [_best_cut(times_ns, rows, midnights, zone) for zone in _ZONES]
    cut = min(cuts, key=lambda cut: (cut.count, -cut.pauses))
    saved = len(at_midnight) - cut.count
    pauses_then = cut.short_gap >= max(2 * np.median(lulls), 2 * _STEP)
    if saved < 1 or not (pauses_then or saved >= max(2, len(at_midnight) / 10)):
        return DayEnd()
    return DayEnd(cut.time, was_found=True)


@dataclass(frozen=True)
class _Cut:
    time: str
    count: int
    pauses: int
    short_gap: float  # Nine in ten of its cuts fall in a gap at least so long.


def _gaps(times_ns: NDArray[np.int64], rows: NDArray[np.intp]) -> NDArray[np.int64]:
    """The gap between samples that each cut falls in, or 0 if the cut above it is in the same."""
    within = np.clip(rows, 1, len(times_ns) - 1)
    is_new = (rows == within) & (np.diff(rows, axis=0, prepend=rows[:1]) > 0)
    return np.where(is_new, times_ns[within] - times_ns[within - 1], 0)


def _best_cut(
    times_ns: NDArray[np.int64], rows: NDArray[np.intp], midnights: NDArray[np.int64], zone: str
) -> _Cut:
    """`rows` has the first sample after each quarter of an hour, from a day before `midnights`."""
    clock = ZoneInfo(zone)
    noons = (datetime.fromtimestamp(each // SECOND + 43_200, clock) for each in midnights.tolist())
    offsets = np.array([noon.utcoffset() for noon in noons], "m8[ns]").astype(np.int64) // _STEP
    starts = (np.arange(len(midnights)) + 1) * _STEPS_A_DAY - offsets
    gaps = _gaps(times_ns, rows[starts[:, None] + np.arange(_STEPS_A_DAY)])
    counts, pauses = (gaps > 0).sum(axis=0), (np.minimum(gaps, DAY) // _STEP).sum(axis=0)
    fewest = counts == counts.min()
    best = np.flatnonzero(fewest & (pauses == pauses[fewest].max()))
    run = max(np.split(best, np.flatnonzero(np.diff(best) > 1) + 1), key=len)
    step = int(run[len(run) // 2])  # The middle of the pause leaves room for a late close.
    own = gaps[:, step][gaps[:, step] > 0]
    time = f"{step // 4:02}:{step % 4 * 15:02} {zone}"
    return _Cut(time, len(own), int(pauses[step]), np.quantile(own, 0.1) if len(own) else 0.0)
