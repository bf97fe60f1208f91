"""Time zones: their names, and wall-clock times as UTC across changes of the clocks."""

import re
from datetime import timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ticktree_lab.files.table import Table
from ticktree_lab.plurals import how_many

Zone = str | int
"""An IANA name, or a fixed offset in minutes east of UTC."""

# CST, IST and BST each mean several zones, so they are left for --timezone to settle.
_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6}
_HOURS |= {"PST": -8, "PDT": -7, "CEST": 2, "EEST": 3, "MSK": 3, "JST": 9, "HKT": 8, "SGT": 8}
_REGIONS = {"ET": "America/New_York", "CT": "America/Chicago"}
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+])(1[0-4]|0?\d)(?::?([0-5]\d))?")


def find_zone(name: str) -> Zone | None:
    if name.upper() in _HOURS:
        return _HOURS[name.upper()] * 60
    if offset := _OFFSET.fullmatch(name.upper()):
        sign, hours, minutes = offset.groups("0")
        return int(sign + "1") * (int(hours) * 60 + int(minutes))
    try:
        zone = ZoneInfo(_REGIONS.get(name, name)).key
        pl.Series([0]).cast(pl.Datetime).dt.replace_time_zone(zone)
    except (KeyError, ValueError, OSError, pl.exceptions.PolarsError):
        return None
    return zone


def zone_name(zone: Zone) -> str:
    return zone if isinstance(zone, str) else str(timezone(timedelta(minutes=zone)))


def written_offsets(times: pl.Series) -> NDArray[np.int64]:
    """The offset from UTC that each time ends in, in nanoseconds."""
    endings = times.str.tail(6)
    minutes = {}
    for ending in endings.unique():
        written = re.search(r"[-+][\d:]+$", ending)
        minutes[ending] = (written and find_zone(written[0])) or 0
    return np.asarray(endings.replace_strict(minutes, return_dtype=pl.Int64) * (60 * 10**9))


def to_local(times_ns: NDArray[np.int64], zone: Zone) -> NDArray[np.int64]:
    """What the clocks in `zone` showed at these times."""
    if isinstance(zone, int):
        return times_ns + zone * 60 * 10**9
    local = pl.Series(times_ns).cast(pl.Datetime("ns", "UTC")).dt.convert_time_zone(zone)
    return local.dt.replace_time_zone(None).dt.epoch("ns").to_numpy()


def to_utc(
    table: Table, rows: NDArray[np.intp], wall_ns: NDArray[np.int64], zone: Zone
) -> NDArray[np.int64]:
    """The UTC times of these rows, whose clocks in `zone` showed `wall_ns`."""
    if isinstance(zone, int):
        return wall_ns - zone * 60 * 10**9
    wall = pl.Series(wall_ns).cast(pl.Datetime("ns"))
    early = wall.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    if early.has_nulls():
        row = int(early.is_null().arg_true()[0])
        raise table.error(
            f"the clocks in {zone} skipped {wall[row]}, so the file is in another zone; "
            "name it with --timezone",
            rows[row],
        )
    times = early.dt.epoch("ns").to_numpy(writable=True)
    late = wall.dt.replace_time_zone(zone, ambiguous="latest").dt.epoch("ns").to_numpy()

    # In the hour that comes twice, rows belong to its second pass once their times step back.
    twice = np.flatnonzero(times != late)[:: 1 if wall_ns[0] <= wall_ns[-1] else -1]
    nights = np.flatnonzero(np.abs(np.diff(wall_ns[twice])) > 86_400 * 10**9) + 1
    for night in np.split(twice, nights) if len(twice) else []:
        steps = np.diff(wall_ns[night])
        back = np.flatnonzero(steps <= 0 if len(night) == 2 else steps < 0)
        if len(back):
            second_pass = night[back[0] + 1 :]
            times[second_pass] = late[second_pass]
        else:
            table.note(
                f"took {how_many(len(night), 'time')} from {table.place(rows[night[0]])} as summer "
                "time, in an hour that the clocks showed twice"
            )
    return times
