"""Many markets and their total, kept up to date in memory that does not grow with the samples."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from evaluator_service.core.arithmetic import Floats, Integers
from evaluator_service.core.checks import (
    NO_FLOATS,
    NO_INTEGERS,
    NO_LISTS,
    NO_MATRIX,
    BlockChecks,
    native,
)
from evaluator_service.core.dataset_state import NO_COURSE, DatasetState, day_clock
from evaluator_service.core.limits import MAX_MAGNITUDE
from evaluator_service.core.portfolio_groups import currency_groups
from evaluator_service.core.portfolio_roster import Roster, check_times_agree
from evaluator_service.core.portfolio_rows import FinalRowReader
from evaluator_service.core.portfolio_total import Moments, Total, joined
from evaluator_service.core.portfolios import build_portfolios
from evaluator_service.core.reports import build_reports
from evaluator_service.core.track_rows import MarketStack, MixedRows, book_plain_rows
from ticktree.datasets import Criteria, Market, Samples
from ticktree.durations import DAY
from ticktree.errors import InvalidInput, LimitExceeded
from ticktree.fills import JoinedFills
from ticktree.jit import Direct
from ticktree.portfolios import Account, Portfolio, RunningTotal
from ticktree.results import Report
from ticktree.times import check_unit

MAX_TRACKED_MARKETS = 1000
MAX_TRACKED_PAIRS = 2000

_book_plain_rows = Direct(book_plain_rows)


class _Gains(NamedTuple):
    """Gains in each market's own money, with the place of the market that each is of."""

    places: Integers
    moments: Moments


class TrackedReports(NamedTuple):
    reports: list[Report]
    portfolios: list[Portfolio]


class TrackedPortfolio:
    """Each call's samples are joined by time, and then added to the totals.

    After an error it must be thrown away.
    """

    def __init__(self, markets: Sequence[Market], account: Account) -> None:
        pairs = sum(len(market.approaches) for market in markets)
        if len(markets) > MAX_TRACKED_MARKETS or pairs > MAX_TRACKED_PAIRS:
            raise LimitExceeded(
                f"Track takes at most {MAX_TRACKED_MARKETS:,} data sets, and"
                f" {MAX_TRACKED_PAIRS:,} approaches × data sets."
            )
        self.account, self._roster = account, Roster()
        self.markets = [self._roster.declare(market) for market in markets]
        self._in_one_order = all(each.approaches == markets[0].approaches for each in markets)
        self.groups = currency_groups(self.markets, account)
        approaches = len(markets[0].approaches)
        self.totals = [Total(approaches, account.capital) for _ in self.groups]
        # For each group, every market's rate, which is 0 for the markets of other groups.
        self._rates = np.zeros((len(self.groups), len(markets)))
        for rates, group in zip(self._rates, self.groups, strict=True):
            rates[list(group.rates)] = list(group.rates.values())
        day_ends = [market.day_end for market in markets]
        self._day_ends = {
            day_end: np.array([each == day_end for each in day_ends])
            for day_end in day_ends
            if day_end is not None
        }
        self.adopt(list(map(DatasetState, self.markets)), np.zeros((len(markets), approaches)))

    def adopt(self, states: list[DatasetState], levels: Floats) -> None:
        """Go on from these states, whose records become rows of arrays that all share."""
        self.states, self._readers = states, list(map(FinalRowReader, states))
        self.stack = MarketStack(
            np.concatenate([state.market_state for state in states]),
            np.stack([state.ledgers for state in states]),
            np.concatenate([state.rates for state in states]),
            np.array([market.position_limit or MAX_MAGNITUDE for market in self.markets], float),
            np.array([state.in_doubt for state in states]),
            levels,
        )
        for place, state in enumerate(states):
            state.market_state = self.stack.states[place : place + 1]
            state.ledgers = self.stack.ledgers[place]
        self.samples = sum(state.samples for state in states)
        self._timed = bool(self.stack.states["timed"].any()) if self.samples else None

    def add(self, batches: Iterable[tuple[str, Samples]]) -> None:
        """Take samples of some markets, each with its name."""
        gains = [self._book(self._roster.place(name), samples) for name, samples in batches]
        self._add_to_totals([part for own in gains for part in own])

    def add_rows(self, places: Integers, samples: Samples) -> None:
        """Take samples that are each of the market at its place."""
        if not len(places):
            return
        if places.min() < 0 or places.max() >= len(self.markets):
            raise InvalidInput(f"row_datasets must be from 0 to {len(self.markets) - 1}.")
        samples.check_shape(self.markets[0])
        self._timed = check_times_agree(self._timed, samples)
        rows, count = self._mixed_rows(places, samples), len(places)
        amounts, indexes = np.empty((len(samples.positions), count)), np.empty(count, np.int64)
        gains, start = [], 0
        while start < count:
            stop = start
            if rows:
                stop = _book_plain_rows.call(
                    self.stack, rows, start, NO_LISTS, NO_COURSE, amounts, indexes
                )
                own, self.samples = slice(start, stop), self.samples + stop - start
                times = rows.times[own] if self._timed else indexes[own]
                dates = rows.day_clock[own] // DAY if self._timed else times
                gains.append(_Gains(places[own], Moments(times, dates, amounts[:, own])))
            if stop < count:
                gains += self._book(int(places[stop]), samples[stop : stop + 1])
            start = stop + 1
        self._add_to_totals(gains)

    def running_totals(self) -> list[RunningTotal]:
        ledgers, approaches = self.stack.ledgers, self.markets[0].approaches
        nets, tolerances = self._rates @ self._levels(), self._rates @ ledgers["tolerance"]
        nets[np.abs(nets) <= tolerances] = 0.0
        return [
            RunningTotal(approach, group.currency, net, deepest, peak - net if sunk else 0.0)
            for group, own, totals in zip(self.groups, nets.tolist(), self._so_far(), strict=True)
            for approach, net, deepest, peak, sunk in zip(
                approaches,
                own,
                totals["max_drawdown"].tolist(),
                totals["peak"].tolist(),
                (totals["peak_at"] < totals["moments"]).tolist(),
                strict=True,
            )
        ]

    def reports(self, criteria: Criteria) -> TrackedReports:
        by_market = [build_reports(state, criteria) for state in self.states]
        portfolios, capital, timed = [], self.account.capital, bool(self._timed)
        for group, totals in zip(self.groups, self._so_far(), strict=True):
            own = build_portfolios(group, by_market, totals, capital, timed)
            portfolios += sorted(own, key=lambda portfolio: portfolio.rank)
        by_approach = zip(*filter(None, by_market), strict=True)
        return TrackedReports([report for own in by_approach for report in own], portfolios)

    def _levels(self) -> Floats:
        return np.asarray(self.stack.ledgers["gain"] + self.stack.ledgers["gain_error"])

    def _so_far(self) -> list[Any]:
        """Each group's sums, with the prices that are in doubt booked, as reports have them."""
        tolerances = self._rates @ self.stack.ledgers["tolerance"]
        in_doubt = self._rates @ (self._levels() - self.stack.levels)
        return list(map(Total.so_far, self.totals, tolerances, in_doubt))

    def _book(self, place: int, samples: Samples) -> list[_Gains]:
        samples, gains = self._roster.in_order(place, samples), []
        if len(samples):
            self._timed = check_times_agree(self._timed, samples)
        for rows in self._readers[place].add(samples):
            amounts = np.diff(rows.curves, prepend=self.stack.levels[place][:, None])
            self.stack.levels[place] = rows.curves[:, -1]
            moments = Moments(rows.times, rows.dates, amounts)
            gains.append(_Gains(np.full(len(rows.times), place), moments))
        self.stack.in_doubt[place] = self.states[place].in_doubt
        self.samples += len(samples)
        return gains

    def _add_to_totals(self, gains: list[_Gains]) -> None:
        if not gains:
            return
        places, moments = gains[0]
        if len(gains) > 1:
            places = np.concatenate([part.places for part in gains])
            moments = joined([part.moments for part in gains])
        tolerances = self._rates @ self.stack.ledgers["tolerance"]
        for total, rates, tolerance in zip(self.totals, self._rates, tolerances, strict=True):
            own = Moments(moments.times, moments.dates, moments.amounts * rates[places])
            if len(self.totals) > 1:
                own = Moments._make(column[..., rates[places] > 0] for column in own)
            if len(own.times):
                total.add(own, tolerance)

    def _mixed_rows(self, places: Integers, samples: Samples) -> MixedRows | None:
        """`None` if each market must read its own rows, which also names the market at fault."""
        if not self._in_one_order or any(isinstance(each, JoinedFills) for each in samples.fills):
            return None
        checks, prices = BlockChecks(self.markets[0], 0), native(samples.prices)
        times = NO_INTEGERS if samples.times is None else native(samples.times, np.int64)
        bids = asks = NO_FLOATS
        try:
            check_unit(times, "times")
            if samples.bids is None or samples.asks is None:
                checks.largest("prices", prices)
            else:
                quoted = prices, samples.bids, samples.asks
                prices, bids, asks = (checks.with_gaps("quotes", column) for column in quoted)
            fill_prices = checks.fill_prices(samples)
            return MixedRows(
                places=places,
                splits=NO_FLOATS if samples.splits is None else checks.splits(samples.splits),
                prices=prices,
                bids=bids,
                asks=asks,
                times=times,
                day_clock=self._day_clock(places, times),
                rebase=NO_INTEGERS if samples.rebase is None else samples.rebase.astype(np.int64),
                funding_rates=checks.payments("funding_rates", samples.funding_rates),
                dividends=checks.payments("dividends", samples.dividends),
                positions=native(np.transpose(samples.positions)),
                fill_prices=native(fill_prices.T) if fill_prices.size else NO_MATRIX,
            )
        except InvalidInput:
            return None

    def _day_clock(self, places: Integers, times: Integers) -> Integers:
        if not (self._day_ends and len(times)):
            return times
        clock, (distinct, rows) = times.copy(), np.unique(times, return_inverse=True)
        for day_end, members in self._day_ends.items():
            np.copyto(clock, day_clock(distinct, day_end)[rows], where=members[places])
        return clock
