"""What a user can say about a file where the file itself leaves doubt."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal


@dataclass(frozen=True)
class ReadOptions:
    """How to read files. Each field is also an option of every command that reads them."""

    title: ClassVar[str] = "Reading files"

    timezone: Annotated[str | None, "Zone of times with no offset, if not UTC: Asia/Tokyo."] = None
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, "Order of day, month and year, where it is in doubt."
    ] = None
    time_format: Annotated[
        str | None, "A strftime pattern, or s, ms, us, ns (since 1970) or excel."
    ] = None
    decimal: Annotated[Literal["point", "comma"] | None, "The decimal mark, if in doubt."] = None
    time_column: Annotated[str | None, "Name or number (from 1), DATE,TIME or none."] = None
    price_column: Annotated[str | None, "Name or number of the price column."] = None
    bid_column: Annotated[str | None, "Name or number of the bid column."] = None
    ask_column: Annotated[str | None, "Name or number of the ask column."] = None
    symbol: Annotated[str | None, "The symbol to take from a file that holds several."] = None
    sort: Annotated[bool, "Sort rows by time instead of refusing rows out of order."] = False
    encoding: Annotated[str, "Text encoding, such as utf-16 or cp1252."] = "utf-8"
    table: Annotated[int | None, "The table to take, from 1, where a file holds several."] = None
    day_end: Annotated[
        str | None, "When the trading day ends, such as '17:00 America/New_York'."
    ] = None
    unit_jumps: Annotated[
        Literal["convert", "keep"] | None,
        "Whether a jump by 100 times is a change between cents and dollars, or a true move.",
    ] = None


@dataclass(frozen=True)
class TradeOptions:
    """How to read positions and fills. Each field is also an option of `ticktree evaluate`."""

    title: ClassVar[str] = "Reading positions and fills"

    position_column: Annotated[str | None, "The column that holds the position."] = None
    quantity_column: Annotated[str | None, "The column that holds the size of each fill."] = None
    trade_timezone: Annotated[
        str | None, "Zone of the positions' or fills' times, if it is not that of --timezone."
    ] = None
    bar_stamp: Annotated[
        Literal["open", "close"] | None, "Whether a bar's time is that of its open or its close."
    ] = None
    dated_at: Annotated[
        Literal["open", "close"] | None,
        "When in its day a row with a date alone trades. By default at the close.",
    ] = None
    fee_sign: Annotated[
        Literal["positive", "negative"] | None, "The sign of a fee that was paid, not a rebate."
    ] = None
    dividends: Annotated[
        Literal["included", "separate"] | None,
        "Whether the close already allows for the file's dividends, if it has no adjusted close.",
    ] = None
    ignore_column: Annotated[list[str] | None, "A column to leave out. May be repeated."] = None
