"""Tables of markets, with each one's point value and costs."""

import difflib
import math
import unicodedata
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path

from ticktree.costs import Costs
from ticktree.errors import InvalidInput
from ticktree_lab.files import vocabulary
from ticktree_lab.files.numbers import read_numbers
from ticktree_lab.files.options import ReadOptions
from ticktree_lab.files.prices import PriceFile
from ticktree_lab.files.table import Table, listed, quoted, read_table

_NAME = ("name", "market", "dataset", *vocabulary.SYMBOL)


@dataclass(frozen=True)
class MarketTerms:
    costs: Costs = Costs()  # noqa: RUF009 - Costs is frozen.
    position_limit: float | None = None
    max_gain: float | None = None
    min_gain: float | None = None


@dataclass(frozen=True)
class Markets:
    path: Path
    terms: dict[str, MarketTerms]
    notes: tuple[str, ...] = ()

    def of(self, file: PriceFile) -> MarketTerms:
        """The terms under the file's name, or else under its symbol, in any letter case."""
        by_key = {_folded(name): terms for name, terms in self.terms.items()}
        for name in filter(None, (file.name, file.symbol)):
            if _folded(name) in by_key:
                return by_key[_folded(name)]
        known = listed([quoted(name) for name in self.terms])
        raise InvalidInput(f"{self.path} has no row for {quoted(file.name)}, only for {known}.")


def read_markets(path: str | PathLike[str], options: ReadOptions | None = None) -> Markets:
    table = read_table(Path(path), options or ReadOptions())
    name_column = table.find(_NAME)
    if name_column is None:
        raise table.error("it needs a header with a column called name, and others for the costs")
    columns = _term_columns(table, name_column)
    numbers = {term: read_numbers(table, index) for term, index in columns.items()}
    terms: dict[str, MarketTerms] = {}
    seen: set[str] = set()
    for row, cell in enumerate(table.column(name_column)):
        name = "" if cell is None else str(cell)
        if not name or _folded(name) in seen:
            raise table.error(f"{quoted(name)} is listed twice" if name else "it has no name", row)
        seen.add(_folded(name))
        given = {term: float(v[row]) for term, v in numbers.items() if not math.isnan(v[row])}
        for term in sorted(numbers.keys() - given.keys()):
            if term == "point_value" or table.column(columns[term])[row] is not None:
                raise table.error(f"{quoted(name)} has no number for its {term}", row)
            if term in ("commission", "slippage", "cost_bps"):
                table.note(f"a market whose {term} is empty pays none")
        costs = {each.name: given.pop(each.name) for each in fields(Costs) if each.name in given}
        try:
            terms[name] = MarketTerms(Costs(**costs), **given)
        except InvalidInput as error:
            raise table.error(str(error).rstrip("."), row) from None
    return Markets(table.path, terms, tuple(table.notes))


def _folded(name: str) -> str:
    """macOS stores the accents of a file's name apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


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
