"""Logarithms and exponentials built from + − × ÷ alone.

The C library's versions differ in the last bit between processors, and replicas must not.
"""

import numpy as np

from ticktree.jit import step

LN2 = 0.6931471805599453
MAX_LOG_ODDS = 12.0

_MANTISSA_BITS = 52
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@step
def clamp(value: float, lowest: float, highest: float) -> float:
    """The nearest number in the range. NaN gives the lowest."""
    value = value if value > lowest else lowest
    return value if value < highest else highest


@step
def log(value: float) -> float:
    """The natural logarithm of a positive normal number, to within 1e-7."""
    bits = np.float64(value).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = np.int64(bits - (exponent << _MANTISSA_BITS)).view(np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = (2.0 + square * (2 / 3)) + square * square * (2 / 5 + square * (2 / 7))
    return float(exponent * LN2 + ratio * series)


@step
def logistic(log_odds: float) -> float:
    """1 / (1 + exp(−x)), to within 1e-6, with x held inside ±MAX_LOG_ODDS."""
    part = clamp(log_odds, -MAX_LOG_ODDS, MAX_LOG_ODDS) * (1 / 8)
    # exp(part) is nearly (even + odd) / (even − odd): the Padé approximant of order 3.
    square = part * part
    even = 120.0 + 12.0 * square
    odd = part * (60.0 + square)
    above, below = even + odd, even - odd
    for _ in range(3):
        above, below = above * above, below * below
    return above / (above + below)
