"""The figures of docs/models.md: the models' skill and the cost-aware style's gains.

    python studies/model_scores.py [DATA]

DATA holds intraday/ and futures/. Without it, only the simulated markets are run. Forecasts and
positions come from the service's own engine, and the log losses are recomputed here from them.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from predictor_service.core.instrument import Instrument
from predictor_service.core.symbols import FLAT, NO_SYMBOL
from ticktree.jit import kernel
from ticktree.settings import Settings
from ticktree.ticks import Ticks
from ticktree_lab import simulated
from ticktree_lab.files import read_prices

Floats = NDArray[np.float64]
Symbols = NDArray[np.int64]

CTW_DEPTH = 8
# Each market's file and options. Where no threshold is given, the instrument warms up.
GOAL_MARKETS: dict[str, dict[str, Any]] = {
    "intraday/USDJPY_1m.csv.gz": {"bar": "2m", "threshold_bps": 0.5},
    "intraday/SPXUSD_1m.csv.gz": {"bar": "2m", "threshold_bps": 0.9},
    "intraday/XAUUSD_1m.csv.gz": {"bar": "2m", "threshold_bps": 0.75},
    "intraday/EURUSD_1m.csv.gz": {"bar": "2m", "threshold_bps": 0.5},
}
OTHER_MARKETS: dict[str, dict[str, Any]] = {
    "intraday/BTCUSDT_5m.csv.gz": {"bar": "5m"},
    "intraday/YNDX_1m.csv.gz": {"bar": "2m"},
    "intraday/IBM_1h.csv.gz": {},
    "intraday/IBM_5m.csv.gz": {"bar": "5m"},
    "intraday/ES_trades.csv.gz": {},
    "intraday/USDJPY_1m_bidask.csv.gz": {"bar": "2m"},
}
FUTURES: dict[str, dict[str, Any]] = {
    f"futures/{name}.csv": {"unit": "price"} for name in ("COCOA", "CRUDE_W", "JPY", "US5", "WHEAT")
}
REAL_COSTS_BPS = (0.1, 1.0)

BARS = 100_000
NOISE_SEEDS = range(100, 150)
NOISE_COSTS_BPS = (0.01, 1.0)
PATTERN_SEEDS = range(100, 105)
# With no quotes a reversal is taken for bounce, so it gets quotes that cost next to nothing.
QUOTED_PATTERNS, QUOTED_SPREAD = ("reversal",), 1e-9
PATTERN_COSTS_BPS = {
    "one-step": (0.5, 1.0, 3.0),
    "reversal": (0.5, 1.0, 2.0),
    "faint": (0.1, 0.3),
    "momentum": (1.0, 3.0, 6.0),
    "echo": (1.0, 2.0, 4.0),
    "three-step": (1.0, 2.0, 4.0),
    "one-sided": (1.0, 3.0),
}


class Run(NamedTuple):
    """For each accepted tick: its price and symbol, and the forecast and position after it."""

    prices: Floats
    symbols: Symbols
    forecasts: Floats
    positions: Floats
    calibration_error: float
    direction_hit_rate: float


def run(ticks: Ticks, **options: Any) -> Run:
    instrument = Instrument(Settings.from_options(**{"cost_bps": 0, **options}))
    rows = instrument.observe(ticks)
    decisions, scores = rows["decision"], instrument.describe().lifetime_scores
    return Run(
        decisions["price"],
        rows["symbol"].astype(np.int64),
        np.column_stack([decisions[name] for name in ("p_down", "p_flat", "p_up")]),
        decisions["position"],
        scores.calibration_error,
        scores.direction_hit_rate,
    )


@kernel
def weighted_contexts(symbols: Symbols) -> Floats:
    """The forecasts of context-tree weighting (Willems, Shtarkov and Tjalkens), as a yardstick."""
    nodes = (3 ** (CTW_DEPTH + 1) - 1) // 2
    counts = np.zeros((nodes, 3))
    log_odds = np.zeros(nodes)  # of a node's own estimate against its children's
    path = np.zeros(CTW_DEPTH + 1, np.int64)
    own, weighted = np.zeros((CTW_DEPTH + 1, 3)), np.zeros((CTW_DEPTH + 1, 3))
    forecasts = np.zeros((len(symbols), 3))
    depth = 0
    for index, symbol in enumerate(symbols):
        if symbol == NO_SYMBOL:
            depth = 0
        else:
            for level in range(depth + 1):
                counts[path[level], symbol] += 1
                if level < depth:
                    ratio = own[level, symbol] / weighted[level + 1, symbol]
                    log_odds[path[level]] += np.log(ratio)
            depth = min(depth + 1, CTW_DEPTH)
            for level in range(depth, 0, -1):
                path[level] = 3 * path[level - 1] + 1 + symbol
        for level in range(depth, -1, -1):
            own[level] = (counts[path[level]] + 0.5) / (counts[path[level]].sum() + 1.5)
            weighted[level] = own[level]
            if level < depth:
                deeper = 1 / (1 + np.exp(min(log_odds[path[level]], 700.0)))
                weighted[level] += deeper * (weighted[level + 1] - own[level])
        forecasts[index] = weighted[0]
    return forecasts


def skill(symbols: Symbols, forecasts: Floats, start: float = 0.5) -> tuple[float, float]:
    """Millibits a move saved against running frequencies, in all and on "does it move?"."""
    seen = np.cumsum(symbols[:, None] == np.arange(3), axis=0) + 1.0
    frequencies = seen / seen.sum(axis=1, keepdims=True)
    before = np.flatnonzero(symbols[1:] != NO_SYMBOL)
    before = before[before >= start * len(symbols)]
    outcomes = symbols[before + 1]
    whole = forecasts[before, outcomes] / frequencies[before, outcomes]
    moved = (1 - forecasts[before, FLAT]) / (1 - frequencies[before, FLAT])
    whether = np.where(outcomes == FLAT, whole, moved)
    return 1000 * np.log2(whole).mean(), 1000 * np.log2(whether).mean()


def gains_bps(prices: Floats, positions: Floats, cost_bps: float) -> Floats:
    moves = 1e4 * np.diff(prices) / prices[:-1]
    traded = np.abs(np.diff(positions, prepend=0))
    return np.asarray(np.append(0.0, positions[:-1] * moves) - cost_bps * traded)


def trades(positions: Floats) -> int:
    return int(np.count_nonzero(np.diff(positions, prepend=0) * positions))


def print_table(title: str, header: Sequence[str], rows: Iterator[Sequence[str]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def read_ticks(path: Path) -> Ticks:
    file = read_prices(path)
    assert file.times_ns is not None
    return Ticks.of(file.times_ns, file.prices, bids=file.bids, asks=file.asks)


def short_name(file: str) -> str:
    return Path(file).name.partition(".")[0]


def market_rows(folder: Path, markets: dict[str, dict[str, Any]]) -> Iterator[Sequence[str]]:
    savings = []
    for file, options in markets.items():
        ticks = read_ticks(folder / file)
        mixture, paper = run(ticks, **options), run(ticks, model="lz78", **options)
        whole, whether = skill(mixture.symbols, mixture.forecasts)
        savings.append(
            (
                skill(paper.symbols, paper.forecasts)[0],
                skill(mixture.symbols, weighted_contexts(mixture.symbols))[0],
                *(whole, whether, whole - whether),
            )
        )
        yield (
            short_name(file),
            *(f"{saving:.1f}" for saving in savings[-1]),
            f"{mixture.direction_hit_rate:.1%}",
            f"{mixture.calibration_error:.2%}",
        )
    yield "mean", *(f"{saving:.1f}" for saving in np.mean(savings, axis=0)), "", ""


def real_trading_rows(folder: Path) -> Iterator[Sequence[str]]:
    for file, options in (GOAL_MARKETS | OTHER_MARKETS).items():
        ticks, cells = read_ticks(folder / file), []
        for cost in REAL_COSTS_BPS:
            result = run(ticks, cost_bps=cost, **options)
            gain = gains_bps(result.prices, result.positions, cost).sum()
            late = gains_bps(result.prices, np.append(0.0, result.positions[:-1]), cost).sum()
            cells += [f"{trades(result.positions):,}", f"{gain:,.0f}", f"{late:,.0f}"]
        yield short_name(file), *cells


def run_simulated(market: simulated.SimulatedBars, quoted: bool = False, **options: Any) -> Run:
    times, prices = market
    half = QUOTED_SPREAD / 2 * prices
    quotes = {"bids": prices - half, "asks": prices + half} if quoted else {}
    return run(Ticks.of(times, prices, **quotes), threshold_bps=simulated.THRESHOLD_BPS, **options)


def noise_rows() -> Iterator[Sequence[str]]:
    markets = [simulated.noise(BARS, seed) for seed in NOISE_SEEDS]
    for model in ("mixture", "lz78"):
        savings, counts = [], dict.fromkeys(NOISE_COSTS_BPS, 0)
        for market in markets:
            for cost in NOISE_COSTS_BPS:
                result = run_simulated(market, model=model, cost_bps=cost)
                counts[cost] += trades(result.positions)
            savings.append(skill(result.symbols, result.forecasts, start=0.0)[0])
        yield model, f"{np.mean(savings):.2f}", f"{min(savings):.2f}", *map(str, counts.values())


def pattern_rows() -> Iterator[Sequence[str]]:
    for name, costs in PATTERN_COSTS_BPS.items():
        pattern = simulated.PATTERNS[name]
        walks = [pattern.moves(BARS - 1, seed) for seed in PATTERN_SEEDS]
        for cost in costs:
            best, mixture, paper = np.zeros((3, BARS))
            for moves in walks:
                market = simulated.from_moves(moves)
                knowing = np.append(0.0, pattern.best_positions(moves, cost))
                best += gains_bps(market[1], knowing, cost)
                for total, model in ((mixture, "mixture"), (paper, "lz78")):
                    quoted = name in QUOTED_PATTERNS
                    positions = run_simulated(market, quoted, model=model, cost_bps=cost).positions
                    total += gains_bps(market[1], positions, cost)
            yield (
                *(name, f"{cost:g}", f"{best.mean() / len(walks):.2f}"),
                f"{mixture.sum() / best.sum():.0%}",
                f"{mixture[BARS // 2 :].sum() / best[BARS // 2 :].sum():.0%}",
                f"{paper.sum() / best.sum():.0%}",
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    folder = parser.parse_args().data
    if folder is not None:
        header = ("Market", "lz78", "CTW", "mixture", "moves?", "which way?")
        for markets in (GOAL_MARKETS, OTHER_MARKETS, FUTURES):
            print_table(
                "Millibits a move saved in the second half",
                (*header, "Direction right", "Calibration error"),
                market_rows(folder, markets),
            )
        columns = [(f"Trades at {cost:g} bp", "Gain", "One bar late") for cost in REAL_COSTS_BPS]
        print_table(
            "The cost-aware style: gains in bps after costs",
            ("Market", *(name for names in columns for name in names)),
            real_trading_rows(folder),
        )
    print_table(
        f"Simulated noise: {len(NOISE_SEEDS)} runs of {BARS:,} bars",
        ("Model", "Mean skill", "Worst", *(f"Trades at {cost:g} bp" for cost in NOISE_COSTS_BPS)),
        noise_rows(),
    )
    print_table(
        f"Simulated patterns: {len(PATTERN_SEEDS)} runs of {BARS:,} bars",
        ("Pattern", "Cost, bp", "Best, bp a bar", "mixture", "second half", "lz78"),
        pattern_rows(),
    )


if __name__ == "__main__":
    main()
