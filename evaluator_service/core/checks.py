"""Checks a block's columns, and gives them the one form that the kernels are compiled for."""

from typing import Any

import numpy as np

from evaluator_service.core.arithmetic import (
    TOLERANCE,
    Floats,
    Integers,
    largest_magnitude,
    largest_of,
)
from evaluator_service.core.limits import MAX_MAGNITUDE, MAX_SPLIT
from evaluator_service.core.records import FillLists
from ticktree.datasets import Column, Market, Samples
from ticktree.errors import InvalidInput
from ticktree.fills import JoinedFills
from ticktree.inputs import SURELY_NANOSECONDS
from ticktree.jit import step
from ticktree.times import check_unit

NO_INTEGERS = np.empty(0, np.int64)
NO_FLOATS = np.empty(0)
NO_MATRIX = np.empty((0, 0))
NO_LISTS = FillLists(NO_INTEGERS, NO_INTEGERS, NO_FLOATS, NO_FLOATS, NO_FLOATS, NO_FLOATS)


@step
def are_sound(prices: Floats, times: Integers) -> bool:
    """Whether `BlockChecks.largest` and `BlockChecks.order` would pass these."""
    steps_back = 0
    for row in range(len(times) - 1):
        steps_back += times[row + 1] < times[row]
    return steps_back == 0 and largest_of(prices) <= MAX_MAGNITUDE


def allowed_magnitude(limit: float | None) -> float:
    return MAX_MAGNITUDE if limit is None else limit * (1 + TOLERANCE)


def native(values: Any, kind: type = np.float64) -> Any:
    """A plain, contiguous and writable array of one type, copied only if need be."""
    array: Column = np.asarray(values, kind)
    return array if array.flags.carray else array.copy()


class BlockChecks:
    """Errors name a sample by its place in the whole data set, where this block is at `first`."""

    def __init__(self, market: Market, first: int) -> None:
        self._market, self._first = market, first

    def _refuse(self, what: str, value: float, limit: float | None = None) -> InvalidInput:
        cause = "not a finite number"
        if np.isfinite(value):
            cause = (
                f"beyond the position_limit of {limit}" if limit else f"beyond ±{MAX_MAGNITUDE:g}"
            )
        return InvalidInput(
            f"{what} in data set {self._market.name!r} is {value}, which is {cause}."
        )

    def largest(self, name: str, values: Floats, limit: float | None = None) -> float:
        """Return the largest magnitude in a column, or in a row for each approach."""
        allowed = allowed_magnitude(limit)
        largest = largest_magnitude(values.reshape(-1))
        if largest <= allowed:
            return largest
        row, *approach = np.argwhere(~(np.abs(values.T) <= allowed))[0]
        whose = f" of approach {self._market.approaches[approach[0]]!r}" if approach else ""
        raise self._refuse(f"{name}[{self._first + row}]{whose}", values[*approach, row], limit)

    def with_gaps(self, name: str, column: Column) -> Floats:
        """A column in which NaN means that there is none."""
        values: Floats = native(column)
        if not largest_magnitude(values.reshape(-1)) <= MAX_MAGNITUDE:
            self.largest(name, np.where(np.isnan(values), 0.0, values))
        return values

    def payments(self, name: str, column: Column | None) -> Floats:
        return NO_FLOATS if column is None else np.nan_to_num(self.with_gaps(name, column)) + 0.0

    def splits(self, column: Column) -> Floats:
        """Ratios, with 1 for no split."""
        ratios = np.nan_to_num(self.with_gaps("splits", column))
        ratios[ratios == 0] = 1.0
        if (wrong := np.flatnonzero((ratios < 1 / MAX_SPLIT) | (ratios > MAX_SPLIT))).size:
            raise InvalidInput(
                f"splits[{self._first + wrong[0]}] in data set {self._market.name!r} is"
                f" {ratios[wrong[0]]}, which is no number of new units for each old one."
            )
        return ratios

    def times(self, column: Column | None, were_timed: bool, last_time: int) -> Integers:
        where = f"data set {self._market.name!r}"
        if self._first and were_timed != (column is not None):
            raise InvalidInput(
                f"times must be given for every sample of {where} or for none,"
                f" and that changes at sample {self._first}."
            )
        if column is None:
            return NO_INTEGERS
        times: Integers = native(column, np.int64)
        if times[0] < SURELY_NANOSECONDS or (self._first and times[0] < last_time):
            check_unit(times, f"times of {where}", self._first)
        if self._first and times[0] < last_time:
            raise self._goes_back(0)
        return times

    def order(self, times: Integers) -> None:
        if (goes_back := times[1:] < times[:-1]).any():
            check_unit(times, f"times of data set {self._market.name!r}", self._first)
            raise self._goes_back(1 + int(goes_back.argmax()))

    def _goes_back(self, row: int) -> InvalidInput:
        return InvalidInput(
            f"times[{self._first + row}] in data set {self._market.name!r} is earlier than the"
            " time before it."
        )

    def fill_prices(self, block: Samples) -> Floats:
        columns = [None if isinstance(each, JoinedFills) else each for each in block.fills]
        if all(column is None for column in columns):
            return NO_MATRIX
        none = np.full(len(block), np.nan)
        matrix = np.array([none if column is None else column for column in columns], np.float64)
        return self.with_gaps("fills", matrix)

    def fill_lists(self, block: Samples, times: Integers, held: Floats) -> FillLists:
        """`times` is empty unless it matters how long before its sample a fill came."""
        listed = {
            place: self._checked(fills, self._market.approaches[place], held[place])
            for place, fills in enumerate(block.fills)
            if isinstance(fills, JoinedFills)
        }
        if not listed:
            return NO_LISTS
        spans, start, leads = np.full((len(block.fills), 2), -1), 0, [NO_FLOATS]
        for place, fills in listed.items():
            spans[place] = start, (start := start + len(fills.rows))
            if len(times):
                sampled = times[fills.rows]
                leads.append(native(0 * sampled if fills.times is None else sampled - fills.times))

        def joined(name: str, kind: type = np.float64) -> Any:
            parts = [getattr(fills, name) for fills in listed.values()]
            return native(parts[0] if len(parts) == 1 else np.concatenate(parts), kind)

        columns = joined("rows", np.int64), joined("quantities"), joined("prices"), joined("fees")
        return FillLists(spans.reshape(-1), *columns, np.concatenate(leads))

    def _checked(self, fills: JoinedFills, approach: str, held: float) -> JoinedFills:
        def check(what: str, values: Floats, may_be_empty: bool, limit: float | None) -> None:
            # A running sum is further from its decimal value than one position is.
            allowed = MAX_MAGNITUDE if limit is None else limit * (1 + 1e-9)
            if largest_magnitude(native(values)) <= allowed:
                return
            is_wrong = np.abs(values) > allowed if may_be_empty else ~(np.abs(values) <= allowed)
            if (wrong := np.flatnonzero(is_wrong)).size:
                row = self._first + fills.rows[wrong[0]]
                fill = f"The {what} a fill of {approach!r} at sample {row}"
                raise self._refuse(fill, values[wrong[0]], limit)

        if fills.times is not None:
            check_unit(fills.times, f"The time of a fill of {approach!r}")
        check("quantity of", fills.quantities, False, None)
        check("price of", fills.prices, True, None)
        check("fee of", fills.fees, True, None)
        if (limit := self._market.position_limit) is not None:
            check("position after", held + np.cumsum(fills.quantities), False, limit)
        return fills
