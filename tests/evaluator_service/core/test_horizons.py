"""Look-ahead that is often wrong about the next move. Every market here is simulated."""

import numpy as np
import pytest

from evaluator_service.core.checkpoint import restore, save
from evaluator_service.core.dataset_state import DatasetState
from ticktree import Dataset
from ticktree.durations import DAY, MINUTE
from ticktree_lab import backtest, evaluate, simulated

ROWS = 1500


def walk(seed=0, rows=ROWS, drift=0.0):
    return 1000 + np.random.default_rng(seed).normal(drift, 1, rows).cumsum().round(1)


def later(prices, rows):
    return np.append(prices[rows:], np.full(rows, prices[-1]))


def earlier(prices, rows):
    return later(prices[::-1], rows)[::-1]


def mean_of_last(prices, rows):
    return np.mean([earlier(prices, age) for age in range(rows)], axis=0)


def objections(prices, positions, spacing=MINUTE):
    times = simulated.START_NS + spacing * np.arange(len(prices))
    return {report.objection for report in evaluate(prices, positions, times=times).reports}


@pytest.mark.parametrize("horizon", [2, 3, 5, 20, 60])
def test_positions_made_from_a_later_price_are_look_ahead(horizon):
    prices = walk()
    change = later(prices, horizon) - prices
    positions = {
        "sign": np.sign(change),
        "size": change,
        "long only": 1.0 * (change > 0),
        "after a flat start": np.sign(change) * (np.arange(ROWS) > 700),
    }
    assert objections(prices, positions) == {"look-ahead"}


@pytest.mark.parametrize("spacing", [MINUTE, DAY])
def test_a_slow_signal_that_is_one_row_early_is_look_ahead(spacing):
    prices = walk(1, 4000)
    signals = {f"mean {rows}": np.sign(prices - mean_of_last(prices, rows)) for rows in (5, 20, 50)}
    signals["momentum"] = np.sign(prices - earlier(prices, 20))
    signals["always long"] = 2 + np.sign(prices - earlier(prices, 1))
    assert objections(prices, signals, spacing) == {None}
    early = {name: later(signal, 1) for name, signal in signals.items()}
    assert objections(prices, early, spacing) == {"look-ahead"}


@pytest.mark.parametrize("rows", [60, 250, ROWS])
@pytest.mark.parametrize("drift", [0, 0.3, 1])
def test_honest_rules_are_not_accused(rows, drift):
    for seed in range(10):
        prices = walk(seed, rows, drift) + seed * np.sin(np.arange(rows) * np.pi / 10)
        positions = {"hold": np.ones(rows)}
        for span in (1, 2, 5, 20):
            trend = np.sign(prices - earlier(prices, span))
            positions |= {f"{span}": trend, f"long {span}": trend.clip(0), f"fade {span}": -trend}
        assert "look-ahead" not in objections(prices, positions, DAY)


@pytest.mark.parametrize("name", ["echo", "momentum", "three-step"])
@pytest.mark.parametrize("rows", [200, 600, 3000])
def test_orders_at_a_patterns_surest_moments_are_not_accused(name, rows):
    pattern = simulated.PATTERNS[name]
    for seed in range(8):
        moves = pattern.moves(rows, seed)
        positions = np.append(0, pattern.best_positions(moves, 0.1))
        assert "look-ahead" not in objections(simulated.from_moves(moves).prices, positions, DAY)


@pytest.mark.parametrize(
    "cycle", [[1] * 9 + [-1] * 9, [1, 1, -1, 1, -1, -1, 1, 1, -1, 1, -1, -1, -1, 1]]
)
def test_a_market_that_repeats_itself_can_be_known_in_advance(cycle):
    moves = np.resize(cycle, 4000)
    prices = 1000.0 + moves.cumsum()
    assert objections(prices, later(moves, 1)) == {None}
    styles = backtest(prices, cost_bps=0.1, threshold_bps=1).styles
    assert "look-ahead" not in {style.report.objection for style in styles.values()}


def test_the_evidence_does_not_depend_on_batches_or_checkpoints():
    prices = walk(2, 700)
    positions = {"peek": np.sign(later(prices, 5) - prices), "past": prices - earlier(prices, 5)}
    market, samples = Dataset("x", prices, positions).split()
    whole, parts = DatasetState(market), DatasetState(market)
    whole.add(samples)
    for start, stop in zip([0, 1, 30, 31, 200], [1, 30, 31, 200, 700], strict=True):
        parts.add(samples[start:stop])
        parts = restore(market, save(parts))
    assert save(parts) == save(whole)
