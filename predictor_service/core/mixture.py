"""The `mixture` model: a prefix tree over recent symbols whose depths are blended."""

import numpy as np
from numpy.typing import NDArray

from predictor_service.core.symbols import NO_SYMBOL
from ticktree.errors import DataLoss
from ticktree.jit import Record, step

DEPTH = 6
NODES = (3 ** (DEPTH + 1) - 1) // 2
SHRINKAGE = 200.0

MIXTURE = np.dtype(
    [("path", np.int32, DEPTH + 1), ("counts", np.float32, (NODES, 3))], align=True
)


def new_mixture() -> NDArray[np.void]:
    return np.zeros(1, MIXTURE)


@step
def forecast(model: Record, symbol: int, learn: bool) -> tuple[float, float, float, float]:
    down = flat = up = 1 / 3
    support = 0.0
    for depth in range(1 if symbol == NO_SYMBOL else DEPTH + 1):
        if depth > 1 and model.path[depth - 1] == 0:
            break
        counts = model.counts[3 * model.path[depth - 1] + 1 + symbol if depth else 0]
        support = float(counts[0] + counts[1] + counts[2])
        share = 1.0 / (support + SHRINKAGE)
        down = (counts[0] + SHRINKAGE * down) * share
        flat = (counts[1] + SHRINKAGE * flat) * share
        up = (counts[2] + SHRINKAGE * up) * share
    return down, flat, up, support


@step
def commit(model: Record, symbol: int, move: float, time_ns: int, learn: bool) -> None:
    for depth in range(DEPTH, -1, -1):
        if learn and symbol != NO_SYMBOL and (depth == 0 or model.path[depth] > 0):
            model.counts[model.path[depth], symbol] += 1
        if depth:
            known = symbol != NO_SYMBOL and (depth == 1 or model.path[depth - 1] > 0)
            model.path[depth] = 3 * model.path[depth - 1] + 1 + symbol if known else 0


@step
def clear_scratch(model: Record) -> None:
    """Nothing to clear."""


def check_mixture(array: NDArray[np.void]) -> None:
    path = array["path"][0]
    if not ((path >= 0) & (path < (3 ** np.arange(1, DEPTH + 2) - 1) // 2)).all():
        raise DataLoss("The stored mixture model is damaged.")


def mixture_counts(
    array: NDArray[np.void], path: tuple[int, ...]
) -> tuple[float, float, float] | None:
    if len(path) > DEPTH:
        return None
    node = 0
    for symbol in path:
        node = 3 * node + 1 + symbol
    down, flat, up = array["counts"][0, node].tolist()
    return (down, flat, up) if node == 0 or down + flat + up > 0 else None


def mixture_shape(array: NDArray[np.void]) -> tuple[int, int]:
    seen = array["counts"][0, 1:].any(axis=1)
    return 1 + int(seen.sum()), int(seen.reshape(-1, 3).any(axis=1).sum())
