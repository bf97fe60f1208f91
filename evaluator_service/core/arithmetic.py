"""Float arithmetic in which rounding decides nothing."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ticktree.jit import kernel, step

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]

# Amounts of money closer than this share of the largest amount so far are equal.
TOLERANCE = 1e-12


@step
def larger(a: float, b: float) -> float:
    """`max` as one instruction: the built-in also looks out for NaN."""
    return a if a > b else b


@step
def smaller(a: float, b: float) -> float:
    return a if a < b else b


@step
def largest_of(values: Floats) -> float:
    """The largest magnitude, or NaN if any is. Their bits are in order, and compare faster."""
    bits, largest = values.view(np.int64), 0
    for row in range(len(bits)):
        largest = max(largest, bits[row] & (2**63 - 1))
    return float(np.int64(largest).view(np.float64))


@kernel
def largest_magnitude(values: Floats) -> float:
    return largest_of(values)


@step
def add_exactly(total: float, error: float, term: float) -> tuple[float, float]:
    """Knuth's two-sum: add to a total, and collect in `error` what rounding took from it."""
    rounded = total + term
    absorbed = rounded - total
    return rounded, error + ((total - (rounded - absorbed)) + (term - absorbed))
