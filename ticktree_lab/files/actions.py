"""Dividends and splits: what a holder earns beyond the moves of the close, each counted once."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ticktree.ticks import Flags, Floats, Integers
from ticktree_lab.files import vendors, vocabulary
from ticktree_lab.files.numbers import carry_forward, read_numbers
from ticktree_lab.files.quality import in_one_unit
from ticktree_lab.files.table import Table
from ticktree_lab.plurals import how_many

_LEAST_SPLIT = 1.19  # A smaller step of the adjustment is taken as a dividend.
_SINGLE_PRECISION = 1e-5  # Vendors work adjusted closes out with about this much error.


@dataclass(frozen=True)
class Actions:
    """For each price, the dividend on a unit and the new units for an old one, if any has them."""

    dividends: Floats | None = None
    splits: Floats | None = None

    def with_splits(self, rebase: Flags | None) -> Flags | None:
        """These marks, and one on the first price after each split."""
        if self.splits is None:
            return rebase
        marks: Flags = self.splits != 1
        return marks if rebase is None else marks | rebase


@dataclass(frozen=True)
class PricedRows:
    """`kept` has the rows of `whole` with `prices`, and `samples` each row's next price."""

    whole: Table
    kept: Table
    samples: Integers
    prices: Floats

    def sums(self, values: Floats) -> Floats:
        """For each price, the sum over its row and the rows with no price before it."""
        count = len(self.prices)
        return np.bincount(self.samples, np.nan_to_num(values), count + 1)[:count].astype(float)

    def products(self, values: Floats) -> Floats:
        found = np.ones(len(self.prices) + 1)
        np.multiply.at(found, self.samples, values)
        return found[:-1]


def read_actions(
    rows: PricedRows, price: int | None, rebase: Flags | None, listed_dividends: str | None
) -> Actions:
    """`price` is None with quotes alone. `listed_dividends` is as in `TradeOptions.dividends`."""
    table = rows.kept
    adjusted = table.find_by_word(vocabulary.ADJUSTED, {"adjusted", "adj"})
    factor = table.find(vocabulary.ADJUSTMENT)
    if price is not None and price == adjusted:
        return Actions()
    roles = (vocabulary.DIVIDEND, vocabulary.DISTRIBUTION)
    paying = [index for role in roles if (index := table.find(role)) is not None]
    splitting = table.find(vocabulary.SPLIT)
    if adjusted is not None and not table.sample(adjusted):
        adjusted = None
    if adjusted is None and factor is None and splitting is None and not paying:
        return Actions()

    close = table.find(vocabulary.CLOSE)
    closes = rows.prices
    if close is not None:
        closes = in_one_unit(table, carry_forward(read_numbers(table, close)))
    cash = sum((rows.sums(read_numbers(rows.whole, i)) for i in paying), np.zeros(len(table)))
    ratios = np.ones(len(table))
    if splitting is not None:
        ratios = rows.products(_ratios(rows.whole, splitting))
    cash[0], ratios[0] = 0, 1
    if adjusted is not None and (close is not None or price is not None):
        adjusted_closes = in_one_unit(table, read_numbers(table, adjusted))
        dividends, splits = _implied(closes, adjusted_closes, cash, ratios)
    elif factor is not None:
        dividends, splits = _implied(closes, _by_factor(table, factor, closes), cash, ratios)
    else:
        dividends, splits = _as_listed(table, closes, cash, ratios, listed_dividends)
    table.used.update(i for i in (adjusted, factor, splitting, *paying) if i is not None)
    if rebase is not None:
        dividends[rebase], splits[rebase] = 0, 1
    return Actions(dividends if dividends.any() else None, splits if (splits != 1).any() else None)


def describe(actions: Actions) -> str:
    """Such as "2 dividends and 1 split"."""
    dividends = 0 if actions.dividends is None else np.count_nonzero(actions.dividends)
    splits = 0 if actions.splits is None else np.count_nonzero(actions.splits != 1)
    counts = {"dividend": int(dividends), "split": int(splits)}
    return " and ".join(how_many(count, noun) for noun, count in counts.items() if count)


def _ratios(table: Table, index: int) -> Floats:
    """New units for an old one, written as a number or as `3:2`. None is 0, 1 or empty."""
    parts = table.words(index).str.replace(r"[- ]*(for|/)[- ]*", ":").str.split_exact(":", 1)
    new, old = (
        read_numbers(table.with_column(index, part), index) for part in parts.struct.unnest()
    )
    table.refuse_first((new < 0) | (old <= 0), f"{table.label(index)} is not the ratio of a split")
    ratios = np.nan_to_num(new / np.nan_to_num(old, nan=1))
    return np.where(ratios == 0, 1.0, ratios)


def _by_factor(table: Table, index: int, closes: Floats) -> Floats:
    """The adjusted close. Some vendors multiply by their factor, so it rises, and some divide."""
    factors = carry_forward(read_numbers(table, index))
    table.refuse_first(factors <= 0, f"{table.label(index)} is not above 0")
    steps = np.nan_to_num(np.diff(np.log(factors)))
    large = np.abs(steps) > np.log(_LEAST_SPLIT)  # The close itself shows which way a split goes.
    rises = -np.diff(closes)[large] @ steps[large] if large.any() else np.sign(steps).sum()
    return closes * factors if rises >= 0 else closes / factors


def _as_listed(
    table: Table, closes: Floats, cash: Floats, ratios: Floats, listed: str | None
) -> tuple[Floats, Floats]:
    """With no adjusted close, a split counts only if the close shows it."""
    rows = np.flatnonzero(ratios != 1)
    falls = closes[rows - 1] / closes[rows]
    # Some vendors give the old units for a new one.
    is_inverse = (np.abs(falls * ratios[rows] - 1) < 0.1) & (np.abs(np.log(falls)) > 0.3)
    ratios[rows[is_inverse]] **= -1
    shown = np.abs(falls - ratios[rows]) < np.abs(falls - 1)
    ratios[rows[~shown]] = 1
    if not cash.any() or listed == "separate" or (listed is None and shown.any()):
        return cash, ratios
    if listed is None:
        if not vendors.adjusts_its_close(table.names):
            raise table.error(
                "it lists dividends but has no adjusted close, so its close may or may not allow "
                "for them; give --dividends included or --dividends separate",
                int(cash.nonzero()[0][0]),
            )
        table.note(
            "took the close as adjusted for its dividends already, as yfinance writes it; "
            "if it is not, give --dividends separate"
        )
    return np.zeros(len(cash)), ratios


def _implied(
    closes: Floats, adjusted: Floats, cash: Floats, ratios: Floats
) -> tuple[Floats, Floats]:
    """What makes holding earn the adjusted return, in the listed amounts where those agree."""
    rounding = _rounding(adjusted)
    with np.errstate(divide="ignore", invalid="ignore"):
        factors = carry_forward(adjusted / closes)
        steps = np.append(1.0, factors[1:] / factors[:-1])
        noise = _SINGLE_PRECISION + 2 * rounding / np.abs(carry_forward(adjusted))
    stepped = np.abs(steps - 1) > noise
    shifts = np.nan_to_num(np.diff(carry_forward(adjusted - closes), prepend=np.nan))
    shifted = np.abs(shifts) > 2 * rounding + _SINGLE_PRECISION * np.abs(closes)
    dividends, splits = np.zeros(len(closes)), np.ones(len(closes))
    if shifted.sum() < stepped.sum() or (factors <= 0).any():  # It is adjusted by adding.
        return np.where(shifted, shifts, 0.0), splits
    for row in np.flatnonzero(stepped & np.isfinite(steps)):
        splits[row] = _split_in(steps[row], ratios[row], cash[row])
        rest = steps[row] / splits[row] - 1
        implied = closes[row] * rest if abs(rest) > noise[row] else 0.0
        agrees = abs(implied - cash[row]) <= 0.2 * cash[row] + noise[row] * closes[row]
        dividends[row] = cash[row] if agrees else implied
    return dividends, splits


def _split_in(step: float, listed: float, cash: float) -> float:
    """The split within one step of the adjustment, or 1."""
    if listed != 1 and abs(step - listed) < abs(step - 1):
        return listed
    size = max(step, 1 / step)
    if cash or size < _LEAST_SPLIT:
        return 1.0
    ratio = float(Fraction(size).limit_denominator(5 if size < 2 else 2))
    ratio = ratio if abs(size / ratio - 1) < 0.015 else size
    return ratio if step > 1 else 1 / ratio


def _rounding(values: Floats) -> float:
    """Half of the last decimal that is written, taking at least two."""
    known = values[~np.isnan(values)]
    fits = (places for places in range(2, 9) if np.array_equal(known.round(places), known))
    return 0.5 * 10.0 ** -next(fits, 9)
