"""Which price each trade is booked at: the first that was not yet known when it was made."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ticktree.days import trading_days
from ticktree.durations import DAY, HOUR, MINUTE
from ticktree.errors import InvalidInput
from ticktree.ticks import Flags, Floats, Integers
from ticktree_lab.files import vendors, vocabulary
from ticktree_lab.files.numbers import read_numbers
from ticktree_lab.files.options import TradeOptions
from ticktree_lab.files.prices import PriceTable
from ticktree_lab.files.table import Table
from ticktree_lab.files.times import Times, read_times
from ticktree_lab.files.zones import to_local
from ticktree_lab.plurals import how_many

_FRIDAY, _SUNDAY, _MONDAY = 1, 3, 4  # Days since 1970, modulo 7.
_NEW_YORK = "America/New_York"
_FAR = (
    0.3  # A fill further than this share from a price, and ten usual moves, is not of its market.
)


@dataclass(frozen=True)
class TradeTimes:
    """When the rows of `table` traded, oldest first, and their prices if it gives them."""

    table: Table
    times: Times
    prices: Floats | None = None


def sample_rows(read: PriceTable, trades: TradeTimes, options: TradeOptions) -> Integers:
    """Each trade's sample. One that is later than every price gets the number of prices.

    A fill soon after the last price needs no later one, as it has its own.
    """
    rows, count = _rows(read, trades, options), len(read.file.prices)
    if trades.prices is not None:
        soon = (rows == count) & ~np.isnan(trades.prices) & _are_within_reach(read, trades)
        if soon.any():
            rows[np.argmax(rows == count) : np.flatnonzero(soon)[-1] + 1] = count - 1
            trades.table.note(
                f"booked {how_many(int(soon.sum()), 'fill')} after the last price on it"
            )
    return rows


def _rows(read: PriceTable, trades: TradeTimes, options: TradeOptions) -> Integers:
    table, times = trades.table, read.kept.times
    if times is None:
        raise table.error(f"its rows have times but the prices of {read.file.name} have none")
    if np.array_equal(times.ns, trades.times.ns):
        return np.arange(len(times.ns))
    dates, trade_dates = times.dates(), trades.times.dates()
    if dates is not None:
        return _on_dated_prices(read, dates, trades, options)
    if trade_dates is not None:
        are_instants = trades.times.has_clock and np.isin(trades.times.ns, times.ns).all()
        if options.dated_at or not are_instants:
            return _dated_trades(read, times, table, trade_dates, options)

    rows = _on_timed_prices(read, times, trades, options)
    if times.is_zone_assumed != trades.times.is_zone_assumed:
        by_the_wall = np.searchsorted(np.sort(times.wall_ns), trades.times.wall_ns)
        if not np.array_equal(by_the_wall, np.searchsorted(times.ns, trades.times.ns)):
            zoned, bare = (
                ("its", "the prices'") if times.is_zone_assumed else ("the prices'", "its")
            )
            raise table.error(
                f"{zoned} times have a zone and {bare} have none; name that one with --timezone"
            )
    return rows


def rows_of_fills(read: PriceTable, fills: TradeTimes, options: TradeOptions) -> Integers:
    """Each fill's sample. A fill that the prices plainly do not cover is refused."""
    table, prices, name = fills.table, read.file.prices, read.file.name
    numbers = fills.times.ns
    if read.file.times_ns is None and read.priced.all() and numbers.max() < len(prices):
        table.note("the prices have no times, so its times were taken as their rows, from 0")
        rows, outside = numbers, numbers < 0
    else:
        rows = sample_rows(read, fills, options)
        outside = ~_are_within_reach(read, fills) & ((rows == 0) | (rows == len(prices)))
    table.refuse_first(
        outside,
        f"this fill is outside the time that the prices of {name} cover; give prices that cover "
        "every fill, or no price file",
    )
    rows = rows.clip(max=len(prices) - 1)
    if fills.prices is None:
        table.note("it has no column of prices, so each fill is at the market's price")
        return rows
    near = prices[np.clip(rows + np.arange(-1, 2)[:, None], 0, len(prices) - 1)]
    usual_move = np.abs(np.diff(prices[:10_000])).mean() if len(prices) > 1 else 0
    far = np.abs(fills.prices - near) > np.maximum(_FAR * np.abs(near), 10 * usual_move)
    table.refuse_first(
        far.all(axis=0) & (fills.prices != 0),  # An option that expires is closed at 0.
        f"this fill's price is far from that of {name} at the time, which may be another market's "
        "or adjusted for splits; give the prices as they were traded, or no price file",
    )
    return rows


def _are_within_reach(read: PriceTable, trades: TradeTimes) -> Flags:
    """Whether each trade is no further from the prices' span than a day and one step."""
    times = read.file.times_ns
    assert times is not None
    reach = DAY + (times[-1] - times[0]) // max(len(times) - 1, 1)
    return np.asarray(
        (trades.times.ns >= times[0] - reach) & (trades.times.ns <= times[-1] + reach)
    )


def _at_or_after(samples: Integers, trades: Integers) -> Integers:
    """The last sample of each trade's own time, or else the first later one."""
    first = np.searchsorted(samples, trades, "left")
    return np.maximum(first, np.searchsorted(samples, trades, "right") - 1)


def _usual_step(samples: Integers) -> int:
    steps = np.diff(samples)
    return int(np.quantile(steps[steps > 0], 0.25, method="lower")) if steps.any() else 0


def _on_dated_prices(
    read: PriceTable, dates: Integers, trades: TradeTimes, options: TradeOptions
) -> Integers:
    """A daily price is the close of its date, so a trade during that day takes it."""
    trade_dates = trades.times.dates()
    if trade_dates is None:
        trade_dates = _dates_of(read, trades)
        if read.file.day_end is None and trades.prices is None:
            trades.table.note(
                "the prices have dates alone, so each change takes the close of its own date; "
                "--day-end moves changes after the close to the next"
            )
    elif options.dated_at == "open" and trades.prices is None:
        return np.maximum(np.searchsorted(dates, trade_dates) - 1, 0)
    rows = _at_or_after(dates, trade_dates)
    step = _usual_step(dates)
    if step < 7 or np.isin(trade_dates, dates).all() or not _has_bars(read.kept.table):
        return rows
    # Weekly and monthly bars may bear the date on which they start.
    days_of_month = dates - dates.astype("M8[D]").astype("M8[M]").astype("M8[D]").astype(np.int64)
    starts = np.isin(dates % 7, (_SUNDAY, _MONDAY)) if step < 28 else days_of_month < 4
    if (options.bar_stamp or ("open" if starts.mean() > 0.7 else "close")) == "close":
        return rows
    last_end = dates[-1] + (step if step < 28 else step + 3)
    return np.searchsorted(np.append(dates[1:], last_end), trade_dates, "right")


def _dates_of(read: PriceTable, trades: TradeTimes) -> Integers:
    """Each trade's date on the market's clock."""
    times, own = read.kept.times, trades.times
    assert times is not None
    if read.file.day_end is not None:
        return trading_days(own.ns, read.file.day_end)
    offsets = times.local_ns() - times.ns
    if own.is_zone_assumed or not offsets.any():
        return own.local_ns() // DAY
    nearest = np.searchsorted(times.ns, own.ns, "right").clip(1) - 1
    return np.asarray((own.ns + offsets[nearest]) // DAY)


def _dated_trades(
    read: PriceTable, times: Times, table: Table, trade_dates: Integers, options: TradeOptions
) -> Integers:
    """A row with a date alone may follow from that day's close, so it trades there."""
    local = times.local_ns()
    dates = local // DAY
    if read.file.day_end is not None:
        days = trading_days(times.ns, read.file.day_end)
        first, stop = np.searchsorted(days, days, "left"), np.searchsorted(days, days, "right")
        dates = (local[first] + (local[stop - 1] - local[first]) // 2) // DAY
    dates = dates + (_is_daily(times.ns) and _start_on_the_eve(dates))
    dates = np.maximum.accumulate(dates)
    if options.dated_at == "open":
        return np.searchsorted(dates, trade_dates)
    if options.dated_at is None and not np.diff(dates).all():
        table.note(
            "it has dates but no times of day, so each row trades at its day's last price; "
            "if it was known before the day began, give --dated-at open"
        )
    return _at_or_after(dates, trade_dates)


def _is_daily(stamps: Integers) -> bool:
    return 23 * HOUR <= _usual_step(stamps) <= 25 * HOUR


def _start_on_the_eve(dates: Integers) -> bool:
    """Whether daily rows run from Sunday to Thursday, as bars do that open the evening before."""
    return _SUNDAY in dates % 7 and _FRIDAY not in dates % 7


def _are_days_in_utc(times: Times) -> bool:
    """Whether daily rows bear the start of their day in another zone, written in UTC."""
    if times.is_zone_assumed or not _is_daily(times.ns):
        return False
    return _start_on_the_eve(times.ns // DAY) or not (to_local(times.ns, _NEW_YORK) % DAY).any()


def _has_bars(table: Table) -> bool:
    """Whether each row sums up a stretch of time, and is not a price at an instant."""
    roles = (vocabulary.HIGH, vocabulary.OPEN, vocabulary.BAR_START, vocabulary.BAR_END)
    named = any(vocabulary.matches(table.names, role) for role in roles)
    return named or any(vocabulary.words(name) & {"high", "open"} for name in table.names)


def _on_timed_prices(
    read: PriceTable, times: Times, trades: TradeTimes, options: TradeOptions
) -> Integers:
    table, stamps, at = read.kept.table, times.ns, trades.times.ns
    at_close = _at_or_after(stamps, at)
    is_bars = (
        _has_bars(table) or read.columns.are_bars or options.bar_stamp or _are_days_in_utc(times)
    )
    if not is_bars or options.bar_stamp == "close" or not np.diff(stamps).all():
        return at_close
    stated = _stated_ends(read)
    ends = stamps + _usual_step(stamps) if stated is None else stated
    ends = np.minimum(ends, np.append(stamps[1:], ends[-1]))
    at_open = np.searchsorted(np.maximum(ends, stamps + 1), at, "right")
    if np.array_equal(at_open, at_close) or stated is not None or options.bar_stamp:
        return at_open

    stamp = _stamp_by_names(read) or _stamp_by_sessions(times)
    if stamp is None and trades.prices is not None:
        # A fill is booked at its own price either way, so only the marks in between are at stake.
        misses = [_misses(read, rows, trades.prices) for rows in (at_open, at_close)]
        stamp = "open" if misses[0] <= misses[1] else "close"
    if stamp is None:
        raise InvalidInput(
            f"{table.origin} has bars, and trades fall between their times. It does not say "
            "whether a bar's time is its open, as most vendors write it, or its close; "
            "give --bar-stamp open or --bar-stamp close."
        )
    table.note(f"took each bar's time as that of its {stamp}; --bar-stamp says otherwise")
    return at_open if stamp == "open" else at_close


def _stated_ends(read: PriceTable) -> Integers | None:
    """When each bar closes, if a column other than the time says so."""
    table = read.kept.table
    index = table.find(vocabulary.BAR_END)
    if not table.has_header:
        first_row = [next(iter(table.sample(i)), "") for i in range(len(table.names))]
        index = vendors.unnamed_close_time(first_row)
    if index is None or index in read.kept.time_columns or not table.sample(index):
        return None
    return read_times(table, [index]).ns


def _stamp_by_names(read: PriceTable) -> str | None:
    names = read.kept.table.names
    key = vocabulary.key(names[read.kept.time_columns[0]])
    if key in vocabulary.BAR_END:
        return "close"
    return "open" if key in vocabulary.BAR_START or vendors.stamps_bars_at_the_open(names) else None


def _stamp_by_sessions(times: Times) -> str | None:
    """Sessions start on a half hour: the first bar says 09:30 if it is the open, else 09:35."""
    stamps = times.ns
    if _is_daily(stamps):
        is_late = np.median(times.local_ns() % DAY) >= 15 * HOUR
        return "close" if is_late and not _start_on_the_eve(times.local_ns() // DAY) else "open"
    step = _usual_step(stamps)
    pauses = np.flatnonzero(np.diff(stamps) >= HOUR)
    if step > 15 * MINUTE or not len(pauses):
        return None
    firsts, lasts = stamps[pauses + 1], stamps[pauses]
    for stamp, shift in (("open", 0), ("close", step)):
        edges = np.concatenate([firsts - shift, lasts + step - shift])
        if np.mean(edges % (30 * MINUTE) == 0) > 0.75:
            return stamp
    return None


def _misses(read: PriceTable, rows: NDArray[np.integer], prices: Floats) -> float:
    """How far, in all, the fills lie outside the ranges of these bars."""
    table, closes = read.kept.table, read.file.prices
    rows = rows.clip(max=len(closes) - 1)
    high, low = table.find(vocabulary.HIGH), table.find(vocabulary.LOW)
    if high is None or low is None:
        before = closes[(rows - 1).clip(0)]
        highs, lows = np.maximum(before, closes[rows]), np.minimum(before, closes[rows])
    else:
        highs, lows = read_numbers(table, high)[rows], read_numbers(table, low)[rows]
    return float(np.nansum(np.maximum(prices - highs, lows - prices).clip(0)))
