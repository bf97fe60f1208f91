"""The models' arithmetic, built from + − × ÷ alone.

The C library's log and exp differ in the last bit between processors, and replicas must not.
"""

import math

import numpy as np

from ticktree.jit import Record, step

LN2 = 0.6931471805599453
MAX_LOG_ODDS = 12.0
LARGEST_SCALED = 50.0

# The running mean size of the moves that are not zero. It frees the models from the move's unit.
SCALE = np.dtype([("typical", np.float64), ("moves", np.float64)], align=True)

_LEAST_ODDS = 6e-6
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


@step
def rough_log_ratio(above: float, below: float) -> float:
    """log(above / below) to within 0.06: a float's bits are a piecewise linear logarithm."""
    difference = np.float64(above).view(np.int64) - np.float64(below).view(np.int64)
    return float(difference * (LN2 / 2**_MANTISSA_BITS))


@step
def log_odds(probability: float) -> float:
    """The inverse of `logistic`, to within 0.06, held inside about ±MAX_LOG_ODDS."""
    return rough_log_ratio(probability + _LEAST_ODDS, (1.0 + _LEAST_ODDS) - probability)


@step
def follow_scale(scale: Record, move: float, memory: float) -> float:
    """The move in units of the SCALE so far, which then follows it. One bad print cannot own it."""
    if move == 0.0:
        return 0.0
    size = abs(move)
    scaled = min(size / scale.typical, LARGEST_SCALED) if scale.moves > 0.0 else 1.0
    scale.moves = min(scale.moves + 1.0, memory)
    size = size if scaled < LARGEST_SCALED else LARGEST_SCALED * scale.typical
    scale.typical += (size - scale.typical) / scale.moves
    return math.copysign(scaled, move)
