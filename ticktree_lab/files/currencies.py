"""Which currency a price, a fee or a profit is in, as far as a table says."""

import re

import numpy as np
import polars as pl

from ticktree.ticks import Floats
from ticktree_lab.files import vocabulary
from ticktree_lab.files.fill_columns import first_named
from ticktree_lab.files.numbers import read_numbers
from ticktree_lab.files.rows import symbol_column, symbols
from ticktree_lab.files.table import Table, quoted

_ANY = vocabulary.CURRENCIES
_PAIR = rf"^(?:\w+:)?({_ANY})[-./_ ]?({_ANY})(?:$|[^A-Z]|[A-Z]$)"
_COINS = ("BTC", "ETH")
_FOREIGN = (
    "has a fee in another currency than the price; convert it, or leave the fees out with "
    "--ignore-column and give --cost-bps"
)
_PRICES = (*vocabulary.FILL_PRICE, *vocabulary.ENTRY_PRICE)


def of_heading(table: Table, index: int | None) -> str | None:
    """The currency in a name such as `Price USD` or `Fee (EUR)`."""
    name = "" if index is None else table.names[index].strip().upper()
    found = re.search(rf"[ _,(]({_ANY})\)?$", name)
    return found[1] if found else None


def of_pair(name: str) -> str | None:
    """The currency in which a pair such as `USD/JPY` is priced."""
    found = re.match(_PAIR, name.upper())
    return found[2] if found else None


def is_forex(name: str) -> bool:
    """Whether a name is that of a pair of national currencies."""
    found = re.match(_PAIR, name.upper())
    return found is not None and all(
        len(each) == 3 and each not in _COINS for each in found.groups()
    )


def heads_profits_apart(table: Table) -> bool:
    """Whether the headings give the prices in one currency and the profits in another."""
    found = {of_heading(table, first_named(table, role)) for role in (_PRICES, vocabulary.PROFIT)}
    return len(found - {None}) == 2


def fees_as_priced(table: Table, index: int, amounts: Floats) -> Floats:
    """A column of fees in the currency of the price.

    A fee in the thing that is traded, such as dollars on USD/JPY, is worth the fill's price.
    """
    if not amounts.any():
        return amounts
    own = _stated(table, vocabulary.FEE_CURRENCY, of_heading(table, index))
    price = first_named(table, _PRICES)
    signs = [
        set(re.findall("[$€£¥]", "".join(table.sample(i)))) for i in (index, price) if i is not None
    ]
    if all(signs) and signs[0] != signs[-1]:
        raise table.error(f"{table.label(index)} {_FOREIGN}")
    priced_in = _stated(table, vocabulary.CURRENCY, of_heading(table, price))
    has_profits = first_named(table, vocabulary.PROFIT) is not None
    if own is None and (priced_in is not None or has_profits):
        return amounts
    column = symbol_column(table)
    names = None if column is None else symbols(table, column).str.to_uppercase()
    if own is None:
        quote = None if names is None else of_pair(names[0])
        if quote and "USD" not in quote and names is not None and names[0].startswith("USD"):
            raise table.error(
                f"{table.label(index)} may be in USD or in {quote}; add the currency to its "
                f"heading, as in {quoted(table.names[index] + ' USD')}"
            )
        return amounts

    charged = (amounts != 0) & own.is_not_null().to_numpy()
    if priced_in is None and names is not None:
        priced_in = names.str.extract(f"..({_ANY})$")
    if priced_in is None or priced_in.has_nulls():
        priced_in = pl.repeat(own.filter(charged).first(), len(table), dtype=pl.String, eager=True)
    foreign = charged & own.ne_missing(priced_in).to_numpy()
    if has_profits and of_heading(table, first_named(table, vocabulary.PROFIT)) == own[0]:
        return amounts  # They are converted together with the profits.
    if foreign.any() and names is not None and price is not None:
        starts = pl.select(pl.lit(names).str.starts_with(pl.lit(own))).to_series()
        in_kind = foreign & starts.fill_null(False).to_numpy()
        amounts = np.where(in_kind, amounts * read_numbers(table, price), amounts)
        foreign &= ~in_kind | np.isnan(amounts)
        table.note(f"converted the fees in {table.label(index)} at each fill's price")
    table.refuse_first(foreign, f"{table.label(index)} {_FOREIGN}")
    return amounts


def _stated(table: Table, role: tuple[str, ...], heading: str | None) -> pl.Series | None:
    """Each row's currency, by a heading or else by a column of this role."""
    if heading is not None:
        return pl.repeat(heading, len(table), eager=True)
    if (index := first_named(table, role)) is None:
        return None
    table.used.add(index)
    return table.column(index).cast(pl.String).str.to_uppercase()
