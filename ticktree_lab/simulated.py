"""Seeded simulated markets, where the right answer is known. None of this is real data."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

START_NS = 1_704_067_200 * 10**9  # 2024-01-01 00:00 UTC
BAR_NS = 120 * 10**9
START_PRICE = 100.0
# A pattern reads a move as +1 above this many basis points, as −1 below minus this, else as 0.
THRESHOLD_BPS = 2.0


class SimulatedBars(NamedTuple):
    """Times, in nanoseconds since the epoch, and prices."""

    times: NDArray[np.int64]
    prices: NDArray[np.float64]


@dataclass(frozen=True)
class Pattern:
    """Normal moves whose mean, in bps, is a function of the last `depth` signs, oldest first."""

    depth: int
    mean_bps: Callable[..., float]
    deviation_bps: float = 5.0

    def means(self) -> list[float]:
        """The mean after each context. A context is its signs, plus one each, read in base 3."""
        return [self.mean_bps(*signs) for signs in itertools.product((-1, 0, 1), repeat=self.depth)]

    def moves(self, n: int, seed: int) -> NDArray[np.float64]:
        """n moves in bps, after a start on which every sign was 0."""
        means = self.means()
        moves = np.random.default_rng(seed).normal(0.0, self.deviation_bps, n).tolist()
        context = len(means) // 2
        for index in range(n):
            moves[index] += means[context]
            context = _follow(context, moves[index], len(means))
        return np.array(moves)

    def best_positions(self, moves_bps: NDArray[np.float64], cost_bps: float) -> NDArray[np.int64]:
        """The position after each move under the best policy for one who knows the pattern."""
        policy = self._best_policy(cost_bps).tolist()
        context, held, positions = len(policy) // 2, 0, []
        for move in moves_bps.tolist():
            context = _follow(context, move, len(policy))
            held = policy[context][held + 1]
            positions.append(held)
        return np.array(positions)

    def _best_policy(self, cost_bps: float) -> NDArray[np.int64]:
        """Value iteration: the side to take, for each context and each side held."""
        means, sides = np.array(self.means()), np.array([-1, 0, 1])
        limits = (-np.inf, -THRESHOLD_BPS, THRESHOLD_BPS, np.inf)
        chances = np.diff(
            [[NormalDist(mean, self.deviation_bps).cdf(at) for at in limits] for mean in means]
        )
        followers = (3 * np.arange(len(means))[:, None] + np.arange(3)) % len(means)
        charges = cost_bps * np.abs(sides[:, None] - sides)
        values = np.zeros((len(means), 3))
        for _ in range(2000):
            later = np.einsum("cz,czs->cs", chances, values[followers])
            options = (means[:, None] * sides + 0.9999 * later)[:, None, :] - charges
            values = options.max(axis=2)
        return np.asarray(sides[options.argmax(axis=2)])


def _follow(context: int, move: float, contexts: int) -> int:
    return (3 * context + 1 + (move > THRESHOLD_BPS) - (move < -THRESHOLD_BPS)) % contexts


NOISE = Pattern(1, lambda last: 0.0)
PATTERNS = {
    "one-step": Pattern(1, lambda last: 3.0 * last),
    "reversal": Pattern(1, lambda last: -3.0 * last),
    "faint": Pattern(1, lambda last: 0.75 * last),
    # Runs last about six bars, so they pay at costs that no single move covers.
    "momentum": Pattern(1, lambda last: 4.0 * last, deviation_bps=2.0),
    # A move comes again two bars later, so the edge pauses and returns.
    "echo": Pattern(2, lambda before, last: 5.0 * before * (last == 0), deviation_bps=2.0),
    "three-step": Pattern(3, lambda a, b, c: 6.0 * a * (a == b == -c)),
    "one-sided": Pattern(3, lambda *signs: 8.0 * (signs == (1, -1, 1))),
}


def from_moves(moves_bps: NDArray[np.float64]) -> SimulatedBars:
    """Times and prices of two-minute bars with these moves between them."""
    prices = START_PRICE * np.cumprod(np.append(1.0, 1.0 + 1e-4 * moves_bps))
    return SimulatedBars(START_NS + BAR_NS * np.arange(len(prices), dtype=np.int64), prices)


def noise(n: int, seed: int) -> SimulatedBars:
    """n bars of a random walk whose moves have a standard deviation of 5 bps."""
    return from_moves(NOISE.moves(n - 1, seed))


def planted(n: int, seed: int) -> SimulatedBars:
    """The same walk with momentum: a move beyond ±2 bps adds 3 bps of its sign to the next.

    The pattern pays at one-way costs of up to about 3 bps.
    """
    return from_moves(PATTERNS["one-step"].moves(n - 1, seed))
