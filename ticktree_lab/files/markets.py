"""Each market's point value, costs and currency, from a table of markets or from options."""

import difflib
import math
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from typing import Any

from ticktree.costs import Costs
from ticktree.errors import InvalidInput
from ticktree_lab.files import vocabulary
from ticktree_lab.files.loading import read_table
from ticktree_lab.files.numbers import read_numbers
from ticktree_lab.files.options import ReadOptions
from ticktree_lab.files.prices import PriceFile
from ticktree_lab.files.table import Table, folded, listed, quoted

_NAME = ("name", "market", "dataset", *vocabulary.SYMBOL)
_COSTS = tuple(each.name for each in fields(Costs))
_TEXTS = ("currency", "day_end")


@dataclass(frozen=True)
class MarketTerms:
    """One row of a markets table. None is "not given"."""

    point_value: float | None = None
    commission: float | None = None
    slippage: float | None = None
    cost_bps: float | None = None
    fee_per_order: float | None = None
    borrow_rate: float | None = None
    position_limit: float | None = None
    max_gain: float | None = None
    min_gain: float | None = None
    currency: str | None = None
    # The value of one unit of `currency` in the account's currency.
    rate: float | None = None
    day_end: str | None = None

    @property
    def costs(self) -> Costs:
        """The point value and the costs of one unit."""
        return Costs(**{name: value for name, value in self.given().items() if name in _COSTS})

    def given(self) -> dict[str, Any]:
        """The terms that are not None, by name."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def for_dataset(self) -> dict[str, Any]:
        """The terms as keywords of `Dataset`."""
        others = {
            name: value for name, value in vars(self).items() if name not in (*_COSTS, "rate")
        }
        return others | {"costs": self.costs}


@dataclass(frozen=True)
class Markets:
    """The rows of a markets table, if there is one, and the terms that override them all."""

    origin: str | None = None
    terms: dict[str, MarketTerms] = field(default_factory=dict)
    # Sentences that the user should see.
    notes: tuple[str, ...] = ()
    overrides: MarketTerms = MarketTerms()

    def of(self, file: PriceFile) -> MarketTerms:
        """The terms under the file's name, or else under its symbol, in any letter case."""
        return self.named(file.name, file.symbol)

    def named(self, name: str, symbol: str | None = None) -> MarketTerms:
        """The terms under a name, or else under a symbol, in any letter case."""
        if self.origin is None:
            return self.overrides
        by_key = {folded(each): terms for each, terms in self.terms.items()}
        for each in filter(None, (name, symbol)):
            if folded(each) in by_key:
                return replace(by_key[folded(each)], **self.overrides.given())
        known = listed([quoted(each) for each in self.terms])
        raise InvalidInput(f"{self.origin} has no row for {quoted(name)}, only for {known}.")

    def rates(self) -> dict[str, float]:
        """The rate of each currency that has one."""
        return {
            each.currency: each.rate for each in self.terms.values() if each.currency and each.rate
        }


def read_markets(
    path: str | PathLike[str] | Any | None, options: ReadOptions | None = None, **overrides: Any
) -> Markets:
    """Read a markets table from a path or a data frame, or none from None.

    `overrides` are fields of `MarketTerms`. Those that are not None hold for every market.
    """
    typed = MarketTerms(**overrides)
    if path is None:
        return Markets(overrides=typed)
    table = read_table(path, options or ReadOptions())
    name_column = table.find(_NAME)
    if name_column is None:
        raise table.error("it needs a header with a column called name, and others for the costs")
    columns = _term_columns(table, name_column)
    cells = {
        term: table.column(index).to_list()
        if term in _TEXTS
        else read_numbers(table, index).tolist()
        for term, index in columns.items()
    }
    terms: dict[str, MarketTerms] = {}
    seen: set[str] = set()
    rates: dict[str | None, float] = {}
    for row, cell in enumerate(table.column(name_column)):
        name = "" if cell is None else str(cell)
        if not name or folded(name) in seen:
            raise table.error(f"{quoted(name)} is listed twice" if name else "it has no name", row)
        seen.add(folded(name))
        given = {
            term: each[row]
            for term, each in cells.items()
            if term in _TEXTS or not math.isnan(each[row])
        }
        for term in sorted(cells.keys() - given.keys()):
            if term == "point_value" or table.column(columns[term])[row] is not None:
                raise table.error(f"{quoted(name)} has no number for its {term}", row)
            if term in _COSTS:
                table.note(f"a market whose {term} is empty pays none")
        terms[name] = own = MarketTerms(**given)
        if own.rate is not None and (
            not own.currency
            or rates.setdefault(own.currency, own.rate) != own.rate
            or own.rate <= 0
        ):
            raise table.error("a rate needs a currency, and each currency one rate above 0", row)
        try:
            _ = own.costs
        except InvalidInput as error:
            raise table.error(str(error).rstrip("."), row) from None
    notes = [
        f"--{name.replace('_', '-')} overrides {table.name} for every market."
        for name in typed.given()
    ]
    return Markets(table.origin, terms, (*table.notes, *notes), typed)


def _term_columns(table: Table, name_column: int) -> dict[str, int]:
    """The columns of terms. A misspelt one would leave a cost out, so it is refused."""
    roles = vocabulary.MARKET_TERMS
    found = {term: i for term, role in roles.items() if (i := table.find(role)) is not None}
    others = [i for i in range(len(table.names)) if i != name_column and i not in found.values()]
    for index in others:
        near = difflib.get_close_matches(
            table.names[index].lower(), roles.keys() - found.keys(), 1, 0.7
        )
        if near:
            raise table.error(f"{table.label(index)} is not a known column; is it {near[0]}?")
    if not found:
        raise table.error(f"it has none of the columns {', '.join(roles)}")
    if others:
        table.note(f"did not use {table.labels(others)}")
    if "point_value" not in found:
        table.note("it has no point_value column")
    return found
