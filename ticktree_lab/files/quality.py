"""Signs that a column of prices is not the one series that it seems."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ticktree_lab.files import vocabulary
from ticktree_lab.files.numbers import read_numbers_leniently
from ticktree_lab.files.rows import iso_time, text_columns
from ticktree_lab.files.table import Table
from ticktree_lab.plurals import how_many

_BIDS = ("bid", "bids", "buy", "b")
_LEAST_JUMP = 1.45
_SPLITS = (1.5, 2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 25, 30, 40, 50, 100)


def refuse_order_book(
    table: Table,
    times_ns: NDArray[np.int64] | None,
    prices: NDArray[np.float64],
    spreads: NDArray[np.float64] | None,
) -> None:
    """The sides and levels of a book stand side by side, so their prices are no moves."""
    sides = [
        table.words(i)
        for i in vocabulary.matches(table.names, ("side", "type", "bidask"))
        if {word.lower() for word in table.sample(i)} & set(_BIDS)
    ]
    is_book = any({"bid", "ask", "trade"} <= set(words.unique()) for words in sides)
    if any({"bid", "ask"} <= set(words.unique()) for words in sides):
        # No trade has a size of 0, but that is how a level leaves a book.
        sizes = vocabulary.matches(table.names, vocabulary.QUANTITY)
        is_book |= any((read_numbers_leniently(table, index) == 0).any() for index in sizes[:1])
    same_time = np.zeros(0, bool) if times_ns is None else times_ns[1:] == times_ns[:-1]
    if times_ns is not None and 3 * same_time.sum() >= len(times_ns):
        levels = vocabulary.matches(table.names, ("level", "depth", "booklevel"))
        widen = (
            spreads is not None
            and same_time.sum() >= 3
            and np.mean(np.diff(spreads)[same_time] > 0) > 0.95
        )
        is_book |= (
            bool(widen)
            or table.find(("issnapshot",)) is not None
            or any(table.column(index).n_unique() > 1 for index in levels)
            or any(_are_resting_orders(words, times_ns, prices) for words in sides)
        )
    if is_book:
        raise table.error(
            "its rows are the sides or levels of an order book, not a series of prices; give one "
            "row for each time, with the best bid and the best ask as columns"
        )


def _are_resting_orders(
    sides: pl.Series, times_ns: NDArray[np.int64], prices: NDArray[np.float64]
) -> bool:
    """Whether most times list both sides, each price once, and the buyers below the sellers."""
    rows = pl.DataFrame({"time": times_ns, "buys": sides.is_in(_BIDS), "price": prices})
    price, buys = pl.col("price"), pl.col("buys")
    is_book = (price.n_unique() == pl.len()) & (
        price.filter(buys).max() < price.filter(~buys).min()
    )
    books = rows.head(20_000).group_by("time").agg(is_book.fill_null(False))["price"]
    return books.sum() > 0.8 * len(books)


def refuse_mixed_series(
    table: Table, times_ns: NDArray[np.int64] | None, prices: NDArray[np.float64]
) -> None:
    """Catch several symbols whose column has an unusual name, or that have no column at all."""
    unknown = [
        index
        for index in text_columns(table)
        if vocabulary.key(table.names[index]) not in vocabulary.KNOWN
    ]
    same_time = np.zeros(0, bool) if times_ns is None else times_ns[1:] == times_ns[:-1]
    mostly_repeats = same_time.sum() >= max(3, len(prices) / 3)
    if not unknown and not mostly_repeats:
        return
    size = np.maximum(np.abs(prices[1:]), np.abs(prices[:-1]))
    jumps = np.abs(np.diff(prices)) / np.where(size > 0, size, 1)
    for index in unknown:
        labels = table.column(index).cast(pl.String).forward_fill()
        changes = (labels != labels.shift()).fill_null(False).to_numpy()[1:]
        frame = pl.DataFrame({"label": labels, "price": prices})
        price = pl.col("price")
        within = frame.select((price.diff() / price).abs().over("label").median()).item()
        if changes.any() and within is not None:
            least = 0.005 if changes.sum() >= 10 else 0.05
            if np.median(jumps[changes]) > max(least, 10 * within):
                cause = (
                    f"{table.label(index)} seems to name several symbols; choose one with --symbol"
                )
                raise table.error(cause, int(changes.argmax()) + 1)
    if mostly_repeats and np.median(jumps[same_time]) > 0.02 and not _is_random_walk(prices):
        raise table.error(
            "rows of the same time have prices far apart, as if of several symbols; "
            "give each symbol a file, or add a symbol column",
            int(same_time.argmax()) + 1,
        )


def _is_random_walk(prices: NDArray[np.float64]) -> bool:
    """One series strays further with distance; interleaved ones come back at some small lag."""
    lags = range(1, min(len(prices) // 2, 50) + 1)
    head = prices[:5000]
    distances = [np.abs(head[lag:] - head[:-lag]).mean() for lag in lags]
    return bool(min(distances) > distances[0] / 3)


def in_one_unit(table: Table, prices: NDArray[np.float64]) -> NDArray[np.float64]:
    """Convert rows in cents among dollars, or the reverse, but never what may be a true move.

    Only a lone row that fits into a calm series is beyond doubt.
    """
    choice = table.options.unit_jumps
    if choice == "keep" or not 0 < 80 * prices.min() < prices.max():
        return prices
    ratios = prices[1:] / prices[:-1]
    up, down = (np.abs(ratios * scale - 1) < 0.15 for scale in (0.01, 100))
    levels = np.append(0, np.cumsum(up.astype(np.int64) - down))
    explaining = (*vocabulary.ADJUSTED, *vocabulary.ADJUSTMENT, *vocabulary.SPLIT, "rebase")
    if np.ptp(levels) != 1 or (levels[-1] and vocabulary.matches(table.names, explaining)):
        return prices
    levels -= int(np.median(levels))
    odd = np.flatnonzero(levels)
    converted = np.where(levels > 0, prices / 100, prices * 100.0**-levels)
    are_lone = not (levels[0] or levels[-1]) and (np.diff(odd) > 1).all()
    is_calm = _is_calm(converted)
    if choice is None and levels[-1] != levels[0] and not (is_calm and len(prices) > 3):
        return prices
    if choice is None and not (are_lone and is_calm):
        raise table.error(
            "the price jumps by about 100 times; give --unit-jumps convert if it changes between "
            "cents and dollars, or --unit-jumps keep if the move is true",
            int((up | down).argmax()) + 1,
        )
    table.note(
        f"{'divided' if levels.max() > 0 else 'multiplied'} the price by 100 in "
        f"{how_many(len(odd), 'row')} in another unit, the first at {table.place(odd[0])}"
    )
    return converted


def without_blank_zeros(prices: NDArray[np.float64]) -> NDArray[np.float64]:
    """NaN for each 0 after which a calm market goes on where it was. Zeros at the end stay."""
    zeros = prices == 0
    if not zeros.any():
        return prices
    others = np.flatnonzero(~zeros & ~np.isnan(prices))
    if len(others) < 2 or prices[others].min() < 0 or not _is_calm(prices[others]):
        return prices
    zeros[others[-1] :] = False
    return np.where(zeros, np.nan, prices)


def _is_calm(prices: NDArray[np.float64]) -> bool:
    """Whether prices above 0 do move, but hardly ever by a tenth, unlike options or electricity."""
    moves = np.abs(np.diff(np.log(prices)))
    return bool(moves.any() and np.quantile(moves, 0.98, method="higher") < 0.1)


def point_out_jumps(
    table: Table,
    times_ns: NDArray[np.int64] | None,
    prices: NDArray[np.float64],
    rebase: NDArray[np.bool_] | None,
) -> dict[int, float]:
    """Note prices of zero among positive ones, and lasting jumps by the ratio of a stock split.

    Gives each such jump's row, with the new units that an old one would have become.
    """
    found: dict[int, float] = {}
    if len(prices) < 3 or prices.min() < 0 or prices.max() < _LEAST_JUMP * prices.min():
        return found
    if prices.min() == 0:
        zeros = np.flatnonzero(prices == 0)
        table.note(
            f"the price is 0 in {how_many(len(zeros), 'row')}, first at {table.place(zeros[0])}; "
            "empty the cell if it means none"
        )
        return found
    ratios = prices[:-1] / prices[1:]
    jumps = np.flatnonzero((ratios > _LEAST_JUMP) | (ratios < 1 / _LEAST_JUMP))
    if not len(jumps):
        return found
    usual = np.median(np.abs(np.log(ratios)))
    for before in jumps[:1000]:
        row, factor = before + 1, max(ratios[before], 1 / ratios[before])
        split = min(_SPLITS, key=lambda split: abs(factor / split - 1))
        fits = abs(factor / split - 1) < (0.03 if split == 1.5 else 0.1)
        alone = np.isin([before - 1, before + 1], jumps).sum() == 0
        if fits and alone and np.log(factor) > 10 * usual and (rebase is None or not rebase[row]):
            new, old = (3, 2) if split == 1.5 else (split, 1)
            terms = f"{new}-for-{old}" if ratios[before] > 1 else f"{old}-for-{new}"
            when = "" if times_ns is None else f" ({iso_time(times_ns[row])[:10]})"
            table.note(
                f"the jump from {prices[before]:g} to {prices[row]:g} at {table.place(row)}{when} "
                f"looks like a {terms} stock split; use adjusted prices, or mark that row in a "
                "rebase column"
            )
            found[int(row)] = split if ratios[before] > 1 else 1 / split
            if len(found) == 10:
                break
    return found


def refuse_unmarked_splits(
    table: Table, jumps: dict[int, float], positions: Iterable[NDArray[np.float64]]
) -> None:
    """Where a position changes by the very ratio of such a jump, it is hardly a gain or loss."""
    for held in positions if table.find(vocabulary.SPLIT) is None else ():
        for row, ratio in jumps.items():
            if held[row] and np.isclose(held[row], ratio * held[row - 1]):
                raise table.error(
                    "the price and the position change as in a stock split; add a column called "
                    f"split, with {ratio:g} in this row if it is one, or 1 if the move is true",
                    row,
                )
