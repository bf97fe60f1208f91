"""What a list of trades says of its own worth: its point value, currency and hidden fees."""

from dataclasses import dataclass, replace

import numpy as np

from ticktree.ticks import Floats, Integers
from ticktree_lab.files import vendors, vocabulary
from ticktree_lab.files.currencies import heads_profits_apart, is_forex
from ticktree_lab.files.fill_columns import first_named
from ticktree_lab.files.fills import FillList
from ticktree_lab.files.markets import MarketTerms
from ticktree_lab.files.numbers import read_numbers
from ticktree_lab.files.owners import symbols_in
from ticktree_lab.files.table import Table

_ASK = "give --point-value, the money that one unit gains when the price rises by 1"
_CENT = 0.0101  # Each profit in a file may be rounded by this much.
_LARGEST_FEE = 0.01  # As a share of the value traded.
_RATE_DRIFT = 0.4  # How far an exchange rate may stray from its mean over one list.


@dataclass(frozen=True)
class _Trades:
    """Sums over each closed trade. `moves` and `values` are in points."""

    last_fills: Integers
    moves: Floats
    sizes: Floats
    values: Floats
    profits: Floats
    fees: Floats
    rounding: Floats

    def fit(self, point_value: float) -> bool:
        """Whether the profits are those of the prices, before or after the fees."""
        errors = self.profits - point_value * self.moves
        room = self.rounding + 1e-6 * np.abs(self.profits)
        return any(abs(np.sum(errors + fees)) <= np.hypot.reduce(room) for fees in (0, self.fees))

    def hidden_fees(self, point_value: float) -> Floats | None:
        """What the profits lack, if it is always of the size and sign of a fee."""
        lacking = point_value * self.moves - self.profits - self.fees
        is_fee = (lacking > -self.rounding) & (lacking <= _LARGEST_FEE * point_value * self.values)
        # Profits in a dearer currency are a small share of the moves, and lack no fee.
        is_scaled = (np.abs(self.profits) < 0.1 * point_value * np.abs(self.moves)).all()
        return lacking if is_fee.all() and not is_scaled else None

    def are_points(self) -> bool:
        """Whether the profits are the moves themselves, of one unit or of all, and not money."""
        moves = (self.moves, 2 * self.moves / self.sizes)
        return any(np.allclose(self.profits, each, 1e-6, _CENT) for each in moves)

    def steady_scale(self) -> float | None:
        """The money for a point, if it varies between trades no more than an exchange rate does."""
        for fees in (0, self.fees) if self.moves.any() else ():
            gross = self.profits + fees
            scale = float(gross @ np.sign(self.moves) / np.abs(self.moves).sum())
            room = _RATE_DRIFT * scale * np.abs(self.moves) + self.rounding
            if scale > 0 and (np.abs(gross - scale * self.moves) <= room).all():
                return scale
        return None

    def has_steady_fees(self, point_value: float) -> bool:
        """Whether several trades all lack much the same for each unit, or for their value."""
        fees = self.hidden_fees(point_value)
        if fees is None or len(fees) < 2:
            return False
        rates = (fees / self.sizes, fees / self.values)
        return any(np.ptp(each) <= 0.1 * each.max() for each in rates)


def stated_point_value(table: Table) -> float | None:
    """The value in a column of multipliers, if there is one."""
    index = table.find(vocabulary.MARKET_TERMS["point_value"])
    if index is None or not table.sample(index):
        return None
    table.used.add(index)
    values = read_numbers(table, index)
    first = values[~np.isnan(values)][0]
    cause = f"{table.label(index)} changes, but a market has one point value"
    table.refuse_first(np.abs(values - first) > 0, cause)
    return float(first)


def find_point_value(fills: FillList) -> float | None:
    """The point value that the file states or implies. One that is unclear is refused."""
    table = fills.table
    if (stated := stated_point_value(table) or _by_traded_values(fills)) is not None:
        return stated
    trades = _trades(fills)
    if trades is None and _has_profits(fills) and vendors.lists_every_fee(table.names):
        raise table.error(f"it closes no position in full, which would show the lot size; {_ASK}")
    if trades is None and _is_in_lots(fills):
        raise table.error(f"its sizes seem to be lots; {_ASK}, such as 100000 for a lot of EURUSD")
    if trades is None or trades.fit(1) or not trades.moves.any():
        return None
    is_converted = _may_be_converted(table)
    guesses = [
        float((trades.profits + fees) @ trades.moves / (trades.moves @ trades.moves))
        for fees in (0, trades.fees)
    ]
    for guess in (float(f"{each:.{digits}g}") for digits in (1, 2, 3) for each in guesses):
        if (
            not 0.51 < guess < 1.99
            and guess > 0
            and (trades.fit(guess) or (not is_converted and trades.has_steady_fees(guess)))
        ):
            return guess
    if is_converted and (scale := trades.steady_scale()):
        return float(f"{scale:.6g}")
    if 0.5 < guesses[0] < 2 and (trades.fees.any() or trades.hidden_fees(1) is not None):
        return None
    raise table.error(
        f"its profits are about {guesses[0]:,.4g} times what its prices and sizes give; {_ASK}"
    )


def _may_be_converted(table: Table) -> bool:
    """Whether the profits are in an account's currency, which need not be that of the prices."""
    return vendors.lists_every_fee(table.names) or heads_profits_apart(table)


def _is_in_lots(fills: FillList) -> bool:
    """Whether the heading says so, or the sizes are too small to be amounts of a currency."""
    table = fills.table
    index = first_named(table, vocabulary.QUANTITY)
    if index is not None and "lots" in vocabulary.words(table.names[index]):
        return True
    return np.abs(fills.quantities).max() < 100 and any(map(is_forex, symbols_in(table)))


def _has_profits(fills: FillList) -> bool:
    return fills.profits is not None and bool(np.nan_to_num(fills.profits).any())


def _by_traded_values(fills: FillList) -> float | None:
    index = first_named(fills.table, vocabulary.TRADED_VALUE)
    if index is None or fills.prices is None:
        return None
    points = np.abs(fills.quantities * fills.prices)
    values = np.abs(read_numbers(fills.table, index))[points > 0]
    points = points[points > 0]
    ratio = float(f"{np.median(values / points):.3g}") if len(points) else 0
    if not ratio > 0 or not np.allclose(values, ratio * points, 1e-4, _CENT):
        return None
    fills.table.used.add(index)
    return ratio


def reconciled(fills: FillList, point_value: float, given: MarketTerms) -> FillList:
    """Book what shows only in the file's profits, or else say how they differ from its prices.

    `given` has the terms that the user gave, and none that a file implied.
    """
    trades = _trades(fills)
    if trades is None or trades.fit(point_value):
        return fills
    halved = replace(trades, fees=trades.fees / 2)
    if fills.fees is not None and _repeats_its_fees(fills) and halved.fit(point_value):
        fills.table.note("a trade's fee stands on both its rows, so it was booked once")
        return replace(fills, fees=fills.fees / 2)
    is_converted = _may_be_converted(fills.table)
    hidden = None if is_converted else trades.hidden_fees(point_value)
    scale = None if hidden is not None or trades.are_points() else trades.steady_scale()
    if scale and (is_converted or (trades.fees.any() and not 0.5 < scale / point_value < 2)):
        return _in_one_currency(fills, trades, point_value, scale / point_value, given)
    if hidden is None:
        fills.table.note(
            f"its own profits on closed trades sum to {trades.profits.sum():,.2f}, but its prices "
            f"and sizes give {point_value * trades.moves.sum():,.2f} before fees, at a point value "
            f"of {point_value:,.10g}; its profits and fees may be in another currency"
        )
    if hidden is None or given.costs.given or given.fee_per_order:
        return fills
    fills.table.note(
        f"its profits are {hidden.sum():,.2f} less than its prices give, which was booked as fees"
    )
    return _with_fees(fills, trades, hidden)


def _repeats_its_fees(fills: FillList) -> bool:
    """Whether each trade's entry and exit have rows of their own, with the same fee."""
    if (
        fills.trades is None
        or fills.fees is None
        or len(set(fills.table.lines())) < len(fills.fees)
    ):
        return False
    means = np.bincount(fills.trades, fills.fees) / np.bincount(fills.trades).clip(1)
    return bool(np.allclose(fills.fees, means[fills.trades]))


def _in_one_currency(
    fills: FillList, trades: _Trades, point_value: float, rate: float, given: MarketTerms
) -> FillList:
    """The profits and fees are in an account's money, at `rate` for that of the point value."""
    table = fills.table
    if abs(rate - 1) < (0.02 if given.point_value else _RATE_DRIFT):
        differences = point_value * trades.moves - trades.profits
        table.note(
            "its profits are in the account's currency, and so is the result; the rate varies "
            f"between trades, and the difference of {differences.sum():,.2f} counts as fees"
        )
        return _with_fees(fills, trades, differences)
    if given.currency is None:
        raise table.error(
            f"its profits are {rate:.4g} times what a point value of {point_value:,.10g} gives, so "
            "they and its fees may be in another currency; for a result in that currency, leave "
            f"out --point-value or give {rate * point_value:.6g}, or else name the currency of the "
            "prices in --markets"
        )
    table.note(f"converted its fees to {given.currency} at {1 / rate:.6g}, as its profits show")
    return replace(fills, fees=None if fills.fees is None else fills.fees / rate)


def _with_fees(fills: FillList, trades: _Trades, amounts: Floats) -> FillList:
    """Add an amount to the last fill of each trade."""
    fees = np.zeros(len(fills.quantities)) if fills.fees is None else fills.fees.copy()
    fees[trades.last_fills] += amounts
    return replace(fills, fees=fees)


def _trades(fills: FillList) -> _Trades | None:
    if fills.profits is None or fills.prices is None or not _has_profits(fills):
        return None
    quantities, dust = fills.quantities, 1e-9 * np.abs(fills.quantities).max()
    trades = fills.trades
    if trades is None:
        # A hedged account may be flat with trades open, so the fill must show a profit too.
        ends = (np.abs(np.cumsum(quantities)) <= dust) & (np.nan_to_num(fills.profits) != 0)
        trades = np.cumsum(ends) - ends
    closed = (np.abs(np.bincount(trades, quantities)) <= dust) & (np.bincount(trades) > 1)
    if not closed.any():
        return None

    def sums(values: Floats) -> Floats:
        return np.asarray(np.bincount(trades, np.nan_to_num(values))[closed], np.float64)

    last_fills = np.zeros(len(closed), np.int64)
    np.maximum.at(last_fills, trades, np.arange(len(trades)))
    cash = -quantities * fills.prices
    return _Trades(
        last_fills[closed],
        moves=sums(cash),
        sizes=sums(np.abs(quantities)),
        values=sums(np.abs(cash)),
        profits=sums(fills.profits),
        fees=sums(np.zeros(len(cash)) if fills.fees is None else fills.fees),
        rounding=sums(np.full(len(cash), _CENT / 2)),
    )
