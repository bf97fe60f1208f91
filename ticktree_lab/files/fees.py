"""Columns of fees, rebates, swaps and funding."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from ticktree.durations import HOUR
from ticktree.ticks import Floats, Integers
from ticktree_lab.files import vendors, vocabulary
from ticktree_lab.files.currencies import fees_as_priced
from ticktree_lab.files.numbers import read_numbers
from ticktree_lab.files.table import Table, quoted

_CHARGES = {"fee", "fees", "commission", "commissions", "tax", "taxes"}
_NOT_MONEY = {"currency", "ccy", "asset", "coin", "type", "cum", "cumulative", "id", "tier"}
_RATES = {"rate", "bps", "bp", "pct", "percent", "per"}


@dataclass(frozen=True)
class Fees:
    """The money paid on each row, by when it was paid. A rebate or a credit is negative.

    `trading` is for the row's trade as a whole, and `holding` is swaps and the like.
    """

    trading: Floats
    entry: Floats
    exit: Floats
    holding: Floats

    def total(self) -> Floats:
        return self.trading + self.entry + self.exit + self.holding


def charge_columns(table: Table) -> list[int]:
    return [index for index, name in enumerate(table.names) if _is_charge(name)]


def read_fees(table: Table, sign: str | None, taken: Collection[int] = ()) -> Fees | None:
    """None if no column but those `taken` has fees. `sign` is as in `TradeOptions.fee_sign`."""
    keys = list(map(vocabulary.trade_key, table.names))
    credits = [index for index, key in enumerate(keys) if key in vocabulary.CREDIT]
    charges = [index for index in charge_columns(table) if index not in taken]
    rates = [i for i in charges if not keys[i] or vocabulary.words(table.names[i]) & _RATES]
    charges = [index for index in charges if index not in rates]
    if rates and not charges:
        raise table.error(
            f"{table.label(rates[0])} is a rate, not the money paid; leave it out with "
            f"--ignore-column {quoted(table.names[rates[0]])}, and give --cost-bps or --commission"
        )
    if not charges and not credits:
        return None
    table.used.update(charges, credits)
    amounts = {index: np.nan_to_num(read_numbers(table, index)) for index in charges + credits}

    def total(indexes: list[int]) -> Floats:
        return sum((amounts[index] for index in indexes), np.zeros(len(table)))

    for index in charges:
        amounts[index] = fees_as_priced(table, index, amounts[index])
    charges = _without_parts(table, charges, amounts)
    paid = _sign_of_paying(table, charges, total(charges), sign)
    if sign is None and paid < 0 and not vendors.writes_charges_as_negative(table.names, False):
        for index in (i for i in charges if amounts[i].min() >= 0 and amounts[i].any()):
            raise table.error(
                f"{table.label(index)} is above 0 and other fees are below; give all fees one "
                "sign, or --fee-sign negative if these were received"
            )
    entries = [index for index in charges if keys[index] in vocabulary.ENTRY_FEE]
    exits = [index for index in charges if keys[index] in vocabulary.EXIT_FEE]
    rebates = [index for index in credits if keys[index].startswith("rebate")]
    return Fees(
        paid * total([i for i in charges if i not in entries + exits]) - abs(total(rebates)),
        paid * total(entries),
        paid * total(exits),
        -total([index for index in credits if index not in rebates]),
    )


def _without_parts(table: Table, charges: list[int], amounts: dict[int, Floats]) -> list[int]:
    """Leave out the columns that another sums: a total, or a commission beside its kinds."""
    words = {index: vocabulary.words(table.names[index]) for index in charges}
    for index in charges:
        others = [other for other in charges if other != index and amounts[other].any()]
        groups = [[other for other in others if words[index] < words[other]]]
        if "total" in words[index]:
            groups = [others, [other for other in others if not words[other] & {"tax", "taxes"}]]
        for parts in groups:
            if parts and np.allclose(amounts[index], sum(amounts[i] for i in parts), 2e-3):
                return [other for other in charges if other not in parts]
    return charges


def read_funding_rates(
    table: Table, samples: Integers, times_ns: Integers | None, count: int
) -> Floats | None:
    """The rate paid at each of `count` prices. `samples` has the price that each row falls on."""
    index = table.find(vocabulary.FUNDING_RATE)
    if index is None:
        return None
    table.used.add(index)
    rates = np.bincount(samples, np.nan_to_num(_fractions(table, index)), count + 1)[:count]
    if times_ns is not None and count > 24:
        # Exchanges charge every hour at most, and most every eight.
        repeats = (rates[1:] != 0) & (rates[1:] == rates[:-1])
        step, changes = np.median(np.diff(times_ns)), times_ns[1:][~repeats]
        is_filled_in = (
            repeats.mean() > 0.5
            and step < 4 * HOUR
            and len(changes) > 1
            and np.diff(changes).min() >= 4 * HOUR
        )
        if is_filled_in or (step < HOUR and np.mean(rates != 0) > 0.5):
            raise table.error(
                f"{table.label(index)} is repeated between payments, and would be charged on every "
                "row; leave it empty except where it is paid"
            )
    return rates.astype(np.float64)


def _fractions(table: Table, index: int) -> Floats:
    """Rates, which may be marked as per cent or as basis points."""
    name, column = table.names[index], table.column(index)
    scale = 100 if re.search("(?i)%|pct|percent", name) else 1e4 if "bp" in name.lower() else 1
    if column.dtype != pl.String:
        return read_numbers(table, index) / scale
    in_per_cent = column.str.ends_with("%").fill_null(False).to_numpy()
    bare = table.with_column(index, column.str.strip_suffix("%"))
    return read_numbers(bare, index) / np.where(in_per_cent, 100, scale)


def _is_charge(name: str) -> bool:
    words = vocabulary.words(name)
    is_named = vocabulary.trade_key(name) in vocabulary.FEE
    is_part = bool(words & _CHARGES) and not words & {"position", "net", "profit", "pnl", "amount"}
    return (is_named or is_part or words == {"fee", "amount"}) and not words & _NOT_MONEY


def _sign_of_paying(table: Table, charges: list[int], amounts: Floats, sign: str | None) -> int:
    """Some files write what was paid as positive, and others as its effect on the account."""
    if sign is not None:
        return 1 if sign == "positive" else -1
    above, below = amounts[amounts > 0], -amounts[amounts < 0]
    is_mostly_above = len(above) >= len(below) or above.sum() >= below.sum()
    if vendors.writes_charges_as_negative(table.names, is_mostly_above):
        return -1
    if not len(below):
        return 1
    if is_mostly_above:
        table.note("took fees below 0 as rebates; --fee-sign negative takes them as paid")
        return 1
    if not len(above) and any("comm" in vocabulary.key(table.names[i]) for i in charges):
        table.note("took commissions below 0 as paid; --fee-sign positive takes them as rebates")
        return -1
    raise table.error(
        f"the amounts below 0 in {table.labels(charges)} may be fees or rebates; give "
        "--fee-sign negative if they were paid, or --fee-sign positive if they were received",
        int((amounts < 0).argmax()),
    )
