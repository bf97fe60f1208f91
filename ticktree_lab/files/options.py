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
