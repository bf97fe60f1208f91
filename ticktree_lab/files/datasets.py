"""Data sets for the evaluator, out of files or data frames of prices, positions and fills."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evaluator_service.core.history import history
from ticktree.datasets import DEFAULT_DATASET, Dataset
from ticktree.durations import DAY
from ticktree.errors import InvalidInput
from ticktree.fills import Fills
from ticktree.results import Report
from ticktree.ticks import Floats, Integers
from ticktree_lab.files import quality, source, vocabulary
from ticktree_lab.files.actions import describe
from ticktree_lab.files.fill_columns import first_named, only_trades, table_of_fills
from ticktree_lab.files.fills import FillList, one_fill_for_each_order, read_fills
from ticktree_lab.files.joining import TradeTimes, sample_rows
from ticktree_lab.files.loading import Chooser, read_table
from ticktree_lab.files.markets import Markets, MarketTerms
from ticktree_lab.files.numbers import read_numbers
from ticktree_lab.files.options import ReadOptions, TradeOptions
from ticktree_lab.files.position_columns import why_no_positions
from ticktree_lab.files.positions import Approaches, positions_among_prices, positions_joined
from ticktree_lab.files.prices import PriceTable, read_price_table
from ticktree_lab.files.profits import find_point_value, reconciled, stated_point_value
from ticktree_lab.files.rows import one_symbol, symbol_column, symbols
from ticktree_lab.files.table import Table, counted, listed, quoted

DEFAULT_FILLS = "fills"
_APPROACH = "approach"
_FAR = 0.3  # A fill further than this share from its price, and ten usual moves, is not of it.


@dataclass(frozen=True)
class ReadDatasets:
    """Data sets, the rates that a markets table gave for their currencies, and notes to show."""

    datasets: list[Dataset]
    rates: dict[str, float]
    notes: list[str]
    # The rows that each data set's prices were read from, by its name.
    tables: dict[str, Table] = field(default_factory=dict, repr=False)

    def wild_price_notes(self, reports: Iterable[Report]) -> list[str]:
        """Name the lines of the prices that the evaluator did not book."""
        wild = {report.dataset for report in reports if report.wild_prices} & self.tables.keys()
        notes = []
        for dataset in (each for each in self.datasets if each.name in wild):
            table = self.tables[dataset.name]
            places = listed([table.place(row) for row in history(dataset).wild_rows[:1000]])
            notes.append(table.sentence(f"did not book the wild price at {places}"))
        return notes


@dataclass
class _Market:
    """A data set in the making. Without prices of its own, `read` is None."""

    name: str
    symbol: str | None
    terms: MarketTerms
    read: PriceTable | None = None
    columns: dict[str, Any] = field(default_factory=dict)
    approaches: Approaches = field(default_factory=Approaches)
    tables: list[Table] = field(default_factory=list)


def read_datasets(
    prices: Sequence[Any] | Mapping[str, Any] = (),
    positions: Sequence[Any] = (),
    fills: Sequence[Any] = (),
    markets: Markets | None = None,
    reading: ReadOptions | None = None,
    trading: TradeOptions | None = None,
) -> ReadDatasets:
    """Read what `ticktree evaluate` reads. Each source is a path, or a pandas or Polars frame.

    `positions` and `fills` each have one source for all the markets, or one for each. With one
    market or no `prices`, each source of fills is an approach. A mapping names the markets.
    """
    reader = _Reader(markets or Markets(), reading or ReadOptions(), trading or TradeOptions())
    named = prices.items() if isinstance(prices, Mapping) else [(None, each) for each in prices]
    for name, given in named:
        reader.add_prices(given, name, has_own_positions=not positions)
    if not reader.markets and (positions or not fills):
        raise InvalidInput("Give a price file, or a list of trades with --fills.")
    if positions:
        reader.add_positions(positions)
    if fills:
        reader.add_fills(fills)
    return reader.finish()


class _Reader:
    def __init__(self, terms: Markets, reading: ReadOptions, trading: TradeOptions) -> None:
        self._terms, self._reading, self._trading = terms, reading, trading
        self._ignored = trading.ignore_column or ()
        self.markets: list[_Market] = []

    def add_prices(self, given: Any, name: str | None, has_own_positions: bool) -> None:
        read = read_price_table(given, self._reading, self._ignored)
        if name is not None:
            read = replace(read, file=replace(read.file, name=str(name)))
        file, table = read.file, read.kept.table
        terms = self._terms.named(file.name, file.symbol)
        if terms.day_end and not self._reading.day_end:
            read = replace(read, file=replace(file, day_end=terms.day_end))
            table.notes[:] = [note for note in table.notes if "--day-end" not in note]
        actions = read.actions(self._trading.dividends)
        if described := describe(actions):
            table.note(f"booked {described}")
        rebase = file.tick_columns.get("rebase")
        known = (
            rebase
            if actions.splits is None
            else (actions.splits != 1) | (rebase is not None and rebase)
        )
        quality.point_out_jumps(table, file.times_ns, file.prices, known)
        columns = {"prices": file.prices, "times": file.times_ns, "bids": file.bids}
        columns |= {"asks": file.asks, "rebase": rebase, "funding_rates": _funding_rates(read)}
        market = _Market(
            file.name, file.symbol, terms, read, columns | vars(actions), tables=[table]
        )
        _take_point_value(market, table, stated_point_value(table))
        options = (
            self._trading if has_own_positions else replace(self._trading, position_column=None)
        )
        market.approaches = positions_among_prices(read, actions.splits, options)
        self.markets.append(market)

    def add_positions(self, sources: Sequence[Any]) -> None:
        for market, table in self._by_market(sources, "--positions", None):
            assert market.read is not None
            found = positions_joined(market.read, table, market.columns["splits"], self._trading)
            _take_point_value(market, table, stated_point_value(table))
            market.approaches.add(found, table)

    def add_fills(self, sources: Sequence[Any]) -> None:
        if len(self.markets) > 1:
            for market, table in self._by_market(sources, "--fills", table_of_fills):
                self._add_fill_table(market, table, DEFAULT_FILLS)
        else:
            has_prices = bool(self.markets)
            for number, given in enumerate(sources, 1):
                name = (
                    DEFAULT_FILLS
                    if len(sources) == 1
                    else _stem(given) or f"{DEFAULT_FILLS} {number}"
                )
                if any(name in market.approaches.fills for market in self.markets):
                    name = f"{name} {number}"
                parts = (
                    self._by_market([given], "--fills", table_of_fills)
                    if has_prices
                    else self._by_symbol(given)
                )
                for market, table in parts:
                    self._add_fill_table(market, table, name)
        # An approach that never traded in one of the markets was flat there.
        listed_as_fills = [
            n
            for each in self.markets
            for n in each.approaches.fills
            if n not in each.approaches.positions
        ]
        for market in self.markets:
            for name in dict.fromkeys(listed_as_fills):
                if name not in market.approaches.names():
                    market.approaches.fills[name] = Fills(
                        np.zeros(0, np.int64), np.zeros(0), np.zeros(0)
                    )

    def finish(self) -> ReadDatasets:
        datasets, notes = [], []
        for market in self.markets:
            if not market.approaches.names():
                raise market.tables[0].error(why_no_positions(market.tables[0]))
            terms = market.terms.for_dataset()
            terms["day_end"] = (
                self._reading.day_end
                or terms["day_end"]
                or (market.read and market.read.file.day_end)
            )
            datasets.append(
                Dataset(
                    market.name,
                    positions=market.approaches.positions or None,
                    fills=market.approaches.fills or None,
                    **market.columns,
                    **terms,
                )
            )
        for table in (table for market in self.markets for table in market.tables):
            table.note_unused()
            notes += table.notes
        notes = list(dict.fromkeys([*notes, *self._terms.notes]))
        tables = {market.name: market.tables[0] for market in self.markets if market.read}
        return ReadDatasets(datasets, self._terms.rates(), notes, tables)

    def _table(self, given: Any, choose: Chooser | None, markets: int) -> Table:
        """The options that choose a column are meant for the prices."""
        options = replace(self._reading, time_column=None if markets else self._reading.time_column)
        table = read_table(given, options, choose).ignoring(self._ignored)
        if choose is None:
            return table
        table = only_trades(table, self._trading)
        return _with_approach_column(table if markets == 1 else _with_columns_as_symbols(table))

    def _by_market(
        self, sources: Sequence[Any], option: str, choose: Chooser | None
    ) -> Iterator[tuple[_Market, Table]]:
        """Each market with its own rows."""
        if len(sources) not in (1, len(self.markets)):
            raise InvalidInput(f"Give {option} once, or once for each price file in their order.")
        groups = [self.markets] if len(sources) == 1 else [[market] for market in self.markets]
        for given, markets in zip(sources, groups, strict=True):
            table = self._table(given, choose, len(markets))
            index = symbol_column(table)
            if len(markets) > 1 and index is None:
                raise table.error(
                    "it has no symbol column to say which market a row is in; "
                    f"add one, or give {option} once for each price file"
                )
            found = (
                [] if index is None else symbols(table, index).unique(maintain_order=True).to_list()
            )
            taken = []
            for market in markets:
                wanted = self._symbol_of(market, found, is_alone=len(markets) == 1)
                own, symbol = one_symbol(table, wanted)
                taken.append(symbol)
                market.tables.append(own)
                yield market, own
            if others := [quoted(symbol) for symbol in found if symbol not in taken]:
                table.note(f"left out the rows of {listed(others)}")

    def _symbol_of(self, market: _Market, found: list[str], is_alone: bool) -> str | None:
        """The symbol that a market's rows go by, or None for whichever is the only one."""
        names = [name for name in (self._reading.symbol, market.symbol, market.name) if name]
        for spelling in (str.casefold, vocabulary.key):  # EUR/USD is EURUSD.
            for name in names:
                alike = [symbol for symbol in found if spelling(symbol) == spelling(name)]
                if alike:
                    return name if name in alike else alike[0]
        return None if is_alone and len(names) == 1 else names[0]

    def _by_symbol(self, given: Any) -> Iterator[tuple[_Market, Table]]:
        """With no price file, each symbol of a list of trades is a market."""
        table = self._table(given, table_of_fills, markets=0)
        index, wanted = symbol_column(table), [self._reading.symbol]
        if index is not None and self._reading.symbol is None:
            wanted = symbols(table, index).unique(maintain_order=True).to_list()
        for each in wanted:
            own, symbol = one_symbol(table, each)
            name = symbol or (
                self.markets[0].name if self.markets else _stem(given) or DEFAULT_DATASET
            )
            market = next((market for market in self.markets if market.name == name), None)
            if market is None:
                market = _Market(name, symbol, self._terms.named(name), columns={"prices": None})
                self.markets.append(market)
            market.tables.append(own)
            yield market, own

    def _add_fill_table(self, market: _Market, table: Table, default_name: str) -> None:
        for name, own in _by_approach(table, default_name).items():
            fills = read_fills(own, self._trading)
            if market.terms.point_value is None:
                _take_point_value(market, own, find_point_value(fills))
            _take_currency(market, own)
            costs = market.terms.costs
            fills = reconciled(
                fills, costs.point_value, costs.given or bool(market.terms.fee_per_order)
            )
            if market.terms.fee_per_order:
                fills = one_fill_for_each_order(fills)
            rows = None
            if market.read is not None:
                rows = _rows_of_fills(market.read, fills, self._trading)
            elif fills.prices is None:
                raise own.error("it has no column of prices, so it needs a price file")
            booked = Fills(fills.times.ns, fills.quantities, fills.prices, fills.fees, rows)
            market.approaches.add(Approaches(fills={name: booked}), own)


def _stem(given: Any) -> str | None:
    return source.stem(Path(given)) if isinstance(given, str | PathLike) else None


def _funding_rates(read: PriceTable) -> Floats | None:
    """A rate on a row with no price is paid at the next price."""
    table = read.whole
    index = table.find(vocabulary.FUNDING_RATE)
    if index is None:
        return None
    table.used.add(index)
    rates = np.nan_to_num(read_numbers(table, index))
    count = int(read.priced.sum())
    return np.bincount(read.next_samples(), rates, count + 1)[:count].astype(float)


def _take_point_value(market: _Market, table: Table, stated: float | None) -> None:
    if stated is not None and market.terms.point_value is None:
        market.terms = replace(market.terms, point_value=stated)
        if stated != 1:
            table.note(f"its own figures give {market.name} a point value of {stated:,.10g}")


def _take_currency(market: _Market, table: Table) -> None:
    if (index := first_named(table, vocabulary.CURRENCY)) is not None:
        table.used.add(index)
        found = symbols(table, index)
        table.refuse_first((found != found[0]).to_numpy(), "the currency of one market changes")
        market.terms = replace(market.terms, currency=market.terms.currency or found[0])


def _with_columns_as_symbols(table: Table) -> Table:
    """A simulator's `Column` names the column of prices that a row traded."""
    index = table.find(("column",))
    if index is None or symbol_column(table) is not None or table.column(index).n_unique() == 1:
        return table
    return table.renamed(index, "symbol")


def _by_approach(table: Table, default_name: str) -> dict[str, Table]:
    """Each strategy or account in a list is an approach, so that their trades are not netted."""
    index = table.find((_APPROACH,))
    if index is None:
        return {default_name: table}
    table.used.add(index)
    names = table.column(index).cast(pl.String).fill_null(default_name)
    return {
        name: table.take((names == name).to_numpy()) for name in names.unique(maintain_order=True)
    }


def _with_approach_column(table: Table) -> Table:
    """Head `approach` the first column that tells several strategies or accounts apart."""
    for index in vocabulary.matches(table.names, vocabulary.APPROACH):
        if table.column(index).n_unique() > 1:
            table.note(f"took each {table.label(index)} as an approach; --ignore-column joins them")
            return table.renamed(index, _APPROACH)
    return table


def _rows_of_fills(read: PriceTable, fills: FillList, options: TradeOptions) -> Integers:
    """Each fill's sample. A fill that the prices plainly do not cover is refused."""
    table, prices, times = fills.table, read.file.prices, read.file.times_ns
    rows = sample_rows(read, TradeTimes(table, fills.times, fills.prices), options)
    assert times is not None
    reach = DAY + (times[-1] - times[0]) // max(len(times) - 1, 1)
    outside = (fills.times.ns < times[0] - reach) | (
        (rows == len(prices)) & (fills.times.ns > times[-1] + reach)
    )
    table.refuse_first(
        outside,
        f"this fill is outside the time that {read.file.name}'s prices cover; give prices that "
        "cover every fill, or no price file",
    )
    if late := int((rows == len(prices)).sum()):
        table.note(f"booked {counted(late, 'fill')} later than the last price on that sample")
    rows = rows.clip(max=len(prices) - 1)
    if fills.prices is None:
        table.note("it has no column of prices, so each fill is at the market's price")
        return rows
    near = prices[np.clip(rows + np.arange(-1, 2)[:, None], 0, len(prices) - 1)]
    usual_move = np.abs(np.diff(prices[:10_000])).mean() if len(prices) > 1 else 0
    far = np.abs(fills.prices - near) > np.maximum(_FAR * np.abs(near), 10 * usual_move)
    # An option that expires is closed at 0.
    table.refuse_first(
        far.all(axis=0) & (fills.prices != 0),
        f"this fill's price is far from {read.file.name}'s at that time, which may be of another "
        "market or adjusted for splits; give the prices as they were traded, or no price file",
    )
    return rows
