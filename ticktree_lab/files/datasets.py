"""Data sets for the evaluator, out of files or data frames of prices, positions and fills."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from evaluator_service.core.history import history
from ticktree.datasets import DEFAULT_DATASET, Dataset
from ticktree.errors import InvalidInput
from ticktree.fills import Fills
from ticktree.results import Report
from ticktree_lab.files import quality, source, unread, vocabulary
from ticktree_lab.files.actions import describe
from ticktree_lab.files.currencies import of_pair
from ticktree_lab.files.fees import read_funding_rates
from ticktree_lab.files.fill_columns import first_named, table_of_fills
from ticktree_lab.files.fill_rows import only_trades
from ticktree_lab.files.fills import (
    FillList,
    one_fill_for_each_order,
    read_fills,
    refuse_partly_closed,
    refuse_trips_over_splits,
)
from ticktree_lab.files.joining import TradeTimes, rows_of_fills
from ticktree_lab.files.loading import Chooser, read_table
from ticktree_lab.files.markets import Markets, MarketTerms
from ticktree_lab.files.options import ReadOptions, TradeOptions
from ticktree_lab.files.owners import (
    by_approach,
    by_market,
    symbols_in,
    with_one_spelling,
    with_owner_columns,
)
from ticktree_lab.files.position_columns import why_no_positions
from ticktree_lab.files.positions import Approaches, positions_among_prices, positions_joined
from ticktree_lab.files.prices import PriceTable, read_price_table
from ticktree_lab.files.profits import find_point_value, reconciled, stated_point_value
from ticktree_lab.files.rows import one_symbol, symbols
from ticktree_lab.files.table import Table, listed, quoted

DEFAULT_FILLS = "fills"


@dataclass(frozen=True)
class ReadDatasets:
    """Data sets, the rates that a markets table gave for their currencies, and notes to show."""

    datasets: list[Dataset]
    rates: dict[str, float]
    notes: list[str]
    # The rows that each data set's prices were read from, by its name.
    _tables: dict[str, Table] = field(default_factory=dict, repr=False)

    def wild_price_notes(self, reports: Iterable[Report]) -> list[str]:
        """Name the lines of the prices that the evaluator did not book."""
        wild = {report.dataset for report in reports if report.wild_prices} & self._tables.keys()
        notes = []
        for dataset in (each for each in self.datasets if each.name in wild):
            table = self._tables[dataset.name]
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
    has_profits: bool = False  # Whether a list of trades gave its gains in an account's money.


def read_datasets(
    prices: Sequence[Any] | Mapping[str, Any] = (),
    positions: Sequence[Any] = (),
    fills: Sequence[Any] | Mapping[str, Any] = (),
    markets: Markets | None = None,
    reading: ReadOptions | None = None,
    trading: TradeOptions | None = None,
) -> ReadDatasets:
    """Read what `ticktree evaluate` reads. Each source is a path, or a pandas or Polars frame.

    `positions` and `fills` each have one source for all the markets, or one for each. With one
    market or no `prices`, each source of fills is an approach. A mapping of `prices` names the
    markets, and one of `fills` names the approaches.
    """
    reader = _Reader(markets or Markets(), reading or ReadOptions(), trading or TradeOptions())
    named = prices.items() if isinstance(prices, Mapping) else [(None, each) for each in prices]
    for name, given in named:
        reader.add_prices(given, name, has_own_positions=not positions)
    if not prices and (positions or not fills):
        raise InvalidInput("Give a price file, or a list of trades with --fills.")
    if positions:
        reader.add_positions(positions)
    if len(prices) > 1 and fills and not isinstance(fills, Mapping):
        reader.add_fills(fills, DEFAULT_FILLS)
    else:
        for name, given in _by_name(fills).items():
            reader.add_fills([given], name)
    return reader.finish()


class _Reader:
    def __init__(self, terms: Markets, reading: ReadOptions, trading: TradeOptions) -> None:
        self._terms, self._reading, self._trading = terms, reading, trading
        self._ignored = trading.ignore_column or ()
        self._markets: list[_Market] = []
        self._has_prices = False
        self._listed: dict[str, None] = {}  # The approaches that lists of fills have named.

    def add_prices(self, given: Any, name: str | None, has_own_positions: bool) -> None:
        read = read_price_table(given, self._reading, self._ignored)
        file, table = read.file, read.kept.table
        terms = self._market_terms(name or file.name, file.symbol)
        if terms.day_end is None:
            terms = replace(terms, day_end=file.day_end)
            table.notes.extend(read.day_end.notes(table.name))
        read = replace(read, file=replace(file, name=name or file.name, day_end=terms.day_end))
        actions = read.actions(self._trading.dividends)
        if described := describe(actions):
            table.note(f"booked {described}")
        rebase = file.tick_columns.get("rebase")
        marked = actions.with_splits(rebase)
        jumps = quality.point_out_jumps(table, file.times_ns, file.prices, marked)

        columns = {"prices": file.prices, "times": file.times_ns, "rebase": rebase}
        columns |= {"bids": file.bids, "asks": file.asks, **vars(actions)}
        columns["funding_rates"] = read_funding_rates(
            read.whole, read.next_samples(), file.times_ns, len(file.prices)
        )
        market = _Market(read.file.name, file.symbol, terms, read, columns, tables=[table])
        _take_point_value(market, table, stated_point_value(table))
        chosen = self._trading.position_column if has_own_positions else None
        options = replace(self._trading, position_column=chosen)
        market.approaches = positions_among_prices(read, actions.splits, options)
        quality.refuse_unmarked_splits(table, jumps, market.approaches.positions.values())
        unread.refuse_costs_of_prices(table)
        self._markets.append(market)
        self._has_prices = True

    def add_positions(self, sources: Sequence[Any]) -> None:
        tables = [self._table(given) for given in sources]
        for market, table in self._shared_out(tables, "--positions"):
            assert market.read is not None
            _take_point_value(market, table, stated_point_value(table))
            found = positions_joined(market.read, table, market.columns["splits"], self._trading)
            market.approaches.add(found, table)

    def add_fills(self, sources: Sequence[Any], name: str) -> None:
        if all(isinstance(given, Fills) for given in sources) and len(sources) == len(
            self._markets
        ):
            for market, given in zip(self._markets, sources, strict=True):
                market.approaches.fills[name] = given
            return
        has_one_market = self._has_prices and len(sources) == len(self._markets)
        tables = [
            only_trades(self._table(given, table_of_fills), self._trading) for given in sources
        ]
        tables = [with_owner_columns(table, has_one_market) for table in tables]
        if self._has_prices:
            parts = self._shared_out(tables, "--fills")
        else:
            parts = self._as_markets(tables[0], _stem(sources[0]))
        for market, table in (part for part in parts if len(part[1])):
            if market.read is not None and market.columns["times"] is None:
                table = replace(table, options=replace(table.options, time_format="ns"))
            for approach, own in by_approach(table).items():
                self._listed[approach or name] = None
                booked = self._booked(market, read_fills(own, self._trading))
                market.approaches.add(Approaches(fills={approach or name: booked}), own)

    def finish(self) -> ReadDatasets:
        datasets, notes = [], []
        self._name_currencies_of_pairs()
        for market in self._markets:
            found = market.approaches
            for name in self._listed:  # It was flat in a market where it never traded.
                if name not in found.names():
                    found.fills[name] = Fills(np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
            if not found.names():
                raise market.tables[0].error(why_no_positions(market.tables[0]))
            traded: dict[str, Any] = {
                "positions": found.positions or None,
                "fills": found.fills or None,
            }
            terms = market.terms.for_dataset()
            datasets.append(Dataset(market.name, **traded, **market.columns, **terms))
            for table in market.tables:
                table.note_unused()
                notes += table.notes
        notes = list(dict.fromkeys([*notes, *self._terms.notes]))
        tables = {market.name: market.tables[0] for market in self._markets if market.read}
        return ReadDatasets(datasets, self._terms.rates(), notes, tables)

    def _market_terms(self, name: str, symbol: str | None) -> MarketTerms:
        terms = self._terms.named(name, symbol)
        return replace(terms, day_end=self._reading.day_end or terms.day_end)

    def _table(self, given: Any, choose: Chooser | None = None) -> Table:
        """--time-column is meant for the prices, if there are any."""
        options = replace(self._reading, time_column=None) if self._has_prices else self._reading
        return with_one_spelling(read_table(given, options, choose).ignoring(self._ignored))

    def _shared_out(self, tables: list[Table], option: str) -> list[tuple[_Market, Table]]:
        """Each market with its own rows."""
        if len(tables) not in (1, len(self._markets)):
            raise InvalidInput(f"Give {option} once, or once for each price file in their order.")
        names = [
            list(filter(None, (self._reading.symbol, market.symbol, market.name)))
            for market in self._markets
        ]
        if len(tables) == 1:
            parts = by_market(tables[0], names, option, may_be_idle=option == "--fills")
        else:
            parts = [by_market(t, [own], option)[0] for t, own in zip(tables, names, strict=True)]
        for market, part in zip(self._markets, parts, strict=True):
            times = market.columns["times"]
            market.tables.append(
                replace(part, span_ns=None if times is None else (times[0], times[-1]))
            )
        return [(market, market.tables[-1]) for market in self._markets]

    def _as_markets(self, table: Table, stem: str | None) -> list[tuple[_Market, Table]]:
        """With no price file, each symbol of a list of trades is a market."""
        unnamed = self._markets[0].name if self._markets else stem or DEFAULT_DATASET
        found: Sequence[str | None] = [] if self._reading.symbol else symbols_in(table)
        parts = []
        for wanted in found or [self._reading.symbol]:
            own, symbol = one_symbol(table, wanted)
            name = symbol or unnamed
            if name not in (market.name for market in self._markets):
                self._markets.append(_Market(name, symbol, self._market_terms(name, None)))
            market = next(market for market in self._markets if market.name == name)
            market.tables.append(own)
            parts.append((market, own))
        return parts

    def _booked(self, market: _Market, fills: FillList) -> Fills:
        table = fills.table
        if market.terms.point_value is None:
            _take_point_value(market, table, find_point_value(fills))
        _take_currency(market, table)
        given = self._terms.named(market.name, market.symbol)
        fills = reconciled(fills, market.terms.costs.point_value, given)
        market.has_profits |= fills.profits is not None
        if given.fee_per_order:
            fills = one_fill_for_each_order(fills)
        refuse_partly_closed(table, market.columns.get("prices"))
        if market.read is None:
            if fills.prices is None:
                raise table.error("it has no column of prices, so it needs a price file")
            return Fills(fills.times.ns, fills.quantities, fills.prices, fills.fees)
        trades = TradeTimes(fills.table, fills.times, fills.prices)
        rows = rows_of_fills(market.read, trades, self._trading)
        if fills.prices is None:
            unread.refuse_prices(fills.table, market.read.file.prices[rows])
            unread.refuse_costs(fills.table)
        elif market.columns["dividends"] is not None:
            closes = market.read.file.prices
            unread.refuse_adjusted_fills(market.tables[0], rows, closes, fills.prices)
        if (splits := market.columns["splits"]) is not None:
            refuse_trips_over_splits(fills, np.cumprod(splits)[rows])
        times = None if market.columns["times"] is None else fills.times.ns
        return Fills(times, fills.quantities, fills.prices, fills.fees, rows)

    def _name_currencies_of_pairs(self) -> None:
        """USDJPY gains yen and EURUSD dollars, so they must not be added as they stand."""
        found = [of_pair(market.symbol or market.name) for market in self._markets]
        is_settled = any(market.has_profits or market.terms.currency for market in self._markets)
        if is_settled or self._terms.origin or len(set(found) - {None}) < 2:
            return
        for market, currency in zip(self._markets, found, strict=True):
            market.terms = replace(market.terms, currency=currency)


def _stem(given: Any) -> str | None:
    return source.stem(Path(given)) if isinstance(given, str | PathLike) else None


def _by_name(fills: Sequence[Any] | Mapping[str, Any]) -> Mapping[str, Any]:
    """Several lists are named by their files, or by their places where that would not do."""
    if isinstance(fills, Mapping):
        return fills
    if len(fills) == 1:
        return {DEFAULT_FILLS: fills[0]}
    named = {stem: given for given in fills if (stem := _stem(given))}
    if len(named) == len(fills):
        return named
    return {f"{DEFAULT_FILLS} {place}": given for place, given in enumerate(fills, 1)}


def _take_point_value(market: _Market, table: Table, stated: float | None) -> None:
    if stated is not None and market.terms.point_value is None:
        market.terms = replace(market.terms, point_value=stated)
        if stated != 1:
            table.note(
                f"its own figures give {quoted(market.name)} a point value of {stated:,.10g}"
            )


def _take_currency(market: _Market, table: Table) -> None:
    if (index := first_named(table, vocabulary.CURRENCY)) is not None:
        table.used.add(index)
        found = symbols(table, index)
        table.refuse_first((found != found[0]).to_numpy(), "the currency of one market changes")
        market.terms = replace(market.terms, currency=market.terms.currency or found[0])
