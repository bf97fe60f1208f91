"""Hansen's test of superior predictive ability, with a bootstrap that flips signs.

Each column of gains gets a score: how many standard errors its sum lies above 0. The bootstrap
says how high the best score of all the columns would be if every gain could as well be a loss.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evaluator_service.core.arithmetic import Floats

_DRAWS = 1999
_FEWEST_BLOCKS, _MOST_BLOCKS = 30, 1000
_COLUMNS_AT_ONCE = 512


class Evidence(NamedTuple):
    """`blocks` holds each column's gains, added up over neighbouring days, in standard errors."""

    scores: Floats
    blocks: Floats

    def of(self, columns: NDArray[Any]) -> "Evidence":
        return Evidence(self.scores[columns], self.blocks[:, columns])

    def weaker(self, other: "Evidence") -> "Evidence":
        """For each column, whichever of two claims has the lower score."""
        lower = self.scores <= other.scores
        return Evidence(*(np.where(lower, *pair) for pair in zip(self, other, strict=True)))


def weigh(gains: Floats, variation: Floats) -> Evidence:
    """The evidence that each column of days × approaches gains on average.

    `variation` is the sum of the squared gains of single samples. A take-profit rule can end every
    day ahead, and then only the swings within the days show the risk that it ran.
    """
    days = len(gains)
    # Gains that are alike from one day to the next then count once.
    length = min(round(0.7 * days ** (1 / 3)), days // _FEWEST_BLOCKS)
    length = max(length, math.ceil(days / _MOST_BLOCKS))
    blocks = np.add.reduceat(gains, np.arange(0, days, length))
    # Days that vary much less than their swings are a sign of losses that have yet to come.
    variation = np.maximum(variation, 2 * (variation - len(blocks) * blocks.var(axis=0)))
    error = np.sqrt(np.maximum(np.square(blocks).sum(axis=0), variation))
    blocks /= np.where(error > 0, error, 1.0)
    return Evidence(_allow_for_skew(blocks.sum(axis=0), gains), blocks)


def _allow_for_skew(scores: Floats, gains: Floats) -> Floats:
    """Hall's transformation, where losses are rarer and larger than gains. It raises no score."""
    centred = gains - gains.mean(axis=0)
    largest = np.abs(centred).max(axis=0)
    centred /= np.where(largest > 0, largest, 1.0)
    squares = np.square(centred)
    skew = (squares * centred).sum(axis=0) / np.maximum(squares.sum(axis=0), 1.0) ** 1.5
    skew = np.minimum(skew, 0.0)
    moved = scores + skew * scores**2 / 3 + skew**2 * scores**3 / 27 + skew / 6
    return np.asarray(np.where(scores > 0, np.minimum(moved, scores), scores))


def _unseen(blocks: NDArray[np.float32]) -> NDArray[np.float32]:
    """The part of each row's standard error that its days did not show, spread like its days."""
    missing = np.maximum(1 - np.square(blocks).sum(axis=1, keepdims=True), 0)
    centred = blocks - blocks.mean(axis=1, keepdims=True)
    shown = np.square(centred).sum(axis=1, keepdims=True)
    return np.asarray(centred * np.sqrt(missing / np.maximum(shown, 1e-30)), np.float32)


class BestOfLuck:
    """The highest score that luck alone gives any column of any data set, in many draws."""

    def __init__(self, family: Sequence[Evidence], seed: int) -> None:
        random = np.random.default_rng(seed)
        # Data sets share their signs, so that markets which move together count as fewer.
        blocks = max((len(evidence.blocks) for evidence in family), default=0)
        signs = np.float32(2) * random.integers(0, 2, (blocks, _DRAWS), np.bool_) - np.float32(1)
        normals = random.standard_normal((blocks, _DRAWS), np.float32)
        best = np.zeros(_DRAWS, np.float32)
        for evidence in family:
            rows = len(evidence.blocks)
            # Hansen's rule: an approach that plainly loses is no rival to the others.
            rivals = evidence.scores > -math.sqrt(2 * math.log(math.log(max(rows, 16))))
            columns = evidence.blocks.T[rivals].astype(np.float32)
            for first in range(0, len(columns), _COLUMNS_AT_ONCE):
                part = columns[first : first + _COLUMNS_AT_ONCE]
                draws = part @ signs[:rows] + _unseen(part) @ normals[:rows]
                np.maximum(best, draws.max(axis=0), out=best)
        self._best = np.sort(best)

    def p_values(self, scores: Floats) -> Floats:
        """Twice the share of the draws that reach each score.

        A random walk touches a level twice as often as it ends above it, and a trader is free to
        stop there.
        """
        reached = _DRAWS - np.searchsorted(self._best, scores - 1e-5)
        return np.minimum(2 * (reached + 1) / (_DRAWS + 1), 1.0)
