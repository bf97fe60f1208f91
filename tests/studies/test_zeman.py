"""The stand-in trading rule and the tables, on simulated prices."""

import itertools

import numpy as np
import pytest

from studies import zeman
from ticktree import Costs
from ticktree.datasets import Dataset
from ticktree.durations import DAY
from ticktree_lab import simulated


@pytest.mark.parametrize(("length", "forgetting"), [(1, 1), (3, 0.99), (10, 0.9)])
def test_a_forecast_is_the_weighted_least_squares_fit_of_the_past_alone(length, forgetting):
    moves = np.random.default_rng(0).normal(0, 1000, 200)
    now = 150
    padded = np.append(np.zeros(length), moves[: now + 1])
    rows = np.array([padded[t : t + length] for t in range(now + 1)])
    scale = np.sqrt(forgetting ** np.arange(now, -1, -1.0))
    weights = np.linalg.lstsq(rows * scale[:, None], moves[: now + 1] * scale)[0]

    forecast = zeman.forecasts(moves, length, forgetting)[now]

    assert forecast == pytest.approx(weights @ padded[-length:], rel=1e-4)


def test_each_position_maximises_the_next_steps_expected_gain():
    expected, cost = np.random.default_rng(0).normal(size=300), 0.8
    positions = zeman.greedy_positions(expected, cost)
    for move, (held, taken) in zip(expected, itertools.pairwise([0, *positions]), strict=True):
        gains = {side: move * side - cost * abs(side - held) for side in (-1, 0, 1)}
        assert gains[taken] == max(gains.values())


def test_the_tables_rank_all_forty_and_a_planted_pattern_pays(capsys):
    costs, datasets = Costs(10_000, 2, 8), []
    for seed in range(2):
        prices = simulated.planted(2000, seed)[1]
        times = DAY * (12_000 + np.arange(2000))
        datasets.append(Dataset(f"M{seed}", prices, zeman.approaches(prices, costs), costs, times))

    zeman.print_results(datasets)

    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()]
    ranks = [int(cell.strip("*")) for row in rows[5:15] for cell in row[1:]]
    assert sorted(ranks) == list(range(1, 41))
    assert [row[-1] for row in rows[-2:]] == ["40", "40"]
