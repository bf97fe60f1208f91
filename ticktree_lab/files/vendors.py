"""Each vendor's rules, where the meaning of its columns is not enough to read a file.

The names that vendors give their columns are in `vocabulary.py`.
"""

import csv
import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ticktree_lab.files import vocabulary

TIME_REWRITES = (
    (r"^(\d{8}[ T]?\d{6}) ?(\d+)$", "${1}.${2}"),  # HistData's and NinjaTrader's ticks
    (r" (\d\d)-([AP]M)$", " ${1}:00 ${2}"),  # CryptoDataDownload's hours
    (r" \([A-Za-z ]+ Time\)$", ""),  # JavaScript names the zone after its offset.
)


def _has(names: Sequence[str], *keys: str) -> bool:
    return set(keys) <= set(map(vocabulary.key, names))


# Binance


def units_of_joined_files(times: NDArray[np.float64]) -> NDArray[np.int64] | None:
    """Nanoseconds in each time's own unit, as files changed from milliseconds to microseconds."""
    if times.min() < 1e9:
        return None
    units: NDArray[np.int64] = 1000 ** np.clip((18 - np.log10(times).astype(np.int64)) // 3, 0, 3)
    return units if ((times * units >= 1e18) & (times * units < 2.5e18)).all() else None


def unnamed_close_time(first_row: Sequence[str]) -> int | None:
    """Bars with no header have their closing time in the seventh column, ending in 999."""
    opens, closes = (first_row[0], first_row[6]) if len(first_row) > 6 else ("", "")
    return 6 if len(opens) == len(closes) >= 13 and closes.endswith("999") else None


# Databento


def in_price_units(
    values: NDArray[np.float64], names: Sequence[str], sample: Sequence[str]
) -> NDArray[np.float64]:
    """The raw form counts billionths, with the largest integer for no price."""
    is_raw = {"ts_event", "rtype"} <= set(names) and "." not in "".join(sample)
    if is_raw and np.nanmax(np.abs(values), initial=0) >= 1e6:
        return np.where(values > 9e18, np.nan, values / 1e9)
    return values


# Interactive Brokers

_STATEMENT = re.compile(r'\A"?[A-Za-z ]+"?,"?Header"?,')
# Each trade may be listed as an order, again as its executions, and again as the lots it closed.
LEVELS_OF_DETAIL = ("order", "execution", "trade")


def cancels_a_fill(sides: pl.Series) -> pl.Series:
    """`buy (ca.)` takes an earlier purchase back."""
    return sides.str.ends_with("(ca.)")


def is_activity_statement(text: str) -> bool:
    """Each line of one starts with its table's title, then `Header`, `Data` or `Total`."""
    return bool(_STATEMENT.match(text))


def trades_of_statement(text: str) -> dict[int, dict[str, str]]:
    """The rows of its tables of trades, by line. Each class of asset has a header of its own."""
    rows: dict[int, dict[str, str]] = {}
    names: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.startswith(("Trades,", '"Trades",')):
            _, kind, *cells = next(csv.reader([line]))
            if kind == "Header":
                names = [re.sub("^Notional Value$", "Proceeds", name) for name in cells]
            elif kind == "Data":
                rows[number] = dict(zip(names, cells, strict=False))
    return rows


# MetaTrader

DEAL_TYPES = {"0": "buy", "1": "sell", "2": "balance", "3": "credit"}


def numbers_its_deal_types(names: Sequence[str]) -> bool:
    """Its Python library gives a deal's type as a number."""
    return _has(names, "magic", "ticket")


def lists_pending_orders(names: Sequence[str]) -> bool:
    """In its reports a `buy limit` is an order that waits, and becomes a `buy` once filled."""
    return _has(names, "sl", "tp")


def lists_every_fee(names: Sequence[str]) -> bool:
    """Its profits are before fees, though they may be in another currency than the prices."""
    return _has(names, "swap")


def stamps_bars_at_the_open(names: Sequence[str]) -> bool:
    """MetaTrader, Databento, Polygon, Alpaca and yfinance do, and each has a telltale column."""
    telltales = ("tickvol", "tickvolume", "rtype", "vw", "tradecount", "stocksplits", "barcount")
    return any(_has(names, key) for key in telltales)


def writes_charges_as_negative(names: Sequence[str], is_mostly_above_zero: bool) -> bool:
    """MetaTrader and Interactive Brokers write a fee as its effect on the account.

    Only the second has headings of its own: anyone's file may have a `Swap`.
    """
    is_brokers = any(_has(names, key) for key in ("ibcommission", "commfee", "datadiscriminator"))
    return is_brokers or (_has(names, "swap") and not is_mostly_above_zero)


# TradingView


def marks_open_trade(signals: pl.Series) -> pl.Series:
    """A trade that is still open gets an exit row at the last price, with the signal `Open`."""
    return signals.eq_missing("Open")


# yfinance


def adjusts_its_close(names: Sequence[str]) -> bool:
    """It lists `Dividends` beside a close that allows for them, unless it also has `Adj Close`."""
    return _has(names, "dividends")


def read_extra_header_rows(names: list[str], rows: list[list[str]]) -> list[str] | None:
    """It names the time in a row of its own, which is put into `names`, and symbols in another.

    Gives each column's symbol, if there is such a row.
    """
    symbols = None
    for row in rows:
        label, filled = vocabulary.key(row[0]) if row else "", sum(map(bool, row))
        if label in vocabulary.TIME and filled == 1:
            names[0] = row[0]
        elif label in ("ticker", "symbols") and filled == len(names):
            symbols = ["", *row[1 : len(names)]]
    return symbols
