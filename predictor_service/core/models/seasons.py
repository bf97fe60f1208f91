"""What the clock says about the next move: running means by time of hour, day and week.

A forecast may not use its own tick's time. Each mean is therefore filed under the time of the
tick before, and learns whatever follows that time, be it the next bar or the next morning.
"""

import numpy as np

from ticktree.jit import Record, step

MINUTE_NS = 60 * 10**9
HOUR, DAY, WEEK = 60, 24 * 60, 7 * 24 * 60
# A slot's mean starts from this many observations of zero.
PRIOR_VISITS = 5.0

SLOT = np.dtype([("level", np.float32), ("visits", np.float32)], align=True)
# Where one time falls in each table.
CLOCK = np.dtype(
    [
        ("hour", np.uint16),  # by 1 minute
        ("day", np.uint16),  # by 2 minutes
        ("coarse_day", np.uint16),  # by 10 minutes
        ("local_day", np.uint16),  # by 2 minutes, with summer time
        ("local_half_hour", np.uint16),  # of the day, with summer time
        ("local_week", np.uint16),  # by 30 minutes, with summer time
    ],
    align=True,
)
SLOTS = {
    "hour": HOUR,
    "day": DAY // 2,
    "coarse_day": DAY // 10,
    "local_day": DAY // 2,
    "local_half_hour": DAY // 30,
    "local_week": WEEK // 30,
}


@step
def is_summer(day: int) -> bool:
    """Whether New York keeps summer time on this day since 1970, by the rule in force since 2007.

    It runs from the second Sunday in March to the first in November.
    """
    sunday = (day + 4) // 7 * 7 + 667  # the latest one, in days since 1 March 1968
    since_march = (4 * sunday + 3) % 1461 // 4
    return 7 <= since_march < 245


@step
def set_clock(clock: Record, time_ns: int) -> None:
    """Find the slots of a time."""
    minute = time_ns // MINUTE_NS & 0xFFFFFFFF  # never negative, which makes division cheap
    of_day = minute % DAY
    of_week = (minute + HOUR * is_summer(minute // DAY)) % WEEK
    clock.hour = of_day % HOUR
    clock.day = of_day // 2
    clock.coarse_day = of_day // 10
    clock.local_day = of_week % DAY // 2
    clock.local_half_hour = of_week % DAY // 30
    clock.local_week = of_week // 30


@step
def learn_slot(slot: Record, value: float, memory: float) -> None:
    """Move a slot's mean toward a value. It weighs about the last `memory` visits."""
    slot.visits = min(slot.visits + np.float32(1.0), np.float32(memory))
    slot.level += (np.float32(value) - slot.level) / (slot.visits + np.float32(PRIOR_VISITS))


def clock_is_sound(clock: Record) -> bool:
    """Whether a loaded clock points inside the tables."""
    return all(clock[name] < slots for name, slots in SLOTS.items())
