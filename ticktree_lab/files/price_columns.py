"""Which columns hold the price and the quotes: by name, or else by how their values behave."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from ticktree.errors import InvalidInput
from ticktree_lab.files import vocabulary
from ticktree_lab.files.numbers import read_numbers
from ticktree_lab.files.rows import TimedTable, text_columns
from ticktree_lab.files.table import Table

_JUDGED_ROWS = 5000
_NOT_THE_CLOSE = {"time", "date", "adj", "adjusted", "prev", "previous", "pre", "bid", "ask"}
_NOT_THE_CLOSE |= {"change", "chg", "return", "pct", "position", "fill", "volume", "ma", "sma"}


@dataclass(frozen=True)
class PriceColumns:
    """With `quotes`, the price is their mid, and `price` is only the last trade."""

    price: int | None = None
    quotes: tuple[int, int] | None = None
    are_bars: bool = False  # Whether nameless columns were found to be bars.


def find_size_columns(table: Table, columns: PriceColumns) -> tuple[int, int] | None:
    """The sizes at the bid and the ask, if the table has quotes and both of them."""
    bid, ask = (
        vocabulary.matches(table.names, role) for role in (vocabulary.BID_SIZE, vocabulary.ASK_SIZE)
    )
    return (bid[0], ask[0]) if columns.quotes and bid and ask else None


def find_price_columns(timed: TimedTable) -> PriceColumns:
    table, options = timed.table, timed.table.options
    bid, ask = (
        table.chosen(wanted, option) if wanted else _filled(table, table.find_by_word(role, words))
        for wanted, option, role, words in (
            (options.bid_column, "--bid-column", vocabulary.BID, {"bid"}),
            (options.ask_column, "--ask-column", vocabulary.ASK, {"ask", "offer"}),
        )
    )
    quotes = None if bid is None or ask is None or bid == ask else (bid, ask)
    if quotes is None and (options.bid_column or options.ask_column):
        raise table.error("quotes need both --bid-column and --ask-column")
    if options.price_column:
        chosen = table.chosen(options.price_column, "--price-column")
        is_last = vocabulary.key(table.names[chosen]) in vocabulary.CLOSE
        if quotes and not (is_last or options.bid_column):
            table.note(f"the price is {table.label(chosen)}, so the quotes are not used")
            quotes = None
        return PriceColumns(chosen, quotes)
    if options.bid_column or options.ask_column:
        return PriceColumns(None, quotes)

    price = _named_close(timed)
    if quotes:
        return PriceColumns(_filled(table, price), quotes)
    if price is not None:
        if bid is not None or ask is not None:
            table.note("it has only one side of the quotes, so no spread is charged")
        return PriceColumns(price)
    for stand_in in (table.find(vocabulary.ADJUSTED), bid, ask):
        if stand_in is not None:
            table.note(f"it has no close, so the price is {table.label(stand_in)}")
            return PriceColumns(stand_in)
    return _by_values(timed)


def _filled(table: Table, index: int | None) -> int | None:
    """The column, unless it is one that the vendor leaves empty or at zero."""
    if index is None or any(value.strip("0.,") for value in table.sample(index)):
        return index
    return index if np.nan_to_num(read_numbers(table, index)).any() else None


def _named_close(timed: TimedTable) -> int | None:
    table = timed.table
    index = table.find(vocabulary.CLOSE)
    if index is not None and index not in timed.time_columns:
        is_letter = vocabulary.key(table.names[index]) == "c"
        if not is_letter or table.find(vocabulary.HIGH) is not None:
            return index  # Without an H beside it, C may be Citigroup.
    words = [vocabulary.words(name) for name in table.names]
    closes = [i for i, each in enumerate(words) if "close" in each and not each & _NOT_THE_CLOSE]
    if table.options.symbol:
        wanted = vocabulary.words(table.options.symbol)
        own = [i for i in closes if wanted <= words[i]]
        closes = own or [i for i, each in enumerate(words) if each == wanted] or closes
        if len(closes) == 1:
            return closes[0]
    if len(closes) > 1:
        raise _in_doubt(table, closes)
    return closes[0] if closes else None


def _by_values(timed: TimedTable) -> PriceColumns:
    table = timed.table
    taken = {*timed.time_columns, *text_columns(table)}
    head = table.take(np.arange(min(len(table), _JUDGED_ROWS)))
    values = {}
    for index, name in enumerate(table.names):
        known = vocabulary.key(name) in vocabulary.KNOWN and len(name) > 1
        if index in taken or known or name.lower().startswith(("position_", "fill_price_")):
            continue
        sample = table.sample(index)
        is_volume_or_change = any(value.endswith(("K", "M", "B", "%")) for value in sample)
        if sample and not is_volume_or_change and (name or not table.has_header):
            values[index] = read_numbers(head, index)
    if not values:
        columns = table.labels(range(len(table.names)))
        raise table.error(
            f"none of its columns ({columns}) is a close or a price; choose one with --price-column"
        )

    indexes = list(values)
    if len(indexes) == 1 and table.find(vocabulary.HIGH) is None:
        return PriceColumns(indexes[0])
    rows = np.column_stack(list(values.values()))
    filled = np.flatnonzero(~np.isnan(rows).all(axis=0))
    indexes = [indexes[place] for place in filled]
    rows = rows[:, filled]
    rows = rows[~np.isnan(rows[:, :5]).any(axis=1)]
    if len(rows) and (close := _close_of_bars(rows)) is not None:
        table.note(f"took {table.label(indexes[close])} as the close, by its bars' highs and lows")
        return PriceColumns(indexes[close], are_bars=True)
    if not table.has_header and timed.times_ns is not None and len(rows) >= 10:
        smooth = [
            index for index, column in zip(indexes, rows.T, strict=True) if _is_smooth(column)
        ]
        leading = [i for i, c in zip(indexes, rows.T, strict=True) if not _is_counter(c)]
        if smooth and smooth == leading[:1]:
            table.note(f"took {table.label(smooth[0])}, the only one that moves like a price")
            return PriceColumns(smooth[0])
        # At whole minutes, two such columns may as well be the low and high of bars.
        are_ticks = (timed.times_ns % (60 * 10**9)).any()
        if are_ticks and smooth == indexes[:2] and (pair := _bid_and_ask(rows)):
            bid, ask = indexes[pair[0]], indexes[pair[1]]
            table.note(f"took {table.label(bid)} as the bid and {table.label(ask)} as the ask")
            return PriceColumns(None, (bid, ask))
    raise _in_doubt(table, indexes)


def _in_doubt(table: Table, indexes: list[int]) -> InvalidInput:
    return table.error(
        f"it is ambiguous which column is the close ({table.labels(indexes)}); choose one with "
        "--price-column, or quotes with --bid-column and --ask-column"
    )


def _close_of_bars(rows: NDArray[np.float64]) -> int | None:
    """The close among four neighbouring columns that form bars, if just one such group does."""
    starts = range(rows.shape[1] - 3)
    closes = {start: _close_of_four(rows[:, start : start + 4]) for start in starts}
    found = [(start, start + close) for start, close in closes.items() if close is not None]
    return found[0][1] if found and found[-1][0] - found[0][0] < 4 else None


def _close_of_four(bars: NDArray[np.float64]) -> int | None:
    """The high and low enclose the rest, and the open is the nearer to the close before it."""
    if (bars == bars[:, :1]).all():
        return 3
    highest, lowest = bars.max(axis=1), bars.min(axis=1)
    extremes = [
        (high, low)
        for high, low in permutations(range(4), 2)
        if np.mean((bars[:, high] == highest) & (bars[:, low] == lowest)) >= 0.98
    ]
    usual = (1, 2) in extremes
    if not usual and len(extremes) != 1:
        return None
    first, second = (0, 3) if usual else (i for i in range(4) if i not in extremes[0])
    a, b = bars[:, first], bars[:, second]
    if len(bars) == 1:
        return second if usual else None
    gap_if_b_closes, gap_if_a_closes = np.abs(a[1:] - b[:-1]), np.abs(b[1:] - a[:-1])
    move = np.abs(np.diff(b)).mean()
    gap = min(np.median(gap_if_a_closes), np.median(gap_if_b_closes))
    if gap > 3 * move or np.median(highest - lowest) > 30 * move:
        return None  # These are different instruments, or a volume is among them.
    votes = np.sign(gap_if_a_closes - gap_if_b_closes)
    cast = max(np.abs(votes).sum(), 1)
    lead, sigmas = votes.sum() / cast, votes.sum() / np.sqrt(cast)
    # Thin markets bounce between two prices and split the vote, so the usual order needs no lead.
    if sigmas >= 2 or (usual and lead >= (-0.3 if cast >= 30 else 0)):
        return second
    return first if sigmas <= -3 and lead <= -0.6 else None


def _is_counter(column: NDArray[np.float64]) -> bool:
    return bool((np.diff(column) >= 0).all() and (column % 1 == 0).all() and column[0] < column[-1])


def _is_smooth(column: NDArray[np.float64]) -> bool:
    if not (column > 0).all() or _is_counter(column):
        return False
    moves = np.abs(np.diff(np.log(column)))
    return bool(0 < moves.mean() < 0.05)


def _bid_and_ask(rows: NDArray[np.float64]) -> tuple[int, int] | None:
    for bid, ask in ((0, 1), (1, 0)):
        spread = rows[:, ask] / rows[:, bid] - 1
        if np.mean(spread >= 0) >= 0.95 and 0 < spread.mean() < 0.01:
            return bid, ask
    return None
