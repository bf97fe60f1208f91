"""Runs vectorbt and backtesting.py on simulated bars, and prints their fills and results as JSON.

`studies.fills` starts this in an environment that has them. It imports nothing of Ticktree.
"""

import json
import sys
from typing import Any

import numpy as np
import pandas as pd
import vectorbt
from backtesting import Backtest, Strategy

BARS = 500
CASH = 1e7


def simulated_bars(rng: np.random.Generator) -> Any:
    close = 100 * np.exp(rng.normal(0, 0.01, BARS).cumsum())
    open_ = np.append(100, close[:-1]) * (1 + rng.normal(0, 0.003, BARS))
    high = np.maximum(open_, close) * (1 + rng.uniform(0, 0.01, BARS))
    low = np.minimum(open_, close) * (1 - rng.uniform(0, 0.01, BARS))
    columns = {"Open": open_, "High": high, "Low": low, "Close": close}
    return pd.DataFrame(columns, pd.date_range("2024-01-01", periods=BARS)).round(2)


def by_vectorbt(bars: Any, rng: np.random.Generator) -> dict[str, Any]:
    """Random orders that add, trim and reverse, with slippage and two kinds of fee."""
    sizes = np.where(rng.random(BARS) < 0.4, rng.integers(-3, 4, BARS), np.nan)
    portfolio = vectorbt.Portfolio.from_orders(
        bars["Close"],
        sizes,
        size_type="targetamount",
        price=bars["Open"],
        fees=0.001,
        fixed_fees=0.5,
        slippage=0.0005,
        init_cash=CASH,
    )
    orders = portfolio.orders.values
    quantities = np.where(orders["side"] == 0, orders["size"], -orders["size"])
    return {
        "fills": [orders["idx"], quantities, orders["price"], orders["fees"]],
        "gain": portfolio.value().to_numpy() - CASH,
        "trade_gains": portfolio.positions.values["pnl"],
    }


def by_backtesting(bars: Any, rng: np.random.Generator) -> dict[str, Any]:
    """Random entries with a stop and a target, which often close within the bar of the entry."""

    class RandomEntries(Strategy):  # type: ignore[misc]
        def init(self) -> None:
            pass

        def next(self) -> None:
            price, size = self.data.Close[-1], int(rng.integers(1, 50))
            if len(self.data) > BARS - 5:
                self.position.close()
            elif not self.position and rng.random() < 0.5:
                if rng.random() < 0.5:
                    self.buy(size=size, sl=price * 0.985, tp=price * 1.01)
                else:
                    self.sell(size=size, sl=price * 1.015, tp=price * 0.99)

    result = Backtest(bars, RandomEntries, cash=CASH, commission=0.001).run()
    trades = result["_trades"]

    def in_turn(entry: Any, exit_: Any) -> Any:
        return np.column_stack([entry, exit_]).ravel()

    quantities = in_turn(trades["Size"], -trades["Size"])
    prices = in_turn(trades["EntryPrice"], trades["ExitPrice"])
    rows = in_turn(trades["EntryBar"], trades["ExitBar"])
    return {
        "fills": [rows, quantities, prices, 0.001 * np.abs(quantities) * prices],
        "gain": result["_equity_curve"]["Equity"].to_numpy() - CASH,
        "trade_gains": trades["PnL"].to_numpy(),
    }


if __name__ == "__main__":
    for seed in range(int(sys.argv[1])):
        for peer, run in (("vectorbt", by_vectorbt), ("backtesting.py", by_backtesting)):
            rng = np.random.default_rng(seed)
            bars = simulated_bars(rng)
            outcome = {"peer": peer, "prices": bars["Close"].to_numpy()} | run(bars, rng)
            print(json.dumps(outcome, default=np.ndarray.tolist))
