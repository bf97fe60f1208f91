"""Trade statistics and drawdown from vectorbt's Rust kernels, without its Portfolio objects.

Turning positions into orders is not timed. Positions are −1, 0 or 1, so its exit trades are
whole trades. It gives no c_I, bounds, Sharpe ratio or rating.
"""

from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from vectorbt.generic.dispatch import get_drawdowns
from vectorbt.portfolio import dispatch as kernels

from benchmarks.workers.pipe import serve

CASH = np.array([1e6])
ONE_GROUP = np.array([1])


class Orders(NamedTuple):
    prices: Any
    positions: Any
    sizes: Any
    paid: Any
    fees: Any


def _orders(prices: Any, positions: Any, commission: float, cost_bps: float) -> Orders:
    """One flat bar comes first, so that a drawdown can start at a gain of 0."""
    prices, positions = np.append(prices[0], prices), np.append(0.0, positions)
    changes = np.diff(positions, prepend=0.0)
    fees = (commission + 1e-4 * cost_bps * prices) * np.abs(changes)
    columns = prices, positions, np.where(changes == 0, np.nan, changes), prices, fees
    return Orders(*(column.reshape(-1, 1) for column in columns))


def _score(given: Orders) -> dict[str, float]:
    shape = given.prices.shape
    orders, _ = kernels.simulate_from_orders(
        shape,
        ONE_GROUP,
        CASH,
        np.zeros(shape, np.int64),
        size=given.sizes,
        price=given.paid,
        fixed_fees=given.fees,
        engine="rust",
    )
    column_map = np.arange(len(orders)), np.array([len(orders)])
    gains = kernels.get_exit_trades(orders, given.prices, column_map, engine="rust")["pnl"].copy()
    flow = kernels.cash_flow(shape, orders, column_map, False, engine="rust")
    held = kernels.asset_value(given.prices, given.positions, engine="rust")
    value = kernels.value(kernels.cash(flow, CASH, engine="rust"), held, engine="rust")
    falls = get_drawdowns(value, engine="rust")
    return {
        "net_profit": gains.sum(),
        "trades": len(gains),
        "gross_profit": np.maximum(gains, 0).sum(),
        "gross_loss": np.minimum(gains, 0).sum(),
        "max_drawdown": (value[falls["peak_idx"]] - value[falls["valley_idx"]]).max(initial=0),
    }


class Scorer:
    def prepare(self, file: str, commission: float, cost_bps: float) -> None:
        """The file holds `prices`, and `positions` with one row for each approach."""
        with np.load(file) as arrays:
            self._prices, self._approaches = arrays["prices"], arrays["positions"]
        self._costs = commission, cost_bps

    def score(self) -> list[float]:
        seconds, self._scores = 0.0, []
        for positions in self._approaches:
            given = _orders(self._prices, positions, *self._costs)
            start = perf_counter()
            self._scores.append(_score(given))
            seconds += perf_counter() - start
        return [seconds]

    def prepare_fills(self, file: str) -> None:
        """The file holds `prices`, and at each a fill's `quantities`, price `paid` and `fees`."""
        with np.load(file) as arrays:
            prices, sizes, paid, fees = (
                arrays[n] for n in ("prices", "quantities", "paid", "fees")
            )
        firsts = prices[0], 0.0, np.nan, prices[0], 0.0
        columns = zip(firsts, (prices, sizes.cumsum(), sizes, paid, fees), strict=True)
        self._fills = Orders(*(np.append(*pair).reshape(-1, 1) for pair in columns))

    def score_fills(self) -> list[float]:
        start = perf_counter()
        self._scores = [_score(self._fills)]
        return [perf_counter() - start]

    def scores(self) -> list[dict[str, float]]:
        return self._scores


scorer = Scorer()
serve(scorer.prepare, scorer.score, scorer.prepare_fills, scorer.score_fills, scorer.scores)
