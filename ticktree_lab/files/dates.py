"""Dates and times written as text. A value's spelling gives the strftime pattern for its like."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ticktree.durations import DAY
from ticktree_lab.files import vendors, vocabulary
from ticktree_lab.files.table import Table, quoted

_MAX_SPELLINGS = 16
_RANGE_US = np.array(["1678", "2262"], "datetime64[us]").astype(np.int64).tolist()
_MONTHS = {
    "Jan": "january januar janvier enero gennaio janeiro januari январь января",
    "Feb": "february februar février febrero febbraio fevereiro februari февраль февраля",
    "Mar": "march märz mrz mars marzo março maart mrt март марта",
    "Apr": "april avril abril aprile апрель апреля",
    "May": "may mai mayo maggio maio mei май мая",
    "Jun": "june juni juin junio giugno junho июнь июня",
    "Jul": "july juli juillet julio luglio julho июль июля",
    "Aug": "august août agosto augustus август августа",
    "Sep": "september septembre septiembre settembre setembro сентябрь сентября",
    "Oct": "october oktober octobre octubre ottobre outubro октябрь октября",
    "Nov": "november novembre noviembre novembro ноябрь ноября",
    "Dec": "december dezember décembre diciembre dicembre dezembro декабрь декабря",
}
_WEEKDAY = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +"
# Each rewrite is applied to a column only if its first value needs it.
_REWRITES = (
    (_WEEKDAY, ""),
    (r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]", "${1}-${2}-${3}"),
    (r"(:\d\d:\d\d)[,:](\d+)", "${1}.${2}"),
    (r"\s{2,}|[\u00a0\u202f]", " "),
    *vendors.TIME_REWRITES,
)
_SPELLING = re.compile(
    r"""(?P<date>\d{8}|\d{6}(?!\d)|\d{1,4}[-/. ]+\d\d?[-/. ]+(\d{4}|\d\d?)\.?|\d{4}[-/M]\d\d?
        |\d{1,4}[-/. ]*[A-Z][a-z]{2}[-/., ]*(\d{4}|\d\d?)
        |[A-Z][a-z]{2}[-/. ]*(\d\d?[-/, ]+\d\d)?(\d\d)?(\d\d)?
        |\d{4}$)
    (?:(?P<gap>,?[ T_;-]|(?<=\d{8}))
        (?P<clock>\d\d?:\d\d(:\d\d(\.\d+)?)?|\d{6}(\.\d+)?|\d{4}|\d\d)(?P<half>\ ?[AaPp][Mm])?)?
    (?P<zone>Z|\ ?[-+]\d\d?(:?\d\d)?|\ [A-Za-z][\w/+:-]*)?""",
    re.VERBOSE,
)


@dataclass
class WallTimes:
    """A column under one order of day and month: wall-clock times, and each zone's rows."""

    wall_ns: NDArray[np.int64]
    zones: dict[str, NDArray[np.intp]] = field(default_factory=dict)
    patterns: list[str] = field(default_factory=list)
    failed_row: int | None = None


OFFSET = "offset"
"""Stands for the zone of rows that carried a numeric offset, which is already taken off."""


def read_dates(table: Table, written: pl.Series) -> WallTimes:
    """Parse a column without nulls, and refuse it if day and month could be either way round."""
    if table.options.time_format:
        return _checked(table, written, _read_with(written, table.options.time_format))
    text = _tidy(written)
    orders = [table.options.date_order] if table.options.date_order else _possible_orders(text)
    readings = {order: _read(text, order) for order in orders}
    whole = {order: each for order, each in readings.items() if each.failed_row is None}
    if not whole:
        _checked(table, written, max(readings.values(), key=lambda each: each.failed_row or 0))
    first, *others = whole.values()
    if all(np.array_equal(first.wall_ns, other.wall_ns) for other in others):
        return first
    order = _only_sensible(whole)
    if order is None and "dmy" in whole and re.match(r"\d\d?\.\d\d?\.\d{4}", text[0]):
        order = "dmy"  # No country writes the month first with dots.
    if order is None and table.span_ns:
        start, end = table.span_ns[0] - DAY, table.span_ns[1] + DAY
        inside = [
            o
            for o, each in whole.items()
            if start <= each.wall_ns.min() <= each.wall_ns.max() <= end
        ]
        if len(inside) == 1:
            order = inside[0]
            table.note(f"read its dates as {order}, the only order that fits the prices' times")
    if order is None:
        row = int(np.argmax(np.any([first.wall_ns != other.wall_ns for other in others], axis=0)))
        choices = " or ".join(f"--date-order {order}" for order in whole)
        cause = f"the order of day and month in {quoted(written[row])} is ambiguous; give {choices}"
        raise table.error(cause, row)
    return whole[order]


def _checked(table: Table, written: pl.Series, reading: WallTimes) -> WallTimes:
    row = reading.failed_row
    if row is None:
        return reading
    if reading.patterns:
        cause = f"does not fit the pattern {reading.patterns[0]} as a time from 1678 to 2261"
    else:
        cause = "is not a time in a known form; give --time-format, or --time-column none"
    raise table.error(f"{quoted(written[row])} {cause}", row)


def _tidy(text: pl.Series) -> pl.Series:
    for pattern, replacement in _REWRITES:
        if re.search(pattern, text[0]):
            text = text.str.replace_all(pattern, replacement)
    month = r"^(?:\d{1,4}[-/. ]*)?(\p{L}{3,})"
    if text.head(1).str.contains(month).item():
        found = text.str.extract(month)
        english = {word: _month(word) for word in found.drop_nulls().unique()}
        before = text.str.extract(r"^(\P{L}*)")
        after = text.str.replace(r"^\P{L}*\p{L}+\.?", "")
        text = (before + found.replace(english) + after).fill_null(text)
    return text


def _month(word: str) -> str:
    start = vocabulary.key(word)
    months = [
        month
        for month, names in _MONTHS.items()
        if any(vocabulary.key(name).startswith(start) for name in names.split())
    ]
    return months[0] if len(months) == 1 else word


def _possible_orders(text: pl.Series) -> list[str]:
    first = text[0]
    if re.match(r"\d{6}(?!\d)|\d\d([-/. ]+)\d\d\1\d\d(?!\d)", first):
        return ["dmy", "mdy", "ymd"]
    if re.match(r"\d\d?[-/. ]+\d\d?[-/. ]|\d{4}(19|20)\d\d(?!\d)", first):
        return ["dmy", "mdy"]
    # A later row may be written another way, as after an edit in a spreadsheet.
    return ["dmy", "mdy"] if text.str.contains(r"^\d\d?[-/.]\d").any() else ["dmy"]


def _only_sensible(readings: dict[str, WallTimes]) -> str | None:
    """The one order under which the dates run in sequence, or the one without year-long holes.

    The first of each month, read the wrong way round, is twelve days of each January.
    """
    steps = {}
    for order, reading in readings.items():
        step = np.diff(reading.wall_ns // DAY)
        steps[order] = step[step != 0]
    if min(map(len, steps.values())) < 5:
        return None
    ordered = {order: abs(s).max() for order, s in steps.items() if abs(np.sign(s).sum()) == len(s)}
    dense = [order for order, longest in ordered.items() if longest < 300]
    if len(ordered) == 1 or (len(dense) == 1 and ordered[dense[0]] <= 95):
        return (dense or list(ordered))[0]
    return None


def _read(text: pl.Series, order: str) -> WallTimes:
    """Parse the rows spelled like the first, then those like the first that is left, and so on."""
    reading = WallTimes(np.zeros(len(text), np.int64))
    left = np.arange(len(text))
    for _ in range(_MAX_SPELLINGS):
        for pattern, zone in _patterns(text[0], order):
            if _parse(text.head(1), pattern).has_nulls():
                continue
            times = _parse(text, pattern)
            done = times.is_not_null().to_numpy()
            reading.wall_ns[left[done]] = times.drop_nulls().to_numpy()
            reading.zones[zone] = np.sort(np.append(reading.zones.get(zone, left[:0]), left[done]))
            reading.patterns.append(pattern)
            left, text = left[~done], text.filter(~done)
            break
        else:
            break
        if not len(left):
            return reading
    reading.failed_row = int(left[0])
    return reading


def _read_with(text: pl.Series, pattern: str) -> WallTimes:
    times = _parse(text, pattern)
    zone = OFFSET if re.search("%[:#]*z|%s", pattern) else ""
    failed = int(times.is_null().arg_true()[0]) if times.has_nulls() else None
    return WallTimes(times.fill_null(0).to_numpy(), {zone: np.arange(len(text))}, [pattern], failed)


def _parse(text: pl.Series, pattern: str) -> pl.Series:
    """Nanoseconds since 1970, null where a value does not fit the pattern or the range."""
    try:
        times = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError:
        return pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    if "%y" in pattern:
        future = times.dt.year() > datetime.now(UTC).year + 1
        times = times.dt.offset_by("-100y").zip_with(future.fill_null(False), times)
    # Polars wraps a time round when it does not fit in nanoseconds, so the range is checked first.
    micros = times.dt.epoch("us")
    nanos = micros.set(~micros.is_between(*_RANGE_US).fill_null(False), None) * 1000
    if "f" in pattern and text.str.contains(r"\d{7}").any():
        exact = text.str.to_datetime(pattern, time_unit="ns", strict=False, cache=False)
        nanos += exact.dt.nanosecond() % 1000
    return nanos


def _patterns(value: str, order: str) -> Iterator[tuple[str, str]]:
    """The strftime patterns that `value` may be written in, each with the zone that it names."""
    spelling = _SPELLING.fullmatch(value)
    if not spelling:
        return
    clock, zone = spelling["clock"] or "", spelling["zone"] or ""
    fields = ["%I" if spelling["half"] else "%H", "%M", "%S"]
    whole, _, fraction = clock.partition(".")
    if ":" in whole:
        time = ":".join(fields[: whole.count(":") + 1])
    else:
        time = "".join(fields[: len(whole) // 2])
    time += "%.f" if fraction else ""
    time += re.sub("[AaPpMm]+", "%p", spelling["half"] or "")
    if re.match(r" ?[-+]\d\d", zone):
        time, zone = time + zone[: zone.startswith(" ")] + "%#z", OFFSET
    else:
        time += zone
    for date in _date_patterns(spelling["date"], order):
        yield date + (spelling["gap"] or "") + time, zone.strip()


def _date_patterns(date: str, order: str) -> Iterator[str]:
    if date.isdigit():
        year = "%y" if len(date) == 6 else "%Y"
        if len(date) != 6:
            yield "%Y%m%d" if len(date) == 8 else "%Y"
        yield "".join(year if letter == "y" else f"%{letter}" for letter in order)
        return
    parts = re.findall(r"\d+|[A-Z][a-z]{2}", date)
    if len(parts) == 2:
        order = "ym" if parts[0].isdigit() else "my"
        if len(parts[order.index("y")]) != 4:
            return  # "Aug 23" is a month or a day.
    elif len(parts) != 3:
        return
    elif len(parts[0]) == 4:
        order = "ymd"
    elif parts[0].isalpha():
        order = "mdy"
    elif parts[1].isalpha() and (order != "ymd" or len(parts[2]) == 4):
        order = "dmy"
    codes = iter(
        "%b" if part.isalpha() else "%Y" if len(part) == 4 and letter == "y" else f"%{letter}"
        for part, letter in zip(parts, order, strict=True)
    )
    yield re.sub(r"\d+|[A-Z][a-z]{2}", lambda _: next(codes), date)
