"""The gains by day that the tests of luck take, kept as the samples are booked."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evaluator_service.core.arithmetic import Floats, Integers
from evaluator_service.core.dataset_state import DatasetState
from evaluator_service.core.portfolio_rows import FinalRows
from ticktree.jit import kernel

# A market's volatility is taken to be steady for so many periods.
_SEASON = 125


class PeriodGains(NamedTuple):
    """A matrix of days × approaches, and each approach's sum of squared gains of single samples."""

    gains: Floats
    variation: Floats


class GainsTable(NamedTuple):
    """One data set's gains against each rival: staying flat, holding, and a named approach."""

    periods: Integers
    over_flat: PeriodGains
    over_holding: PeriodGains
    over_other: PeriodGains


@kernel
def _sum_periods(
    curves: Floats,
    positions: Floats,
    moves: Floats,
    starts: Integers,
    last: Floats,
    sums: Floats,
    out: Floats,
) -> None:
    """Fill in `out` with each part's last G, Σ u and Σ u², and add to `sums`.

    `last` has the rows G and u of the sample before, and `sums` the rows Σ g² and Σ g·move.
    """
    for approach in range(len(curves)):
        curve, taken = curves[approach], positions[approach]
        level, held = last[0, approach], last[1, approach]
        squares, products = sums[0, approach], sums[1, approach]
        for part in range(len(starts) - 1):
            exposure = exposure_squares = 0.0
            for row in range(np.uint64(starts[part]), np.uint64(starts[part + 1])):
                gain = curve[row] - level
                squares += gain * gain
                products += gain * moves[row]
                exposure += held
                exposure_squares += held * held
                level, held = curve[row], taken[row]
            out[0, part, approach] = level
            out[1, part, approach], out[2, part, approach] = exposure, exposure_squares
        last[0, approach], last[1, approach] = level, held
        sums[0, approach], sums[1, approach] = squares, products


def period_starts(periods: Integers) -> Integers:
    """The rows at which a column that never decreases takes a new value, the first among them."""
    return np.flatnonzero(np.concatenate(([True], periods[1:] != periods[:-1])))


def squared_leads(curves: Floats, before: Floats, other: int) -> Floats:
    """Each approach's sum of squared differences from one approach's gains of single samples."""
    steps = np.diff(curves - curves[other], prepend=(before - before[other])[:, None])
    return np.asarray(np.einsum("ij,ij->i", steps, steps))


class GainsRecorder:
    """Follows one data set's curves. `other` is the place of an approach to compare with."""

    def __init__(self, approaches: int, other: int | None = None) -> None:
        self._other = other
        self._last, self._sums = np.zeros((2, 2, approaches))
        self._lead_squares = np.zeros(approaches)
        self._periods: list[Integers] = []
        # By period: the market's samples, Σ move and Σ move², and the approaches' G, Σ u, Σ u².
        self._market: list[Floats] = []
        self._approaches: list[Floats] = []

    def add(self, rows: FinalRows, periods: Integers) -> int:
        """Take the next samples, with the period of each, and return how many periods are new."""
        curves, positions, moves = rows.curves, rows.positions, rows.moves
        starts = period_starts(periods)
        periods = periods[starts]
        if self._other is not None:
            self._lead_squares += squared_leads(curves, self._last[0], self._other)
        bounds = np.append(starts, len(moves))
        own = np.empty((3, len(starts), len(curves)))
        _sum_periods(curves, positions, moves, bounds, self._last, self._sums, own)
        market = np.array(
            [np.diff(bounds), np.add.reduceat(moves, starts), np.add.reduceat(moves**2, starts)]
        )
        if not self._periods:
            market[0, 0] -= 1  # No move leads to the first sample.
        elif self._periods[-1][-1] == periods[0]:
            self._market[-1][:, -1] += market[:, 0]
            self._approaches[-1][0, -1] = own[0, 0]
            self._approaches[-1][1:, -1] += own[1:, 0]
            periods, market, own = periods[1:], market[:, 1:], own[:, 1:]
        if len(periods):
            self._periods.append(periods)
            self._market.append(market)
            self._approaches.append(own)
        return len(periods)

    def table(self, state: DatasetState) -> GainsTable:
        """`state` booked these samples. Amounts within its tolerances are rounding, and are 0."""
        market, own = (np.concatenate(parts, axis=1) for parts in (self._market, self._approaches))
        (samples, moves, move_squares), (levels, exposures, _) = market, own
        gains = np.diff(levels, axis=0, prepend=0.0)
        count = max(samples.sum(), 1)
        usual, drift = exposures.sum(axis=0) / count, moves.sum() / count
        # Each day's part of Σ (u − ū)·(move − drift), less costs. The term with the drift sums to
        # 0, but without it a position that is nearly always ū would show the drift as its own.
        timing, excess = gains - np.outer(moves, usual), exposures - np.outer(samples, usual)
        # A market that compounds drifts fastest when it is dearest, which is no credit to whoever
        # holds more of it late. Each approach faces the drift that explains more of its gain.
        compounding = _compounding_drift(samples, moves, state)
        drifts = np.where((compounding - drift) @ excess > 0, compounding[:, None], drift)
        timing -= drifts * excess
        squares, products = self._sums
        timing_squares = np.maximum(
            squares - 2 * usual * products + usual**2 * move_squares.sum(),
            _variance_of_blind_timing(market, own, usual),
        )
        leads = gains[:, :0] if self._other is None else gains - gains[:, [self._other]]
        noise = state.ledgers["tolerance"]
        lead_noise = 0.0 if self._other is None else noise + noise[self._other]
        return GainsTable(
            np.concatenate(self._periods),
            PeriodGains(_settled(gains, noise), squares),
            PeriodGains(_settled(timing, noise), timing_squares),
            PeriodGains(_settled(leads, lead_noise), self._lead_squares),
        )


def _compounding_drift(samples: Floats, moves: Floats, state: DatasetState) -> Floats:
    """Each period's gain of one unit in a sample, if that is in proportion to the unit's value."""
    market = state.market_state[0]
    last_value = state.market.costs.point_value * market["last_price"] * market["split_factor"]
    values = last_value - np.cumsum(moves[::-1])[::-1]
    if values.min() <= 0:
        values = np.ones_like(values)
    return np.asarray(values * (moves.sum() / (samples @ values or 1.0)))


def _variance_of_blind_timing(market: Floats, own: Floats, usual: Floats) -> Floats:
    """The variance of Σ (u − ū)·move if the positions met the moves of their season at random.

    It counts the crashes that an approach missed by luck, which its own gains cannot show.
    """
    periods = market.shape[1]
    seasons = max(periods // _SEASON, 1)
    starts = np.arange(seasons) * periods // seasons
    samples, moves, move_squares = np.add.reduceat(market, starts, axis=1)
    exposures, exposure_squares = np.add.reduceat(own[1:], starts, axis=1)
    count = np.maximum(samples, 1)
    spread = exposure_squares - 2 * usual * exposures + np.outer(samples, usual**2)
    return np.asarray(np.maximum((move_squares / count - (moves / count) ** 2) @ spread, 0.0))


def _settled(gains: Floats, tolerances: Floats | float) -> Floats:
    return np.where(np.abs(gains) > tolerances, gains, 0.0)


def add_up(tables: Sequence[GainsTable], weights: Sequence[float]) -> GainsTable:
    """The sum over data sets, joined by period. The variations add up as if independent."""
    periods = np.unique(np.concatenate([table.periods for table in tables]))
    places = [np.searchsorted(periods, table.periods) for table in tables]

    def total(parts: list[PeriodGains]) -> PeriodGains:
        gains = np.zeros((len(periods), parts[0].gains.shape[1]))
        variation = np.zeros_like(parts[0].variation)
        for part, rows, weight in zip(parts, places, weights, strict=True):
            gains[rows] += weight * part.gains
            variation += weight**2 * part.variation
        return PeriodGains(gains, variation)

    return GainsTable(
        periods,
        total([table.over_flat for table in tables]),
        total([table.over_holding for table in tables]),
        total([table.over_other for table in tables]),
    )


def as_joined(total: GainsTable, squares: Floats, lead_squares: Floats) -> GainsTable:
    """A sum with the variations that its markets really had together, hedges and all."""
    apart = total.over_flat.variation
    ratio = np.divide(squares, apart, out=np.ones_like(apart), where=apart > 0)
    return GainsTable(
        total.periods,
        PeriodGains(total.over_flat.gains, squares),
        PeriodGains(total.over_holding.gains, ratio * total.over_holding.variation),
        PeriodGains(total.over_other.gains, lead_squares),
    )


def columns_of(tables: Sequence[GainsTable]) -> GainsTable:
    """The approaches of several tables of the same periods, side by side."""
    rivals = zip(*(table[1:] for table in tables), strict=True)
    joined = (PeriodGains(*map(np.hstack, zip(*rival, strict=True))) for rival in rivals)
    return GainsTable(tables[0].periods, *joined)


def column_of(table: GainsTable, approach: int) -> GainsTable:
    one = slice(approach, approach + 1)
    return GainsTable(
        table.periods, *(PeriodGains(gains[:, one], each[one]) for gains, each in table[1:])
    )
