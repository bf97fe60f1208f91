"""Simulated markets and approaches that tempt a test of luck, and some with a true edge."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ticktree import Costs, Dataset
from ticktree.durations import DAY, HOUR, MINUTE

Floats = NDArray[np.float64]

_FIRST_SAMPLE = 19_000 * DAY + 14 * HOUR
# So many samples make a day, where a day has more than one.
_SESSION = 78


class Case(NamedTuple):
    """With `against`, the claim is that some approach is better than the one of that name."""

    description: str
    simulate: Callable[[Generator], list[Dataset]]
    against: str | None = None


def _dataset(moves: Floats, held: Floats, name: str = "simulated") -> Dataset:
    """`moves` are days × samples. `held` has the position that meets each, for each approach."""
    days, samples = moves.shape
    times = _FIRST_SAMPLE + np.add.outer(DAY * np.arange(days), MINUTE * np.arange(samples))
    positions = np.pad(held.reshape(len(held), -1), ((0, 0), (0, 1)))
    return Dataset(
        name,
        10_000 + np.append(0.0, moves.cumsum()),
        {str(number): column for number, column in enumerate(positions)},
        Costs(commission=0),
        times=np.append(times[0, 0] - 1, times),
    )


def _sides(random: Generator, *shape: int, long: float = 0.5) -> Floats:
    return np.where(random.random(shape) < long, 1.0, -1.0)


def _until_profit(random: Generator, moves: Floats, approaches: int) -> Floats:
    """Each day a random side, held until it is 1 to 3 ticks ahead or the day ends."""
    sides = _sides(random, approaches, len(moves), 1)
    targets = random.integers(1, 4, (approaches, 1, 1))
    best_so_far = np.maximum.accumulate(sides * (moves.cumsum(axis=1) - moves), axis=2)
    return sides * (best_so_far < targets)


def take_profit(random: Generator) -> list[Dataset]:
    moves = _sides(random, 60, 390)
    return [_dataset(moves, _until_profit(random, moves, 20))]


def take_profit_on_normal_moves(random: Generator) -> list[Dataset]:
    moves = random.normal(0, 2, (60, 390))
    return [_dataset(moves, _until_profit(random, moves, 20))]


def mostly_long(random: Generator) -> list[Dataset]:
    moves = random.normal(0.3, 1, (400, 1))
    shares = random.uniform(0.7, 0.995, (20, 1, 1))
    return [_dataset(moves, 1.0 * (random.random((20, 400, 1)) < shares))]


def buying_late(random: Generator) -> list[Dataset]:
    """Each approach buys on a random day and holds. The price grows about twelvefold."""
    prices = 10_000 * np.exp(random.normal(0.001, 0.01, 2500).cumsum())
    held = 1.0 * (np.arange(2500) >= random.integers(0, 2000, (5, 1)))
    return [_dataset(np.diff(prices, prepend=10_000)[:, None], held)]


def six_markets(random: Generator) -> list[Dataset]:
    return [
        _dataset(random.normal(0, 1, (250, 1)), _sides(random, 20, 250, 1), f"market {number}")
        for number in range(6)
    ]


def hold_to_close(random: Generator) -> list[Dataset]:
    held = _sides(random, 100, 20, 1).repeat(_SESSION, axis=2)
    return [_dataset(random.normal(0, 1, (20, _SESSION)), held)]


def fat_tails(random: Generator) -> list[Dataset]:
    return [_dataset(random.standard_t(2.5, (250, 1)), _sides(random, 20, 250, 1))]


def rare_falls(random: Generator) -> list[Dataset]:
    held = 1.0 * (random.random((20, 250, 1)) < 0.2)
    return [_dataset(1 - random.exponential(1, (250, 1)), held)]


def rare_crashes(random: Generator) -> list[Dataset]:
    moves = np.where(random.random((400, 1)) < 0.05, -19.0, 1.0) + random.normal(0, 0.5, (400, 1))
    return [_dataset(moves, 1.0 * (random.random((20, 400, 1)) < 0.1))]


def drifting_regimes(random: Generator) -> list[Dataset]:
    moves = random.normal(0, 1, 500) + random.normal(0, 0.2, 25).repeat(20)
    return [_dataset(moves[:, None], _sides(random, 20, 50, 1).repeat(10, axis=1))]


def take_profit_overlay(random: Generator) -> list[Dataset]:
    """Approach 0 trades at random, and each other adds a take-profit rule to it."""
    moves = _sides(random, 60, 390)
    overlays = _until_profit(random, moves, 6)
    overlays[0] = 0
    return [_dataset(moves, _sides(random, 60, 1) + overlays)]


def _skilled(random: Generator, sharpe: float, approaches: int) -> tuple[Floats, Floats]:
    """400 days on which approach 1 knows each day's drift, and the others guess."""
    held = _sides(random, approaches, 400, 1).repeat(6, axis=2)
    return sharpe * held[1] / 6 + random.normal(0, 1 / math.sqrt(6), (400, 6)), held


def true_edge(random: Generator, approaches: int = 20) -> list[Dataset]:
    return [_dataset(*_skilled(random, 0.28, approaches))]


def better_challenger(random: Generator) -> list[Dataset]:
    """Approach 0 guesses, so the difference varies √2 times as much as either."""
    return [_dataset(*_skilled(random, 0.28 * math.sqrt(2), 2))]


NO_EDGE = {
    "take-profit": Case("20 random take-profit rules on a fair coin, 60 days", take_profit),
    "take-profit-normal": Case("The same on normal moves", take_profit_on_normal_moves),
    "mostly-long": Case("20 mostly long approaches on a rising market, 400 days", mostly_long),
    "late": Case("5 approaches that buy late and hold, a compounding market", buying_late),
    "six-markets": Case("20 random approaches on six markets of noise, 250 days", six_markets),
    "hold-to-close": Case("100 random approaches that hold to the close, 20 days", hold_to_close),
    "fat-tails": Case("20 random approaches, Student's t with 2.5 degrees, 250 days", fat_tails),
    "rare-falls": Case("20 seldom long approaches, small rises and large falls", rare_falls),
    "crashes": Case("20 seldom long approaches, a crash on one day in 20", rare_crashes),
    "regimes": Case("20 slow random approaches, a drift that changes monthly", drifting_regimes),
    "overlay": Case("5 challengers that add a take-profit rule", take_profit_overlay, "0"),
}
TRUE_EDGE = {
    "edge": Case("A daily Sharpe ratio of 0.28 over 400 days, among 20 approaches", true_edge),
    "edge-of-100": Case("The same among 100", lambda random: true_edge(random, 100)),
    "challenger": Case("A challenger whose lead has that Sharpe ratio", better_challenger, "0"),
}
