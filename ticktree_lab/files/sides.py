"""Whether each row of a list of trades buys or sells, in all the words that programs use."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ticktree.ticks import Flags
from ticktree_lab.files import vendors, vocabulary
from ticktree_lab.files.table import Table

_BUY = {"buy", "b", "bot", "bought", "bto", "btc", "cover"} | {"kauf", "compra", "achat", "买入"}
_SELL = {"sell", "s", "sld", "sold", "sto", "stc", "ss"}
_SELL |= {"verkauf", "venta", "venda", "vente", "卖出"}
_LONG, _SHORT = {"long", "l", "lang"}, {"short", "kurz"}
_CLOSING = {"exit", "close", "closed", "out", "c", "x", "btc", "stc", "cover", "sl", "tp"}
_OPENING = {"entry", "enter", "open", "in", "o", "e", "bto", "sto"}
_EVENTS = (*vocabulary.SIDE, "event", "offset", "positioneffect")
_PENDING = {"limit", "stop"}
# Rows that move money or orders, and trade nothing.
_NO_TRADE = {"balance", "credit", "deposit", "withdrawal", "transfer", "modify", "delete", "total"}
_NO_TRADE |= {"dividend", "interest", "correction", "bonus", "charge", "commission", "fee"}


@dataclass(frozen=True)
class Sides:
    """For each row: `signs` is 1 to buy, −1 to sell and 0 if it does not say."""

    column: int | None
    signs: NDArray[np.int64]
    closes: Flags
    trades_nothing: Flags


def _words(text: str) -> set[str]:
    return vocabulary.words(re.sub(r"(?i)\b(s|t) ?/ ?(l|p)\b", r"\1\2", text))


def _sign(text: str, is_exit: bool) -> int:
    """`Buy` buys whatever it is for. `Long` names the position, so its exit sells."""
    if text.removesuffix(".0") in ("1", "+1", "-1"):
        return int(float(text))
    words = _words(text)
    if words & _BUY and words & _SELL:  # A lone letter may be from a name: `Bought S&P`.
        words = {word for word in words if len(word) > 1}
    if order := bool(words & _BUY) - bool(words & _SELL):
        return order
    position = bool(words & _LONG) - bool(words & _SHORT)
    return -position if is_exit else position


def _is_exit(text: str) -> bool:
    words = _words(text)
    return bool(words & _CLOSING) and not words & (_OPENING - {"entry"})


def read_sides(table: Table, are_round_trips: bool = False) -> Sides:
    """By the first column whose words are sides, and another that says which rows are exits."""
    nowhere = np.zeros(len(table), np.bool_)
    columns = ((i, _as_words(table, i)) for i in vocabulary.matches(table.names, vocabulary.SIDE))
    found = [(index, texts) for index, texts in columns if _holds_sides(texts)]
    if not found:
        closes = nowhere if are_round_trips else _marked_exits(table, None, ())
        return Sides(None, np.zeros(len(table), np.int64), closes, nowhere)
    # `Buy` says what a fill did, while `short` beside it may only say which position it was for.
    orders = [] if are_round_trips else [each for each in found if _holds_orders(each[1])]
    index, texts = (orders or found)[0]
    table.used.add(index)
    spellings = texts.unique().to_list()

    def by_row(values: list[int] | list[bool]) -> NDArray[np.int64]:
        numbers = list(map(int, values))
        return texts.replace_strict(spellings, numbers, return_dtype=pl.Int64).to_numpy()

    closes = (by_row(list(map(_is_exit, spellings))) > 0) | _marked_exits(
        table, index, () if orders else _EVENTS
    )
    closes &= not are_round_trips  # There, `Close Long` is a long trade.
    signs = np.where(
        closes, *(by_row([_sign(each, exits) for each in spellings]) for exits in (True, False))
    )
    waits = _PENDING if vendors.lists_pending_orders(table.names) else set()

    def trades_nothing(text: str) -> bool:
        if _sign(text, False):
            return bool(_words(text) & waits) and not _is_exit(text)
        return bool(_words(text) & _NO_TRADE)

    return Sides(index, signs, closes, by_row(list(map(trades_nothing, spellings))) > 0)


def _as_words(table: Table, index: int) -> pl.Series:
    texts = table.column(index).cast(pl.String).fill_null("")
    key = vocabulary.key(table.names[index])
    if key in ("isbuyer", "isshort"):
        yes, no = ("buy", "sell") if key == "isbuyer" else ("short", "long")
        return table.words(index).replace({"true": yes, "1": yes, "false": no, "0": no})
    if key == "type" and vendors.numbers_its_deal_types(table.names):
        return texts.replace(vendors.DEAL_TYPES)
    return texts


def _holds_sides(texts: pl.Series) -> bool:
    spellings = texts.unique().head(100).to_list()
    # Of numbers, only 1 and −1 are plain. Programs differ on whether 0 or 2 is the sale.
    is_coded = any(re.fullmatch(r"[02-9](\.0)?", each) for each in spellings)
    return not is_coded and any(_sign(each, False) for each in spellings)


def _holds_orders(texts: pl.Series) -> bool:
    words = [_words(each) for each in texts.unique().head(100)]
    return any(each & (_BUY | _SELL) for each in words)


def _marked_exits(table: Table, side: int | None, more_names: tuple[str, ...]) -> Flags:
    for index in vocabulary.matches(table.names, (*vocabulary.OPENS_OR_CLOSES, *more_names)):
        texts = table.column(index).cast(pl.String).fill_null("")
        spellings = texts.unique().head(100).to_list()
        if index != side and any(_words(each) & (_OPENING | _CLOSING) for each in spellings):
            table.used.add(index)
            return texts.is_in([each for each in spellings if _is_exit(each)]).to_numpy()
    return np.zeros(len(table), np.bool_)
