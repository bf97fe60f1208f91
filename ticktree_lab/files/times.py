"""Which columns hold a table's times, and those times as nanoseconds since 1970 in UTC."""

import re
import time
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ticktree.durations import DAY
from ticktree.errors import InvalidInput
from ticktree_lab.files import vendors, vocabulary
from ticktree_lab.files.dates import OFFSET, read_dates
from ticktree_lab.files.layout import CellKind, classify
from ticktree_lab.files.table import IGNORED, Table, quoted
from ticktree_lab.files.trading_days import has_time_of_day
from ticktree_lab.files.zones import Zone, find_zone, to_local, to_utc, written_offsets, zone_name

_UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_AS_STATED = "as each time states"
_ASSUMED = "UTC, assumed"
_EXCEL_1970 = 25_569
_CLOCK = re.compile(r"\d\d?:\d\d[\d:.,]*( ?[AaPp][Mm])?([ Z+-].*)?")
_COMPACT_DATE = r"(1[789]|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_NUMERIC = r"-?\d+([.,]\d+)?([eE]\+?\d\d?)?|\d{1,3}([,. \u00a0\u202f]\d{3}){2,}"


@dataclass(frozen=True)
class Times:
    """`ns` is in UTC, and `wall_ns` is what the file's clock showed.

    `zone` says in words where the zone came from, and `local_zone` is the zone if one is known.
    """

    ns: NDArray[np.int64]
    wall_ns: NDArray[np.int64]
    form: str
    zone: str
    local_zone: Zone | None = None
    has_clock: bool = True

    def __getitem__(self, rows: NDArray[Any]) -> "Times":
        return replace(self, ns=self.ns[rows], wall_ns=self.wall_ns[rows])

    @property
    def is_zone_assumed(self) -> bool:
        return self.zone == _ASSUMED

    def local_ns(self) -> NDArray[np.int64]:
        """The times on the local clock, which for times written in UTC takes --timezone."""
        if self.local_zone is None or not np.array_equal(self.ns, self.wall_ns):
            return self.wall_ns
        return to_local(self.ns, self.local_zone)

    def dates(self) -> NDArray[np.int64] | None:
        """Days since 1970, if every time is a midnight and so stands for a whole day."""
        for clock in (self.wall_ns, self.local_ns()):
            if not has_time_of_day(clock):
                return clock // DAY
        return None


def find_time_columns(table: Table) -> list[int]:
    """No column, one, a date and a time of day, or a year, a month, a day and so on."""
    wanted = table.options.time_column
    if wanted is not None:
        parts = [wanted] if wanted in table.names else wanted.split(",")
        return [] if wanted == "none" else [table.chosen(part, "--time-column") for part in parts]
    keys = [vocabulary.key(name) for name in table.names]
    if {"year", "month", "day"} <= set(keys) and not {"date", "timestamp"} & set(keys):
        units = ("year", "month", "day", "hour", "minute", "second")
        return [keys.index(unit) for unit in units if unit in keys]

    first = {
        i: sample[0].removesuffix(".0") for i in range(len(keys)) if (sample := table.sample(i))
    }
    named = [i for i in vocabulary.matches(table.names, vocabulary.TIME) if not _counts(table, i)]
    if named and not first.keys() & named:
        raise table.error(
            f"{table.label(named[0])} is empty; --time-column none reads on without it"
        )
    named = [i for i in named if i in first]
    clocks = [i for i in [*named, *first] if _CLOCK.fullmatch(first[i])]
    dates = [i for i in named if _is_date(first[i])] or _unnamed_dates(table, first)
    if not table.names[0] and _is_date(first.get(0, "")) and _has_clock(first[0]):
        dates.append(0)  # A data frame's index, beside a column of its dates.
    if not dates:
        if clocks and set(named) <= set(clocks) and not table.options.time_format:
            raise table.error(
                f"{table.label(clocks[0])} has times of day but no column has dates; "
                "--time-column none reads on without times"
            )
        named = [i for i in named if re.search(r"\d", first[i])]
        if (
            not named
            and classify(first.get(0, "")) == CellKind.TEXT
            and re.search(r"\d{4}", first[0])
        ):
            named = [] if keys[0] in vocabulary.KNOWN else [0]  # Perhaps a time in an unknown form.
        pair = [i for name in ("date", "time") for i in named if keys[i] == name]
        return pair if len(pair) == 2 else [i for i in named if i not in clocks][:1] + clocks[:1]

    clocks = [i for i in clocks if i in named or i - 1 in dates or i + 1 in dates]
    date = next((i for i in dates if _has_clock(first[i])), None)
    if date is not None and not (clocks and re.search(r"[ T]0?0:00(:00[.0]*)?$", first[date])):
        return [date]
    date = dates[0] if date is None else date
    beside = [i for i in named if i != date and re.fullmatch(r"\d{1,9}|0\.\d+", first[i])]
    beside = [i for i in beside if keys[i] not in ("day", "month", "period") and i not in dates[:1]]
    if not table.has_header and _is_compact_clock(table, date + 1):
        beside = [date + 1]
    return [date, *(clocks + beside)[:1]]


def is_clock(value: str) -> bool:
    """Whether a value is a time of day with no date."""
    return bool(_CLOCK.fullmatch(value))


def _counts(table: Table, index: int) -> bool:
    """Whether a column merely numbers the rows."""
    sample = table.sample(index)
    return bool(sample) and any(sample == [str(n + i) for i in range(len(sample))] for n in (0, 1))


def _is_epoch(value: str) -> bool:
    whole = value.partition(".")[0]
    return whole.isdecimal() and len(whole) in (10, 13, 16, 19) and whole[0] == "1"


def _is_date(value: str) -> bool:
    if re.fullmatch(_NUMERIC, value):
        return _is_epoch(value) or bool(re.fullmatch(_COMPACT_DATE + r"(\d{4}|\d{6})?", value))
    return classify(value) == CellKind.TIME and not _CLOCK.fullmatch(value)


def _has_clock(value: str) -> bool:
    return bool(re.search(r"\d:\d\d|\d{8}[ T;]?\d\d", value))


def _is_compact_clock(table: Table, index: int) -> bool:
    sample = table.sample(index) if index + 1 < len(table.names) else []
    clock = r"([01]?\d|2[0-3])?[0-5]?\d00|([01]\d|2[0-3])[0-5]\d([0-5]\d)?|0"
    return bool(sample) and all(re.fullmatch(clock, value) for value in sample)


def _unnamed_dates(table: Table, first: dict[int, str]) -> list[int]:
    """Columns that their names say nothing of, but whose values look like times."""
    unknown = [i for i in first if vocabulary.key(table.names[i]) not in vocabulary.KNOWN]
    found = [i for i in unknown if _is_date(first[i]) and not table.names[i].startswith(IGNORED)]
    found = [i for i in found if not re.search("(?i)settle|expir", table.names[i])] or found
    numeric = [i for i in found if re.fullmatch(_NUMERIC, first[i])]
    if len(found) > len(numeric):
        found = [i for i in found if i not in numeric]
    elif not table.has_header:  # A trade's number, which may look like seconds, can come first.
        return sorted(found, key=lambda i: -len(first[i].partition(".")[0]))[:1]
    else:
        hinted = {"time", "date", "timestamp", "ts", "epoch", "unix"}
        found = [i for i in found if i == 0 or hinted & vocabulary.words(table.names[i])]
    if len(found) > 1 and table.has_header:
        raise table.error(
            f"{table.labels(found)} all hold times; choose one with --time-column, or in a file "
            "of trades, head it `time`"
        )
    return found


def read_times(table: Table, columns: list[int]) -> Times:
    for index in columns:
        empty = table.column(index).is_null()
        if empty.any():
            raise table.error(f"{table.label(index)} has no time", int(empty.arg_true()[0]))
    table.used.update(columns)
    first = table.column(columns[0])
    zone = _default_zone(table, columns)
    assumed = _ASSUMED if zone is None else zone_name(zone)

    def on_the_wall(wall_ns: NDArray[np.int64], form: str) -> Times:
        ns = to_utc(table, np.arange(len(table)), wall_ns, zone or 0)
        return Times(ns, wall_ns, form, assumed, zone, has_clock=has_time_of_day(wall_ns))

    if len(columns) == 1 and first.dtype in (pl.Datetime, pl.Date):
        ends = first.gather([first.arg_min() or 0, first.arg_max() or 0])
        if not ends.dt.year().is_between(1678, 2261).all():
            raise table.error(f"{table.label(columns[0])} has a time outside 1678 to 2261")
        ns = first.dt.epoch("ns").to_numpy()
        if not (stored := getattr(first.dtype, "time_zone", None)):
            return on_the_wall(ns, "stored")
        if stored == "UTC":
            return Times(ns, ns, "stored", _AS_STATED, zone)
        return Times(ns, to_local(ns, stored), "stored", _AS_STATED, stored)

    form = table.options.time_format
    if len(columns) == 1 and first.dtype.is_integer():  # These need not be turned into text.
        unit = form or _numeric_form(table, columns[0], first)
        if unit in _UNITS:
            ns = _from_epoch(table, first, unit)
            return Times(ns, ns, f"{unit} since 1970", "UTC", zone)
    text = _joined(table, columns)
    if form in (*_UNITS, "excel") or (form is None and re.fullmatch(_NUMERIC, text[0])):
        text = _plain_digits(table, text)
        form = form or _numeric_form(table, columns[0], text)
    if form == "excel":
        return on_the_wall(_from_serial(table, text), "spreadsheet days")
    if form in _UNITS:
        ns = _from_epoch(table, text, form)
        return Times(ns, ns, f"{form} since 1970", "UTC", zone)
    return _from_text(table, text, zone, assumed)


def _from_text(table: Table, text: pl.Series, zone: Zone | None, assumed: str) -> Times:
    reading = read_dates(table, text)
    times = reading.wall_ns.copy()
    if zone is None and "" in reading.zones and reading.zones.keys() - {"", "Z"}:
        cause = "this time has no zone although others do; give its zone with --timezone"
        raise table.error(cause, reading.zones[""][0])
    for name, rows in reading.zones.items():
        own = 0 if name == OFFSET else find_zone(name) if name else zone or 0
        if own is None and zone is None:
            cause = f"the zone {quoted(name)} is unknown or ambiguous; name it with --timezone"
            raise table.error(cause, rows[0])
        if own := zone if own is None else own:
            times[rows] = to_utc(table, rows, times[rows], own)
    if (rows := reading.zones.get(OFFSET, np.arange(0))).size:
        reading.wall_ns[rows] += written_offsets(text[rows])
    stated = assumed if "" in reading.zones else _AS_STATED
    has_clock = any(re.search("%[HIT]", pattern) for pattern in reading.patterns)
    return Times(times, reading.wall_ns, reading.patterns[0], stated, zone, has_clock)


def read_trade_times(table: Table, columns: list[int], zone: str | None) -> Times:
    """The times of positions or fills, for which the prices' --time-format may not be meant."""
    options = replace(table.options, timezone=zone or table.options.timezone)
    try:
        return read_times(replace(table, options=options), columns)
    except InvalidInput:
        if options.time_format is None:
            raise
    return read_times(replace(table, options=replace(options, time_format=None)), columns)


def _default_zone(table: Table, columns: list[int]) -> Zone | None:
    """The zone that the header names (`Gmt time`, `Time (EET)`), or else --timezone."""
    given = table.options.timezone
    if given is not None and find_zone(given) is None:
        raise InvalidInput(
            f"--timezone {given} is not a zone; give a name such as America/New_York, or +02:00."
        )
    for index in columns:
        name = table.names[index]
        stated = re.search(r"\((.+)\)|^(\w+/\w+)$", name)
        if stated and (zone := find_zone(stated[1] or stated[2])) is not None:
            return zone
        if vocabulary.words(name) & {"utc", "gmt"} and not re.search(r"[-+]\d", name):
            return 0
    return None if given is None else find_zone(given)


def _joined(table: Table, columns: list[int]) -> pl.Series:
    if any(not table.sample(index) for index in columns):
        raise table.error(f"{table.labels(columns)} cannot hold times")
    parts = [table.column(index) for index in columns]
    parts = [p.dt.to_string("%T%.f") if p.dtype == pl.Time else p.cast(pl.String) for p in parts]
    if len(parts) == 1:
        return parts[0]
    if len(parts) > 2:
        padded = [part.str.zfill(2) for part in parts] + [pl.Series(["00"])] * 3
        year, month, day, hour, minute, second = padded[:6]
        return year + "-" + month + "-" + day + " " + hour + ":" + minute + ":" + second
    date, clock = parts
    if re.fullmatch(_NUMERIC, date[0]):
        date = _plain_digits(table, date)
    if not table.options.time_format:
        date = date.str.replace(r"[ T]0?0:00(:00[.0]*)?$", "") if ":" in date[0] else date
        if re.fullmatch(_NUMERIC, clock[0]):  # As a number, 09:30:00 loses its leading zero.
            clock = _plain_digits(table, clock)
            longest = max(clock.str.len_bytes())
            clock = clock.str.zfill(next((n for n in (4, 6, 9) if longest <= n), 0))
            if longest <= 2:
                clock = clock.str.slice(2) + "00"
    return date + " " + clock


def _plain_digits(table: Table, text: pl.Series) -> pl.Series:
    """Numbers without the thousands marks, exponents and `.0` that spreadsheets add."""
    if not text.str.contains(r"\D").any():
        return text
    wrong = ~text.str.contains(f"^(?:{_NUMERIC})$")
    if wrong.any():
        row = int(wrong.arg_true()[0])
        raise table.error(f"{quoted(text[row])} is not a time like the others", row)
    grouped = text.str.contains(r"\D\d{3}\D\d{3}$")
    text = text.str.replace_all(r"\D", "").zip_with(grouped, text).str.replace(",", ".")
    if text.str.contains("[eE]").any():
        if text.str.contains(r"^\d(\.\d{1,5})?E\+\d\d$").all():
            cause = f"a spreadsheet has rounded the times to {quoted(text[0])}; export them again"
            raise table.error(cause, 0)
        text = pl.Series([format(Decimal(value), "f") for value in text])
    return text.str.replace(r"\.0+$", "")


def _numeric_form(table: Table, index: int, text: pl.Series) -> str | None:
    """The unit of times that are plain numbers, or None if they spell dates (20240131)."""
    compact = (
        rf"^{_COMPACT_DATE}(\d{{2}}|\d{{4}}|\d{{6}}|\d{{9}})?$|^(\d{{6}}|\d{{8}}|(1[789]|20)\d\d)$"
    )
    if text.head(100).cast(pl.String).str.contains(compact).all():
        return None
    sizes = text.cast(pl.Float64, strict=False).abs().to_numpy()
    horizon_ns = time.time_ns() + 3660 * DAY
    for unit, scale in _UNITS.items():
        if 10**17 <= np.median(sizes) * scale <= horizon_ns:
            return unit
    # A column called "time" with such numbers may as well count seconds from midnight.
    in_days = sizes.min() > 10_000 and sizes.max() < _EXCEL_1970 + horizon_ns / DAY
    if in_days and "dat" in vocabulary.key(table.names[index]):
        return "excel"
    raise table.error(
        f"the unit of the time {quoted(text[0])} is unclear; give --time-format s, ms, us, ns or "
        "excel, or --time-column none",
        0,
    )


def _from_epoch(table: Table, text: pl.Series, unit: str) -> NDArray[np.int64]:
    sizes = text.cast(pl.Float64, strict=False).to_numpy()
    scale = np.full(len(text), _UNITS[unit])
    if not table.options.time_format and sizes.max() > 100 * sizes.min():
        own = vendors.units_of_joined_files(sizes)
        scale = scale if own is None else own
    wrong = ~(np.abs(sizes) * scale < 9.2e18)
    if wrong.any():
        row = int(wrong.argmax())
        raise table.error(f"{quoted(text[row])} is out of range as {unit} since 1970", row)
    if text.dtype.is_integer() or not text.str.contains(".", literal=True).any():
        return np.asarray(text.cast(pl.Int64).to_numpy() * scale, np.int64)
    whole, fraction = text.str.split_exact(".", 1).struct.unnest().fill_null("0")
    billionths = fraction.str.pad_end(9, "0").str.head(9).cast(pl.Int64).to_numpy()
    fraction_ns = np.sign(sizes).astype(np.int64) * (billionths * scale // 10**9)
    return np.asarray(whole.cast(pl.Int64).to_numpy() * scale + fraction_ns, np.int64)


def _from_serial(table: Table, text: pl.Series) -> NDArray[np.int64]:
    days = text.cast(pl.Float64, strict=False).to_numpy() - _EXCEL_1970
    wrong = ~(np.abs(days) < 100_000)
    if wrong.any():
        row = int(wrong.argmax())
        raise table.error(f"{quoted(text[row])} is out of range as a spreadsheet date", row)
    # Round to the finest unit that the digits can carry: five decimals are about a second.
    decimals = max(text.str.replace(r"^[^.]*\.?", "").str.len_bytes())
    unit_ns = 10**6 if decimals >= 9 else 10**9
    return np.asarray(np.rint(days * (DAY // unit_ns)), np.int64) * unit_ns
