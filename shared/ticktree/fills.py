"""What was really traded: a list of fills, and the samples that they are booked at."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ticktree.days import trading_days
from ticktree.durations import DAY
from ticktree.errors import InvalidInput
from ticktree.inputs import Column, nanoseconds, numbers


@dataclass(frozen=True)
class Fills:
    """One approach's fills, oldest first. Any number of them may lie between two prices.

    Each is booked at the first sample at or after its time. Where the prices have dates alone, it
    is booked at its own date. Each is one order, unless its quantity is 0.
    """

    # Datetimes, or integer nanoseconds since the epoch. May be `None` if `rows` is given.
    times: ArrayLike | None
    # Units bought, or below 0, sold.
    quantities: ArrayLike
    # The prices paid. NaN means the sample's price, with the modelled slippage and spread.
    prices: ArrayLike | None = None
    # Money paid on top of the data set's costs. A rebate is below 0, and NaN is none.
    fees: ArrayLike | None = None
    # The sample to book each fill at, counted from 0, in place of joining by time.
    rows: ArrayLike | None = None


class JoinedFills(NamedTuple):
    """Fills as whole columns, with the rows of the samples that they are booked at."""

    rows: NDArray[np.int64]
    quantities: NDArray[np.float64]
    prices: NDArray[np.float64]
    fees: NDArray[np.float64]
    times: NDArray[np.int64] | None = None

    def between(self, start: int, stop: int) -> "JoinedFills":
        """Those of some samples, with their rows counted from the first of these."""
        own = slice(*np.searchsorted(self.rows, (start, stop)))
        times = None if self.times is None else self.times[own]
        rows = self.rows[own] - start
        return JoinedFills(rows, self.quantities[own], self.prices[own], self.fees[own], times)

    def check_shape(self, samples: int, whose: str) -> None:
        """Refuse columns of unequal length, and rows that are not among the samples."""
        rows = self.rows
        for name, column in self._asdict().items():
            if column is not None and len(column) != len(self.quantities):
                raise InvalidInput(
                    f"The fills of {whose} have {len(self.quantities)} quantities"
                    f" but {len(column)} {name}."
                )
        if len(rows) and (rows[0] < 0 or rows[-1] >= samples or (rows[1:] < rows[:-1]).any()):
            raise InvalidInput(
                f"The rows of the fills of {whose} must not decrease, and must be from 0 to"
                f" {samples - 1}."
            )


def fill_times(fills: Fills, whose: str) -> NDArray[np.int64]:
    if fills.times is None:
        raise InvalidInput(f"The fills of {whose} need times.")
    times = nanoseconds(fills.times, f"The times of the fills of {whose}")
    if (back := np.flatnonzero(times[1:] < times[:-1])).size:
        raise InvalidInput(f"Fill {back[0] + 1} of {whose} is earlier than the fill before it.")
    return times


def _floats(values: Any, name: str, count: int, default: float) -> NDArray[np.float64]:
    if values is None:
        return np.full(count, default)
    return np.asarray(numbers(values, name), np.float64)


def _rows_by_time(
    times: NDArray[np.int64], sampled: Column | None, day_end: str | None, whose: str
) -> NDArray[np.int64]:
    if not len(times):
        return times
    if sampled is None or not len(sampled):
        raise InvalidInput(f"The fills of {whose} are joined by time, so the prices need times.")
    if int(times[-1]) - int(sampled[-1]) >= DAY:
        late = np.searchsorted(times, int(sampled[-1]) + DAY)
        raise InvalidInput(f"Fill {late} of {whose} is a day or more after the last price.")
    if not (sampled[0] % DAY or (sampled % DAY).any()):
        times = np.where(times % DAY, trading_days(times, day_end) * DAY, times)
        times = np.maximum.accumulate(times)
    # Of several samples at the very time of a fill, the last is the first that surely follows it.
    after = np.searchsorted(sampled, times, "right")
    at = after - (sampled[np.maximum(after - 1, 0)] == times)
    rows: NDArray[np.int64] = np.minimum(at, len(sampled) - 1)
    return rows


def join_fills(
    fills: Fills, sampled: Column | None, day_end: str | None, approach: str
) -> JoinedFills:
    """Give each fill its row among samples with these times."""
    whose = repr(approach)
    times = None if fills.times is None and fills.rows is not None else fill_times(fills, whose)
    if fills.rows is None:
        assert times is not None
        rows = _rows_by_time(times, sampled, day_end, whose)
    elif (rows := numbers(fills.rows, "rows")).size and rows.dtype.kind not in "iu":
        raise InvalidInput(f"The rows of the fills of {whose} must be whole numbers.")
    quantities = _floats(fills.quantities, "quantities", 0, 0.0)
    prices = _floats(fills.prices, "prices", len(quantities), np.nan)
    fees = _floats(fills.fees, "fees", len(quantities), 0.0)
    return JoinedFills(np.asarray(rows, np.int64), quantities, prices, fees, times)


class FillSamples(NamedTuple):
    """A sample for each fill of all approaches, and the same fills with their rows."""

    times: NDArray[np.int64]
    prices: NDArray[np.float64]
    fills: dict[str, JoinedFills]


def samples_of_fills(listed: dict[str, Fills]) -> FillSamples:
    """Where there are no other prices, the fills' own serve."""
    own = {}
    for approach, fills in listed.items():
        rows = np.zeros(len(fill_times(fills, repr(approach))), np.int64)
        own[approach] = join_fills(Fills(**vars(fills) | {"rows": rows}), None, None, approach)
        own[approach].check_shape(1, repr(approach))
        unpriced = np.isnan(own[approach].prices) & (own[approach].quantities != 0)
        if unpriced.any():
            raise InvalidInput(
                f"Fill {unpriced.argmax()} of {approach!r} has no price, and nor has the data set."
            )
    times = np.concatenate([each.times for each in own.values() if each.times is not None])
    order = np.argsort(times, kind="stable")
    prices = np.concatenate([each.prices for each in own.values()])[order]
    if not (priced := ~np.isnan(prices)).all():  # A fee alone has the price of the fill before.
        latest = np.where(priced, np.arange(len(prices)), priced.argmax())
        prices = prices[np.maximum.accumulate(latest)]
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    cuts = np.cumsum([len(each.rows) for each in own.values()])[:-1]
    rows_of = dict(zip(own, np.split(places, cuts), strict=True))
    return FillSamples(
        times[order], prices, {name: own[name]._replace(rows=rows_of[name]) for name in own}
    )
